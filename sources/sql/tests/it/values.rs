//! Every value comes back exact, and goes in exact.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{Db, Served};

async fn assert_values(served: &Served, cases: &[(&str, Value)]) {
    for (expression, expected) in cases {
        assert_eq!(served.row(&format!("SELECT {expression}")).await[0], *expected, "{expression}");
    }
}

on_each!(
    integers_that_javascript_would_round_are_strings,
    parameters_are_bound_with_all_their_digits
);

async fn integers_that_javascript_would_round_are_strings(db: Db) {
    let row = Served::new(db.source())
        .row("SELECT 9007199254740991, 9007199254740993, -9223372036854775807, NULL, 'é\"😀'")
        .await;
    assert_eq!(
        row,
        json!([9007199254740991_i64, "9007199254740993", "-9223372036854775807", null, "é\"😀"])
    );
}

async fn parameters_are_bound_with_all_their_digits(db: Db) {
    let served = Served::new(db.source());
    let sql = db.pick(
        "SELECT ?, ?, ?, ? IS NULL",
        "SELECT $1::int8, $2::numeric, $3, ($4::text IS NULL)::int",
        "SELECT ?, CAST(? AS DECIMAL(40, 21)), ?, ? IS NULL",
    );
    let params = r#"[9007199254740993, 1.000000000000000000001, "'; DROP TABLE t; --", null]"#;
    let call = format!(r#"{{"name":"db_query","arguments":{{"sql":"{sql}","params":{params}}}}}"#);
    let result: Value =
        served.0.request("tools/call", RawValue::from_string(call).unwrap()).await.unwrap();
    let expected =
        json!([["9007199254740993", "1.000000000000000000001", "'; DROP TABLE t; --", 1]]);
    assert_eq!(result["structuredContent"]["rows"], expected, "{result}");
    served.call_fails("query", json!({ "sql": sql, "params": [1] }), "4").await;
}

#[tokio::test]
async fn sqlite_says_which_values_of_a_mixed_column_are_bytes() {
    let db = Db::sqlite();
    let served = Served::new(db.source());
    let result = served.query("VALUES (x'00ff', 'AP8=', 0.1), ('AP8=', x'00ff', 9e999), (1, CAST(x'ff' AS TEXT), NULL)").await;
    let rows = json!([["AP8=", "AP8=", 0.1], [{ "text": "AP8=" }, { "base64": "AP8=" }, "Infinity"], [1, { "base64": "/w==" }, null]]);
    assert_eq!(result["rows"], rows);
    assert_eq!(
        result["columns"][0],
        json!({ "name": "column1", "type": "blob", "encoding": "base64" })
    );
    assert_eq!(result["columns"][1], json!({ "name": "column2", "type": "text" }));
    served.fails(r#"SELECT "nmae""#, "no such column").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_values_are_exact_whatever_the_role_s_settings() {
    let db = Db::postgres();
    db.run(
        "CREATE TYPE level AS ENUM ('low', 'a \"b\"'); CREATE DOMAIN big AS int8; CREATE DOMAIN pair AS int[];
         CREATE TYPE point3 AS (x int, label text);
         ALTER ROLE app SET DateStyle = 'German'; ALTER ROLE app SET bytea_output = escape;
         ALTER ROLE app SET extra_float_digits = -3; ALTER ROLE app SET TimeZone = 'Asia/Tokyo';
         ALTER ROLE app SET standard_conforming_strings = off",
    );
    let served = Served::new(db.source());
    let long = "1234567890123456789012345678901234567890.50";
    let deep = "[".repeat(200) + &"]".repeat(200);
    assert_values(
        &served,
        &[
            (&format!("{long}::numeric"), json!(long)),
            ("'NaN'::numeric", json!("NaN")),
            ("0.1::float8 + 0.2", json!(0.1 + 0.2)),
            ("'-Infinity'::float4", json!("-Infinity")),
            ("true", json!(true)),
            (r"'a\b'", json!(r"a\b")),
            ("date '2024-03-01'", json!("2024-03-01")),
            ("timestamp '2024-03-01 00:30:00.123456'", json!("2024-03-01T00:30:00.123456")),
            ("timestamptz '2024-03-01 00:30+02'", json!("2024-03-01T07:30:00+09:00")),
            ("'infinity'::timestamptz", json!("infinity")),
            ("'-infinity'::date", json!("-infinity")),
            ("timestamp '0044-03-15 12:00 BC'", json!("0044-03-15 12:00:00 BC")),
            ("interval '1 day'", json!("1 day")),
            ("ARRAY[[1,NULL],[3,4]]", json!([[1, null], [3, 4]])),
            (
                r#"ARRAY['NULL', NULL, 'a,"b"}\', '', 'é']"#,
                json!(["NULL", null, r#"a,"b"}\"#, "", "é"]),
            ),
            ("'{}'::int[]", json!([])),
            ("'[0:1]={1,2}'::int[]", json!("[0:1]={1,2}")),
            ("ARRAY[box '(1,1),(0,0)', box '(2,2),(0,0)']", json!(["(1,1),(0,0)", "(2,2),(0,0)"])),
            (r"ARRAY['\x00ff'::bytea]", json!(["AP8="])),
            ("'low'::level", json!("low")),
            ("enum_range(NULL::level)", json!(["low", "a \"b\""])),
            ("ARRAY[1, 9007199254740993]::big[]", json!([1, "9007199254740993"])),
            ("'{1,2}'::pair", json!([1, 2])),
            ("(1, 'a b')::point3", json!("(1,\"a b\")")),
            ("int4range(1, 5)", json!("[1,5)")),
            ("'1 2'::int2vector", json!("1 2")),
            (r#"'{"a":1}'::jsonb"#, json!({ "a": 1 })),
            (r#"ARRAY['{"a": " x"}'::json]"#, json!([{ "a": " x" }])),
            (
                "'[9007199254740993, 0.10, 1e999, 0.12345678901234567890]'::json",
                json!(["9007199254740993", 0.1, "1e999", "0.12345678901234567890"]),
            ),
            (&format!("'{deep}'::json"), json!(deep)),
            (r#"'"\ud800"'::json"#, json!(r#""\ud800""#)),
        ],
    )
    .await;
    let result = served.query(r"SELECT '\x00ff'::bytea b, 'low'::level l").await;
    assert_eq!(result["rows"], json!([["AP8=", "low"]]));
    let columns = json!([{ "name": "b", "type": "bytea", "encoding": "base64" }, { "name": "l", "type": "level" }]);
    assert_eq!(result["columns"], columns);

    let sql = "SELECT $1::text[], $2::jsonb, $3::jsonb, 2 = ANY($4)";
    let params = json!([["a\"\\", null], [1, "x"], { "k": [] }, [1, 2]]);
    let result = served.call("query", json!({ "sql": sql, "params": params })).await;
    assert_eq!(result["rows"][0], json!([params[0], params[1], params[2], true]));
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn mariadb_values_are_exact_whatever_the_server_s_zone() {
    let db = Db::mariadb();
    db.run(
        "SET GLOBAL time_zone = '+09:00'; SET time_zone = '+02:00', sql_mode = '';
         CREATE TABLE t (zero date, span time, plain datetime(6), zoned timestamp(3), bits bit(9), bytes varbinary(4),
             level enum('low'), price decimal(42, 2), small float, y year, word varchar(9) CHARACTER SET latin1 COLLATE latin1_bin);
         INSERT INTO t VALUES ('0000-00-00', '-100:00:00', '2024-03-01 00:30:00.123456', '2024-03-01 00:30:00.5', 257, x'00ff',
             'low', 1234567890123456789012345678901234567890.50, 0.1, 2024, 'é')",
    );
    let served = Served::new(db.source());
    assert_values(
        &served,
        &[
            ("CAST(18446744073709551615 AS UNSIGNED)", json!("18446744073709551615")),
            ("zero FROM t", json!("0000-00-00")),
            ("span FROM t", json!("-100:00:00")),
            ("plain FROM t", json!("2024-03-01T00:30:00.123456")),
            ("zoned FROM t", json!("2024-02-29T22:30:00.500+00:00")),
            ("bits FROM t", json!(257)),
            ("bytes FROM t", json!("AP8=")),
            ("level FROM t", json!("low")),
            ("price FROM t", json!("1234567890123456789012345678901234567890.50")),
            ("small FROM t", json!(0.1)),
            ("y FROM t", json!(2024)),
            ("word FROM t", json!("é")),
            ("max(bits) FROM t", json!(257)),
            ("(SELECT bits FROM t)", json!(257)),
            ("coalesce(bits, bits) FROM t", json!(257)),
        ],
    )
    .await;
    assert_eq!(served.query("SELECT bytes FROM t").await["columns"][0]["encoding"], "base64");

    db.run("CREATE TABLE b (one bit, five bit(8), digit bit(8)); INSERT INTO b VALUES (1, 5, 53)");
    assert_eq!(
        served.row("SELECT one, ifnull(one, one), five, digit, ifnull(digit, digit) FROM b").await,
        json!([1, 1, 5, 53, 53])
    );
    let either = "SELECT ifnull(five, five) FROM b";
    if db.is_mysql() {
        served.fails(either, "Add `+ 0`").await;
    } else {
        assert_eq!(served.row(either).await, json!([5]));
    }
}
