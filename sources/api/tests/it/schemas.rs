//! From a description's schemas to those that are listed and enforced.

use proptest::prelude::*;
use serde_json::{Value, json};
use toolweir_api::Mode;

use crate::*;

fn named(name: impl std::fmt::Display) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn taking(body: Value, schemas: Value) -> Rig {
    let mut description = one("post", "/p", json!({ "requestBody": json_body(body) }));
    description["components"] = json!({ "schemas": schemas });
    Rig::new(description)
}

impl Rig {
    async fn assert_takes(&self, body: Value) {
        assert_eq!(self.sent("api_op", json!({ "body": body })).await.text(), body.to_string());
    }

    async fn refusal_of(&self, body: Value) -> String {
        self.unsent("api_op", json!({ "body": body })).await
    }
}

#[tokio::test]
async fn recursive_schemas_are_finite() {
    let rig = taking(
        named("Folder"),
        json!({
            "Folder": { "properties": { "name": { "type": "string" }, "a": named("A"), "children": { "type": "array", "items": named("Folder") } } },
            "A": { "allOf": [named("B"), { "properties": { "x": { "type": "integer" }, "next": { "allOf": [named("A"), { "required": ["x"] }] } } }] },
            "B": { "allOf": [named("A"), { "properties": { "y": { "type": "integer" } } }] },
        }),
    );
    assert_suits_hosts(&rig.schema("api_op").await);
    rig.assert_takes(json!({ "a": { "next": { "x": 1 }, "y": 2 }, "children": [{ "children": [{ "name": "c" }] }] })).await;
    has(
        rig.refusal_of(json!({ "children": [{ "children": [{ "name": 3 }] }] })).await,
        "children[0].children[0].name",
    );
    has(rig.refusal_of(json!({ "a": { "next": { "y": 1 } } })).await, "\"x\"");
}

#[tokio::test]
async fn a_discriminator_offers_each_variant() {
    let variant = |field: &str| json!({ "allOf": [named("Shape"), { "required": [field], "properties": { field: { "type": "number" } } }] });
    let mapping = json!({ "circle": "#/components/schemas/Circle", "square": "Square" });
    for union in [json!(null), json!([named("Circle"), named("Square")])] {
        let shape = json!({
            "required": ["kind"], "properties": { "kind": { "type": "string" } }, "oneOf": union,
            "discriminator": { "propertyName": "kind", "mapping": mapping },
        });
        let schemas =
            json!({ "Shape": shape, "Circle": variant("radius"), "Square": variant("side") });
        let rig = taking(json!({ "properties": { "shape": named("Shape") } }), schemas);
        let listed = rig.schema("api_op").await;
        assert_suits_hosts(&listed);
        ["radius", "side", "circle", "square"].iter().for_each(|it| has(listed.to_string(), it));
        rig.assert_takes(json!({ "shape": { "kind": "circle", "radius": 2 } })).await;
        rig.refusal_of(json!({ "shape": { "kind": "circle", "side": 2 } })).await;
    }
}

#[tokio::test]
async fn null_is_sent_where_it_is_allowed_and_nothing_where_it_is_omitted() {
    for state in [
        json!({ "type": "string", "enum": ["on", "off"], "nullable": true }),
        json!({ "type": ["string", "null"], "enum": ["on", "off", null] }),
        json!({ "allOf": [named("State")], "nullable": true }),
        json!({ "oneOf": [named("State")], "x-nullable": true }),
    ] {
        let rig = taking(
            json!({ "properties": { "state": state } }),
            json!({ "State": { "type": "string", "enum": ["on"] } }),
        );
        assert_suits_hosts(&rig.schema("api_op").await);
        for body in [json!({ "state": null }), json!({}), json!({ "state": "on" })] {
            rig.assert_takes(body).await;
        }
        rig.refusal_of(json!({ "state": "up" })).await;
    }
}

