//! Finding and describing the operations of a large API.

use serde_json::{Value, json};
use toolweir_api::Mode;

use crate::*;

fn library() -> Rig {
    let about = |id: &str, summary: &str| json!({ "operationId": id, "summary": summary });
    let mut list = about("books/list", "List books");
    list["description"] = "<p>See the [guide](https://example.test).\n Needs a <shelf>.</p>".into();
    list["responses"] = json!({ "200": json_body(json!({ "properties": { "next": {}, "data": { "items": { "properties": { "id": {} } } } } })) });
    let mut paths = json!({
        "/books": { "get": list, "post": about("books/add", "Create a book") },
        "/books/{id}": { "get": about("books/get", "Get a book"), "delete": about("books/delete", "Delete a book") },
        "/books/{id}/covers": { "delete": about("covers/delete", "Delete the cover images of a book") },
        "/user": { "get": about("users/current", "Get the authenticated user") },
        "/shelves": { "get": about("書棚一覧", "書棚の一覧を取得する") },
        "/organizations": { "get": { "operationId": "listOrganizations" } },
    });
    for at in 0..25 {
        paths[format!("/loans/{at}")] =
            json!({ "get": about(&format!("loans/{at}"), "Get a loan request") });
    }
    let mut rig = Rig::new(openapi(paths));
    rig.api.mode = Some(Mode::Search);
    rig
}

#[tokio::test]
async fn the_plainest_operation_that_fits_comes_first() {
    let client = library().client().await;
    for (query, first) in [
        ("remove a book", "books/delete"),
        ("erase a book's cover", "covers/delete"),
        ("make a NEW book", "books/add"),
        ("list all the books", "books/list"),
        ("who am I", "users/current"),
        ("書棚を見せて", "書棚一覧"),
        ("orgs", "listOrganizations"),
        ("LRs", "loans/0"),
        ("loans/7", "loans/7"),
        ("GET /books/{id}", "books/get"),
    ] {
        assert_eq!(
            ok(&client, "api_search", json!({ "query": query })).await["operations"][0]["operation"],
            first,
            "{query}"
        );
    }
    assert_eq!(
        ok(&client, "api_search", json!({ "query": "zebra" })).await,
        json!({ "operations": [] })
    );
}

#[tokio::test]
async fn results_come_in_pages() {
    let (client, mut arguments, mut all) =
        (library().client().await, json!({ "query": "loan" }), Vec::new());
    loop {
        let page = ok(&client, "api_search", arguments.clone()).await;
        all.extend(page["operations"].as_array().unwrap().iter().map(Value::to_string));
        let Some(cursor) = page.get("next_cursor") else { break };
        arguments["cursor"] = cursor.clone();
    }
    assert_eq!((all.len(), std::collections::BTreeSet::from_iter(all).len()), (25, 25));
}

#[tokio::test]
async fn an_operation_is_described_and_called_by_any_of_its_names() {
    let rig = library();
    let client = rig.client().await;
    for name in ["books/list", "books_list", "api_books_list", "GET /books"] {
        let described = ok(&client, "api_describe", json!({ "operation": name })).await;
        let facts = ["tool", "description", "returns"].map(|it| described[it].as_str().unwrap());
        assert_eq!(facts, ["api_read", "See the guide. Needs a <shelf>.", "{data: [{id}], next}"]);
        ok(&client, "api_read", json!({ "operation": name })).await;
    }
    ok(&client, "api_GET_shelves", json!({})).await;
    ok(&client, "api_write", json!({ "operation": "books/delete", "arguments": r#"{"id":"7"}"# }))
        .await;
    assert_eq!(rig.mock.last().path, "/v1/books/7");
    has(rig.unsent("api_read", json!({ "operation": "books/add" })).await, "through api_write");
    has(rig.unsent("api_read", json!({ "operation": "books/burn" })).await, "api_search");
    client.tools().await.unwrap().iter().for_each(|it| assert_suits_hosts(&it.input_schema));
}
