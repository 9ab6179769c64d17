//! Scopes, rules, confirmation, keys and audit, which are the same in both modes.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolweir::audit::{Observer, Record};
use toolweir::{Caller, ClientCapabilities, Rule, Scopes};
use toolweir_api::Mode;

use crate::*;

const MODES: [Mode; 2] = [Mode::Tools, Mode::Search];

struct Shop {
    rig: Rig,
    mode: Mode,
    client: Client,
    records: Records,
}

#[derive(Clone, Default)]
struct Records(Arc<Mutex<Vec<String>>>);

impl Observer for Records {
    fn observe(&self, it: &Record<'_>) {
        self.0.lock().unwrap().push(format!(
            "{} {}",
            it.target.unwrap_or_default(),
            it.effect.as_str()
        ));
    }
}

impl Shop {
    async fn new(mode: Mode, rules: impl IntoIterator<Item = Rule>) -> Self {
        let owner = json!([{ "name": "owner", "in": "path", "schema": { "type": "string", "maxLength": 9 } }]);
        let refund = json!({ "operationId": "refund", "requestBody": json_body(json!({ "properties": { "amount": { "type": "integer" } } })) });
        let mut rig = Rig::new(openapi(json!({
            "/orders/{owner}": { "parameters": owner, "get": { "operationId": "orders" }, "post": refund },
            "/staff": { "get": { "operationId": "staff", "tags": ["admin"] } },
            "/find": { "get": { "operationId": "search" } },
        })));
        rig.api.mode = Some(mode);
        let records = Records::default();
        let server = rig.builder().await.rules(rules).observe(records.clone()).build().unwrap();
        Self { rig, mode, client: Client::new(&server), records }
    }

    /// Calls an operation as the mode asks.
    async fn call(&self, operation: &str, mut arguments: Value) -> ToolResult {
        if self.mode == Mode::Tools {
            return call(&self.client, &format!("api_{operation}"), arguments).await;
        }
        let key = arguments.as_object_mut().unwrap().remove("idempotency_key");
        let mut outer = json!({ "operation": operation, "arguments": arguments });
        key.into_iter().for_each(|key| outer["idempotency_key"] = key);
        call(&self.client, if operation == "refund" { "api_write" } else { "api_read" }, outer)
            .await
    }

    /// The operations that the caller is told of.
    async fn offered(&self) -> Vec<String> {
        let mut all: Vec<String> = match self.mode {
            Mode::Tools => tool_names(&self.client).await.iter().map(|it| it[4..].into()).collect(),
            Mode::Search => {
                let found = ok(&self.client, "api_search", json!({ "query": "" })).await;
                found["operations"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| it["operation"].as_str().unwrap().into())
                    .collect()
            }
        };
        all.sort();
        all
    }
}

fn refund(amount: impl Into<Value>) -> Value {
    json!({ "owner": "ann", "body": { "amount": amount.into() } })
}

#[tokio::test]
async fn arguments_are_validated_and_repaired_before_rules_see_them() {
    for mode in MODES {
        let shop =
            Shop::new(mode, [Rule::matching("api_refund").require("args.body.amount <= 500")])
                .await;
        has(shop.call("orders", json!({ "owner": "far too long" })).await.text(), "owner");
        has(shop.call("orders", json!({ "ownr": "a" })).await.text(), "did you mean \"owner\"");
        has(shop.call("refund", refund("501")).await.text(), "Denied");
        assert!(shop.rig.mock.received().is_empty());
        assert!(!shop.call("refund", refund("500")).await.is_error);
        assert_eq!(shop.rig.mock.last().text(), r#"{"amount":500}"#);
    }
}

#[tokio::test]
async fn a_rule_for_every_operation_leaves_searching_alone() {
    for mode in MODES {
        let shop = Shop::new(mode, [Rule::matching("api_*").require("args.owner == 'ann'")]).await;
        assert_eq!(shop.offered().await.len(), 4);
        assert!(!shop.call("orders", json!({ "owner": "ann" })).await.is_error);
        has(shop.call("orders", json!({ "owner": "bob" })).await.text(), "Denied");
        has(refused(&shop.client, "api_orders", json!({ "owner": "bob" })).await, "Denied");
        has(shop.call("search", json!({})).await.text(), "Denied");
    }
}

#[tokio::test]
async fn a_denied_operation_is_hidden_and_refused() {
    for mode in MODES {
        for rule in [
            Rule::matching("api_*").require("!('admin' in object.tags)"),
            Rule::matching("api_staff").require("caller.subject == 'boss'"),
        ] {
            let shop = Shop::new(mode, [rule]).await;
            assert_eq!(shop.offered().await, ["orders", "refund", "search"]);
            has(shop.call("staff", json!({})).await.text(), "Denied");
            if mode == Mode::Search {
                has(
                    refused(&shop.client, "api_describe", json!({ "operation": "staff" })).await,
                    "no operation",
                );
            }
        }
    }
}

#[tokio::test]
async fn a_reader_neither_sees_nor_reaches_an_effect() {
    for mode in MODES {
        let mut shop = Shop::new(mode, []).await;
        shop.client = shop.client.as_caller(Caller::new("id", "ann", Scopes::only(["api:read"])));
        assert_eq!(shop.offered().await, ["orders", "search", "staff"]);
        let through = |operation| json!({ "operation": operation, "arguments": refund(1) });
        for (tool, arguments) in [
            ("api_refund", refund(1)),
            ("api_write", through("refund")),
            ("api_read", through("api_refund")),
        ] {
            assert!(!shop.client.call_tool(tool, arguments).await.is_ok_and(|it| !it.is_error));
        }
        assert!(shop.rig.mock.received().is_empty());
    }
}

#[tokio::test]
async fn the_person_confirms_the_real_operation() {
    for (mode, pattern) in
        [(Mode::Tools, "api_refund"), (Mode::Search, "api_refund"), (Mode::Search, "api_write")]
    {
        for (action, requests) in [("decline", 0), ("accept", 2)] {
            let mut shop = Shop::new(mode, [Rule::matching(pattern).confirm()]).await;
            shop.client = shop.client.answering(ClientCapabilities::FORMS, move |_, question| {
                has(json!(question).to_string(), "Tool: api_refund");
                json!({ "action": action, "content": {} })
            });
            shop.call("refund", refund(1)).await;
            call(&shop.client, "api_refund", refund(2)).await;
            assert_eq!(shop.rig.mock.received().len(), requests);
        }
    }
}

#[tokio::test]
async fn keys_rates_and_records_belong_to_the_real_operation() {
    for mode in MODES {
        let shop = Shop::new(mode, [Rule::matching("api_*").rate("2/h".parse().unwrap())]).await;
        let keyed = json!({ "owner": "ann", "idempotency_key": "k" });
        assert_eq!(
            shop.call("refund", keyed.clone()).await,
            call(&shop.client, "api_refund", keyed).await
        );
        assert!(!shop.call("staff", json!({})).await.is_error);
        assert_eq!(
            *shop.records.0.lock().unwrap(),
            ["api_refund committed", "api_refund replayed", "api_staff none"]
        );
        assert!(shop.client.call_tool("api_staff", json!({})).await.is_err());
        assert_eq!(shop.rig.mock.received().len(), 2);
    }
}

#[tokio::test]
async fn a_rule_on_the_caller_alone_hides_the_four_tools() {
    let shop =
        Shop::new(Mode::Search, [Rule::matching("api_*").require("caller.subject == 'boss'")])
            .await;
    assert!(tool_names(&shop.client).await.is_empty());
    has(refused(&shop.client, "api_search", json!({ "query": "orders" })).await, "Denied");
}
