//! Mistakes in a definition stop the build, and point at their line.

use serde_json::{Value, json};
use toolweir::{
    Args, Ask, Commit, Item, Page, Prompt, Resource, ResourceTemplate, Server, State, Tool,
};

use crate::fixture::Echo;

fn refusal(items: impl IntoIterator<Item = impl Into<Item>>) -> String {
    Server::builder("test", "1").items(items).build().unwrap_err().to_string()
}

fn with_property(property: Value) -> Tool {
    Tool::read("t", async || "")
        .input_schema(json!({ "type": "object", "properties": { "p": property } }))
}

#[test]
fn the_error_names_the_item_and_its_line() {
    let (tool, line) = (Tool::read("twice", async || ""), line!());
    let error = refusal([Tool::read("twice", async || ""), tool]);
    assert!(
        error.starts_with("tool \"twice\": it is defined twice")
            && error.contains(&format!("definitions.rs:{line}:")),
        "{error}"
    );
}

#[test]
fn a_mistaken_definition_is_refused_with_its_cause() {
    let echo = async |Args(echo): Args<Echo>| echo.text;
    let mistakes: [(Item, &str); 16] = [
        (Tool::read("t", async |_: Args<Echo>, _: Args<Echo>| "").into(), "twice"),
        (Resource::new("test://{id}", "r", async || "").into(), "ResourceTemplate"),
        (Tool::read("reports.v2/get all", async || "").into(), "1 to 64"),
        (Tool::read("x".repeat(65), async || "").into(), "1 to 64"),
        (Tool::read("t", async |_: State<u8>| "").into(), "State<u8>"),
        (Tool::read("t", async |_: Args<String>| "").into(), "must be a struct"),
        (Tool::read("t", async |_: Page| "").into(), "Lister"),
        (Tool::read("t", async || Commit::new(async { Ok("") })).into(), "Tool::effect"),
        (Tool::effect("t", async |_: Ask| "").into(), "Commit"),
        (
            Tool::read("t", async || "").input_schema(json!({ "type": "array" })).into(),
            "\"object\"",
        ),
        (Resource::new("no scheme", "r", async || "").into(), "scheme"),
        (Resource::new("test://r", "r", echo).into(), "ResourceTemplate"),
        (ResourceTemplate::new("test://{text", "r", echo).into(), "RFC 6570"),
        (ResourceTemplate::new("test://{text}/{other}", "r", echo).into(), "\"other\""),
        (ResourceTemplate::new("test://fixed", "r", echo).into(), "\"text\""),
        (
            Prompt::new("p", echo).complete("other", async || Vec::<String>::new()).into(),
            "\"other\"",
        ),
    ];
    for (item, cause) in mistakes {
        let error = refusal([item]);
        assert!(error.contains(cause), "{cause} is not in: {error}");
    }
}

#[test]
fn a_schema_that_reaches_out_or_costs_too_much_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("schema.json");
    std::fs::write(&file, "{}").unwrap();
    let mock = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (property, cause) in [
        (
            json!({ "$ref": format!("http://{}/schema.json", mock.local_addr().unwrap()) }),
            "never fetched",
        ),
        (json!({ "$ref": format!("file://{}", file.display()) }), "never fetched"),
        (json!({ "pattern": "(?=a)" }), "linear time"),
        (json!({ "pattern": "(a)\\1" }), "linear time"),
        (json!({ "pattern": "((a{500}){500}){500}" }), "regex"),
        (json!({ "type": "text" }), "/properties/p/type"),
        ((0..70).fold(json!({}), |inner, _| json!({ "not": inner })), "limit of 64"),
        (json!({ "description": "x".repeat(1 << 20) }), "limit of 1048576"),
    ] {
        let error = refusal([with_property(property)]);
        assert!(error.contains(cause), "{cause} is not in: {error}");
    }
    let unknown = json!({ "$schema": "https://example.test/dialect", "type": "object" });
    assert!(
        refusal([Tool::read("t", async || "").input_schema(unknown)])
            .contains("example.test/dialect")
    );
    mock.set_nonblocking(true).unwrap();
    assert!(mock.accept().is_err(), "the reference was fetched");
}

#[test]
fn a_header_annotation_that_clients_would_drop_the_tool_for_is_refused() {
    let marked = |kind: &str, name: &str| json!({ "type": kind, "x-mcp-header": name });
    for (property, cause) in [
        (marked("string", ""), "header name"),
        (marked("string", "A B"), "header name"),
        (marked("number", "A"), "an integer"),
        (json!({ "items": marked("string", "A") }), "only `properties`"),
        (
            json!({ "anyOf": [{ "properties": { "q": marked("string", "A") } }] }),
            "only `properties`",
        ),
        (
            json!({ "properties": { "a": marked("string", "Same"), "b": marked("string", "SAME") } }),
            "twice",
        ),
    ] {
        let error = refusal([with_property(property)]);
        assert!(error.contains(cause), "{cause} is not in: {error}");
    }
}
