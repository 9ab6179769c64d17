//! Descriptions as their owners publish them.

use serde_json::{Value, json};
use toolweir_api::Mode;

use crate::*;

fn published(name: &str) -> Rig {
    let mut rig = Rig::new(json!({}));
    rig.api.spec = Some(Spec::File(toolweir_testkit::data("openapi").join(name)));
    rig
}

/// The least that fits a listed schema.
fn example(root: &Value, schema: &Value) -> Value {
    if let Some(reference) = schema["$ref"].as_str() {
        return example(root, root.pointer(&reference[1..]).unwrap());
    }
    let required =
        schema["required"].as_array().into_iter().flatten().map(|it| it.as_str().unwrap());
    match (schema["enum"].get(0), schema["type"].as_str(), schema["anyOf"].as_array()) {
        (Some(choice), ..) => choice.clone(),
        (_, None, Some(branches)) => {
            example(root, branches.iter().rfind(|it| it["type"] != "null").unwrap())
        }
        (_, Some("integer" | "number"), _) => json!(1),
        (_, Some("boolean"), _) => json!(true),
        (_, Some("array"), _) => json!([example(root, &schema["items"])]),
        (_, Some("string"), _) => json!("AAAA"),
        _ => required.map(|name| (name, example(root, &schema["properties"][name]))).collect(),
    }
}

#[tokio::test]
#[ignore = "needs the public test data"]
async fn each_loads_and_its_operations_can_be_called() {
    let files = Vec::from_iter(toolweir_testkit::data("openapi").read_dir().unwrap());
    assert!(files.len() >= 10);
    for name in files.into_iter().map(|it| it.unwrap().file_name().into_string().unwrap()) {
        let mut rig = published(&name);
        rig.api.mode = Some(Mode::Tools);
        let service = rig.service().await;
        let census = service.checked_census();
        assert!(census.served * 100 >= census.operations * 99, "{name}: {:?}", census.skipped);

        let mut limits = Limits::default();
        limits.rate = None;
        let client = Client::new(
            &Server::builder("test", "1").limits(limits).items(service.items()).build().unwrap(),
        );
        for tool in client.tools().await.unwrap() {
            assert_suits_hosts(&tool.input_schema);
            let result =
                call(&client, &tool.name, example(&tool.input_schema, &tool.input_schema)).await;
            assert!(
                !result.is_error || result.text().contains("does not match"),
                "{name} {}: {}",
                tool.name,
                result.text()
            );
        }
        assert!(rig.mock.received().len() * 100 >= census.served * 98, "{name}");
    }
}

#[tokio::test]
#[ignore = "needs the public test data"]
async fn stripe_gets_the_forms_that_it_documents() {
    let body =
        json!({ "customer": "cus_1", "items": [{ "price": "p 1" }], "metadata": { "a": "b" } });
    let rig = published("stripe.yaml");
    let sent = rig
        .sent(
            "api_write",
            json!({ "operation": "PostSubscriptions", "arguments": { "body": body } }),
        )
        .await;
    assert_eq!(sent.text(), "customer=cus_1&items%5B0%5D%5Bprice%5D=p+1&metadata%5Ba%5D=b");
}
