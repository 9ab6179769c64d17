//! The rights that a server on stdio keeps. Every other test of `serve`, `call` and `check` runs
//! within them too.

use std::path::Path;

use serde_json::{Value, json};
use toolweir_testkit::{
    Answer, Certificates, Collector, Link, MariaDb, Mock, Postgres, call, eventually, text,
};

use crate::{CONFIG, Ran, User};

fn rights(user: &User, config: &str) -> Value {
    let report: Value =
        serde_json::from_str(&user.run_config(config, &["check", "--offline", "--json"]).stdout)
            .unwrap();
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
        ("sql.a.url = 'data/mistyped.db'", &["data"], &[state], false),
        ("audit.path = 'logs/audit.jsonl'", &[], &[state, "logs"], false),
        ("commands.a = { argv = ['true'], network = true }", &[], &[state], false),
        ("auth.issuer = 'http://localhost'", &[], &[state], false),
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
fn a_written_root_that_is_replaced_asks_for_a_restart() {
    let user = User::new();
    user.write("code/.git/HEAD", "");
    user.write("code/docs/a.txt", "first");
    user.write("config.toml", "files.a = { root = 'code/docs', write = true }");
    let (_running, mut link) = user.serve_stdio(&CONFIG);
    let write = call(1, "a_write", json!({ "path": "a.txt", "content": "new" }));
    assert!(text(&link.ask(&write)).contains("a.txt"));
    std::fs::remove_dir_all(user.home().join("code/docs")).unwrap();
    user.write("code/docs/a.txt", "second");
    assert!(text(&link.ask(&write)).contains("the server must be restarted"));
}

#[test]
fn an_audit_log_behind_a_link_is_created() {
    let user = User::new();
    user.write("logs/other", "");
    std::os::unix::fs::symlink("logs/audit", user.home().join("link")).unwrap();
    user.run_config("audit.path = 'link'", &["call", "notes_create", "title=a"]).ok();
    assert!(std::fs::read_to_string(user.home().join("logs/audit")).unwrap().contains("committed"));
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
    text(&link.ask(&call(1, "show", json!({}))));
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

#[test]
fn an_api_is_reached_by_name_over_tls_with_either_kind_of_authority() {
    let (user, certificates) = (User::new(), Certificates::generate());
    let api = Mock::start_with(Some(&certificates), |_| Answer::json(json!({ "up": true })));
    let authority = user.write("authorities/ca.pem", &certificates.authority);
    let url = api.url.replace("127.0.0.1", "localhost");
    let config = format!("api.a = {{ base_url = '{url}', endpoints.b.path = '/' }}");
    user.run_config(&config, &["call", "a_b"]).fails(1, "certificate");
    for (name, place) in
        [("SSL_CERT_FILE", &*authority), ("SSL_CERT_DIR", authority.parent().unwrap())]
    {
        let reply = Ran::of(user.command(&["call", "a_b"]).args(CONFIG).env(name, place)).json();
        assert_eq!(reply["body"]["up"], true, "{name}");
    }
    let config = format!("server.ca_file = 'authorities/ca.pem'\n{config}");
    assert_eq!(user.run_config(&config, &["call", "a_b"]).json()["body"]["up"], true);
}

#[test]
#[ignore = "needs PostgreSQL and MariaDB"]
fn databases_and_the_store_are_reached_by_name_over_tls_and_by_their_sockets() {
    let (postgres, mariadb) = (Postgres::with_tls(), MariaDb::with_tls());
    let by_name = |url: String, parameters: &str, folder: &Path| {
        let parameters = parameters.replace('@', folder.to_str().unwrap());
        format!("{}?{parameters}", url.replace("127.0.0.1", "localhost"))
    };
    let verified =
        "sslmode=verify-full&sslrootcert=@/ca.crt&sslcert=@/client.crt&sslkey=@/client.key";
    let verified = by_name(postgres.url(), verified, postgres.path());
    for url in [
        verified.clone(),
        verified.replace("/app?", "/{tenant}?"),
        format!(
            "postgres:///app?user=app&port={}&host={}",
            postgres.port(),
            postgres.path().display()
        ),
        by_name(
            mariadb.url(),
            "ssl-mode=VERIFY_IDENTITY&ssl-ca=@/ca.crt&ssl-cert=@/client.crt&ssl-key=@/client.key",
            mariadb.path(),
        ),
    ] {
        let (user, is_shared) = (User::new(), !url.contains("{tenant}"));
        let table = format!("url = '{url}'\nshared = {is_shared}\ntools.one.sql = 'select 1'");
        user.write("config.toml", format!("[sql.a]\n{table}"));
        let ran =
            Ran::of(user.command(&["call", "a_one"]).args(CONFIG).env("TOOLWEIR_TENANT", "app"));
        assert_eq!(ran.json()["rows"], json!([[1]]), "{url}");
    }
    let note = User::new()
        .run_config(&format!("store.url = '{verified}'"), &["call", "notes_create", "title=kept"]);
    assert_eq!(note.json()["title"], "kept");
}

#[test]
#[ignore = "needs git"]
fn history_is_read_from_above_the_root_and_from_beside_a_linked_work_tree() {
    let user = User::new();
    user.write("main/docs/a.txt", "first\n");
    user.write("main/.gitignore", "*.log\n");
    let script = "cd main; git init -q; git add .; git -c user.name=A -c user.email=a@example.com commit -qm Start; \
                  git worktree add -q ../linked; cd ..; echo second | tee main/docs/a.txt linked/docs/a.txt main/docs/b.log";
    Ran::of(std::process::Command::new("sh").args(["-ec", script]).current_dir(user.home())).ok();
    for root in ["main", "main/docs", "linked", "linked/docs"] {
        let said = |tool| user.run(&["call", "--repo", root, tool]).ok();
        assert!(
            said("repo_log").contains("Start") && said("repo_diff").contains("+second"),
            "{root}"
        );
        let status = said("repo_status");
        assert!(status.contains("a.txt") && !status.contains("b.log"), "{root}: {status}");
    }
}
