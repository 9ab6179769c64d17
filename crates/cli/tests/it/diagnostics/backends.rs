//! `check` tries each backend and issuer, and says what each source offers and may do.

use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use serde_json::{Value, json};
use toolweir_testkit::{Answer, Certificates, Health, Mock, MockIssuer};

use crate::api::BILLING;
use crate::{CONFIG, Ran, User};

/// A server of any protocol, which closes each connection at once.
pub struct HangsUp {
    pub address: SocketAddr,
    connections: Arc<AtomicUsize>,
}

impl HangsUp {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, connections) =
            (listener.local_addr().unwrap(), Arc::<AtomicUsize>::default());
        let count = Arc::clone(&connections);
        std::thread::spawn(move || {
            for _connection in listener.incoming() {
                count.fetch_add(1, SeqCst);
            }
        });
        Self { address, connections }
    }
}

fn api(name: &str, url: &str, more: &str) -> String {
    format!("[api.{name}]\nbase_url = '{url}/v1'\nendpoints.a.path = '/a'\n{more}\n")
}

fn oauth(url: &str) -> String {
    format!("{{ token_url = '{url}/token?hunter2', client_id = 'me', client_secret = 'hunter2' }}")
}

fn introspection(secret: &str) -> String {
    format!(
        "introspection = {{ client_id = '{}', client_secret = '{secret}', token_prefix = '' }}",
        MockIssuer::CLIENT_ID
    )
}

/// Asserts that both forms of the report fail for this cause, and show no secret.
#[track_caller]
fn assert_fails(config: &str, cause: &str) {
    for args in [&["check"][..], &["check", "--json"]] {
        let Ran { status, stdout, stderr } = User::new().run_config(config, args);
        assert!(status == 1 && stdout.contains(cause), "{config}\n{stdout}{stderr}");
        assert!(!(stdout + &stderr).contains("hunter2"));
    }
}

#[test]
fn an_api_is_reached_with_no_credential_and_each_oauth_client_gets_a_token() {
    let backend = Mock::start(|_| Answer::new("404 Not Found", ""));
    let tokens = Mock::start(|_| Answer::json(json!({ "access_token": "hunter2-token" })));
    let client = oauth(&tokens.url);
    let more = format!(
        "auth.oauth = {client}\ntenants.red.auth.oauth = {client}\ntenants.blue.auth.bearer = 'b'"
    );
    let report =
        User::new().run_config(&api("a", &backend.url, &more), &["check", "--json"]).json();
    let probes = report["sources"]["a"]["probes"].as_array().unwrap();
    let tried = json!(Vec::from_iter(probes.iter().map(|it| [&it["setting"], &it["ok"]])));
    assert_eq!(
        tried,
        json!([["base_url", true], ["auth.oauth", true], ["tenants.red.auth.oauth", true]])
    );
    assert!(!report.to_string().contains("hunter2"));
    let [sent] = &backend.received()[..] else { panic!("{:?}", backend.received()) };
    assert_eq!(
        (&*sent.method, &*sent.path, sent.header("authorization")),
        ("OPTIONS", "/v1", None)
    );
    assert_eq!(tokens.received().len(), 2);
}

#[test]
fn an_api_that_is_down_silent_untrusted_or_refuses_its_client_fails_the_check() {
    let answering = |answer: Answer| Mock::start(move |_| answer.clone());
    let (gone, silent) = (answering(Answer::hang_up()), answering(Answer::silence()));
    assert_fails(&api("a", &gone.url, "auth.query.key = 'hunter2'"), "/v1 cannot be reached");
    assert_fails(&api("a", &silent.url, "timeout = '100ms'"), "no answer within 100ms");
    let gateway = answering(Answer::new("502 Bad Gateway", ""));
    assert_fails(&api("a", &gateway.url, ""), "it answered 502");
    let private = Mock::start_with(Some(&Certificates::generate()), |_| Answer::json("{}"));
    assert_fails(&api("a", &private.url, ""), "certificate");
    let refusal = json!({ "error": "invalid_client", "error_description": "hunter2 is wrong" });
    let refusing = answering(Answer::new("401 Unauthorized", refusal.to_string()));
    let more = format!("auth.oauth = {}", oauth(&refusing.url));
    assert_fails(&api("a", &refusing.url, &more), "401 Unauthorized, invalid_client");
}

#[test]
fn backends_and_issuers_are_tried_at_once() {
    // None is answered until all three have asked.
    let all = Barrier::new(3);
    let keys = json!({ "keys": [toolweir_testkit::Signer::new("k", "ES256").jwk] });
    let mock = Mock::start(move |_| {
        all.wait();
        Answer::json(&keys)
    });
    let url = &mock.url;
    let config = format!("auth = {{ issuer = '{url}', jwks_url = '{url}/keys' }}\n");
    User::new().run_config(&(config + &api("a", url, "") + &api("b", url, "")), &["check"]).ok();
}

