//! `Client` calls the server in memory, through every guard that a remote client meets.

use std::sync::Arc;

use serde_json::{Value, json};
use toolweir::store::MemoryStore;
use toolweir::{Caller, Client, ClientCapabilities, Scopes, Server, ToolResult};

use crate::server::{self, NAME};

const URL: &str = "https://example.com/tea";

fn server() -> Server {
    let store = Arc::new(MemoryStore::default());
    server::builder(store).build().unwrap()
}

async fn add(client: &Client, name: &str, url: &str) -> ToolResult {
    let bookmark = json!({ "name": name, "url": url });
    client.call_tool("add_bookmark", bookmark).await.unwrap()
}

async fn list(client: &Client, arguments: Value) -> Value {
    let result = client.call_tool("list_bookmarks", arguments).await;
    serde_json::from_str(&result.unwrap().text()).unwrap()
}

async fn has_tea(client: &Client) -> bool {
    client.read_resource("bookmarks://tea").await.is_ok()
}

#[tokio::test]
async fn a_bookmark_can_be_listed_read_and_summarized() {
    let client = Client::new(&server());
    add(&client, "tea", URL).await;

    let expected = json!({ "bookmarks": [{ "name": "tea", "url": URL }] });
    assert_eq!(list(&client, json!({})).await, expected);
    let contents = client.read_resource("bookmarks://tea").await.unwrap();
    assert!(contents[0].as_text().unwrap().contains(URL));
    let prompt = client.get_prompt("summarize_bookmark", json!({ "name": "tea" }));
    let messages = prompt.await.unwrap().messages;
    assert!(messages[0].content.as_text().unwrap().contains(URL));
}

#[tokio::test]
async fn a_long_list_comes_in_pages() {
    let client = Client::new(&server());
    for number in 0..51 {
        add(&client, &format!("{number:02}"), URL).await;
    }
    let first = list(&client, json!({})).await;
    let second = list(&client, json!({ "cursor": first["next_cursor"] })).await;
    let expected = json!({ "bookmarks": [{ "name": "50", "url": URL }] });
    assert_eq!(second, expected);
}

#[tokio::test]
async fn bad_arguments_and_the_rule_stop_a_call() {
    let client = Client::new(&server());
    let invalid = add(&client, "Not a name", URL).await;
    assert!(invalid.is_error && invalid.text().starts_with("Invalid arguments"));
    let denied = add(&client, "tea", "http://example.com/tea").await;
    assert!(denied.is_error && denied.text().contains("Only https://"));
    assert!(!has_tea(&client).await);
}

#[tokio::test]
async fn a_retry_with_its_key_gets_the_first_result() {
    let client = Client::new(&server());
    let call = json!({ "name": "tea", "url": URL, "idempotency_key": "k1" });
    for _ in 0..2 {
        let result = client.call_tool("add_bookmark", call.clone()).await;
        assert!(!result.unwrap().is_error);
    }
    assert!(add(&client, "tea", URL).await.text().contains("taken"));
}

#[tokio::test]
async fn a_bookmark_is_deleted_only_if_the_person_agrees() {
    let client = Client::new(&server());
    add(&client, "tea", URL).await;
    for (action, is_kept) in [("decline", true), ("accept", false)] {
        let answer = move |_key: &str, _question: &Value| json!({ "action": action });
        let person = client.clone().answering(ClientCapabilities::FORMS, answer);
        let result = person.call_tool("delete_bookmark", json!({ "name": "tea" }));
        assert_eq!(result.await.unwrap().is_error, is_kept);
        assert_eq!(has_tea(&client).await, is_kept);
    }
}

#[tokio::test]
async fn tenants_are_kept_apart() {
    let server = server();
    // This fails if an item neither takes the `Caller` nor is marked `.shared()`.
    server.expect_tenants().unwrap();
    let [acme, other] = ["acme", "other"].map(|tenant| {
        let caller = Caller::new("issuer", "user", Scopes::All).with_tenant(tenant);
        Client::new(&server).as_caller(caller)
    });
    add(&acme, "tea", URL).await;
    assert!(has_tea(&acme).await && !has_tea(&other).await);
    assert_eq!(list(&other, json!({})).await, json!({ "bookmarks": [] }));
}

#[tokio::test]
async fn the_read_scope_allows_no_effect() {
    let caller = Caller::new("issuer", "user", Scopes::only([Scopes::read(NAME)]));
    let reader = Client::new(&server()).as_caller(caller);
    assert_eq!(list(&reader, json!({})).await, json!({ "bookmarks": [] }));
    let bookmark = json!({ "name": "tea", "url": URL });
    assert!(reader.call_tool("add_bookmark", bookmark).await.is_err());
}
