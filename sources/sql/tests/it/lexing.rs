//! Parameters are found where the database would see code, and nowhere else.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use toolweir_sql::{Database, Declared};
use toolweir_testkit::seeded;

use crate::{Db, Served};

on_each!(the_database_agrees_on_what_is_a_parameter);

/// Text that is full of what starts and ends strings, comments and parameters.
fn noise() -> impl Strategy<Value = String> {
    let pieces = [
        ":p",
        ":caller_tenant",
        "::",
        "'",
        "\"",
        "`",
        "\\",
        "$$",
        "$1",
        "$t",
        "?",
        ";",
        "--",
        "/*",
        "*/",
        "/*!",
        "#",
        "[",
        "]",
        " ",
        "é",
        "e",
        "1",
        "\n",
        "\r",
        "U&",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..8).prop_map(|it| it.concat())
}

/// An expression that holds `text` in one of the database's ways, and its value.
fn expression(db: &Db, way: u8, text: &str) -> (String, Value) {
    let doubled = text.replace('\'', "''");
    let bound = |sql: String| (sql, json!("bound"));
    let inert = text.replace(['*', '\\'], "");
    match (way, db) {
        (0, Db::Maria(_)) => (format!("'{}'", doubled.replace('\\', r"\\")), json!(text)),
        (0, _) => (format!("'{doubled}'"), json!(text)),
        (1, _) => bound(format!("/* {inert} */:p")),
        (2, _) => bound(format!(
            ":p -- {}\n",
            text.replace(db.pick("\n", "\r", "\n"), "").replace('\n', "")
        )),
        (3, Db::Maria(_)) => bound(format!(":p AS `x{}x`", text.replace('`', "``"))),
        (3, _) => bound(format!(":p AS \"x{}\"", text.replace('"', "\"\""))),
        (4, Db::Sqlite(_)) => bound(format!(":p AS [x{}]", text.replace(']', ""))),
        (4, Db::Postgres(_)) => (format!("$q${text} $q$"), json!(format!("{text} "))),
        (4, Db::Maria(_)) => bound(format!(":p #{}\n", text.replace('\n', ""))),
        (5, Db::Postgres(_)) => {
            (format!("E''\n'{}'", text.replace('\\', r"\\").replace('\'', r"\'")), json!(text))
        }
        (6, Db::Postgres(_)) => {
            bound(format!("/* /* */ {inert} */ (SELECT (ARRAY[:p::text])[1:p] FROM abs(1) p)[1]"))
        }
        (5, Db::Maria(_)) => (String::from("1--length(:p)"), json!(6)),
        _ => bound(":p".into()),
    }
}

async fn the_database_agrees_on_what_is_a_parameter(db: Db) {
    let (mut runner, lists) =
        (TestRunner::new(seeded(0)), prop::collection::vec((0..7_u8, noise()), 1..5));
    let (mut source, mut cases) = (db.source(), Vec::new());
    for case in 0..300 {
        let list = lists.new_tree(&mut runner).unwrap().current();
        let (parts, row): (Vec<_>, Vec<_>) = list
            .iter()
            .chain([&(9, String::new())])
            .map(|(way, text)| expression(&db, *way, text))
            .unzip();
        let sql = format!("SELECT {}", parts.join(","));
        let tool = Declared::new(&sql).param("p", json!({ "type": "string" }));
        let alone =
            db.source().tool("t", tool.clone()).open().unwrap_or_else(|it| panic!("{sql}: {it}"));
        assert!(alone.expect_tenants().is_err(), "{sql}");
        source = source.tool(format!("t{case}"), tool);
        cases.push((sql, row));
    }
    let served = Served::new(source);
    for (case, (sql, row)) in cases.into_iter().enumerate() {
        let result = served.try_call(&format!("t{case}"), json!({ "p": "bound" })).await;
        assert_eq!(result.map(|it| it["rows"].clone()), Ok(json!([row])), "{sql}");
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_text_is_taken_or_refused_with_its_place(text in noise(), url in "app.db|postgres://db/app|mysql://db/app") {
        let declared = Declared::new(format!("SELECT :caller_tenant {text}"));
        match Database::new("db", url).tool("t", declared).open() {
            Ok(source) => prop_assert!(source.expect_tenants().is_ok()),
            Err(error) => prop_assert!(error.to_string().starts_with("db: tools.t: ")),
        }
    }
}
