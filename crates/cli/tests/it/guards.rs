//! `[[policy]]`, `[limits]`, `[audit]` and `[telemetry]`, and what never shows in what they write.

use std::io::Read;
use std::process::Stdio as Piped;

use serde_json::{Value, json};
use toolweir_testkit::{
    Collector, Http, Link, MockIssuer, bare, call, code, initialize, request, text,
};

use crate::{CONFIG, Ran, Running, User};

fn records(user: &User, path: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(user.home().join(path)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_bad_rule_stops_the_start_and_names_its_line() {
    let user = User::new();
    for (rule, line, cause) in [
        ("match = 'notes_get'\nrequire = 'args.id =='", 7, "`require` does not compile"),
        ("match = 'note_delete'\nconfirm = true", 6, "(did you mean \"notes_delete\"?)"),
        ("match = 'notes_*'\nconfirm = false", 7, "it restricts nothing"),
        (
            "match = '*'\nrequire = 'caller.subject == \"${HOME}\"'",
            7,
            "cannot read the environment",
        ),
    ] {
        user.write(
            "config.toml",
            format!("\u{feff}[[policy]]\r\nmatch = '*'\r\nrate = '5/s'\r\n\r\n[[policy]]\n{rule}"),
        );
        user.run(&[&["serve"], &CONFIG[..]].concat())
            .fails(2, &format!("config.toml:{line}:"))
            .fails(2, cause);
    }
    for (config, cause) in [
        (
            "[[policy]]\nmatch = '*'\nrate = '5 a second'",
            "policy[0].rate: expected calls in a period",
        ),
        ("[[policy]]\nmatch = '*'\nrequires = 'true'", "config.toml:3:1"),
        ("[[policy]]\nrequire = 'true'", "missing key `match`"),
        ("limits.rate = 100", "expected calls in a period"),
        ("server.sealing_keys = 'short'", "at least 32 random characters"),
        ("telemetry.metrics = 'nowhere'", "telemetry.metrics: expected a port"),
        ("audit.path = 'stdout'", "audit.path must be"),
    ] {
        user.run_config(config, &["check"]).fails(2, cause);
    }
}

#[test]
fn call_passes_the_rules_keeps_its_key_and_leaves_its_records() {
    let user = User::new();
    let config = "[[policy]]\nmatch = 'notes_create'\nname = 'two'\nrate = '2/h'\n\
                  require = \"!args.title.contains('x')\"\nmessage = 'No x.'";
    let create = |title: &str, key: &str| {
        let arguments = [format!("title={title}"), format!("idempotency_key={key}")];
        user.run_config(
            config,
            &["call", "--state-dir", "s", "notes_create", &arguments[0], &arguments[1]],
        )
    };
    create("x", "1").fails(1, "Denied by the policy rule \"two\". No x.");
    assert_eq!(create("a", "1").ok(), create("a", "1").ok());
    create("b", "1").fails(1, "other arguments");
    create("b", "2").ok();
    create("c", "3").fails(1, "2/h calls of the policy rule \"two\"; try again in");
    let effects: Value =
        records(&user, "s/audit.jsonl").iter().map(|it| it["effect"].clone()).collect();
    assert_eq!(
        effects,
        json!(["none", "started", "committed", "replayed", "none", "started", "committed", "none"])
    );
}

#[test]
fn the_rate_is_set_with_its_burst_or_turned_off() {
    let user = User::new();
    for (limits, expected) in
        [("rate = '3/h'", 6), ("rate = '3/h'\nburst = 4", 4), ("rate = 'OFF'", 1000)]
    {
        user.write("config.toml", format!("[limits]\n{limits}"));
        let (_server, mut link) = user.serve_stdio(&CONFIG);
        let mut served =
            |id| link.ask(&request(id, "prompts/list", json!({}))).get("result").is_some();
        assert_eq!((0..1000).filter(|id| served(*id)).count(), expected);
    }
}

#[test]
fn beyond_loopback_the_audit_log_is_standard_error_and_a_file_is_checked_at_the_start() {
    let user = User::new();
    let config = "store.url = 'sqlite:store.db'\n[auth.keys.ci]\nsecret = '0123456789abcdef01234567'\nscopes = []\n";
    user.write("config.toml", config);
    let (mut server, link) = user.serve_at("0.0.0.0:0", &CONFIG);
    assert_eq!(
        link.at(link.url.replace("0.0.0.0", "127.0.0.1"))
            .post(&request(1, "tools/list", json!({})))
            .status,
        401
    );
    let record =
        std::iter::repeat_with(|| server.log_line()).find(|line| line.starts_with('{')).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&record).unwrap()["error_class"], "unauthenticated");

    let blocked = format!("{config}[audit]\npath = 'config.toml/audit.jsonl'");
    user.run_config(&blocked, &["serve", "--http", "0.0.0.0:0"])
        .fails(1, "cannot write the audit log");
    assert_eq!(user.run_config(&blocked, &["check"]).status, 1);
    user.run_config(&blocked, &["call", "notes_create", "title=a"]).fails(1, "nothing was done");
    assert_eq!(
        user.run_config(config, &["call", "notes_list", "--json"]).json()["structuredContent"]["notes"],
        json!([])
    );
}

