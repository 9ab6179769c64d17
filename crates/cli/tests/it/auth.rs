//! `[auth]`, TLS, and what may be served beyond loopback.

use std::io::Write;

use serde_json::{Value, json};
use toolweir_testkit::{Certificates, Http, Link, MockIssuer, call, text};

use crate::{CONFIG, Ran, User};

const SECRET: &str = "0123456789abcdef01234567";
const PUBLIC: &str = "http.public_url = 'https://mcp.example.test/mcp'";

fn key() -> String {
    format!("[auth.keys.ci]\nsecret = '{SECRET}'\nscopes = ['notes:write']")
}

fn create() -> Value {
    call(1, "notes_create", json!({ "title": "mine" }))
}

fn list() -> Value {
    call(1, "notes_list", json!({}))
}

#[test]
fn each_token_and_key_has_its_own_notes_and_scopes() {
    let (user, mock, partner) = (User::new(), MockIssuer::start(), MockIssuer::start());
    let (id, secret) = (MockIssuer::CLIENT_ID, MockIssuer::CLIENT_SECRET);
    let (_server, link) = user.serve_config(&format!(
        "{PUBLIC}\n[auth]\nissuer = '{}'\ntenant_claim = 'org'\nimplies.editor = 'notes:write'\n\
         scope_names.'notes:read' = 'notes.read'\n\
         [auth.issuers.partner]\nissuer = '{}'\naudience = ['a', 'b']\nscope_claim = 'roles'\n\
         introspection = {{ client_id = '{id}', client_secret = '{secret}', token_prefix = '' }}\n{}",
        mock.url, partner.url, key()
    ));
    let token = |org, scope| mock.token(json!({ "org": org, "scope": scope }));
    partner.register("opaque", json!({ "aud": "b", "roles": ["notes:read"] }));
    assert_eq!(link.bearing(&token("red", "notes.read")).post(&create()).status, 403);
    assert!(text(&link.bearing(&token("red", "editor")).ask(&create())).contains("mine"));
    let tokens = [&token("red", "notes.read"), &token("blue", "notes.read"), "opaque", SECRET];
    assert_eq!(
        tokens.map(|it| text(&link.bearing(it).ask(&list())).contains("mine")),
        [true, false, false, false]
    );
}

#[test]
fn the_log_says_why_a_token_is_refused_without_the_token_and_without_flooding() {
    let (user, mock) = (User::new(), MockIssuer::start());
    let (mut server, link) =
        user.serve_config(&format!("{PUBLIC}\nauth.issuer = ['{}', 'older']", mock.url));
    let foreign = mock.token(json!({ "iss": "https://other.example.test/\nforged" }));
    for _ in 0..50 {
        assert_eq!(link.bearing(&foreign).post(&list()).status, 401);
    }
    assert_eq!(link.bearing(&mock.token(json!({ "aud": null }))).post(&list()).status, 401);
    let lines = [(); 11].map(|()| server.log_line());
    let issuers = format!(
        r#"expected "{}" or "older", received "https://other.example.test/\nforged""#,
        mock.url
    );
    assert!(lines[0].contains(&issuers) && lines[10].contains("audience is missing"), "{lines:?}");
    assert!(!foreign.split('.').any(|part| lines.concat().contains(part)));
}

#[test]
fn the_public_host_is_served_and_another_is_logged_with_its_setting() {
    let user = User::new();
    let (mut server, link) = user.serve_config(&format!("{PUBLIC}\n{}", key()));
    let status = |host| link.bearing(SECRET).post_with(&list(), &[("host", host)]).status;
    assert_eq!(
        ["mcp.example.test", "mcp.example.test:443", "other.example.test"].map(status),
        [200, 200, 403]
    );
    assert!(server.log_line().contains("allowed_hosts"));
}

#[test]
fn on_loopback_the_audience_defaults_to_the_listener() {
    let (user, mock) = (User::new(), MockIssuer::start());
    let (_server, link) = user.serve_config(&format!("auth.issuer = '{}'", mock.url));
    let get = |path| Http::new(link.url.replace("/mcp", path)).bodiless("GET", &[]);
    assert_eq!(get("/.well-known/oauth-protected-resource/mcp").document()["resource"], link.url);
    assert_eq!([get("/healthz").status, get("/readyz").status], [200; 2]);
    let status = |aud| {
        link.bearing(&mock.token(json!({ "aud": aud, "scope": "notes:read" }))).post(&list()).status
    };
    assert_eq!([&link.url, MockIssuer::AUDIENCE].map(status), [200, 401]);
}

#[test]
fn beyond_loopback_there_must_be_auth_and_a_named_store_that_works() {
    let (user, mock) = (User::new(), MockIssuer::start());
    let serve = |config: &str| user.run_config(config, &["serve", "--http", "0.0.0.0:0"]);
    let store = "store.url = 'sqlite:data/store.db'";
    serve(store).fails(2, "add [auth]");
    serve(&key()).fails(2, "[store]");
    serve(&format!("{store}\nauth.issuer = '{}'", mock.url)).fails(2, "needs public_url");
    let obstacle = user.write("data", "");
    serve(&format!("{store}\n{}", key())).fails(1, "store");

    std::fs::remove_file(obstacle).unwrap();
    let (_server, link) = user.serve_at("0.0.0.0:0", &CONFIG);
    let mut link = Http::new(link.url.replace("0.0.0.0", "127.0.0.1"));
    assert_eq!([link.post(&list()).status, link.bearing(SECRET).post(&list()).status], [401, 200]);
}

