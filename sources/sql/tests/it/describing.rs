//! The schema tool, and the size of the definitions.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use toolweir::Limits;
use toolweir_sql::Database;

use crate::{Db, SHOP, Served};

on_each!(
    a_table_is_described_with_its_keys_and_indexes,
    odd_names_are_listed_as_a_statement_spells_them,
    five_thousand_tables_come_in_pages_and_can_be_searched
);

#[tokio::test]
async fn the_two_default_definitions_are_small_and_fit_every_host() {
    fn check(schema: &Value) {
        assert!(
            schema.is_object() && (schema["type"] != "array" || schema["items"].is_object()),
            "{schema}"
        );
        schema["properties"]
            .as_object()
            .iter()
            .flat_map(|it| it.values())
            .chain(schema.get("items"))
            .for_each(check);
    }
    for url in ["app.db", "postgres://db/app", "mysql://db/app"] {
        let tools = Served::new(Database::new("sql", url)).0.tools().await.unwrap();
        let size = json!(tools).to_string().len();
        assert!(tools.len() == 2 && size <= 1200, "{size}");
        tools
            .iter()
            .flat_map(|it| [&it.input_schema, it.output_schema.as_ref().unwrap()])
            .for_each(check);
    }
}

async fn a_table_is_described_with_its_keys_and_indexes(db: Db) {
    db.run(&format!("{SHOP} CREATE INDEX by_item ON orders (item); CREATE VIEW sums AS SELECT sum(cents) AS total FROM orders"));
    db.run(db.pick(
        "CREATE TABLE events (day int /* Since 1970. */) -- What happened.",
        "CREATE TABLE events (day int) PARTITION BY RANGE (day); CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (9);
         COMMENT ON TABLE events IS 'What happened.'; COMMENT ON COLUMN events.day IS 'Since 1970.'",
        "CREATE TABLE events (day int COMMENT 'Since 1970.') COMMENT 'What happened.' PARTITION BY RANGE (day) (PARTITION early VALUES LESS THAN (9))",
    ));
    let (served, schema) = (Served::new(db.source()), db.pick("", "public.", "app."));
    let overview = served.call("schema", json!({})).await;
    assert_eq!(overview["total"], 4);
    assert_eq!(
        overview["tables"][0],
        json!({ "name": format!("{schema}customers"), "columns": "org, id, name" })
    );
    assert_eq!(
        overview["tables"][3],
        json!({ "name": format!("{schema}sums"), "kind": "view", "columns": "total" })
    );

    let describe = async |table: &str| served.call("schema", json!({ "table": table })).await;
    let orders = describe("ORDERS").await;
    let status = &orders["columns"][5];
    assert!(
        status["name"] == "status"
            && status["nullable"] == false
            && status["default"].as_str().unwrap().contains("open"),
        "{status}"
    );
    let keys = orders["keys"].to_string();
    assert!(
        keys.contains("PRIMARY KEY (org, id)")
            && keys.contains("FOREIGN KEY (org, customer) REFERENCES")
            && keys.contains("customers(org, id)"),
        "{keys}"
    );
    assert!(orders["indexes"].to_string().contains("by_item"));
    assert!(describe("sums").await["definition"].as_str().unwrap().contains("cents"));
    let events = describe("events").await;
    assert!(events.to_string().contains("Since 1970."), "{events}");
    if !matches!(db, Db::Sqlite(_)) {
        assert!(
            events["comment"] == "What happened."
                && events["partitions"][0].as_str().unwrap().starts_with("early"),
            "{events}"
        );
    }
    served
        .call_fails("schema", json!({ "table": "order" }), &format!("Similar: {schema}orders."))
        .await;
}

async fn odd_names_are_listed_as_a_statement_spells_them(db: Db) {
    db.run(db.pick(
        r#"CREATE TABLE items (a int); CREATE TABLE "Sales.Items" (b int); CREATE TABLE "odd ""x"".y" (c int)"#,
        r#"CREATE TABLE items (a int); CREATE SCHEMA "Sales" CREATE TABLE "Items" (b int); CREATE TABLE "odd ""x"".y" (c int)"#,
        "CREATE TABLE items (a int); CREATE TABLE Items (b int); CREATE DATABASE Sales; GRANT SELECT ON Sales.* TO app; CREATE TABLE Sales.`odd ``x``.y` (c int)",
    ));
    let (served, mut seen) = (Served::new(db.source()), BTreeSet::new());
    for table in served.call("schema", json!({})).await["tables"].as_array().unwrap() {
        let described = served.call("schema", json!({ "table": table["name"] })).await;
        let queried =
            served.query(&format!("SELECT * FROM {}", table["name"].as_str().unwrap())).await;
        for columns in [&described["columns"], &queried["columns"]] {
            assert_eq!(
                Vec::from_iter(columns.as_array().unwrap().iter().map(|it| &it["name"])),
                [&table["columns"]]
            );
        }
        seen.insert(table["columns"].to_string());
    }
    assert_eq!(seen.len(), 3);
}

async fn five_thousand_tables_come_in_pages_and_can_be_searched(db: Db) {
    let engine = db.pick("", "", " ENGINE = MEMORY");
    let hundred = |at| {
        String::from_iter(
            (at * 100..(at + 1) * 100)
                .map(|n| format!("CREATE TABLE table_{n} (id int, c{n} int){engine};")),
        )
    };
    let wide = Vec::from_iter((0..900).map(|n| format!("column_{n} int"))).join(", ");
    let tables = String::from_iter((0..50).map(|at| format!("BEGIN; {} COMMIT;", hundred(at))));
    db.run(&format!(
        "{} {tables} CREATE TABLE wide ({wide})",
        db.pick("", "", "/*M! SET GLOBAL sync_frm = 0 */;")
    ));
    let served = Served::new(db.source());
    for (mut arguments, part, expected) in
        [(json!({}), "tables", 5001), (json!({ "table": "wide" }), "columns", 900)]
    {
        let (mut names, mut pages) = (BTreeSet::new(), 0);
        while pages == 0 || arguments["cursor"].is_string() {
            let page = served.call("schema", arguments.clone()).await;
            assert!(2 * page.to_string().len() < Limits::default().page);
            assert!(
                page[part]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|it| names.insert(it["name"].to_string()))
            );
            (arguments["cursor"], pages) = (page["next_cursor"].clone(), pages + 1);
        }
        assert!(names.len() == expected && (2..12).contains(&pages), "{} in {pages}", names.len());
    }
    let found = served.call("schema", json!({ "search": "TABLE_499" })).await;
    assert_eq!((&found["total"], &found["tables"][0]["columns"]), (&json!(11), &json!("id, c499")));
}

#[tokio::test]
async fn a_broken_sqlite_view_or_table_does_not_hide_the_others() {
    let db = Db::sqlite();
    db.run(
        "CREATE TABLE t (n int); CREATE VIEW broken AS SELECT * FROM gone; PRAGMA writable_schema = on;
         INSERT INTO sqlite_schema VALUES ('table', 'vectors', 'vectors', 0, 'CREATE VIRTUAL TABLE vectors USING absent(v)')",
    );
    let tables = json!([{ "name": "broken", "kind": "view" }, { "name": "t", "columns": "n" }, { "name": "vectors", "kind": "virtual" }]);
    assert_eq!(Served::new(db.source()).call("schema", json!({})).await["tables"], tables);
}
