//! `call`, `list`, `check`, `demo`, `completions` and `man`, in a pipe.

use serde_json::{Value, json};

use crate::{Ran, User};

#[test]
fn call_reads_each_value_as_the_tool_wants_it() {
    let user = User::new();
    let note = user.run(&["call", "notes_create", "title=007", "body=[1] a=b", "tags=x"]).json();
    assert_eq!(
        [&note["title"], &note["body"], &note["tags"]],
        [&json!("007"), &json!("[1] a=b"), &json!(["x"])]
    );
    let id = format!("id={}", note["id"].as_str().unwrap());
    assert_eq!(
        user.run(&["call", "notes_update", &id, "if_version=1", "tags=a", "tags=[b"]).json()["tags"],
        json!(["a", "[b"])
    );
    let both = user
        .run(&[
            "call",
            "notes_update",
            "--args",
            r#"{"body": "new", "tags": []}"#,
            &id,
            r#"tags=["c"]"#,
        ])
        .json();
    assert_eq!([&both["body"], &both["tags"]], [&json!("new"), &json!(["c"])]);

    let file =
        std::fs::File::open(user.write("args.json", "\u{feff}{\"query\": \"NEW\"}\r\n")).unwrap();
    let result =
        Ran::of(user.command(&["call", "notes_search", "--args", "-", "--json"]).stdin(file))
            .json();
    assert_eq!(
        [&result["resultType"], &result["structuredContent"]["notes"][0]["title"]],
        ["complete", "007"]
    );
}

#[test]
fn the_exit_status_tells_a_failed_call_from_wrong_usage() {
    let user = User::new();
    user.run(&["call", "notes_get", "id=none"]).fails(1, "no note");
    user.run(&["call", "notes_get", "idd=1"]).fails(1, "did you mean \"id\"");
    user.run(&["call", "note_create"])
        .fails(1, "Unknown tool: note_create (did you mean notes_create?)");
    let failed = user.run(&["call", "notes_get", "id=none", "--json"]).fails(1, "");
    assert_eq!(serde_json::from_str::<Value>(&failed.stdout).unwrap()["isError"], true);
    user.run(&["call", "notes_get", "id"]).fails(2, "NAME=VALUE");
    user.run(&["call", "notes_get", "id=1", "id=2"]).fails(2, "twice");
    user.run(&["call", "notes_get", "--args", "[1]"]).fails(2, "JSON object");
    user.run(&["serve", "--http", "nowhere"]).fails(2, "port");
}

#[test]
fn list_shows_every_kind_and_keeps_stored_text_from_driving_the_terminal() {
    let user = User::new();
    user.run(&["call", "notes_create", "title=\u{1b}[2J\u{9b}\nforged"]).ok();
    let lists = user.run(&["list", "--json"]).json();
    let counts = ["tools", "resources", "resourceTemplates", "prompts"]
        .map(|it| lists[it].as_array().unwrap().len());
    assert_eq!(counts, [6, 1, 1, 1]);
    let shown = user.run(&["list", "--notes"]).ok();
    assert!(
        shown.contains("notes_create title [body] [idempotency_key] [tags]")
            && shown.contains(r"\u001b[2J\u009b forged"),
        "{shown}"
    );
    assert_eq!(user.run(&["audit", "--errors"]).ok(), "");
    assert!(!user.run(&["call", "notes_list"]).ok().contains(['\u{1b}', '\u{9b}']));
}

#[test]
fn check_reports_the_sources_and_fails_on_a_store_that_cannot_be_used() {
    let user = User::new();
    let report = user.run(&["check", "--json"]).json();
    assert_eq!((&report["ok"], &report["sources"]["notes"]["tools"]), (&json!(true), &json!(6)));
    assert!(report["tokens"].as_u64().unwrap() > 500);

    user.write("state/store.db", "not a database, though long enough to have a header".repeat(9));
    let failed = user.run(&["check", "--state-dir", "state"]).fails(1, "");
    assert!(failed.stdout.contains("not a database"), "{}", failed.stdout);
    user.run(&["call", "notes_list", "--state-dir", "state"])
        .fails(1, "store is unavailable")
        .fails(1, "store.db");
    let unreadable =
        user.run(&["check", "--json", "--config", "absent.toml"]).fails(2, "absent.toml");
    assert_eq!(serde_json::from_str::<Value>(&unreadable.stdout).unwrap()["ok"], false);
}

#[test]
fn the_demo_tours_every_primitive_ends_and_leaves_nothing_behind() {
    let user = User::new();
    let tour = user.run(&["demo"]).ok();
    for shown in [
        "server/discover",
        "tools/list",
        "resources/list",
        "resources/templates/list",
        "prompts/list",
        "Máy chủ",
        "-32022",
    ] {
        assert!(tour.contains(shown), "{shown}");
    }
    assert_eq!(user.home().read_dir().unwrap().count(), 0);
}

#[test]
fn the_environment_narrows_the_local_user() {
    let user = User::new();
    let with =
        |name: &str, value: &str, args: &[&str]| Ran::of(user.command(args).env(name, value));
    user.run(&["call", "notes_create", "title=mine"]).ok();
    for name in ["TOOLWEIR_PRINCIPAL", "TOOLWEIR_TENANT"] {
        assert_eq!(with(name, "other", &["call", "notes_list"]).json()["notes"], json!([]));
        with(name, "", &["call", "notes_list"]).fails(2, name);
    }
    assert_eq!(
        with("TOOLWEIR_SCOPES", " notes:read, ", &["call", "notes_list"]).json()["notes"][0]["title"],
        "mine"
    );
    with("TOOLWEIR_SCOPES", "notes.read", &["call", "notes_list"]).fails(1, "allows nothing here");
    with("TOOLWEIR_SCOPES", "notes:read", &["call", "notes_create", "title=no"])
        .fails(1, "notes:write");
    assert_eq!(with("TOOLWEIR_SCOPES", "", &["list", "--json"]).json()["tools"], json!([]));
}

