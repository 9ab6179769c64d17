//! Validation in and out, and repair.

use proptest::prelude::*;
use serde_json::{Value, json};
use toolweir::{Args, Client, Json, Server, Tool, ToolError, ToolResult};
use toolweir_testkit::{Link, call, code, request, seeded, text};

use crate::fixture::{Echo, limited, server, serving};
use crate::harness::{RUNTIME, on_both, stdio};

/// A tool that gives back the arguments that its handler saw.
fn mirror() -> Tool {
    let schema = json!({
        "type": "object",
        "$defs": { "point": { "type": "object", "properties": { "x": { "type": "integer" } }, "required": ["x"] } },
        "properties": {
            "limit": { "type": "integer", "maximum": 100 },
            "ratio": { "type": "number" },
            "on": { "type": "boolean" },
            "title": { "type": "string" },
            "tags": { "type": "array", "items": { "type": "string" } },
            "points": { "type": "array", "items": { "$ref": "#/$defs/point" } },
            "either": { "anyOf": [{ "type": "string" }, { "type": "integer" }] },
            "nullable": { "type": ["integer", "null"] },
            "level": { "enum": [1, 2] },
        },
        "additionalProperties": false,
    });
    Tool::read("mirror", async |Args(seen): Args<Value>| Json(seen)).input_schema(schema)
}

fn seen_by(server: &Server, arguments: Value) -> Result<Value, String> {
    let result = RUNTIME.block_on(Client::new(server).call_tool("mirror", arguments)).unwrap();
    result.structured_content.as_ref().map(|it| it.parse().unwrap()).ok_or_else(|| result.text())
}

fn seen(arguments: Value) -> Result<Value, String> {
    seen_by(&serving([mirror()]), arguments)
}

#[test]
fn absent_and_null_arguments_are_empty_and_an_array_is_malformed() {
    on_both(&serving([mirror()]), |link| {
        assert_eq!(text(&link.ask(&request(1, "tools/call", json!({ "name": "mirror" })))), "{}");
        assert_eq!(text(&link.ask(&call(2, "mirror", Value::Null))), "{}");
        assert_eq!(code(&link.ask(&call(3, "mirror", json!([])))), -32602);
    });
}

#[test]
fn one_lossless_reading_is_taken() {
    for (sent, expected) in [
        (
            json!({ "limit": "7", "tags": "[\"x\"]", "title": "[1]" }),
            json!({ "limit": 7, "tags": ["x"], "title": "[1]" }),
        ),
        (
            json!({ "ratio": "0.10", "on": "false", "level": "2" }),
            json!({ "ratio": 0.1, "on": false, "level": 2 }),
        ),
        (
            json!({ "points": "[{\"x\": \"1\"}, \"{\\\"x\\\": 2}\"]" }),
            json!({ "points": [{ "x": 1 }, { "x": 2 }] }),
        ),
        (
            json!({ "limit": null, "nullable": null, "either": "5" }),
            json!({ "nullable": null, "either": "5" }),
        ),
        (json!({ "nullable": "9007199254740993" }), json!({ "nullable": 9007199254740993_u64 })),
    ] {
        assert_eq!(seen(sent), Ok(expected));
    }
}

#[test]
fn no_other_reading_is_guessed_at() {
    for sent in [
        json!({ "limit": "7x" }),
        json!({ "limit": "007" }),
        json!({ "limit": "7.5" }),
        json!({ "limit": "" }),
        json!({ "limit": "101" }),
        json!({ "nullable": "null" }),
        json!({ "nullable": "123456789012345678901234567890" }),
        json!({ "ratio": "0.12345678901234567890123" }),
        json!({ "on": "yes" }),
        json!({ "title": 5 }),
        json!({ "tags": "x" }),
        json!({ "tags": [null] }),
        json!({ "points": [{ "x": null }] }),
        json!({ "unknown": null }),
    ] {
        assert!(seen(sent.clone()).is_err(), "{sent}");
    }
}

#[test]
fn repair_can_be_turned_off() {
    let strict = Server::builder("test", "1").tool(mirror()).repair(false).build().unwrap();
    assert!(seen_by(&strict, json!({ "limit": "7" })).is_err());
}

#[test]
fn json_in_a_string_cannot_pass_the_depth_limit() {
    let deep = format!("[{{\"x\": 1, \"y\": {}{}}}]", "[".repeat(70), "]".repeat(70));
    assert!(seen(json!({ "points": deep })).is_err());
}

#[test]
fn the_error_names_each_place_the_rule_and_the_nearest_name() {
    let error = seen(json!({ "limit": 500, "points": [{ "x": 1 }, {}], "titel": "", "level": 3 }))
        .unwrap_err();
    for expected in [
        "limit: 500 is greater than the maximum of 100",
        "points[1]: \"x\" is a required property",
        "unknown name \"titel\" (did you mean \"title\"?)",
        "level: 3 is not one of [1,2]",
    ] {
        assert!(error.contains(expected), "{expected} is not in:\n{error}");
    }
    let client = Client::new(&server().0);
    let error = RUNTIME.block_on(client.call_tool("array", json!({ "extra": 1 }))).unwrap().text();
    assert!(error.contains("unknown name \"extra\""), "{error}");
}

