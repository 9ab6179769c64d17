//! APIs, from flags and from the config.

use serde_json::{Value, json};
use toolweir_testkit::{Answer, Link, Mock, bare, call, initialize, text};

use crate::{CONFIG, User};

pub const BILLING: &str = include_str!("../../../../examples/billing.yaml");
const KEY: &str = "a-caller-s-key-that-is-long-enough";

fn user_and_api() -> (User, Mock) {
    let user = User::new();
    user.write("billing.yaml", BILLING);
    (user, Mock::start(|it| Answer::json(json!([it.path, it.headers]))))
}

#[test]
fn flags_serve_the_reads_of_a_file_or_a_url() {
    let (user, api) = user_and_api();
    let publisher = Mock::start(|_| Answer::new("200 OK", BILLING));
    for spec in ["billing.yaml", &format!("{}/billing.yaml", publisher.url)] {
        let flags = ["--openapi", spec, "--base-url", &api.url];
        let reply = user
            .run(&[&["call", "api_listInvoices", "org_id=a b", "page=2"], &flags[..]].concat())
            .json();
        assert_eq!(reply["body"][0], "/orgs/a%20b/invoices?page=2");
        user.run(&[&["call", "api_refund"], &flags[..]].concat()).fails(1, "Unknown tool");
    }
    user.run(&["check", "--openapi", "absent.yaml"]).fails(2, "absent.yaml");
}

#[test]
fn check_counts_operations_and_gives_the_reason_for_each_that_is_skipped() {
    let (user, _) = user_and_api();
    user.write("billing.yaml", BILLING.replace("application/json", "application/xml"));
    let report = user.run(&["check", "--offline", "--json", "--openapi", "billing.yaml"]).json();
    let api = &report["sources"]["api"];
    assert_eq!(
        json!([api["operations"], api["served"], api["skipped"][0]["operation"]]),
        json!([3, 2, "refund"])
    );
    assert!(api["skipped"][0]["reason"].as_str().unwrap().contains("application/xml"));

    user.write("billing.yaml", BILLING.replace("https://billing.example.com", ""));
    let ran = user.run(&["check", "--openapi", "billing.yaml"]);
    assert!(ran.status == 1 && ran.stdout.contains("--base-url"), "{}", ran.stdout);
}

#[test]
fn the_api_sees_the_service_s_credential_and_nothing_of_the_caller_s() {
    let (user, api) = user_and_api();
    let (_server, link) = user.serve_config(&format!(
        "audit.path = 'audit.jsonl'\n\
         [auth.keys.app]\nsecret = '{KEY}'\ntenant = 'red'\nscopes = ['billing:write']\n\
         [api.billing]\nspec = 'billing.yaml'\nbase_url = '{}'\nwrite = true\nmode = 'search'\n\
         auth.bearer = 'service'\nbind.'header:X-Org' = 'tenant'\nbind.org_id = 'tenant'",
        api.url
    ));
    let mut link = link.bearing(KEY);
    link.headers.push(("cookie", "session=caller".into()));
    let refund =
        json!({ "operation": "refund", "arguments": { "id": "7", "body": { "amount": 5 } } });
    let reply = link.ask(&call(1, "billing_write", refund));
    assert!(text(&reply).contains("[redacted]") && !text(&reply).contains("service"), "{reply}");

    let sent = api.last();
    assert_eq!(
        (&*sent.path, sent.header("authorization")),
        ("/orgs/red/invoices/7/refunds", Some("Bearer service"))
    );
    let names = Vec::from_iter(sent.headers.keys().map(String::as_str)).join(" ");
    assert_eq!(
        names,
        "accept accept-encoding authorization content-length content-type host user-agent x-org"
    );
    let audit = std::fs::read_to_string(user.home().join("audit.jsonl")).unwrap();
    let started: Value = serde_json::from_str(audit.lines().next().unwrap()).unwrap();
    assert_eq!(
        (&started["target"], &started["effect"]),
        (&json!("billing_refund"), &json!("started"))
    );
}

#[test]
fn an_older_client_gets_a_list_within_an_object() {
    let (user, api) = user_and_api();
    let (_server, mut link) =
        user.serve_stdio(&["--openapi", "billing.yaml", "--base-url", &api.url]);
    link.ask(&initialize("2025-06-18", json!({})));
    let tools = link.ask(&bare(1, "tools/list", json!({})));
    assert!(
        tools["result"]["tools"].as_array().unwrap().iter().all(|it| it["outputSchema"].is_null())
    );
    let reply = link.ask(&bare(2, "tools/call", json!({ "name": "api_listOrgs" })));
    assert_eq!(reply["result"]["structuredContent"]["body"][0], "/admin/orgs");
}

#[test]
fn an_endpoint_is_declared_in_the_config() {
    let (user, api) = user_and_api();
    let config = format!(
        "[api.s]\nbase_url = '{}'\nwrite = true\nauth.basic.username = 'key'\n\
         [api.s.endpoints.add]\npath = '/a/{{n}}'\nparams.n.type = 'integer'\nbody.type = 'object'",
        api.url
    );
    user.run_config(&config, &["call", "s_add", "n=1", "body={}"]).ok();
    let sent = api.last();
    assert_eq!(
        (&*sent.method, &*sent.path, sent.header("authorization")),
        ("POST", "/a/1", Some("Basic a2V5Og=="))
    );
}

#[test]
fn a_folder_source_cannot_rewrite_a_description() {
    let (user, _) = user_and_api();
    user.write("config.toml", "api.a.spec = 'billing.yaml'\n[files.f]\nroot = '.'\nwrite = true");
    let write = |path: &str| {
        user.run(&[&["call", "f_write", path, "content=x"], &CONFIG[..]].concat()).status
    };
    assert_eq!((write("path=billing.yaml"), write("path=other.yaml")), (1, 0));
    assert_eq!(std::fs::read_to_string(user.home().join("billing.yaml")).unwrap(), BILLING);
}