#[tokio::test]
async fn what_descriptions_get_wrong_does_not_lock_a_caller_out() {
    let closed = |name: &str| json!({ "properties": { name: { "type": "integer" } }, "additionalProperties": false });
    for (schema, fitting, breaking) in [
        (
            json!({ "required": ["id", "n"], "properties": { "id": { "readOnly": true }, "n": {} } }),
            json!({ "n": 1 }),
            json!({}),
        ),
        (
            json!({ "allOf": [closed("a"), closed("b")] }),
            json!({ "a": 1, "b": 2 }),
            json!({ "c": 1 }),
        ),
        (
            json!({ "allOf": [closed("a"), { "properties": { "a": { "type": "string" } } }] }),
            json!({ "a": "x" }),
            json!({ "a": [] }),
        ),
        (json!({ "oneOf": [{ "type": "integer" }, { "type": "number" }] }), json!(1), json!("x")),
        (
            json!({ "not": { "format": "uuid" }, "items": { "not": { "enum": [2] } } }),
            json!([1]),
            json!([2]),
        ),
        (json!({ "type": "number", "minimum": 0, "exclusiveMinimum": true }), json!(1), json!(0)),
        (json!({ "type": "string", "enum": [1, true] }), json!("true"), json!("2")),
        (
            json!({ "type": "array", "enum": ["a"], "items": { "type": "string" } }),
            json!(["a"]),
            json!(["b"]),
        ),
        (
            json!({ "type": "String", "pattern": "^(?!x)", "maxLength": 1, "minLength": "no" }),
            json!("a"),
            json!("ab"),
        ),
        (
            json!({ "type": "string", "pattern": "^\\d+$", "required": true }),
            json!("12"),
            json!("x"),
        ),
    ] {
        let rig = taking(schema, json!({}));
        assert_suits_hosts(&rig.schema("api_op").await);
        rig.assert_takes(fitting).await;
        rig.refusal_of(breaking).await;
    }
}

#[tokio::test]
async fn layers_that_double_do_not_expand() {
    let layer = |at| {
        (
            format!("L{at}"),
            json!({ "type": "object", "properties": { "a": named(format!("L{}", at + 1)), "b": named(format!("L{}", at + 1)) } }),
        )
    };
    let mut schemas: Value = (0..30).map(layer).collect();
    (schemas["L30"], schemas["Unused"]) =
        (json!({ "type": "integer" }), json!({ "type": "string" }));
    let path = |at| {
        (
            format!("/p{at}"),
            json!({ "post": { "operationId": format!("op{at}"), "requestBody": json_body(named("L0")) } }),
        )
    };
    let mut description = openapi((0..2000).map(path).collect());
    description["components"] = json!({ "schemas": schemas });
    let mut rig = Rig::new(description);
    let nested = |leaf| (0..30).fold(leaf, |inner, _| json!({ "b": inner }));

    let client = rig.client().await;
    ok(
        &client,
        "api_write",
        json!({ "operation": "op1999", "arguments": { "body": nested(json!(1)) } }),
    )
    .await;
    refused(
        &client,
        "api_write",
        json!({ "operation": "op7", "arguments": { "body": nested(json!("x")) } }),
    )
    .await;
    let described =
        ok(&client, "api_describe", json!({ "operation": "op7" })).await["arguments"].take();
    (rig.api.mode, rig.api.include) = (Some(Mode::Tools), vec!["op7".into()]);
    for schema in [described, rig.schema("api_op7").await] {
        assert_suits_hosts(&schema);
        assert!(schema.to_string().len() < 8000 && !schema.to_string().contains("Unused"));
    }
}

#[tokio::test]
async fn a_very_long_chain_of_schemas_is_enforced_as_far_as_is_safe() {
    for link in [
        |next| json!({ "properties": { "next": next } }),
        |next| json!({ "anyOf": [next, { "type": "null" }] }),
    ] {
        let mut schemas: Value =
            (0..3000).map(|at| (format!("S{at}"), link(named(format!("S{}", at + 1))))).collect();
        schemas["S3000"] = json!({});
        let rig = taking(named("S0"), schemas);
        assert_suits_hosts(&rig.schema("api_op").await);
        rig.assert_takes(json!({ "next": { "next": {} } })).await;
    }
}

