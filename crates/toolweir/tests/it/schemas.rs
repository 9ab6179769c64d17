//! The schemas that are generated.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolweir::{Args, Client, Json, Tool};

use crate::fixture::serving;
use crate::harness::RUNTIME;

/// A client of one tool, `t`, which takes and returns a `T`, and that tool's input schema.
fn tool_of<T: Serialize + DeserializeOwned + JsonSchema + Send + 'static>() -> (Client, Value) {
    let client = Client::new(&serving([Tool::read("t", async |Args(it): Args<T>| Json(it))]));
    let tool = RUNTIME.block_on(client.tools()).unwrap().remove(0);
    assert_portable(&tool.input_schema, true);
    tool.output_schema.iter().for_each(|schema| assert_portable(schema, false));
    assert_eq!(
        (&tool.input_schema["type"], tool.input_schema["properties"].is_object()),
        (&json!("object"), true)
    );
    assert!(["oneOf", "anyOf", "allOf"].iter().all(|it| tool.input_schema.get(it).is_none()));
    (client, tool.input_schema)
}

fn assert_portable(schema: &Value, is_input: bool) {
    assert!(schema.is_object() && schema.get("$schema").is_none(), "{schema}");
    assert!(!(is_input && schema["type"].is_array()), "{schema}");
    assert!(
        !schema["type"].to_string().contains("array") || schema["items"].is_object(),
        "{schema}"
    );
    let named = ["properties", "$defs"]
        .map(|it| schema[it].as_object())
        .into_iter()
        .flatten()
        .flat_map(|it| it.values());
    let listed = ["anyOf", "oneOf", "allOf", "prefixItems"]
        .map(|it| schema[it].as_array())
        .into_iter()
        .flatten()
        .flatten();
    named
        .chain(listed)
        .chain(schema.get("items"))
        .for_each(|inner| assert_portable(inner, is_input));
}

fn takes(client: &Client, arguments: Value) -> bool {
    !RUNTIME.block_on(client.call_tool("t", arguments)).unwrap().is_error
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Colour {
    Red,
    Green,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Inner {
    count: u32,
}

#[test]
fn a_struct_s_schema_is_the_subset_that_hosts_accept() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Everything {
        /// The columns to show.
        columns: Option<Vec<String>>,
        colour: Option<Colour>,
        inner: Option<Inner>,
        #[serde(default)]
        params: Vec<Value>,
        #[serde(default)]
        free: Value,
        pair: Option<(u8, String)>,
        gaps: Option<Vec<Option<u8>>>,
        map: Option<BTreeMap<String, Value>>,
    }
    let (client, schema) = tool_of::<Everything>();
    let fields = &schema["properties"];
    assert_eq!(
        fields["columns"],
        json!({ "description": "The columns to show.", "type": "array", "items": { "type": "string" } })
    );
    assert_eq!(fields["colour"], json!({ "type": "string", "enum": ["Red", "Green"] }));
    assert!(schema.get("required").is_none() && !schema.to_string().contains("$ref"));

    assert!(takes(
        &client,
        json!({ "columns": null, "inner": null, "gaps": [1, null], "pair": [1, "a"], "map": { "k": [] } })
    ));
    assert!(!takes(&client, json!({ "inner": { "count": 1, "extra": 1 } })));
    assert!(!takes(&client, json!({ "extra": 1 })));
}

#[test]
fn a_tool_without_arguments_lists_empty_properties() {
    let client = Client::new(&serving([Tool::read("t", async || "")]));
    let schema = RUNTIME.block_on(client.tools()).unwrap().remove(0).input_schema;
    assert_eq!(
        schema,
        json!({ "type": "object", "properties": {}, "additionalProperties": false })
    );
}

#[test]
fn either_or_is_listed_flat_and_enforced_at_the_call() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    #[serde(rename_all = "lowercase")]
    enum Key {
        Id(u32),
        Slug(String),
    }
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Lookup {
        verbose: bool,
        #[serde(flatten)]
        key: Key,
    }
    let (client, schema) = tool_of::<Lookup>();
    assert_eq!(
        (schema["properties"].as_object().unwrap().len(), &schema["required"]),
        (3, &json!(["verbose"]))
    );
    assert!(takes(&client, json!({ "verbose": true, "id": "5" })));
    assert!(takes(&client, json!({ "verbose": true, "slug": "a", "id": null })));
    for wrong in [
        json!({ "verbose": true }),
        json!({ "verbose": true, "id": 1, "slug": "a" }),
        json!({ "verbose": true, "id": 1, "x": 1 }),
    ] {
        assert!(!takes(&client, wrong.clone()), "{wrong}");
    }
}

