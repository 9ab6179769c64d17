//! The official JSON Schema test suite, through real tools.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolweir::{Args, Client, Json, Server, Tool};
use toolweir_testkit::{data, read_json};

use crate::harness::RUNTIME;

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
