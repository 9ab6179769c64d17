//! `[commands.NAME]`: from a config and a call to a program's arguments, and back.

use serde_json::{Value, json};
use toolweir_testkit::{CAPABILITIES, Link, call, eventually, request, text};

use crate::{CONFIG, Ran, User};

const SHOW: &str = r#"
[commands.show]
argv = ["printf", "[%s]", "{word}", "--to={name}", ["-n", "{count}"], "{loud}", ["-f", "{files}"], "{mode}", "{raw}", "{{word}}{}"]
params.word = { type = "string" }
params.name = { type = "string", required = false }
params.count = { type = "integer", default = 3 }
params.loud = { type = "boolean", flag = "--loud" }
params.files = { type = "array", items = { type = "string" }, required = false }
params.mode = { enum = ["--fast", "slow"], required = false }
params.raw = { type = "string", required = false, allow_options = true }
"#;

#[test]
fn parameters_take_their_places_on_both_transports() {
    let user = User::new();
    user.write("options.txt", "--all");
    let (_http, mut http) = user.serve_config(SHOW);
    let (_stdio, mut stdio) = user.serve_stdio(&CONFIG);
    let odd = "a b; $(id) `id` 'q' \"q\" * {name} \\\n€";
    for link in [&mut http as &mut dyn Link, &mut stdio] {
        for (arguments, printed) in [
            (json!({ "word": odd }), &*format!("[{odd}][-n][3]")),
            (json!({ "word": "", "name": "-x", "count": 5.0 }), "[][--to=-x][-n][5]"),
            (json!({ "word": "@scope/x", "loud": true, "files": [] }), "[@scope/x][-n][3][--loud]"),
            (json!({ "word": "w", "files": ["a", "b c"] }), "[w][-n][3][-f][a][-f][b c]"),
            (
                json!({ "word": "w", "mode": "--fast", "raw": "-r", "name": null }),
                "[w][-n][3][--fast][-r]",
            ),
        ] {
            let expected = json!({ "exit_code": 0, "stdout": format!("{printed}[{{word}}{{}}]"), "stderr": "" });
            assert_eq!(
                link.ask(&call(1, "show", arguments))["result"]["structuredContent"],
                expected
            );
        }
        for (arguments, cause) in [
            (json!({ "word": "--help" }), "word starts with `-`"),
            (json!({ "word": "w", "files": ["a", "-b"] }), "files starts with `-`"),
            (json!({ "word": "w", "count": -9 }), "count starts with `-`"),
            (json!({ "word": "@options.txt" }), "could take its options from that file"),
            (json!({ "word": "a\u{0}b" }), "word has a NUL"),
            (json!({ "word": "x".repeat(128 << 10) }), "limit of 128 KiB"),
            (json!({ "word": "w", "files": vec!["x".repeat(100_000); 11] }), "limit of 1 MiB"),
            (json!({ "word": "w", "other": 1 }), "other"),
            (json!({}), "word"),
        ] {
            let reply = link.ask(&call(1, "show", arguments));
            assert!(
                reply["result"]["isError"] == true && text(&reply).contains(cause),
                "{cause}: {reply}"
            );
        }
    }
    let listed = &stdio.ask(&request(1, "tools/list", json!({})))["result"]["tools"][0];
    assert_eq!(listed["inputSchema"]["required"], json!(["word"]));
    assert_eq!(
        listed["inputSchema"]["properties"]["loud"],
        json!({ "type": "boolean", "default": false })
    );
}