#[test]
fn tagged_and_untagged_enums_can_be_the_arguments() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    #[serde(tag = "kind")]
    enum Tagged {
        Circle { radius: u8 },
        Counted(Inner),
        Dot,
    }
    let (client, schema) = tool_of::<Tagged>();
    assert_eq!(schema["properties"]["kind"]["enum"], json!(["Circle", "Counted", "Dot"]));
    assert_eq!(schema["required"], json!(["kind"]));
    assert!(
        takes(&client, json!({ "kind": "Circle", "radius": 1 }))
            && takes(&client, json!({ "kind": "Counted", "count": 1 }))
    );
    assert!(!takes(&client, json!({ "kind": "Dot", "radius": 1 })));

    #[derive(Serialize, Deserialize, JsonSchema)]
    #[serde(untagged)]
    enum Untagged {
        Id { id: u32 },
        Slug { slug: String },
    }
    let (client, _) = tool_of::<Untagged>();
    assert!(
        takes(&client, json!({ "id": 1 }))
            && !takes(&client, json!({}))
            && !takes(&client, json!({ "id": 1, "slug": "a" }))
    );
}

#[test]
fn a_recursive_type_is_finite_and_checked_at_every_level() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Folder {
        name: String,
        children: Vec<Folder>,
    }
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Tree {
        root: Folder,
    }
    let leaf = |name: Value| json!({ "name": "a", "children": [{ "name": "b", "children": [{ "name": name, "children": [] }] }] });
    let (client, _) = tool_of::<Tree>();
    assert!(
        takes(&client, json!({ "root": leaf(json!("c")) }))
            && !takes(&client, json!({ "root": leaf(json!(1)) }))
    );
    let (client, _) = tool_of::<Folder>();
    assert!(takes(&client, leaf(json!("c"))) && !takes(&client, leaf(json!(1))));
}

#[test]
fn a_written_schema_is_listed_as_written_and_enforced_in_its_own_dialect() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": { "pair": { "items": [{ "type": "integer" }], "additionalItems": false }, "any": true },
    });
    let client = Client::new(&serving([Tool::read("t", async || "").input_schema(schema.clone())]));
    assert_eq!(RUNTIME.block_on(client.tools()).unwrap()[0].input_schema, schema);
    assert!(takes(&client, json!({ "pair": [1] })) && !takes(&client, json!({ "pair": [1, 2] })));
}

#[test]
fn costly_patterns_and_references_run_in_linear_time() {
    let mut layers: Value = (0..40)
        .map(|n| {
            (
                format!("l{n}"),
                json!({ "allOf": vec![json!({ "$ref": format!("#/$defs/l{}", n + 1) }); 2] }),
            )
        })
        .collect();
    layers["l40"] = json!({ "type": "integer" });
    let fields = json!({ "text": { "pattern": "^(a+)+$" }, "deep": { "$ref": "#/$defs/l0" } });
    let schema = json!({ "type": "object", "properties": fields, "$defs": layers });
    let client = Client::new(&serving([Tool::read("t", async || "").input_schema(schema)]));
    // With backtracking, or with each path followed, neither of these would ever end.
    assert!(!takes(&client, json!({ "text": "a".repeat(5000) + "!" })));
    assert!(takes(&client, json!({ "deep": 1 })) && !takes(&client, json!({ "deep": [] })));
}

#[test]
fn a_fault_deep_in_a_recursive_union_is_found_and_named() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    #[serde(tag = "op")]
    enum Expression {
        Not { of: Box<Expression> },
        Negate { of: Box<Expression> },
        Round { of: Box<Expression> },
        Number { value: u8 },
    }
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Formula {
        root: Expression,
    }
    // Reporting each branch at each level would take 3^50 steps.
    let root = (0..50)
        .fold(json!({ "op": "Number", "value": 256 }), |of, _| json!({ "op": "Not", "of": of }));
    let error = RUNTIME
        .block_on(tool_of::<Formula>().0.call_tool("t", json!({ "root": root })))
        .unwrap()
        .text();
    assert!(
        error.ends_with(&format!(
            "- root{}.value: 256 is greater than the maximum of 255",
            ".of".repeat(50)
        )),
        "{error}"
    );
}

#[test]
fn rules_beyond_structure_are_explained_too() {
    let schema = json!({ "type": "object", "if": { "required": ["card"] }, "then": { "required": ["expiry"] } });
    let client = Client::new(&serving([Tool::read("t", async || "").input_schema(schema)]));
    let error = RUNTIME.block_on(client.call_tool("t", json!({ "card": 1 }))).unwrap().text();
    assert!(error.contains("\"expiry\" is a required property"), "{error}");
}