const COMMANDS: [&str; 8] =
    ["serve", "demo", "list", "call", "check", "audit", "completions", "man"];

#[test]
fn each_shell_gets_a_script_that_knows_the_commands_and_their_paths() {
    let user = User::new();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = user.run(&["completions", shell]).ok();
        for word in COMMANDS.iter().chain(&["state-dir", "principal"]) {
            assert!(script.contains(word), "{shell} lacks {word}");
        }
    }
    let zsh = user.run(&["completions", "zsh"]).ok();
    assert!(zsh.contains(":DIR:_files -/") && zsh.contains(":FILE:_files'"), "{zsh}");
    user.run(&["completions", "csh"]).fails(2, "bash");
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_commands_and_options() {
    let user = User::new();
    user.write("script", user.run(&["completions", "bash"]).ok());
    let complete = "source ./script; COMP_WORDS=(\"$@\"); COMP_CWORD=$(($# - 1)); \
                    _toolweir toolweir \"${@: -1}\" \"${@: -2:1}\"; echo \"${COMPREPLY[@]}\"";
    for (typed, offered) in [("au", "audit\n"), ("audit --pri", "--principal\n")] {
        let mut bash = std::process::Command::new("bash");
        bash.args(["-c", complete, "bash", "toolweir"]).args(typed.split(' '));
        assert_eq!(Ran::of(bash.current_dir(user.home())).ok(), offered);
    }
}

#[test]
fn the_manual_page_has_every_command_and_option_that_help_has() {
    let user = User::new();
    let page = user.run(&["man"]).ok().replace(r"\-", "-");
    let help = user.run(&["--help"]).ok();
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let commands = Vec::from_iter(listed.lines().filter_map(|it| it.split_whitespace().next()));
    assert!(COMMANDS.iter().all(|it| commands.contains(it)), "{help}");
    for command in commands.into_iter().filter(|it| *it != "help") {
        assert!(page.contains(&format!(".SS {command}\n")), "{command}");
        let help = user.run(&[command, "--help"]).ok();
        let option = |line: &str| {
            line.split_whitespace().take(2).find(|it| it.starts_with("--")).map(String::from)
        };
        help.lines()
            .filter_map(option)
            .for_each(|it| assert!(page.contains(&it), "{command} {it}"));
    }
    assert_eq!(page.matches("--prompts <DIR>").count(), 1);
}

#[test]
fn a_reader_that_has_left_is_no_failure() {
    let user = User::new();
    user.run(&["call", "notes_list"]).ok();
    let commands: [&[&str]; 6] = [
        &["man"],
        &["completions", "bash"],
        &["list"],
        &["call", "notes_list"],
        &["audit"],
        &["audit", "-s"],
    ];
    for command in commands {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Ran::of(user.command(command).stdout(writer)).ok();
    }
}

#[test]
fn without_a_terminal_a_confirmation_takes_the_flag_and_nothing_less() {
    let user = User::new();
    let config = "[[policy]]\nmatch = 'notes_create'\nconfirm = true";
    user.run_config(config, &["call", "notes_create", "title=unasked"]).fails(1, "--yes");
    let yeses = std::fs::File::open(user.write("yeses", "y\ny\n")).unwrap();
    let mut piped = user.command(&["call", "notes_create", "title=piped", "--json"]);
    let refused = Ran::of(piped.args(crate::CONFIG).stdin(yeses)).fails(1, "--yes");
    assert_eq!(serde_json::from_str::<Value>(&refused.stdout).unwrap()["error"]["code"], -32021);

    user.run_config(config, &["call", "notes_create", "title=agreed", "--yes"]).ok();
    let notes = user.run(&["call", "notes_list"]).json()["notes"].take();
    assert_eq!((notes.as_array().unwrap().len(), &notes[0]["title"]), (1, &json!("agreed")));
}

#[test]
fn a_failure_is_json_too_and_a_config_that_was_not_named_is_pointed_out() {
    let user = User::new();
    for args in [
        &["list", "--config", "absent"][..],
        &["call", "absent"],
        &["explain", "notes_get", "--as", "{"],
        &["audit", "--file", "absent"],
        &["install", "cursor", "--files", "absent"],
    ] {
        let ran = user.run(&[args, &["--json"]].concat());
        let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
        assert!(ran.status != 0 && !report["error"].is_null(), "{args:?}");
    }
    user.write("toolweir.toml", "");
    assert!(user.run(&["check"]).stderr.contains("add --config toolweir.toml"));
}

#[test]
fn items_of_an_untyped_list_are_read_as_json_where_they_can_be() {
    let user = crate::sql::with_shop(User::new());
    let sql = "sql=select typeof(?), typeof(?), typeof(?)";
    let args =
        ["call", "--sql", "shop.db", "sql_query", sql, "params=1", "params=007", r#"params="1""#];
    assert_eq!(user.run(&args).json()["rows"], serde_json::json!([["integer", "text", "text"]]));
}