#[test]
fn off_http_the_caller_stays_the_local_user_and_no_issuer_is_asked() {
    let (user, mock) = (User::new(), MockIssuer::start());
    let config = format!("{PUBLIC}\nauth.issuer = '{}'", mock.url);
    user.run_config(&config, &["check", "--offline"]).ok();
    user.run_config(&config, &["call", "notes_create", "title=mine"]).ok();
    let (_server, mut link) = user.serve_stdio(&CONFIG);
    assert!(text(&link.ask(&list())).contains("mine"));
    let mut narrowed =
        user.command(&["call", "notes_create", "title=no", "--config", "config.toml"]);
    Ran::of(narrowed.env("TOOLWEIR_SCOPES", "notes:read")).fails(1, "notes:write");
    assert_eq!(mock.paths(), [""; 0]);
}

#[test]
fn a_mistake_is_named_and_no_secret_is_quoted() {
    let user = User::new();
    user.write("bad.env", "A=1\nhunter2");
    for (config, cause) in [
        ("[auth]", "name an issuer or a key"),
        ("auth.tenant_claim = 'org'", "auth: issuer is missing"),
        ("[auth.issuers.partner]", "auth.issuers.partner: issuer is missing"),
        ("auth.issuer = []", "issuer must be a URL"),
        ("auth.issuer = 'http://id.example.test'", "must be https"),
        ("auth.issuer = 'https://me:hunter2@id.example.test'", "password"),
        ("auth.keys.ci = { secret = 'hunter2', scopes = 'notes:read' }", "too short"),
        ("auth.keys.ci = { secret = 'hunter2hunter2', scope = 'a' }", "unknown key `scope`"),
        ("auth.keys.ci = { secret = 'hunter2hunter2' }", "missing key `scopes`"),
        ("auth.keys.ci = 'hunter2, expected x'", "expected a table with secret"),
        ("auth.introspection = 'hunter2'", "auth.introspection"),
        ("[auth.keys.ci]\nsecret = 22222222", "config.toml:2:10"),
        ("[auth.keys.ci]\nsecret = hunter2", "config.toml:2:"),
        ("[auth.keys.ci]\nsecret = \"hunter2", "config.toml:2:"),
        ("server.env_file = 'bad.env'", "bad.env: line 2 is not NAME=value"),
        ("server.env_file = 'absent.env'", "env_file: absent.env"),
        (
            "server.ca_file = 'bad.env'\nauth.issuer = 'https://id.example.test'",
            "holds no certificate",
        ),
        ("http.tls_cert = 'bad.env'", "go together"),
        ("http = { tls_cert = 'bad.env', tls_key = 'bad.env' }", "tls_cert: bad.env"),
    ] {
        let ran = user.run_config(config, &["check", "--offline", "--json"]).fails(2, cause);
        let printed = ran.stdout + &ran.stderr;
        assert!(!printed.contains("hunter2") && !printed.contains("2222"), "{printed}");
    }
}

#[test]
fn a_short_secret_and_a_scope_that_allows_nothing_are_warned_of() {
    let ran = User::new()
        .run_config("auth.keys.ci = { secret = 'hunter22', scopes = 'note:read' }", &["check"]);
    let warned =
        ran.fails(0, "under 24 characters").fails(0, "\"note:read\" allows nothing").stderr;
    assert!(warned.lines().count() == 2 && !warned.contains("hunter2"), "{warned}");
}

#[test]
fn the_env_file_fills_in_what_the_environment_lacks() {
    let user = User::new();
    user.write(
        "team/.env",
        "\u{feff}# secrets\rA=file\r\n\r\nexport B = 'x #$A' # why\r\nC=a=$b#c # why\r\n",
    );
    user.write("team/config.toml", "[server]\nname = '${A}|${B}|${C}'\nenv_file = '.env'");
    let mut check = user.command(&["check", "--json", "--config", "team/config.toml"]);
    assert_eq!(Ran::of(check.env("A", "environment")).json()["server"], "environment|x #$A|a=$b#c");
}

#[test]
fn tls_is_served_and_an_issuer_under_a_private_authority_is_trusted() {
    let (user, certificates) = (User::new(), Certificates::generate());
    let mock = MockIssuer::start_with(Some(&certificates));
    user.write("ca.pem", &certificates.authority);
    user.write("both.pem", format!("{}{}", certificates.key, certificates.certificate));
    let (_server, link) = user.serve_config(&format!(
        "server.ca_file = 'ca.pem'\nhttp = {{ tls_cert = 'both.pem', tls_key = 'both.pem' }}\nauth.issuer = '{}'",
        mock.url
    ));
    let port = link.url.strip_prefix("https://127.0.0.1:").unwrap().replace("/mcp", "");
    let (mut stream, token) =
        (certificates.connect(port.parse().unwrap()), mock.token(json!({ "aud": link.url })));
    let body = toolweir_testkit::initialize("2025-11-25", json!({})).to_string();
    let head = format!("host: localhost\r\nconnection: close\r\nauthorization: Bearer {token}");
    write!(stream, "POST /mcp HTTP/1.1\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
        .unwrap();
    let reply = std::io::read_to_string(stream).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
}