#[tokio::test]
async fn a_large_schema_is_abridged_with_a_way_to_the_rest() {
    let field = |at| {
        (format!("field{at}"), json!({ "type": "string", "description": "Words. ".repeat(40) }))
    };
    let group = |at| {
        (
            format!("group{at}"),
            json!({ "type": "object", "properties": (0..40).map(field).collect::<Value>() }),
        )
    };
    let mut rig = taking(json!({ "properties": (0..40).map(group).collect::<Value>() }), json!({}));
    assert!(rig.schema("api_op").await.to_string().len() < 25_000);
    has(rig.refusal_of(json!({ "group9": { "field9": [] } })).await, "group9.field9");

    rig.api.mode = Some(Mode::Search);
    let client = rig.client().await;
    let whole = ok(&client, "api_describe", json!({ "operation": "op" })).await;
    has(whole["note"].as_str().unwrap(), "`part`");
    let part =
        ok(&client, "api_describe", json!({ "operation": "op", "part": "body.group9" })).await;
    assert_eq!(
        (&part["arguments"]["properties"]["field9"]["type"], &part["note"]),
        (&json!("string"), &json!(null))
    );
}

fn any_schema() -> impl Strategy<Value = Value> {
    const KEYWORDS: &str = "type enum const required nullable readOnly pattern format minimum exclusiveMinimum multipleOf \
        maxLength properties items prefixItems additionalProperties patternProperties allOf oneOf anyOf not if \
        discriminator mapping propertyName description default a b";
    let words = ["string", "array", "object", "null", "file", "binary", "a", "(", ""];
    let leaf = prop_oneof![
        prop::sample::select(words.to_vec()).prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        (-1..3).prop_map(Value::from),
        Just(json!(null)),
        prop::sample::select(vec!["A", "B"]).prop_map(named),
    ];
    leaf.prop_recursive(4, 40, 5, |inner| {
        let keyword = prop::sample::select(Vec::from_iter(KEYWORDS.split_whitespace()));
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::btree_map(keyword, inner, 0..6).prop_map(|it| json!(it)),
        ]
    })
}

proptest! {
    #![proptest_config(toolweir_testkit::seeded(400))]

    #[test]
    fn any_schema_compiles_and_suits_hosts(body in any_schema(), a in any_schema(), b in any_schema()) {
        let rig = taking(body, json!({ "A": a, "B": b }));
        let census = block_on(rig.service()).checked_census();
        prop_assert!(census.skipped.is_empty(), "{:?}", census.skipped);
        assert_suits_hosts(&block_on(rig.schema("api_op")));
        block_on(async { call(&rig.client().await, "api_op", json!({ "body": { "a": [1] } })).await });
    }
}

#[tokio::test]
async fn a_name_cannot_pass_for_a_declared_one() {
    let line = json!({ "properties": { "unitPrice": { "maximum": 9 }, "id": {} } });
    let labels = json!({ "additionalProperties": { "type": "string" } });
    let lines = json!({ "type": "array", "items": named("Line"), "nullable": true });
    let rig = taking(
        json!({ "properties": { "lines": lines, "labels": labels } }),
        json!({ "Line": line }),
    );
    for name in ["UnitPrice", "unit_price", "unitPrice[]"] {
        has(
            rig.refusal_of(json!({ "lines": [{ "unitPrice": 1, name: 99 }] })).await,
            "did you mean \"unitPrice\"",
        );
    }
    rig.assert_takes(
        json!({ "labels": { "Lines": "a", "lines": "b" }, "lines": [{ "_id": 1, "other": 2 }] }),
    )
    .await;
}

#[tokio::test]
async fn a_body_cannot_give_one_field_in_two_spellings() {
    has(
        taking(json!({}), json!({})).refusal_of(json!({ "amount": 1, "AMOUNT": 99 })).await,
        "two spellings",
    );
}

#[tokio::test]
async fn a_tag_can_be_a_number_or_the_name_of_the_base() {
    let base = json!({ "properties": { "kind": {} }, "discriminator": { "propertyName": "kind", "mapping": { "1": "Dog" } } });
    let rig = taking(
        named("Pet"),
        json!({ "Pet": base, "Dog": { "allOf": [named("Pet"), { "required": ["bark"] }] } }),
    );
    rig.assert_takes(json!({ "bark": true, "kind": 1 })).await;
    rig.assert_takes(json!({ "kind": "Pet" })).await;
    rig.refusal_of(json!({ "kind": 1 })).await;
}