#[test]
fn a_wrong_table_is_refused_with_its_cause() {
    let text = "params.x.type = 'string'";
    let lists = "params.x.type = 'array'\nparams.y.type = 'array'";
    for (table, cause) in [
        ("argv = []", "argv must start with a program"),
        ("argv = 'make lint'", "list each word"),
        (&format!("argv = ['{{x}}']\n{text}"), "which is no parameter"),
        ("argv = ['echo', '{x}']", "{x} is not among its params"),
        (&format!("argv = ['echo']\n{text}"), "neither argv nor stdin uses {x}"),
        ("argv = ['cat']\nstdin = '{x}'", "stdin: x is not among its params"),
        (
            &format!("argv = ['bash', '-ec', 'cat {{x}}']\n{text}"),
            "the shell would run what is in {x}",
        ),
        (&format!("argv = ['env', 'sh', '-e', '-c', 'a; {{x}}']\n{text}"), "the shell would run"),
        (&format!("argv = ['echo', '{{x}}{{y}}']\n{lists}"), "the lists x and y"),
        (&format!("argv = ['echo', '{{x}}']\n{text}\nparams.x.flag = '-x'"), "`flag` must be"),
        (
            &format!("argv = ['bash', '-c', '-o', 'errexit', 'a {{x}}']\n{text}"),
            "the shell would run",
        ),
        ("argv = ['env']\nhidden_paths = '.env*'", ".env* is a pattern"),
        ("argv = ['env']\nenv = ['AWS_*']", "a variable's whole name"),
        ("argv = ['env']\nnetwork = 'yes'", "expected false, \"ip\", or true"),
        ("argv = ['env']\nread_paths = ['~/.cargo']", "write ${HOME}"),
        ("argv = ['env']\ntimeout = '0s'", "timeout must be above zero"),
    ] {
        User::new().run_config(&format!("[commands.t]\n{table}"), &["check"]).fails(2, cause);
    }
    let script_file =
        format!("[commands.t]\nargv = ['sh', 'run.sh', '-config', '{{x}}.yml']\n{text}");
    User::new().run_config(&script_file, &["check"]).ok();
    let safe =
        format!("[commands.t]\nargv = ['sh', '-c', 'echo \"$1\" $${{2}}', 'sh', 'a{{x}}']\n{text}");
    assert_eq!(
        User::new().run_config(&safe, &["call", "t", "x=$(id)"]).json()["stdout"],
        "a$(id)\n"
    );
}

#[test]
fn input_comes_from_a_parameter_or_is_empty_and_output_stays_off_the_wire() {
    let user = User::new();
    let config = "commands.ask.argv = ['sh', '-c', 'echo hi; cat; sleep 0.3']\n\
                  [commands.sum]\nargv = ['wc', '-c']\nstdin = '{text}'\nparams.text.type = 'string'\n\
                  [commands.deaf]\nargv = ['true']\nstdin = 'text'\nparams.text.type = 'string'";
    user.write("config.toml", config);
    let mut command = user.command(&[&["serve"][..], &CONFIG].concat());
    let (_running, mut link) = User::connect(command.env("TOOLWEIR_LOG", "debug"));
    link.send(&call(1, "ask", json!({})));
    link.send(&request(2, "tools/list", json!({})));
    let mut replies = [link.next(), link.next()];
    replies.sort_by_key(|it| it["id"].as_i64());
    assert_eq!(replies[0]["result"]["structuredContent"]["stdout"], "hi\n");
    assert_eq!(replies[1]["result"]["tools"].as_array().unwrap().len(), 3);

    let long = json!({ "text": "-\0€".repeat(500_000) });
    assert_eq!(
        link.ask(&call(3, "sum", long.clone()))["result"]["structuredContent"]["stdout"],
        "2500000\n"
    );
    assert_eq!(link.ask(&call(4, "deaf", long))["result"]["structuredContent"]["exit_code"], 0);
}

#[test]
fn long_output_keeps_its_start_and_its_end() {
    let config =
        "[commands.t]\nargv = ['sh', '-c', 'seq 1000000; echo warned >&2']\nmax_output = 2000";
    let output = User::new().run_config(config, &["call", "t"]).json();
    let (start, rest) = output["stdout"].as_str().unwrap().split_once("\n[").unwrap();
    let (left_out, end) = rest.split_once(" bytes are left out here]\n").unwrap();
    assert!(start.starts_with("1\n2\n") && end.ends_with("\n999999\n1000000\n"));
    assert_eq!(start.len() + left_out.parse::<usize>().unwrap() + end.len(), 6_888_896);
    assert!((1900..2100).contains(&output["stdout"].to_string().len()));
    assert_eq!((&output["stderr"], &output["truncated"]), (&json!("warned\n"), &json!(true)));
}

