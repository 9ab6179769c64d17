//! The rights that a server on stdio keeps. Every other test of `serve`, `call` and `check` runs
//! within them too.

use std::path::Path;

use serde_json::{Value, json};
use toolweir_testkit::{Collector, Link, call, eventually, text};

use crate::{CONFIG, User};

fn rights(user: &User, config: &str) -> Value {
    let report: Value =
        serde_json::from_str(&user.run_config(config, &["check", "--json"]).stdout).unwrap();
    let home = format!("{}/", user.home().display());
    serde_json::from_str(&report["rights"].to_string().replace(&home, "")).unwrap()
}

#[test]
fn rights_follow_from_the_config() {
    let user = User::new();
    for file in ["docs/a", "drafts/a", "team/a.md", "code/.git/HEAD", "code/book/a", "data/a"] {
        user.write(file, "text");
    }
    let database = |name, mode| {
        let database = rusqlite::Connection::open(user.home().join(name)).unwrap();
        database
            .execute_batch(&format!("PRAGMA journal_mode = {mode}; CREATE TABLE t (a)"))
            .unwrap();
    };
    database("data/plain.db", "delete");
    database("data/wal.db", "wal");
    let state = ".local/state/toolweir/toolweir";
    for (config, read, write, network) in [
        ("", &[][..], &[state][..], false),
        ("files.a.root = 'docs'\nprompts.b.dir = 'team'", &["docs", "team"], &[state], false),
        ("files.a = { root = 'drafts/{tenant}', write = true }", &[], &[state, "drafts"], false),
        ("files.a.root = 'code/book'", &["code"], &[state], false),
        ("sql.a.url = 'data/plain.db'", &["data"], &[state], false),
        ("sql.a.url = 'data/wal.db'", &[], &[state, "data"], false),
        ("audit.path = 'logs/audit.jsonl'", &[], &[state, "logs"], false),
        ("commands.a = { argv = ['true'], network = true }", &[], &[state], false),
        ("telemetry.metrics = '127.0.0.1:0'", &[], &[state], true),
        ("api.a = { base_url = 'http://localhost', endpoints.b.path = '/' }", &[], &[state], true),
    ] {
        let expected =
            json!({ "confined": true, "read": read, "write": write, "network": network });
        assert_eq!(rights(&user, config), expected, "{config}");
    }
    assert_eq!(rights(&user, "server.confine = false")["confined"], false);
}

#[test]
fn every_thread_is_confined_and_an_exporter_still_sends() {
    let (user, collector) = (User::new(), Collector::start());
    user.write("team/a.md", "text");
    let mut command = user.command(&["serve", "--notes", "--prompts", "team"]);
    let url = collector.url().replace("127.0.0.1", "localhost");
    let (running, mut link) = User::connect(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", url));
    text(&link.ask(&call(1, "notes_create", json!({ "title": "a", "body": "b" }))));
    let threads = Path::new(&format!("/proc/{}/task", running.0.id())).read_dir().unwrap();
    let statuses =
        threads.filter_map(|it| std::fs::read_to_string(it.ok()?.path().join("status")).ok());
    let confined = statuses.map(|it| it.contains("NoNewPrivs:\t1\nSeccomp:\t2\n"));
    let confined = Vec::from_iter(confined);
    assert!(confined.len() > 3 && !confined.contains(&false), "{confined:?}");
    link.finish();
    eventually(|| !collector.spans().is_empty());
}

#[test]
fn a_root_that_is_replaced_is_followed_within_a_work_tree_and_reported_elsewhere() {
    for (config, root, said) in [
        ("", "code/docs", "second"),
        ("", "docs", "it has been replaced, so the server must be restarted"),
        ("server.confine = false", "docs", "second"),
    ] {
        let user = User::new();
        user.write("code/.git/HEAD", "");
        user.write(&format!("{root}/a.txt"), "first");
        user.write("config.toml", config);
        let (_running, mut link) = user.serve_stdio(&[&["--files", root][..], &CONFIG].concat());
        let mut read =
            || text(&link.ask(&call(1, "files_read", json!({ "path": "a.txt" })))).to_owned();
        assert_eq!(read(), "first");
        std::fs::remove_dir_all(user.home().join(root)).unwrap();
        user.write(&format!("{root}/a.txt"), "second");
        assert!(read().contains(said), "{}", read());
    }
}

#[test]
fn a_sort_that_needs_temporary_files_has_them() {
    let user = crate::sql::with_shop(User::new());
    let sql = "sql=WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000) \
               SELECT count(*) FROM (SELECT DISTINCT i || hex(zeroblob(300)) FROM n)";
    let rows = user.run(&["call", "--sql", "shop.db", "sql_query", sql]).json();
    assert_eq!(rows["rows"], json!([[20000]]));
}

#[test]
fn an_edit_of_the_config_widens_nothing_before_a_restart() {
    let user = User::new();
    user.write("work/config.toml", "commands.show.argv = ['cat', '../secret']");
    user.write("secret", "hunter2");
    let (_running, mut link) = user.serve_stdio(&["--config", "work/config.toml"]);
    text(&link.ask(&toolweir_testkit::call(1, "show", json!({}))));
    user.write(
        "work/config.toml",
        "commands.show = { argv = ['cat', '../secret'], read_paths = '..' }",
    );
    assert!(text(&link.ask(&call(2, "show", json!({})))).contains("Permission denied"));
    assert_eq!(
        user.run(&["call", "--config", "work/config.toml", "show"]).json()["stdout"],
        "hunter2"
    );
}
