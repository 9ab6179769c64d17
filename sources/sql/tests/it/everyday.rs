//! Statements and files as people really have them.

use serde_json::json;
use toolweir_sql::Declared;

use crate::{Db, Served, count};

on_each!(listed_names_can_be_used_as_they_are, a_parameter_can_be_used_in_several_ways);

async fn listed_names_can_be_used_as_they_are(db: Db) {
    let table = r#"CREATE TABLE "order" ("user" int, "group" int, crosstab_id int); INSERT INTO "order" VALUES (1, 2, 3)"#;
    db.run(&table.replace('"', db.pick("\"", "\"", "`")));
    let served = Served::new(db.source());
    let listed = served.call("schema", json!({})).await["tables"][0].take();
    let [columns, name] = ["columns", "name"].map(|it| listed[it].as_str().unwrap());
    assert_eq!(served.row(&format!("SELECT {columns} FROM {name}")).await, json!([1, 2, 3]));
}

async fn a_parameter_can_be_used_in_several_ways(db: Db) {
    db.run("CREATE TABLE t (org varchar(9), n float); INSERT INTO t VALUES ('a', 5)");
    let add =
        "INSERT INTO t (org, n) SELECT :caller_tenant, n / :by FROM t WHERE org = :caller_tenant";
    let group = "SELECT substr(org, :at), count(*) FROM t GROUP BY substr(org, :at)";
    // MySQL does not take two parameters for one value.
    let group = if db.is_mysql() { &group.replace("BY substr(org, :at)", "BY 1") } else { group };
    let source = (db.source())
        .tool("add", Declared::new(add).param("by", json!({ "type": "number" })).write(true))
        .tool("group", Declared::new(group).param("at", json!({ "type": "integer" })).shared(true));
    let served = Served::new(source).as_tenant("a");
    assert_eq!(served.call("add", json!({ "by": 2 })).await["affected"], 1);
    assert_eq!(served.call("group", json!({ "at": 1 })).await["rows"][0][1], 2);
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn mariadb_reads_a_parameter_as_it_would_a_literal() {
    let db = Db::mariadb();
    db.run("CREATE TABLE t (d decimal(30,20), at timestamp); SET time_zone = '+00:00'; INSERT INTO t VALUES (0.1, '2024-03-01 00:30:00'), (0.10000000000000000001, NULL)");
    let served = Served::new(db.source());
    let with = |sql: &str, value| json!({ "sql": sql, "params": [value] });
    assert_eq!(
        served.call("query", with("SELECT count(*) FROM t WHERE d=?", json!(0.1))).await["rows"],
        json!([[1]])
    );
    assert_eq!(served.row("SELECT 5-'1', 5--'1', 'a:b'").await, json!([4.0, 6.0, "a:b"]));
    let zoned = with("SELECT count(*) FROM t WHERE at = ?", json!("2024-03-01T02:30:00+02:00"));
    if db.is_mysql() {
        assert_eq!(served.call("query", zoned).await["rows"], json!([[1]]));
    } else {
        served.call_fails("query", zoned, "in UTC").await;
    }
}

#[tokio::test]
async fn sqlite_does_mathematics() {
    let db = Db::sqlite();
    let served = Served::new(
        db.source()
            .tool("half", Declared::new("SELECT 5 / :by").param("by", json!({ "type": "number" })))
            .query(true),
    );
    let row = served.row("SELECT sqrt('4'), floor(2.5), ceil(7), pow(2, 3), log(100), log(2, 8), mod(7, 4), ln(0), sqrt(-1), exp(NULL)").await;
    assert_eq!(row, json!([2.0, 2.0, 7, 8.0, 2.0, 3.0, 3.0, null, null, null]));
    assert_eq!(served.call("half", json!({ "by": 2 })).await["rows"], json!([[2.5]]));
}

#[tokio::test]
async fn sqlite_s_schema_may_have_strings_in_double_quotes_but_a_statement_may_not() {
    let db = Db::sqlite();
    db.run(r#"CREATE TABLE t (a); INSERT INTO t VALUES ('x'); CREATE VIEW v AS SELECT a FROM t WHERE a = "x""#);
    let served = Served::new(db.source());
    assert_eq!(served.row(r#"SELECT "a" FROM v"#).await, json!(["x"]));
    assert_eq!(served.call("schema", json!({ "table": "v" })).await["columns"][0]["name"], "a");
    for table in ["v", "t"] {
        served.fails(&format!(r#"SELECT "typo" FROM {table}"#), "no such column").await;
    }
}

#[cfg(unix)]
#[tokio::test]
async fn sqlite_follows_a_new_index_and_a_new_file() {
    let (db, newer) = (Db::sqlite(), Db::sqlite());
    db.run("CREATE TABLE t (n); INSERT INTO t VALUES (1)");
    newer.run("CREATE TABLE t (n); INSERT INTO t VALUES (2)");
    let served = Served::new(db.source().connections(count(1)));
    let plan =
        async || served.row("EXPLAIN QUERY PLAN SELECT * FROM t WHERE n = 5").await.to_string();
    assert!(plan().await.contains("SCAN"));
    db.run("CREATE INDEX by_n ON t (n)");
    assert!(plan().await.contains("by_n"));
    assert_eq!(served.row("SELECT n FROM t").await, json!([1]));
    std::fs::rename(newer.url(), db.url()).unwrap();
    assert_eq!(served.row("SELECT n FROM t").await, json!([2]));
}

#[tokio::test]
async fn sqlite_lists_a_search_table_and_one_whose_names_are_in_another_encoding() {
    let db = Db::sqlite();
    db.run("CREATE VIRTUAL TABLE docs USING fts5(body); CREATE TABLE t (id, xx); PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = replace(sql, 'xx', CAST(x'70e9' AS TEXT)) WHERE name = 't'");
    let served = Served::new(db.source());
    let expected = json!([{ "name": "docs", "kind": "virtual", "columns": "body" }, { "name": "t", "columns": "id, \"p\u{fffd}\"" }]);
    assert_eq!(served.call("schema", json!({})).await["tables"], expected);
    served.fails("SELECT * FROM t", "not valid UTF-8").await;
}