#[test]
fn each_issuer_is_asked_though_a_server_on_stdio_would_have_no_network() {
    let (user, certificates) = (User::new(), Certificates::generate());
    let (main, partner) = (MockIssuer::start_with(Some(&certificates)), MockIssuer::start());
    user.write("ca.pem", &certificates.authority);
    // An issuer of opaque tokens needs no keys.
    partner.serve("/jwks", Value::Null);
    let config = format!(
        "server.ca_file = 'ca.pem'\nauth.issuer = '{}'\n[auth.issuers.partner]\nissuer = '{}'\n{}",
        main.url,
        partner.url,
        introspection(MockIssuer::CLIENT_SECRET)
    );
    let report = user.run_config(&config, &["check", "--json"]).json();
    let found = format!("{} publishes 1 key", main.url);
    assert_eq!(report["issuers"][0], json!({ "setting": "auth", "ok": true, "detail": found }));
    assert_eq!(report["issuers"][2]["setting"], "auth.issuers.partner");
    assert_eq!([main.hits("/jwks"), partner.hits("/introspect")], [1, 1]);
    assert_eq!(report["rights"]["network"], false);
}

#[test]
fn an_issuer_that_could_verify_no_token_fails_the_check() {
    let with = |more: &str, cause: &str, change: fn(&MockIssuer)| {
        let issuer = MockIssuer::start();
        change(&issuer);
        assert_fails(&format!("[auth]\nissuer = '{}'\n{more}", issuer.url), cause);
    };
    with("", "no keys of http://127.0.0.1", |it| it.set(Health::Down));
    with("timeout = '100ms'", "no answer within 100ms", |it| it.set(Health::Stalled));
    with("", "answered 404", |it| it.serve(MockIssuer::METADATA, Value::Null));
    with("", "is for the issuer", |it| it.serve(MockIssuer::METADATA, it.metadata("other")));
    with("", "none that can verify a token", |it| it.publish(&[]));
    with(&introspection("hunter2"), "refuses client_id and client_secret", |_| ());
    with(&introspection("hunter2"), "a made-up token", |it| {
        it.serve("/introspect", json!({ "active": true }));
    });
}

#[test]
fn offline_nothing_remote_is_tried_and_all_else_is() {
    let (user, remote) = (crate::sql::with_shop(User::new()), HangsUp::start());
    let (address, url) = (remote.address, format!("http://{}", remote.address));
    let config = format!(
        "auth.issuer = '{url}'\nstore.url = 'postgres://app@{address}/a'\n\
         sql.far = {{ url = 'mysql://app@{address}/a', query = true }}\n\
         sql.near = {{ url = 'shop.db', tools.one.sql = 'select 1' }}\n{}",
        api("a", &url, &format!("auth.oauth = {}", oauth(&url)))
    );
    let report = user.run_config(&config, &["check", "--offline", "--json"]).json();
    assert_eq!(report["offline"], true);
    assert_eq!(report["sources"]["near"]["databases"][0]["statements"], 1);
    let fetched = format!("api.a.spec = '{url}/a.yaml'");
    user.run_config(&fetched, &["check", "--offline"]).fails(2, "--offline cannot fetch");
    user.run(&["check", "--offline", "--openapi", &url]).fails(2, "--offline cannot fetch");
    assert_eq!(remote.connections.load(SeqCst), 0);

    let report = user.run_config(&config, &["check"]).fails(1, "").stdout;
    assert_eq!(report.matches("  failed  ").count(), 5, "{report}");
}

#[test]
fn each_source_has_its_tools_its_rights_and_its_cost() {
    let user = crate::sql::with_shop(User::new());
    user.write("billing.yaml", BILLING);
    user.write("docs/a.md", "text");
    user.write(
        "config.toml",
        "notes = {}\nfiles.docs = { root = 'docs', write = true }\nprompts.team.dir = 'docs'\n\
         sql.shop.url = 'shop.db'\napi.billing.spec = 'billing.yaml'\nstore.url = 'sqlite:s/s.db'",
    );
    let check = |more: &[&str]| {
        let args = [&["check", "--offline", "--skills", "docs"], more, &CONFIG].concat();
        user.run(&args).ok().replace(user.home().canonicalize().unwrap().to_str().unwrap(), "~")
    };
    let report: Value = serde_json::from_str(&check(&["--json"])).unwrap();
    for (name, effect, right, place) in [
        ("notes", true, "writes", "s/s.db"),
        ("docs", true, "writes", "~/docs"),
        ("team", false, "reads", "~/docs"),
        ("skills", false, "reads", "~/docs"),
        ("shop", false, "reads", "sqlite:~/shop.db"),
        ("billing", false, "reaches", "https://billing.example.com/v1"),
    ] {
        let mut expected = json!({ "effect": effect, "reads": [], "writes": [], "reaches": [] });
        expected[right] = json!([place]);
        assert_eq!(report["sources"][name]["rights"], expected, "{name}");
    }
    let (docs, edit) = (&report["sources"]["docs"], &report["sources"]["docs"]["tool_list"][0]);
    assert_eq!(json!([docs["tools"], edit["name"], edit["effect"]]), json!([5, "docs_edit", true]));
    assert!((50..docs["tokens"].as_u64().unwrap()).contains(&edit["tokens"].as_u64().unwrap()));
    let rows = format!(
        "\ndocs    5 tools, 1 template; about {} tokens\n        tools   docs_list, docs_read, docs_search\n        \
         effects docs_edit, docs_write\n        writes  ~/docs\n\n",
        docs["tokens"]
    );
    assert!(check(&[]).contains(&rows), "{}", check(&[]));
}
