//! Results stop at their limits, and say so.

use serde_json::json;
use toolweir::Limits;

use crate::{Db, Served, count};

on_each!(
    a_result_stops_at_the_row_limit_and_says_so,
    a_result_stops_at_the_page_and_no_value_is_cut,
    an_error_has_the_database_s_message
);

async fn a_result_stops_at_the_row_limit_and_says_so(db: Db) {
    db.run(&format!("CREATE TABLE t AS SELECT n FROM {}", db.numbers(10)));
    let served = Served::new(db.source().max_rows(count(3)));
    for (sql, truncated) in [
        ("WITH x AS (SELECT * FROM t LIMIT 8) SELECT * FROM x -- note", true),
        ("/* first */ SELECT * FROM t; -- last", true),
        ("SELECT * FROM t WHERE n <= 3", false),
        ("SELECT * FROM t LIMIT 4", true),
        (&format!("SELECT n FROM {} LIMIT 2000000000", db.numbers(2_000_000_000)), true),
    ] {
        let result = served.query(sql).await;
        assert_eq!(
            (&result["rows"], &result["truncated"]),
            (&json!([[1], [2], [3]]), &json!(truncated)),
            "{sql}"
        );
        assert_eq!(result["note"].as_str().is_some_and(|it| it.contains("OFFSET")), truncated);
    }
    let none = served.query("SELECT n FROM t WHERE n < 0").await;
    assert_eq!((&none["rows"], &none["columns"][0]["name"]), (&json!([]), &json!("n")));
}

async fn a_result_stops_at_the_page_and_no_value_is_cut(db: Db) {
    let served = Served::new(db.source().connections(count(1)));
    let long = |length: &str| {
        db.pick(
            format!("printf('%.*c', {length}, '\"')"),
            format!("repeat('\"', {length})"),
            format!("repeat('\"', {length})"),
        )
    };
    let select = |length, rows| format!("SELECT {} FROM {}", long(length), db.numbers(rows));

    let result =
        served.0.call_tool("db_query", json!({ "sql": select("100", 100_000) })).await.unwrap();
    let (size, page) =
        (result.text().len() + json!(result.text()).to_string().len(), Limits::default().page);
    assert!(size <= page && size > page * 9 / 10, "{size}");

    for (length, first) in [("200000", 200_000), ("CASE n WHEN 1 THEN 5 ELSE 40000000 END", 5)] {
        let result = served.query(&select(length, 1000)).await;
        assert_eq!(
            (&result["rows"], &result["truncated"]),
            (&json!([["\"".repeat(first)]]), &json!(true))
        );
    }
    for length in ["3000000", "40000000"] {
        served.fails(&select(length, 2), "substr").await;
    }
    assert_eq!(served.row("SELECT 1").await, json!([1]));
}

async fn an_error_has_the_database_s_message(db: Db) {
    let served = Served::new(db.source());
    let position = db.pick(
        "at position 17, near `FORM`",
        "at position 17, near `FORM`",
        "near 'FORM' at line 1",
    );
    served.fails("SELECT 'é' AS a FORM", position).await;
    served.fails("SELECT * FROM missing", "missing").await;
    // It fails only once its first rows have been sent.
    let (late, cause) = db.pick(
        ("abs(-9223372036854775805 - n)", "overflow"),
        ("1 / (3 - n)", "division by zero"),
        ("9223372036854775805 + n", "out of range"),
    );
    served
        .fails(
            &format!(
                "SELECT {late} FROM {}",
                db.numbers(5).replace("seq n", "CAST(seq AS SIGNED) n")
            ),
            cause,
        )
        .await;
    served.fails("SELEC 1", "syntax").await;
    served.fails("SELECT 'open", "a quote is not closed, at position 8").await;
    served.fails(" ; ", "there is no statement").await;
    assert_eq!(served.row("SELECT 1").await, json!([1]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_type_is_looked_up_even_if_its_rows_are_left_unread() {
    let db = Db::postgres();
    db.run("CREATE TYPE level AS ENUM ('low')");
    let served = Served::new(db.source());
    let result = served.query("SELECT '{low}'::level[], repeat('x', 5000), pg_sleep(n / 50 * 60) FROM generate_series(1, 99) n").await;
    assert_eq!((&result["rows"][0][0], &result["truncated"]), (&json!(["low"]), &json!(true)));
    let error = served.fails("SELECT repeat('x', 100000)::int", "invalid input syntax").await;
    assert!(error.len() < 3000);
    served.fails("SELECT repeat('x', 20000000)::int", "over the limit").await;
}
