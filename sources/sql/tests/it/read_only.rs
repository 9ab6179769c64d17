//! Nothing that a caller writes changes anything.

use serde_json::json;
use toolweir::store::{Batch, SqliteStore, Store};
use toolweir_sql::{Database, Declared};

use crate::{Db, Served, count, refusal};

on_each!(no_statement_changes_a_table);

async fn no_statement_changes_a_table(db: Db) {
    db.run("CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
    let served = Served::new(db.source().connections(count(1)));
    served.fails("/* x */ COMMIT; DELETE FROM t", "only one statement").await;
    served.fails("SELECT 1; DELETE FROM t", "only one statement").await;
    let hidden = db.pick(
        &[
            "WITH x AS (SELECT 1) DELETE FROM t",
            "WITH x AS (SELECT 1) INSERT INTO t SELECT * FROM x",
        ][..],
        &[
            "WITH d AS (DELETE FROM t RETURNING *) SELECT count(*) FROM d",
            "EXPLAIN ANALYZE DELETE FROM t",
            "SELECT * FROM t FOR UPDATE",
            "DO 'BEGIN END'",
            "SELECT * INTO u FROM t",
            "EXPLAIN ANALYZE CREATE TABLE u AS SELECT 1",
        ],
        &[
            "SELECT * FROM t FOR UPDATE",
            "ANALYZE DELETE FROM t",
            "SET STATEMENT tx_read_only = 0 FOR DELETE FROM t",
        ],
    );
    let plain = [
        "SET TRANSACTION READ WRITE",
        "BEGIN",
        "DELETE FROM t",
        "DROP TABLE t",
        "CREATE TEMPORARY TABLE u (n int)",
    ];
    for sql in plain.iter().chain(hidden) {
        served.fails(sql, "read-only").await;
    }
    assert_eq!(db.value("SELECT count(*) FROM t"), "1");
}

#[tokio::test]
async fn sqlite_reaches_no_other_file_and_changes_no_setting() {
    let db = Db::sqlite();
    db.run("CREATE TABLE t (n int); CREATE VIRTUAL TABLE words USING fts5(body); INSERT INTO words VALUES ('green tea')");
    let (served, before, folder) =
        (Served::new(db.source()), std::fs::read(db.url()).unwrap(), db.folder());
    let [attach, vacuum] = [("ATTACH", " AS x"), ("VACUUM INTO", "")]
        .map(|(verb, rest)| format!("{verb} '{}/other.db'{rest}", folder.display()));
    for sql in [
        "PRAGMA user_version(7)",
        "PRAGMA query_only=0",
        "PRAGMA journal_mode=wal",
        "PRAGMA optimize",
        "EXPLAIN PRAGMA query_only=0",
        &attach,
        &vacuum,
    ] {
        served.fails(sql, "read-only").await;
    }
    served.fails("SELECT load_extension('x')", "not authorized").await;
    served.fails("SELECT * FROM pragma_database_list", "read-only").await;
    assert_eq!(served.row("PRAGMA table_info(t)").await[1], "n");
    assert_eq!(served.row("SELECT body FROM words('tea')").await, json!(["green tea"]));
    assert_eq!((std::fs::read(db.url()).unwrap(), folder.read_dir().unwrap().count()), (before, 1));
}

#[tokio::test]
async fn the_server_s_own_files_are_never_opened() {
    let folder = tempfile::tempdir().unwrap();
    let [store, copy, audit] =
        ["store.db", "copy.db", "audit.jsonl"].map(|it| folder.path().join(it));
    let _ = SqliteStore::new(&store).commit(Batch::new().put("secret", "")).await.unwrap();
    rusqlite::Connection::open(&store).unwrap().execute("VACUUM INTO ?", [copy.to_str()]).unwrap();
    for path in [store, copy] {
        Served::new(Database::new("db", path.to_str().unwrap()))
            .fails("SELECT 1", "the server's own")
            .await;
    }
    assert!(
        refusal(
            Database::new("db", "./audit.jsonl").relative_to(folder.path()).protect_file(&audit)
        )
        .contains("the server's own")
    );
    std::fs::write(&audit, "").unwrap();
    let by_tenant =
        Database::new("db", "{tenant}.jsonl").relative_to(folder.path()).protect_file(&audit);
    Served::new(by_tenant).as_tenant("audit").fails("SELECT 1", "the server's own").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_functions_that_outlast_a_rollback_are_refused_or_undone() {
    let db = Db::postgres();
    db.run(
        "CREATE SEQUENCE s;
         CREATE FUNCTION litter() RETURNS int LANGUAGE plpgsql AS $$ BEGIN
             PERFORM pg_advisory_lock(1), set_config('app.left', 'over', false), set_config('search_path', 'x', false);
             EXECUTE 'PREPARE p AS SELECT 1'; RETURN 1; END $$",
    );
    let served = Served::new(db.source().connections(count(1)));
    for sql in [
        "SELECT nextval('s')",
        "SELECT pg_catalog.SET_CONFIG('transaction_read_only', NULL, true)",
        "SELECT \"pg_advisory_lock\"(1)",
        "SELECT (pg_backend_pid()).pg_cancel_backend",
        "SELECT query_to_xml('SELECT 1', true, true, '')",
        "SELECT pg_logical_emit_message(false, 'a', 'b')",
    ] {
        served.fails(sql, "read-only").await;
    }
    served.fails(r#"SELECT U&"set\005fconfig"('a.b', '', true)"#, "Unicode").await;
    assert_eq!(served.row("SELECT 'set_config' -- set_config").await, json!(["set_config"]));

    let process = served.row("SELECT pg_backend_pid(), litter()").await[0].take();
    served.fails("SELECT litter() / 0", "division by zero").await;
    let left = "SELECT pg_backend_pid(), coalesce(current_setting('app.left', true), ''), current_schema(), (SELECT count(*) FROM pg_prepared_statements)";
    assert_eq!(served.row(left).await, json!([process, "", "public", 0]));
    assert_eq!(db.value("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), "0");
    assert_eq!(db.value("SELECT state FROM pg_stat_activity WHERE usename = 'app'"), "idle");
}

/// The statements at the end of an objection.
fn remedy(error: &str) -> &str {
    error.split_once('\n').unwrap().1
}

fn as_reader(db: &Db) -> Served {
    Served::new(Database::new(
        "db",
        db.url().replace("app:open-sesame", "toolweir_reader:choose%20one"),
    ))
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_postgres_role_that_reaches_the_server_is_told_how_to_make_a_reading_one() {
    let db = Db::postgres();
    db.run("CREATE SCHEMA \"Sales\"; CREATE TABLE \"Sales\".t AS SELECT 7 n");
    let source = || db.source().query(true).tool("one", Declared::new("SELECT 1"));
    let mut error = String::new();
    for (grant, power, revoke) in [
        ("ALTER ROLE app SUPERUSER", "superuser", "ALTER ROLE app NOSUPERUSER"),
        (
            "ALTER ROLE app NOINHERIT; GRANT postgres TO app",
            "superuser",
            "REVOKE postgres FROM app",
        ),
        (
            "GRANT pg_read_server_files TO app",
            "pg_read_server_files",
            "REVOKE pg_read_server_files FROM app",
        ),
        (
            "GRANT EXECUTE ON FUNCTION pg_read_file(text) TO app",
            "pg_read_file",
            "REVOKE ALL ON FUNCTION pg_read_file(text) FROM app",
        ),
        (
            "SET ROLE app; CREATE SCHEMA toolweir CREATE TABLE records (n int)",
            "toolweir store",
            "DROP SCHEMA toolweir CASCADE",
        ),
    ] {
        db.value(grant);
        let served = Served::new(source());
        error = served.fails("SELECT 1", power).await;
        assert_eq!(source().open().unwrap().check(None).await[0].errors, [error.as_str()]);
        db.value(revoke);
        assert_eq!(served.row("SELECT 1").await, json!([1]));
    }
    db.value("ALTER ROLE app SUPERUSER");
    let served = Served::new(source());
    assert_eq!(served.call("one", json!({})).await["rows"], json!([[1]]));
    assert_eq!(served.call("schema", json!({})).await["total"], 1);
    db.value(remedy(&error));
    assert_eq!(as_reader(&db).row("SELECT n FROM \"Sales\".t").await, json!([7]));
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn mariadb_writes_no_file_and_keeps_no_variable() {
    let db = Db::mariadb();
    db.run("CREATE TABLE t AS SELECT 7 n; /*M! CREATE SEQUENCE s */;
         CREATE FUNCTION litter() RETURNS int RETURN (@calls := coalesce(@calls, 0) + get_lock('left', 0));
         CREATE VIEW littering AS SELECT litter()");
    let served = Served::new(db.source().connections(count(1)));
    let connection = served.row("SELECT connection_id(), @left := 1").await[0].take();
    assert_eq!(served.row("SELECT connection_id(), @left").await, json!([connection, null]));
    for sql in ["SELECT LITTER()", "SELECT `lítter`()", "SELECT * FROM app.littering"].repeat(2) {
        served.query("SELECT 'secret' + 0").await;
        if db.is_mysql() {
            served.fails("SHOW WARNINGS", "not supported").await;
        } else {
            assert_eq!(served.query("SHOW WARNINGS").await["rows"], json!([]));
        }
        assert_eq!(
            (served.row(sql).await, &*db.value("SELECT is_free_lock('left')")),
            (json!([1]), "1")
        );
    }
    for sql in [
        "SELECT nextval(s)",
        "SELECT load_file('x')",
        "SELECT get_lock('x', 0)",
        "SHOW GRANTS",
        "SHOW CREATE USER app",
    ] {
        let has_none = db.is_mysql() && sql.contains("nextval");
        served.fails(sql, if has_none { "does not exist" } else { "read-only" }).await;
    }

    let to = if db.is_mysql() { "TO" } else { "FOR" };
    db.run(&format!("CREATE ROLE files; GRANT FILE ON *.* TO files; GRANT files TO app; SET DEFAULT ROLE files {to} app"));
    let (served, file) = (Served::new(db.source()), db.folder().join("out"));
    let clause = format!("INTO OUTFILE '{}'", file.display());
    served.fails(&format!("SELECT 1 {clause}"), "read-only").await;
    served.fails(&format!("SELECT 1.e1{clause}"), "read-only").await;
    served.fails(&format!("SELECT 1 /*! {clause} */"), "a comment that the server runs").await;
    served.fails(&format!(r"SELECT '\' {clause} -- '"), "backslash").await;
    assert!(!file.exists());
    db.run(remedy(&served.fails("SELECT 1", "has FILE").await));
    assert_eq!(as_reader(&db).row("SELECT n FROM t").await, json!([7]));
}