#[cfg(unix)]
#[test]
fn readiness_follows_the_store_and_fails_first_when_the_server_is_told_to_stop() {
    let user = User::new();
    let blocker = user.write("state", "");
    let (mut server, mut link) =
        user.serve_config("store.url = 'sqlite:state/store.db'\nhttp.drain = '1h'");
    let origin = link.url.replace("/mcp", "");
    let status = |path: &str| Http::new(format!("{origin}{path}")).bodiless("GET", &[]).status;
    assert_eq!(["/healthz", "/readyz", "/readyz?exclude=store"].map(status), [200, 503, 200]);
    std::fs::remove_file(blocker).unwrap();
    toolweir_testkit::eventually(|| status("/readyz") == 200);

    server.terminate();
    toolweir_testkit::eventually(|| status("/readyz?exclude=store") == 503);
    assert!(
        text(&link.ask(&call(1, "notes_create", json!({ "title": "served" })))).contains("served")
    );
    server.terminate();
    assert_eq!(server.exit_status(), Some(1));
}

#[cfg(unix)]
#[test]
fn no_secret_from_tokens_arguments_results_or_config_reaches_the_audit_log_traces_or_metrics() {
    const MARKER: &str = "M4RK3R";
    let (user, issuer, collector) = (User::new(), MockIssuer::start(), Collector::start());
    let (id, secret) = (MockIssuer::CLIENT_ID, MockIssuer::CLIENT_SECRET);
    let key = format!("{MARKER}-static-key-0123456789");
    user.write("config.toml", format!(
        "http.public_url = '{}'\naudit.path = 'audit.jsonl'\ntelemetry.metrics = '127.0.0.1:0'\n\
         server.sealing_keys = '{MARKER}-sealing-key-01234567890123456789'\n\
         [auth]\nissuer = '{}'\ntenant_claim = 'org'\nintrospection = {{ client_id = '{id}', client_secret = '{secret}' }}\n\
         keys.ci = {{ secret = '{key}', scopes = ['notes:write'] }}\n\
         [[policy]]\nmatch = 'notes_search'\nrequire = 'caller.claims[args.query] || int(args.query) > caller.claims.private'\n\
         [[policy]]\nmatch = 'notes_delete'\nconfirm = true",
        MockIssuer::AUDIENCE, issuer.url,
    ));
    let mut command = user.command(&[&["serve", "--http", "127.0.0.1:0"], &CONFIG[..]].concat());
    command.env("TOOLWEIR_LOG", "trace").env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    command.env("OTEL_EXPORTER_OTLP_HEADERS", format!("x-key={MARKER}"));
    let log = user.home().join("log");
    let mut server = Running(
        command
            .stdout(Piped::piped())
            .stderr(std::fs::File::create(&log).unwrap())
            .spawn()
            .unwrap(),
    );
    let logged = |lead: &str| {
        let find = || {
            Some(
                std::fs::read_to_string(&log)
                    .unwrap()
                    .split_once(lead)?
                    .1
                    .split_once('\n')?
                    .0
                    .to_owned(),
            )
        };
        toolweir_testkit::eventually(|| find().is_some());
        Http::new(find().unwrap())
    };
    let (link, metrics) = (logged("listening on "), logged("metrics are at "));

    let claims = json!({ "scope": "notes:write", "org": "red", "private": MARKER });
    let (jwt, opaque) = (issuer.token(claims.clone()), format!("{MARKER}-opaque"));
    issuer.register(&opaque, claims);
    let expired = issuer.token(json!({ "exp": 1, "private": MARKER }));
    for refused in [&expired, &format!("{jwt}x"), &format!("{MARKER}-junk")] {
        assert_eq!(link.bearing(refused).post(&request(1, "tools/list", json!({}))).status, 401);
    }
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    for (token, is_legacy) in [(&jwt, false), (&opaque, true), (&key, false)] {
        let mut link = link.bearing(token);
        if is_legacy {
            link.ask(&initialize("2025-11-25", json!({})));
        }
        let mut ask = |method, mut params: Value| {
            params["_meta"] = json!({ "traceparent": format!("00-{trace}-00f067aa0ba902b7-01"), "baggage": MARKER });
            link.ask(&if is_legacy { bare(1, method, params) } else { request(1, method, params) })
        };
        let mut tool =
            |name, arguments| ask("tools/call", json!({ "name": name, "arguments": arguments }));
        let note = tool(
            "notes_create",
            json!({ "title": MARKER, "body": MARKER, "idempotency_key": format!("{MARKER}-{token:.9}") }),
        );
        let id = &note["result"]["structuredContent"]["id"];
        assert!(text(&tool("notes_get", json!({ "id": id }))).contains(MARKER));
        assert!(text(&tool("notes_search", json!({ "query": MARKER }))).starts_with("Denied"));
        assert!(text(&tool("notes_get", json!({ "id": MARKER }))).contains(MARKER));
        assert!(text(&tool("notes_list", json!({ MARKER: 1, "limit": MARKER }))).contains(MARKER));
        tool("notes_delete", json!({ "id": id }));
        assert_eq!(
            code(&ask(
                "prompts/get",
                json!({ "name": "review_note", "arguments": { "id": MARKER } })
            )),
            -32602
        );
        ask(
            "resources/read",
            json!({ "uri": format!("notes://{}?key={MARKER}", id.as_str().unwrap()) }),
        );
        ask(
            "completion/complete",
            json!({ "ref": { "type": "ref/prompt", "name": "review_note" }, "argument": { "name": "id", "value": MARKER } }),
        );
        link.send_raw("POST", format!("{{\"{MARKER}").into(), &[]);
    }
    let mut scraped = metrics.bodiless("GET", &[]);
    let metrics: String = std::iter::from_fn(|| scraped.line()).collect();
    server.terminate();
    assert_eq!(server.exit_status(), Some(0));

    let read = |name| std::fs::read_to_string(user.home().join(name)).unwrap();
    let traces: String =
        collector.exports().iter().map(|it| String::from_utf8_lossy(&it.body)).collect();
    let mut stdout = String::new();
    server.0.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
    for (written, sign) in [
        (read("audit.jsonl"), trace),
        (read("log") + &stdout, "refused a token"),
        (traces, "notes_get"),
        (metrics, "notes_get"),
    ] {
        assert!(written.contains(sign), "{written}");
        for secret in [MARKER, secret]
            .into_iter()
            .chain([&jwt, &expired].iter().flat_map(|it| it.split('.').skip(1)))
        {
            assert!(!written.contains(secret), "{secret} in {written}");
        }
    }
    assert_eq!(
        collector
            .spans()
            .iter()
            .filter(|it| it.trace_id == trace && it.parent_id == "00f067aa0ba902b7")
            .count(),
        27
    );
}

#[test]
fn a_store_s_password_is_in_no_report() {
    let address = crate::diagnostics::backends::HangsUp::start().address;
    let config = format!("store.url = 'postgres://app:hunter2@{address}/app'");
    let ran: Ran = User::new().run_config(&config, &["check"]);
    assert!(
        ran.status == 1 && ran.stdout.contains(&format!("postgres://app@{address}/app")),
        "{}",
        ran.stdout
    );
    assert!(!(ran.stdout + &ran.stderr).contains("hunter2"));
}
