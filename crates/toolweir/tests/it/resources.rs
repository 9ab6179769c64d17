//! Content, resources, templates, prompts and completion.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolweir::{
    Args, Client, Json, Partial, Prompt, Resource, ResourceContents, ResourceTemplate, Server, Uri,
};
use toolweir_testkit::{call, code, request};

use crate::fixture::{every_kind_of_content, server};
use crate::harness::{RUNTIME, on_both};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Path {
    path: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Rows {
    table: Table,
    limit: Option<u8>,
    columns: Option<Vec<String>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Table {
    Orders,
    Owners,
    Items,
}

#[derive(Deserialize, JsonSchema)]
struct Review {
    /// What to review.
    text: String,
    depth: u8,
    about: Option<Table>,
}

fn documents() -> Server {
    let review =
        async |Args(it): Args<Review>| format!("{} at {} about {:?}", it.text, it.depth, it.about);
    let many = async |typed: Partial| {
        (0..150)
            .map(|n| format!("{}{}{n}", typed.context["depth"], typed.value))
            .collect::<Vec<_>>()
    };
    Server::builder("test", "1")
        .template(
            ResourceTemplate::new("docs:///{+path}", "doc", async |Args(it): Args<Path>| it.path)
                .mime_type("text/plain"),
        )
        .template(ResourceTemplate::new(
            "docs:///special/{+path}",
            "special",
            async |Uri(uri): Uri| uri,
        ))
        .template(ResourceTemplate::new(
            "db://{table}{?limit,columns}",
            "rows",
            async |Args(it): Args<Rows>| Json(it),
        ))
        .template(ResourceTemplate::new("none://{id}", "none", async || None::<String>))
        .template(ResourceTemplate::new("empty://{id}", "empty", async || {
            Vec::<ResourceContents>::new()
        }))
        .resource(Resource::new("docs:///special/fixed", "fixed", async || vec![0_u8, 255]))
        .prompt(Prompt::new("review", review).complete("text", many))
        .build()
        .unwrap()
}

#[test]
fn every_kind_of_content_arrives_as_it_was_given() {
    let (server, _) = server();
    on_both(&server, |link| {
        let content = link.ask(&call(1, "content", json!({})))["result"]["content"].take();
        assert_eq!(content[1], json!({ "type": "image", "data": "AP8=", "mimeType": "image/png" }));
        assert_eq!(
            content[3],
            json!({ "type": "resource_link", "uri": "test://fixed", "name": "fixed" })
        );
    });
    let result = RUNTIME.block_on(Client::new(&server).call_tool("content", json!({}))).unwrap();
    assert_eq!(result.content, every_kind_of_content());
}

#[test]
fn an_address_reaches_the_most_specific_handler_with_its_variables_typed() {
    on_both(&documents(), |link| {
        let mut read = |uri: &str| {
            link.ask(&request(1, "resources/read", json!({ "uri": uri })))["result"]["contents"][0]
                .take()
        };
        let uri = "docs:///a/r%C3%A9sum%C3%A9%20c++%2520.md";
        assert_eq!(
            read(uri),
            json!({ "uri": uri, "mimeType": "text/plain", "text": "a/résumé c++%20.md" })
        );
        assert_eq!(read("docs:///special/x")["text"], "docs:///special/x");
        assert_eq!(read("docs:///special/fixed")["blob"], "AP8=");
        assert_eq!(
            read("db://orders?columns=a,b%2Cc&limit=5")["text"],
            r#"{"table":"orders","limit":5,"columns":["a","b,c"]}"#
        );
    });
}

#[test]
fn a_missing_resource_is_an_error_that_names_it_and_never_empty_contents() {
    on_both(&documents(), |link| {
        for uri in ["nothing://here", "none://1", "empty://1"] {
            let reply = link.ask(&request(1, "resources/read", json!({ "uri": uri })));
            assert_eq!((code(&reply), &reply["error"]["data"]["uri"]), (-32602, &json!(uri)));
        }
        assert_eq!(
            code(&link.ask(&request(
                1,
                "resources/read",
                json!({ "uri": "db://orders?limit=999" })
            ))),
            -32602
        );
    });
}

#[test]
fn prompt_arguments_are_listed_validated_and_inserted_once() {
    on_both(&documents(), |link| {
        let listed = json!([
            { "name": "text", "description": "What to review.", "required": true },
            { "name": "depth", "required": true },
            { "name": "about", "required": false },
        ]);
        assert_eq!(
            link.ask(&request(1, "prompts/list", json!({})))["result"]["prompts"][0]["arguments"],
            listed
        );
        let mut get = |arguments| {
            link.ask(&request(
                2,
                "prompts/get",
                json!({ "name": "review", "arguments": arguments }),
            ))
        };
        let filled = get(json!({ "text": "{depth} $1", "depth": "2", "about": "" }));
        assert_eq!(
            filled["result"]["messages"][0]["content"]["text"],
            "{depth} $1 at 2 about None"
        );
        for wrong in [
            json!({ "text": "a" }),
            json!({ "text": "a", "depth": "deep" }),
            json!({ "text": "a", "depth": 2 }),
            json!({ "text": "a", "depth": "2", "about": "x" }),
        ] {
            assert_eq!(code(&get(wrong)), -32602);
        }
    });
}

#[test]
fn completion_uses_a_handler_or_an_enum_and_holds_at_most_a_hundred() {
    on_both(&documents(), |link| {
        let mut complete = |reference, name: &str, value: &str| {
            let (argument, context) =
                (json!({ "name": name, "value": value }), json!({ "arguments": { "depth": "2" } }));
            link.ask(&request(
                1,
                "completion/complete",
                json!({ "ref": reference, "argument": argument, "context": context }),
            ))
        };
        let prompt = json!({ "type": "ref/prompt", "name": "review" });
        let many = complete(prompt.clone(), "text", "x")["result"]["completion"].take();
        assert_eq!(
            (many["values"].as_array().unwrap().len(), &many["values"][0]),
            (100, &json!("2x0"))
        );
        assert_eq!((&many["total"], &many["hasMore"]), (&json!(150), &json!(true)));
        let rows = json!({ "type": "ref/resource", "uri": "db://{table}{?limit,columns}" });
        assert_eq!(
            complete(rows, "table", "O")["result"]["completion"]["values"],
            json!(["orders", "owners"])
        );
        assert_eq!(
            complete(prompt.clone(), "depth", "")["result"]["completion"]["values"],
            json!([])
        );
        assert_eq!(code(&complete(prompt, "nope", "")), -32602);
        assert_eq!(
            code(&complete(json!({ "type": "ref/prompt", "name": "nope" }), "text", "")),
            -32602
        );
    });
}