#[test]
fn a_failure_is_an_error_with_the_output_and_no_blame_on_the_sandbox() {
    let user = User::new();
    let config = "commands.t.argv = ['sh', '-c', 'echo out; echo err >&2; exit 3']\n\
                  commands.k.argv = ['sh', '-c', 'kill -SEGV $$']";
    let failed = user.run_config(config, &["call", "t"]).fails(1, "with exit code 3.\n");
    assert!(failed.stderr.contains(r#"{"exit_code":3,"stdout":"out\n","stderr":"err\n"}"#));
    user.run_config(config, &["call", "k"]).fails(1, "ended by signal 11");
}

#[test]
fn writing_the_network_or_no_sandbox_make_an_effect() {
    let user = User::new();
    let table =
        |name, more| format!("[commands.{name}]\nargv = ['sh', '-c', 'echo x >> out/n']\n{more}\n");
    let config = table("a", "read_paths = ['/usr']")
        + &table("b", "write_paths = ['out']")
        + &table("c", "network = 'ip'")
        + &table("d", "sandbox = false");
    let listed = user.run_config(&config, &["list", "--json"]).json();
    let reads = listed["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["annotations"]["readOnlyHint"] == true);
    assert_eq!(Vec::from_iter(reads), [true, false, false, false]);

    for _ in 0..2 {
        user.run_config(&config, &["call", "b", "idempotency_key=once"]).ok();
    }
    assert_eq!(std::fs::read_to_string(user.home().join("out/n")).unwrap(), "x\n");
    let with = |name, value| Ran::of(user.command(&["call", "b"]).args(CONFIG).env(name, value));
    with("TOOLWEIR_SCOPES", "b:read").fails(1, "b:write");
    with("TOOLWEIR_TENANT", "acme").fails(2, "shared");
}

#[test]
fn runs_past_the_limit_wait_a_moment_and_are_then_refused() {
    let user = User::new();
    let config =
        "[commands.nap]\nargv = ['sleep', '{time}']\nparams.time.type = 'number'\nconcurrency = 1";
    user.write("config.toml", config);
    let (_running, mut link) = user.serve_stdio(&CONFIG);
    (1..=2).for_each(|id| link.send(&call(id, "nap", json!({ "time": 0.01 }))));
    (1..=2).for_each(|_| assert_eq!(link.next()["result"]["structuredContent"]["exit_code"], 0));
    (3..=4).for_each(|id| link.send(&call(id, "nap", json!({ "time": 25 }))));
    assert!(text(&link.next()).contains("limit of 1 at once (`concurrency`)"));
}

#[test]
fn a_long_command_is_a_task_for_clients_that_have_them() {
    let user = User::new();
    let config = "commands.quick.argv = ['echo', 'quick']\n[commands.long]\nargv = ['echo', 'long']\ntimeout = '5m'";
    user.write("config.toml", config);
    let (_running, mut link) = user.serve_stdio(&CONFIG);
    let stdout = |result: &Value| result["structuredContent"]["stdout"].clone();
    assert_eq!(stdout(&link.ask(&call(1, "long", json!({})))["result"]), "long\n");
    let mut ask = |method, mut params: Value| {
        params["_meta"] =
            json!({ CAPABILITIES: { "extensions": { "io.modelcontextprotocol/tasks": {} } } });
        link.ask(&request(1, method, params))["result"].take()
    };
    assert_eq!(stdout(&ask("tools/call", json!({ "name": "quick" }))), "quick\n");
    let task = ask("tools/call", json!({ "name": "long" }));
    eventually(|| {
        stdout(&ask("tasks/get", json!({ "taskId": task["taskId"] }))["result"]) == "long\n"
    });
}

#[test]
fn check_shows_rights_and_fails_on_a_missing_program() {
    let user = User::new();
    let config = "[commands.t]\nargv = ['true']\nwrite_paths = ['out']\nnetwork = 'ip'";
    let (report, home) = (user.run_config(config, &["check", "--json"]).json(), user.home());
    let except = [home.join(".local/state/toolweir")];
    let reach = json!({ "read": [home], "write": [home.join("out")], "except": except, "missing": [], "network": "ip" });
    assert_eq!(report["sources"]["t"]["sandbox"], reach);
    let ran = user.run_config("commands.t.argv = ['no-such-program']", &["check"]).fails(1, "");
    assert!(ran.stdout.contains("the program no-such-program was not found"));
}

/// Makes Landlock look absent to this thread's children, as on an older kernel.
fn without_landlock<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let (rules, missing) = ([(444, Vec::new())].into(), SeccompAction::Errno(38));
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, missing, architecture).unwrap();
    let filter = BpfProgram::try_from(filter).unwrap();
    let confined = || seccompiler::apply_filter(&filter).map(|()| work()).unwrap();
    std::thread::scope(|scope| scope.spawn(confined).join().unwrap())
}

#[test]
fn without_a_sandbox_a_command_runs_only_if_its_table_says_so() {
    let user = User::new();
    let config = "commands.safe.argv = ['touch', 'ran']\n[commands.bare]\nargv = ['echo', 'ran']\nsandbox = false";
    without_landlock(|| {
        user.run_config(config, &["call", "safe"])
            .fails(1, "needs Linux 6.2 or later, with Landlock");
        assert_eq!(user.run_config(config, &["call", "bare"]).json()["stdout"], "ran\n");
        let report = user.run_config(config, &["check"]).fails(1, "").stdout;
        assert!(
            report.contains("`sandbox = false`") && report.contains("files are not confined"),
            "{report}"
        );
    });
    assert!(!user.home().join("ran").exists());
}
