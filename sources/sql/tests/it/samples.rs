//! Every table of the public sample databases reads back as the database's own client prints it.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use toolweir_testkit::data;

use crate::{Db, Served};

const NULL: &str = "NULL";

/// A script from where it has entered the database that it makes, if it makes one.
fn script(name: &str) -> String {
    let text = std::fs::read_to_string(data(&format!("sql/{name}.sql"))).unwrap();
    let entries = ["\\c chinook;", "USE `Chinook`;"];
    entries.iter().find_map(|it| text.split_once(it)).map_or(&*text, |(_, rest)| rest).into()
}

/// The client's rows, with `\x1e` between them and `\x1f` between their values.
fn printed(db: &Db, sql: &str) -> String {
    let run = |command: &mut Command| {
        let output = command.output().expect("this test needs the database's client");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end_matches(['\n', '\x1e']).into()
    };
    match db {
        Db::Sqlite(_) => {
            run(Command::new("sqlite3").args(["-ascii", "-nullvalue", NULL, &db.url(), sql]))
        }
        Db::Postgres(server) => run(server.psql().env("PGCLIENTENCODING", "UTF8").args([
            "-At",
            "-F\x1f",
            "-R\x1e",
            "-Pnull=NULL",
            "-c",
            sql,
        ])),
        Db::Maria(server) => server.sql(sql).replace('\t', "\x1f").replace('\n', "\x1e"),
    }
}

/// A value, spelled as the client spells one of its column's type.
fn spelled(value: &Value, column: &Value) -> String {
    let type_name = column["type"].as_str().unwrap_or_default();
    match value {
        Value::Null => NULL.into(),
        Value::Bool(value) => if *value { "t" } else { "f" }.into(),
        Value::Array(items) => {
            let item = |it: &Value| {
                if it.as_str().unwrap().contains(' ') {
                    it.to_string()
                } else {
                    spelled(it, column)
                }
            };
            format!("{{{}}}", Vec::from_iter(items.iter().map(item)).join(","))
        }
        Value::String(text) if column["encoding"] == "base64" => BASE64_STANDARD
            .decode(text)
            .unwrap()
            .iter()
            .fold("\\x".into(), |hex, byte| format!("{hex}{byte:02x}")),
        Value::String(text) if type_name == "timestamptz" => {
            text.replace('T', " ").strip_suffix(":00").unwrap().into()
        }
        Value::String(text) if ["timestamp", "datetime"].contains(&type_name) => {
            text.replace('T', " ")
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Gives the number of tables and of rows.
async fn compare_every_table(db: &Db) -> (usize, usize) {
    let served = Served::new(db.source());
    let mut overview = served.call("schema", json!({})).await;
    let tables = overview["tables"].as_array_mut().unwrap();
    tables.retain(|it| it["kind"].is_null() || it["kind"] == "partitioned");
    let mut count = 0;
    for table in &*tables {
        let sql = format!("SELECT * FROM {} ORDER BY 1, 2", table["name"].as_str().unwrap());
        let (mut rows, mut has_more) = (Vec::new(), true);
        while has_more {
            let page = served.query(&format!("{sql} LIMIT 100000 OFFSET {}", rows.len())).await;
            for row in page["rows"].as_array().unwrap() {
                let values =
                    row.as_array().unwrap().iter().zip(page["columns"].as_array().unwrap());
                rows.push(
                    Vec::from_iter(values.map(|(value, column)| spelled(value, column)))
                        .join("\x1f"),
                );
            }
            has_more = page["truncated"] == true;
        }
        let printed = printed(db, &sql);
        assert_eq!(rows.len(), printed.split('\x1e').count(), "{sql}");
        rows.iter()
            .zip(printed.split('\x1e'))
            .for_each(|(read, printed)| assert_eq!(read, printed, "{sql}"));
        count += rows.len();
    }
    (tables.len(), count)
}

async fn chinook(db: Db) {
    db.run(&script(db.pick("chinook-sqlite", "chinook-postgresql", "chinook-mysql")));
    assert_eq!(compare_every_table(&db).await, (11, 15_607));
}

#[tokio::test]
#[ignore = "needs the public test data and sqlite3"]
async fn chinook_reads_back_from_sqlite() {
    chinook(Db::sqlite()).await;
}

#[tokio::test]
#[ignore = "needs the public test data and PostgreSQL"]
async fn chinook_reads_back_from_postgres() {
    chinook(Db::postgres()).await;
}

#[tokio::test]
#[ignore = "needs the public test data and MariaDB"]
async fn chinook_reads_back_from_mariadb() {
    chinook(Db::mariadb()).await;
}

#[tokio::test]
#[ignore = "needs the public test data and PostgreSQL"]
async fn pagila_reads_back_from_postgres() {
    let server = toolweir_testkit::Postgres::new();
    server.load(&(script("pagila-schema") + &script("pagila-data")));
    server.sql("GRANT pg_read_all_data TO app");
    let (tables, rows) = compare_every_table(&Db::Postgres(server)).await;
    assert!(tables == 15 && rows > 40_000, "{tables} tables, {rows} rows");
}