/// What the handler saw, or what the model is told.
fn outcome(client: &Client, arguments: Value) -> String {
    RUNTIME
        .block_on(client.call_tool("t", arguments))
        .unwrap()
        .text()
        .replace("Invalid arguments:\n- ", "")
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Shape {
    /// A round one.
    Circle {
        /// Of the circle.
        size: u32,
    },
    Box {
        /// Of the box.
        size: u32,
        depth: u32,
    },
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Named {
    name: String,
    #[serde(flatten)]
    shape: Option<Shape>,
}

#[test]
fn a_flat_listing_says_which_fields_go_together() {
    let (client, schema) = tool_of::<Shape>();
    assert_eq!(
        schema["description"],
        "Give one of:\n- kind = \"circle\", size: A round one.\n- kind = \"box\", depth, size"
    );
    assert_eq!(schema["properties"]["size"]["type"], "integer");
    let forms =
        r#"give the fields of one form: kind = "circle", size; or kind = "box", depth, size"#;
    assert_eq!(outcome(&client, json!({ "kind": "Box", "size": 1, "depth": 1 })), forms);
    assert_eq!(outcome(&client, json!({ "size": 1 })), forms);
    assert_eq!(
        outcome(&client, json!({ "kind": "box", "size": 1 })),
        r#""depth" is a required property"#
    );
}

#[test]
fn nothing_is_dropped_silently_under_flatten() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Many {
        all: Vec<Named>,
    }
    let (client, _) = tool_of::<Many>();
    let with = |one: Value| json!({ "all": [one] });
    let whole = with(json!({ "name": "a", "kind": "box", "size": 2.0, "depth": "3" }));
    assert_eq!(
        outcome(&client, whole),
        r#"{"all":[{"name":"a","kind":"box","size":2,"depth":3}]}"#
    );
    assert!(takes(&client, with(json!({ "name": "a" }))));
    assert!(
        outcome(&client, with(json!({ "name": "a", "sise": 1 }))).contains("did you mean \"size\"")
    );
    for wrong in [
        json!({ "name": "a", "kind": "box", "size": 1 }),
        json!({ "name": "a", "kind": "circle", "size": 1, "depth": 1 }),
        json!({ "name": "a", "kind": "circle", "size": 1_u64 << 40 }),
    ] {
        assert!(
            !takes(&client, with(wrong.clone())) && !takes(&tool_of::<Named>().0, wrong.clone()),
            "{wrong}"
        );
    }
}

#[test]
fn several_flattened_enums_share_one_object() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    #[serde(untagged)]
    enum Key {
        Id { id: u32 },
        Slug { slug: String },
    }
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Both {
        #[serde(flatten)]
        shape: Shape,
        #[serde(flatten)]
        key: Key,
    }
    let (client, _) = tool_of::<Both>();
    assert!(takes(&client, json!({ "kind": "circle", "size": 1, "id": 1 })));
    assert!(!takes(&client, json!({ "kind": "circle", "size": 1, "id": 1, "other": 1 })));
}

#[test]
fn a_recursive_type_with_a_flattened_enum_is_checked_in_linear_time() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    #[serde(tag = "op")]
    enum Step {
        Left { next: Box<Node> },
        Right { next: Box<Node> },
        End,
    }
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Node {
        label: u8,
        #[serde(flatten)]
        step: Step,
    }
    let chain = |last: Value| {
        (0..50).fold(last, |next, _| json!({ "label": 1, "op": "Right", "next": next }))
    };
    let (client, _) = tool_of::<Node>();
    assert!(takes(&client, chain(json!({ "label": "1", "op": "End" }))));
    assert!(
        outcome(&client, chain(json!({ "label": 1, "op": "End", "x": 1 })))
            .contains("unknown name \"x\"")
    );
}

#[test]
fn values_reach_their_types_unaltered_or_not_at_all() {
    fn given<'de, D: serde::Deserializer<'de>>(it: D) -> Result<Option<Option<u8>>, D::Error> {
        Option::deserialize(it).map(Some)
    }
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Awkward {
        #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
        clearable: Option<Option<u8>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        small: Option<f32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        by_number: Option<BTreeMap<i64, u8>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(extend("format" = "date"))]
        day: Option<String>,
    }
    let (client, _) = tool_of::<Awkward>();
    assert_eq!(
        outcome(&client, json!({ "clearable": null, "by_number": { "-1": "1" } })),
        r#"{"clearable":null,"by_number":{"-1":1}}"#
    );
    assert!(outcome(&client, json!({ "small": 1e300 })).contains("maximum"));
    assert!(outcome(&client, json!({ "day": "01/02/2026" })).contains("such as \"2026-03-01\""));
}
