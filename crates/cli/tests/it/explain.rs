//! `toolweir explain`.

use serde_json::{Value, json};
use toolweir_testkit::{Answer, Mock};

use crate::api::BILLING;
use crate::{CONFIG, User};

const RULES: &str = r#"
[[policy]]
name = "refunds"
match = "billing_refund"
require = "args.body.amount <= 500 || 'finance' in caller.claims.groups"
message = "Ask finance."
confirm = "args.body.amount > 100"
rate = "1/h"
"#;

/// The overall verdict, and `guard verdict` for each guard that does not simply pass.
fn explain(user: &User, args: &[&str]) -> (String, Vec<String>) {
    let ran = user.run(&[&["explain", "--json"], args, &CONFIG].concat());
    let report: Value =
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
    assert_eq!(ran.status, i32::from(report["verdict"] == "deny"));
    let word = |it: &Value| it.as_str().unwrap().to_owned();
    let guards = report["guards"].as_array().unwrap().iter().filter(|it| it["verdict"] != "pass");
    (
        word(&report["verdict"]),
        guards.map(|it| word(&it["guard"]) + " " + &word(&it["verdict"])).collect(),
    )
}

#[test]
fn each_guard_gives_its_verdict_in_both_modes_and_nothing_runs() {
    let (user, api) = (User::new(), Mock::start(|_| Answer::json(1)));
    user.write("billing.yaml", BILLING);
    for mode in ["tools", "search"] {
        let table = format!(
            "spec = 'billing.yaml', base_url = '{}', write = true, mode = '{mode}'",
            api.url
        );
        user.write("config.toml", format!("api.billing = {{ {table} }}\n{RULES}"));
        for (amount, claims, verdict, guards) in [
            (json!("50"), json!({ "scope": "billing:write" }), "pass", &[][..]),
            (json!(200), json!({ "scope": "billing:write" }), "confirm", &["rule confirm"]),
            (
                json!(900),
                json!({ "scp": ["billing:write"], "groups": ["finance"] }),
                "confirm",
                &["rule confirm"],
            ),
            (
                json!(900),
                json!({ "scope": "billing:write", "groups": [] }),
                "deny",
                &["rule deny", "rule confirm"],
            ),
            (
                json!(900),
                json!({ "scope": "billing:write" }),
                "deny",
                &["rule deny", "rule confirm"],
            ),
            (
                json!(0),
                json!({ "scope": "billing:write" }),
                "deny",
                &["arguments deny", "rule open", "rule open"],
            ),
            (json!(50), json!({ "scope": "billing:read" }), "deny", &["scope deny"]),
        ] {
            let arguments = json!({ "org_id": "a", "id": "1", "body": { "amount": amount } });
            let (tool, arguments) = match mode {
                "tools" => ("billing_refund", arguments),
                _ => ("billing_write", json!({ "operation": "refund", "arguments": arguments })),
            };
            let (said, mut found) = explain(
                &user,
                &[tool, "--args", &arguments.to_string(), "--as", &claims.to_string()],
            );
            // A dispatcher needs the scope too.
            found.dedup_by(|one, other| one == other && one.starts_with("scope"));
            assert_eq!(
                (&*said, found),
                (verdict, guards.iter().map(|it| it.to_string()).collect()),
                "{mode} {amount}"
            );
        }
    }
    assert!(api.received().is_empty() && !user.home().join(".local").exists());
}

#[test]
fn claims_are_read_as_the_issuer_s_tokens_are_and_a_key_goes_by_its_name() {
    let user = User::new();
    user.write(
        "config.toml",
        "[auth]\nissuer = 'https://127.0.0.1:1'\nscope_claim = 'roles'\ntenant_claim = 'org'\n\
         implies.admin = ['notes:write']\n\
         keys.ci = { secret = 'a-key-that-is-long-enough-to-use', scopes = ['notes:read'], tenant = 'acme' }",
    );
    for (caller, guards) in [
        (r#"{"sub": "u", "org": "acme", "roles": ["admin"]}"#, &[][..]),
        (r#"{"sub": "u", "org": "acme", "scope": "notes:write"}"#, &["scope deny"]),
        (r#"{"sub": "u", "roles": "admin"}"#, &["tenant open"]),
        (r#"{"sub": "u", "roles": "admin", "exp": 1}"#, &["caller deny"]),
        (r#"{"sub": "u", "roles": "admin", "iss": "https://127.0.0.1:2"}"#, &["caller deny"]),
        ("ci", &["scope deny"]),
    ] {
        assert_eq!(
            explain(&user, &["notes_create", "title=a", "--as", caller]).1,
            guards,
            "{caller}"
        );
    }
    user.run(&["explain", "notes_list", "--as", "cj", "--config", "config.toml"])
        .fails(2, "a key's name: ci");
    user.run(&["explain", "notes_list", "--as", "{sub}"]).fails(2, "--as must be a JSON object");
}

#[test]
fn a_rule_on_objects_is_open_until_one_is_given_and_then_agrees_with_the_call() {
    let user = User::new();
    user.write("docs/a.md", "text");
    user.write("docs/private.md", "text");
    let rule = "[[policy]]\nmatch = 'docs_list'\nrequire = 'object.path != \"private.md\"'";
    user.write("config.toml", format!("files.docs.root = 'docs'\n{rule}"));
    assert_eq!(explain(&user, &["docs_read", "path=a.md"]).0, "open");
    for path in ["a.md", "private.md"] {
        let (pair, object) = (format!("path={path}"), json!({ "path": path }).to_string());
        let is_served =
            user.run(&["call", "docs_read", &pair, "--config", "config.toml"]).status == 0;
        assert_eq!(is_served, path == "a.md");
        let verdict = explain(&user, &["docs_read", &pair, "--object", &object]).0;
        assert_eq!(verdict, if is_served { "pass" } else { "deny" });
    }
    let unknown = user.run(&["explain", "docs_raed", "--config", "config.toml"]);
    assert!(unknown.status == 1 && unknown.stdout.contains("did you mean docs_read?"));
}
