//! The schemas that are generated, and the official JSON Schema suite.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolweir::{Args, Client, Json, Server, Tool};
use toolweir_testkit::{data, read_json};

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

/// Runs a group's cases as a tool's output and, where they can be, as its arguments.
fn run_group(schema: Value, cases: &[Value]) -> Result<Vec<String>, toolweir::Error> {
    #[derive(Deserialize, JsonSchema)]
    struct Wrapped {
        data: Value,
    }
    let output = Tool::read("out", async |Args(it): Args<Wrapped>| Json(it.data))
        .output_schema(schema.clone());
    // Arguments are objects. Saying so would change a schema that says otherwise or refers to itself.
    let text = schema.to_string();
    let fits_input = schema.get("type").is_none_or(|it| it == "object")
        && !text.contains("\"$ref\"")
        && !text.contains("Ref\"");
    let mut for_objects = schema;
    for_objects["type"] = "object".into();
    let input = fits_input.then(|| Tool::read("in", async || "").input_schema(for_objects));
    let client = Client::new(
        &Server::builder("suite", "1").tool(output).items(input).repair(false).build()?,
    );

    let disagrees = |case: &&Value| {
        let passes = |tool, arguments| {
            !RUNTIME.block_on(client.call_tool(tool, arguments)).unwrap().is_error
        };
        passes("out", json!({ "data": case["data"] })) != case["valid"]
            || (fits_input
                && case["data"].is_object()
                && passes("in", case["data"].clone()) != case["valid"])
    };
    Ok(cases.iter().filter(disagrees).map(|case| case["description"].to_string()).collect())
}

#[test]
#[ignore = "needs the public test data"]
fn the_official_json_schema_suite_passes() {
    let (mut passed, mut refused, mut failures) = (0, 0, Vec::new());
    for (folder, dialect) in
        [("draft2020-12", None), ("draft7", Some("http://json-schema.org/draft-07/schema#"))]
    {
        for file in data(&format!("jsonschema/{folder}"))
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            for group in read_json(&file).as_array().unwrap() {
                let cases = group["tests"].as_array().unwrap();
                let mut schema = group["schema"].clone();
                if schema.is_boolean() {
                    schema = json!({ "allOf": [schema] });
                }
                dialect.inspect(|dialect| schema["$schema"] = json!(dialect));
                let is_remote = schema.to_string().contains("localhost:1234");
                let name = format!("{}: {}", file.display(), group["description"]);
                match run_group(schema, cases) {
                    Ok(wrong) if wrong.is_empty() => passed += cases.len(),
                    Ok(wrong) => failures.push(format!("{name}: {wrong:?}")),
                    Err(error) if is_remote && error.to_string().contains("never fetched") => {
                        refused += cases.len()
                    }
                    Err(error) => failures.push(format!("{name}: {error}")),
                }
            }
        }
    }
    assert_eq!(failures, [""; 0]);
    assert_eq!((passed, refused), (2154, 72));
}