#[test]
fn the_error_stays_short_whatever_was_sent() {
    let error = seen(
        json!({ "tags": vec![0; 200_000], "limit": "é".repeat(100_000), "k".repeat(100_000): 1 }),
    )
    .unwrap_err();
    assert!(error.len() < 2000, "{}", error.len());
}

#[test]
fn a_value_that_fits_the_schema_but_not_its_type_is_named() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Count {
        count: u32,
        #[expect(dead_code)]
        address: Option<std::net::SocketAddr>,
    }
    let server = serving([Tool::read("mirror", async |Args(it): Args<Count>| Json(it.count))]);
    assert_eq!(seen_by(&server, json!({ "count": 2.0 })), Ok(json!(2)));
    assert!(
        seen_by(&server, json!({ "count": 1, "address": "x" }))
            .unwrap_err()
            .contains("address: invalid socket")
    );
}

#[test]
fn a_repeated_key_is_the_same_to_validation_and_to_the_handler() {
    let mut link = stdio(&serving([mirror()]));
    let mut ask = |arguments: &str| {
        link.send_raw(call(1, "mirror", json!("@")).to_string().replace("\"@\"", arguments) + "\n");
        link.next()
    };
    assert_eq!(text(&ask(r#"{"limit": 999, "limit": 1}"#)), r#"{"limit":1}"#);
    assert_eq!(ask(r#"{"limit": 1, "limit": 999}"#)["result"]["isError"], true);
    assert_eq!(ask(r#"{"limit": 1, "\u006cimit": 999}"#)["result"]["isError"], true);
}

#[test]
fn output_that_breaks_its_schema_does_not_leave() {
    let schema = json!({ "type": "object", "required": ["rows"] });
    let leak = async || Json(json!({ "secret": "hunter2" }));
    let server = serving([
        Tool::read("wrong", leak).output_schema(schema.clone()),
        Tool::read("missing", async || "hunter2").output_schema(schema.clone()),
        Tool::read("nan", async || Json(f64::NAN)),
        Tool::effect("effect", leak).output_schema(schema.clone()),
        Tool::read("fails", async || Err::<ToolResult, _>(ToolError::new("no such table")))
            .output_schema(schema),
    ]);
    on_both(&server, |link| {
        for (name, expected) in [
            ("wrong", "output schema"),
            ("missing", "output schema"),
            ("nan", "output schema"),
            ("effect", "The effect has happened"),
            ("fails", "no such table"),
        ] {
            let reply = link.ask(&call(1, name, json!({})));
            assert_eq!(
                (&reply["result"]["isError"], reply["result"].get("structuredContent")),
                (&json!(true), None)
            );
            assert!(
                text(&reply).contains(expected) && !reply.to_string().contains("hunter2"),
                "{reply}"
            );
        }
    });
}

#[test]
fn the_result_limit_counts_text_and_structured_copies_and_escapes() {
    on_both(&limited(|limits| limits.result = 10_000).0, |link| {
        let mut ask = |tool: &str, text: String| link.ask(&call(1, tool, json!(Echo { text })));
        assert_eq!(text(&ask("echo", "x".repeat(6000))).len(), 6000);
        for reply in [
            ask("object", "x".repeat(6000)),
            ask("echo", "x".repeat(20_000)),
            ask("echo", "\0".repeat(2000)),
        ] {
            assert_eq!(reply["result"]["isError"], true);
            assert!(text(&reply).contains("result limit of 10000"), "{reply}");
        }
    });
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn quoting_any_arguments_changes_nothing(
        limit in -100_i64..100, ratio in -1e9_f64..1e9, title in "\\PC{0,8}",
        tags in prop::collection::vec("[0-9\\[\\]\"]{0,4}", 0..3), quoted in any::<[bool; 3]>(),
    ) {
        let plain = json!({ "limit": limit, "ratio": ratio, "tags": tags, "title": title });
        let mut sent = plain.clone();
        for (name, _) in ["limit", "ratio", "tags"].into_iter().zip(quoted).filter(|(_, quote)| *quote) {
            sent[name] = plain[name].to_string().into();
        }
        prop_assert_eq!(seen(sent), Ok(plain));
    }
}

#[test]
fn a_key_that_the_json_library_would_obey_never_reaches_a_handler() {
    let smuggled = json!({ "$serde_json::private::RawValue": r#"{"x": "never validated"}"# });
    let open = Tool::read("mirror", async |Args(seen): Args<Value>| Json(seen)).input_schema(json!({
        "type": "object",
        "properties": { "point": { "type": "object", "properties": { "x": { "type": "integer" } } } },
    }));
    let mut link = stdio(&serving([open]));
    let plain = call(1, "mirror", json!({ "point": smuggled })).to_string();
    for line in [plain.replace('$', "\\u0024"), plain] {
        link.send_raw(line + "\n");
        assert_eq!(code(&link.next()), -32600);
    }
    assert_eq!(
        link.ask(&call(2, "mirror", json!({ "point": smuggled.to_string() })))["result"]["isError"],
        true
    );
    let as_text = json!({ "note": "$serde_json::private::RawValue" });
    assert_eq!(
        link.ask(&call(3, "mirror", as_text.clone()))["result"]["structuredContent"],
        as_text
    );
}
