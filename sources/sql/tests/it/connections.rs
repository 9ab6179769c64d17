//! Time limits, cancellation, outages, poolers, URLs and TLS.

use std::time::Duration;

use serde_json::json;
use tokio::task::block_in_place;
use toolweir_sql::{Database, Declared};
use toolweir_testkit::{MariaDb, Postgres, Shutdown, eventually};

use crate::{Db, Served, count, refusal};

on_each!(
    a_statement_stops_in_the_database_when_its_call_does,
    nothing_of_one_call_reaches_the_next,
    a_database_that_is_down_fails_only_until_it_is_back
);

/// Waits until so many endless statements are running.
fn await_sleepers(db: &Db, expected: usize) {
    let running = || match db {
        Db::Sqlite(_) => {
            let other = rusqlite::Connection::open(db.url()).unwrap();
            other.busy_timeout(Duration::ZERO).unwrap();
            usize::from(other.execute_batch("BEGIN EXCLUSIVE").is_err()).to_string()
        }
        Db::Postgres(_) => {
            db.value("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        }
        Db::Maria(_) => db.value(
            "SELECT count(*) FROM information_schema.processlist WHERE state = 'User sleep'",
        ),
    };
    block_in_place(|| eventually(|| running() == expected.to_string()));
}

async fn cancel_a_sleeper(
    db: &Db,
    served: &Served,
    tool: &'static str,
    arguments: serde_json::Value,
) {
    let caller = served.clone();
    let call = tokio::spawn(async move { caller.try_call(tool, arguments).await });
    await_sleepers(db, 1);
    call.abort();
    await_sleepers(db, 0);
}

async fn a_statement_stops_in_the_database_when_its_call_does(db: Db) {
    db.run("CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
    let endless = db.pick(
        "WITH RECURSIVE s(n) AS (SELECT n FROM t UNION ALL SELECT n + 1 FROM s) SELECT count(*) FROM s",
        "SELECT 1 FROM pg_sleep(600)",
        "SELECT SLEEP(600)",
    );
    let slow_write = Declared::new(format!("UPDATE t SET n = 1 + ({endless})")).write(true);
    let source = |limit| {
        db.source()
            .connections(count(1))
            .timeout(limit)
            .query(true)
            .tool("slow", slow_write.clone())
    };

    let served = Served::new(source(Duration::from_secs(1)));
    served.fails(endless, "time limit").await;
    await_sleepers(&db, 0);
    served
        .call_fails(
            "slow",
            json!({}),
            db.pick("Nothing was changed", "Nothing was changed", "time limit"),
        )
        .await;
    await_sleepers(&db, 0);

    let served = Served::new(source(Duration::from_secs(600)));
    cancel_a_sleeper(&db, &served, "query", json!({ "sql": endless })).await;
    cancel_a_sleeper(&db, &served, "slow", json!({})).await;
    assert_eq!(served.row("SELECT n FROM t").await, json!([1]));
}

async fn nothing_of_one_call_reaches_the_next(db: Db) {
    db.run("CREATE TABLE t (n int)");
    let served = Served::new(db.source().connections(count(1)));
    for round in 1..=4 {
        served.fails("BEGIN", "read-only").await;
        served
            .fails(
                db.pick(
                    "PRAGMA case_sensitive_like = 1",
                    "SET search_path = x",
                    "SET sql_mode = ''",
                ),
                "read-only",
            )
            .await;
        served.fails("SELECT missing FROM t", "missing").await;
        assert_eq!(served.row("SELECT count(*) FROM t").await, json!([round - 1]));
        served.query("SELECT * FROM t").await;
        // It would wait for any lock that was left.
        db.run(&format!("INSERT INTO t (n) VALUES (1); ALTER TABLE t ADD COLUMN c{round} int"));
        assert_eq!(served.row("SELECT * FROM t").await.as_array().unwrap().len(), round + 1);
    }
}

async fn a_database_that_is_down_fails_only_until_it_is_back(mut db: Db) {
    db.run("CREATE TABLE t (n int)");
    let (url, aside) = (db.url(), db.folder().join("aside"));
    let set_up = |db: &mut Db, is_up| match (db, is_up) {
        (Db::Sqlite(_), false) => std::fs::rename(&url, &aside).unwrap(),
        (Db::Sqlite(_), true) => std::fs::rename(&aside, &url).unwrap(),
        (Db::Postgres(server), false) => server.stop(Shutdown::Fast),
        (Db::Postgres(server), true) => server.start(),
        (Db::Maria(server), false) => server.stop(),
        (Db::Maria(server), true) => server.start(),
    };
    set_up(&mut db, false);
    let served = Served::new(
        db.source().query(true).tool("add", Declared::new("INSERT INTO t VALUES (1)").write(true)),
    );
    assert_eq!(served.0.tools().await.unwrap().len(), 3);
    served.fails("SELECT 1", "The database of db is unavailable").await;
    let keyed = json!({ "idempotency_key": "k" });
    served.call_fails("add", keyed.clone(), "unavailable").await;
    set_up(&mut db, true);
    assert_eq!(served.row("SELECT count(*) FROM t").await, json!([0]));
    for (tool, arguments) in [("add", keyed), ("query", json!({ "sql": "SELECT 1" }))] {
        set_up(&mut db, false);
        set_up(&mut db, true);
        served.call(tool, arguments).await;
    }
    assert_eq!(db.value("SELECT count(*) FROM t"), "1");
}

#[tokio::test]
async fn a_quick_sqlite_statement_that_turns_slow_still_gives_its_whole_result() {
    let db = Db::sqlite();
    let served = Served::new(db.source());
    let sql = "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < ?) SELECT n, length(randomblob(?)) FROM s WHERE n IN (1, ?1)";
    for (last, length) in [(2, 1), (2, 1), (2, 1), (300_000, 1), (2, 1), (2, 1), (2, 100_000)] {
        let result = served.call("query", json!({ "sql": sql, "params": [last, length] })).await;
        assert_eq!(result["rows"], json!([[1, length], [last, length]]));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_commit_whose_outcome_is_unknown_is_not_made_again() {
    let db = Db::postgres();
    db.run(
        "CREATE TABLE t (n int); CREATE SEQUENCE runs;
         CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION linger()",
    );
    let served = Served::new(
        db.source()
            .query(true)
            .tool("add", Declared::new("INSERT INTO t VALUES (nextval('runs'))").write(true)),
    );
    served.query("SELECT 1").await;
    let add = || {
        let served = served.clone();
        async move {
            served.call_fails("add", json!({ "idempotency_key": "k" }), "may have happened").await
        }
    };
    let first = tokio::spawn(add());
    await_sleepers(&db, 1);
    db.value("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    assert_eq!(first.await.unwrap(), add().await);
    assert_eq!(db.value("SELECT nextval('runs')"), "2");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn everything_holds_behind_a_pooler_in_transaction_mode() {
    let mut server = Postgres::new();
    let url = server.pooler("transaction");
    let db = Db::Postgres(server);
    db.run("CREATE TYPE level AS ENUM ('low'); CREATE TABLE t (n int)");
    let add = Declared::new("INSERT INTO t VALUES (:n)")
        .param("n", json!({ "type": "integer" }))
        .write(true);
    let source = Database::new("db", url).connections(count(20)).query(true).tool("add", add);
    let served = Served::new(source.timeout(Duration::from_secs(600)));
    let calls = (0..20).map(|n| {
        let served = served.clone();
        tokio::spawn(async move {
            let sql = "SELECT $1::int, 'low'::level, current_setting('transaction_read_only'), current_setting('statement_timeout') <> '0'";
            for _ in 0..10 {
                assert_eq!(served.call("query", json!({ "sql": sql, "params": [n] })).await["rows"], json!([[n, "low", "on", true]]));
                served.fails("EXPLAIN ANALYZE DELETE FROM t", "read-only").await;
            }
            served.call("add", json!({ "n": n })).await;
        })
    });
    futures_util::future::try_join_all(calls).await.unwrap();
    assert_eq!(db.value("SELECT count(*) FROM t"), "20");
    cancel_a_sleeper(&db, &served, "query", json!({ "sql": "SELECT pg_sleep(600)" })).await;
}

#[test]
fn a_url_that_is_wrong_is_refused_without_its_password() {
    for (url, cause) in [
        ("postgres://app:s@c/r#t%@db/app", "%40"),
        ("mysql://app:s@c/r#t%@db/app", "%40"),
        ("mysql://app:s3cret/db", "port"),
        ("mysql://app:s3cret@db/app?ssl-mode=maybe", "VERIFY_IDENTITY"),
        ("mysql://app:s3cret@db/app?ssl-mode=VERIFY_CA", "ssl-ca"),
        ("mysql://app:s3cret@db/app?colour=red", "`colour` is not supported"),
        ("mssql://app:s3cret@db/app", "postgres://"),
        ("app:s3cret@tcp(db)/app", "postgres://"),
        ("host=db password=s3cret", "postgres://"),
        ("sqlite::memory:", "path of a file"),
        ("", "path of a file"),
    ] {
        let error = refusal(Database::new("db", url));
        assert!(
            error.contains(cause) && !["s3cret", "r#t", "s@c"].iter().any(|it| error.contains(it)),
            "{url}: {error}"
        );
    }
}

async fn assert_tls(
    url: &str,
    is_encrypted: &str,
    cases: &[(&str, &str, Result<bool, &str>)],
    folder: &std::path::Path,
) {
    for (host, parameters, expected) in cases {
        let url = format!(
            "{}?{}",
            url.replace("127.0.0.1", host),
            parameters.replace("DIR", folder.to_str().unwrap())
        );
        let source = Database::new("db", url);
        let served = Served::new(if parameters.contains("DIR") {
            source
        } else {
            source.ca_file(folder.join("ca.crt"))
        });
        match expected {
            Ok(expected) => assert_eq!(
                served.row(is_encrypted).await,
                json!([u8::from(*expected)]),
                "{parameters}"
            ),
            Err(cause) => drop(served.fails(is_encrypted, cause).await),
        }
    }
    let wrong = Served::new(Database::new("db", url.replace("s%40c", "s3cret")));
    assert!(!wrong.fails("SELECT 1", "unavailable").await.contains("s3cret"));
}

const ODD_PASSWORD: &str = "s%40c%2Fr%23t%25";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn postgres_connects_and_cancels_as_its_url_says() {
    let db = Db::Postgres(Postgres::with_tls());
    db.value("ALTER ROLE app PASSWORD 's@c/r#t%'");
    let url = db.url().replace(Postgres::PASSWORD, ODD_PASSWORD);
    let cases = [
        ("127.0.0.1", "", Ok(true)),
        ("127.0.0.1", "sslmode=disable", Ok(false)),
        ("127.0.0.1", "host=DIR", Ok(false)),
        ("127.0.0.1", "sslmode=require&channel_binding=require", Ok(true)),
        ("localhost", "sslmode=verify-full", Ok(true)),
        ("127.0.0.1", "sslmode=verify-full", Err("not valid for name")),
        ("localhost", "sslmode=verify-full&sslrootcert=DIR/other-ca.crt", Err("UnknownIssuer")),
    ];
    assert_tls(
        &url,
        "SELECT ssl::int FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
        &cases,
        &db.folder(),
    )
    .await;
    let served = Served::new(
        Database::new("db", url + "?sslmode=require").timeout(Duration::from_secs(600)),
    );
    cancel_a_sleeper(&db, &served, "query", json!({ "sql": "SELECT pg_sleep(600)" })).await;
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn mariadb_connects_as_its_url_says() {
    let db = Db::Maria(MariaDb::with_tls());
    db.value("ALTER USER app IDENTIFIED BY 's@c/r#t%'");
    let cases = [
        ("127.0.0.1", "", Ok(true)),
        ("127.0.0.1", "ssl-mode=DISABLED", Ok(false)),
        ("127.0.0.1", "socket=DIR/socket", Ok(false)),
        ("127.0.0.1", "ssl-mode=required", Ok(true)),
        ("localhost", "ssl-ca=DIR/ca.crt", Ok(true)),
        ("localhost", "ssl-mode=VERIFY_IDENTITY", Ok(true)),
        ("127.0.0.1", "ssl-mode=VERIFY_IDENTITY", Err("not valid for name")),
        ("localhost", "ssl-mode=VERIFY_CA&ssl-ca=DIR/other-ca.crt", Err("UnknownIssuer")),
    ];
    let is_encrypted = "SELECT variable_value <> '' FROM information_schema.session_status WHERE variable_name = 'Ssl_cipher'";
    let schema = if db.is_mysql() { "performance_schema" } else { "information_schema" };
    assert_tls(
        &db.url().replace(MariaDb::PASSWORD, ODD_PASSWORD),
        &is_encrypted.replace("information_schema", schema),
        &cases,
        &db.folder(),
    )
    .await;
    let plain = Db::mariadb();
    Served::new(Database::new("db", plain.url() + "?ssl-mode=REQUIRED"))
        .fails("SELECT 1", "unavailable")
        .await;
}
