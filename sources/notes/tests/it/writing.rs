use serde_json::json;
use tokio::task::JoinSet;

use crate::{client, create, ok, refused, titles};

#[tokio::test]
async fn a_note_is_created_read_updated_and_deleted() {
    let client = client();
    let note = ok(
        &client,
        "notes_create",
        json!({ "title": "Plan", "body": "a\u{2028}b\0", "tags": ["x"] }),
    )
    .await;
    let id = note["id"].as_str().unwrap();
    assert_eq!((&note["version"], &note["body"]), (&json!(1), &json!("a\u{2028}b\0")));
    assert_eq!(ok(&client, "notes_get", json!({ "id": id })).await, note);

    let updated =
        ok(&client, "notes_update", json!({ "id": id, "body": "new", "if_version": 1 })).await;
    assert_eq!(
        [&updated["title"], &updated["body"], &updated["tags"]],
        [&json!("Plan"), &json!("new"), &json!(["x"])]
    );
    assert_eq!((&updated["version"], &updated["created_at"]), (&json!(2), &note["created_at"]));
    let uri = format!("notes://{id}");
    assert_eq!(client.read_resource(&uri).await.unwrap()[0].as_text(), Some("# Plan\n\nnew"));

    assert_eq!(ok(&client, "notes_delete", json!({ "id": id })).await["deleted"], true);
    assert!(refused(&client, "notes_get", json!({ "id": id })).await.contains("no note"));
    assert_eq!(client.read_resource(&uri).await.unwrap_err().code, -32602);
    assert_eq!(titles(&ok(&client, "notes_search", json!({ "query": "plan" })).await), [""; 0]);
}

#[tokio::test]
async fn a_stale_version_changes_nothing_and_names_the_current_one() {
    let client = client();
    let id = create(&client, "a", "first").await;
    ok(&client, "notes_update", json!({ "id": id, "body": "second" })).await;
    let stale =
        refused(&client, "notes_update", json!({ "id": id, "body": "third", "if_version": 1 }))
            .await;
    assert!(stale.contains("version 2, not 1"), "{stale}");
    refused(&client, "notes_delete", json!({ "id": id, "if_version": 1 })).await;
    assert_eq!(ok(&client, "notes_get", json!({ "id": id })).await["body"], "second");
}

#[tokio::test(flavor = "multi_thread")]
async fn of_many_updates_from_one_version_exactly_one_wins() {
    let client = client();
    let id = create(&client, "a", "").await;
    let update = |n: u32| {
        let (client, change) =
            (client.clone(), json!({ "id": id, "body": n.to_string(), "if_version": 1 }));
        async move { client.call_tool("notes_update", change).await.unwrap() }
    };
    let results = JoinSet::from_iter((0..50).map(update)).join_all().await;
    assert_eq!(results.iter().filter(|result| !result.is_error).count(), 1);
}

#[tokio::test]
async fn the_largest_note_can_be_read_back_and_a_larger_one_is_refused() {
    let client = client();
    // Quotes grow the most when a result repeats its JSON as text.
    let body = "\"".repeat(524_000);
    let id = create(&client, "big", &body).await;
    assert_eq!(ok(&client, "notes_get", json!({ "id": id })).await["body"], body);
    let error = refused(&client, "notes_update", json!({ "id": id, "body": body.repeat(2) })).await;
    assert!(error.contains("limit of 1048576"), "{error}");
    assert_eq!(ok(&client, "notes_get", json!({ "id": id })).await["version"], 1);
}

#[tokio::test]
async fn the_review_prompt_carries_the_note_untouched() {
    let client = client();
    let id = create(&client, "{id}", "{{id}} $1 ${id}").await;
    let prompt = client.get_prompt("review_note", json!({ "id": id })).await.unwrap();
    let expected = client.read_resource(&format!("notes://{id}")).await.unwrap().remove(0);
    assert_eq!(expected.as_text(), Some("# {id}\n\n{{id}} $1 ${id}"));
    assert_eq!(prompt.messages[1].content, toolweir::Content::resource(expected));
    assert_eq!(client.get_prompt("review_note", json!({})).await.unwrap_err().code, -32602);
}

#[tokio::test]
async fn small_slips_are_taken_for_what_they_mean() {
    let client = client();
    let note = ok(&client, "notes_create", json!({ "title": "a", "tags": ["x", "y", "x"] })).await;
    assert_eq!(note["tags"], json!(["x", "y"]));
    let id = note["id"].as_str().unwrap();
    for spelling in [format!("notes://{id}"), id.to_uppercase()] {
        assert_eq!(ok(&client, "notes_get", json!({ "id": spelling })).await, note);
    }
    assert!(
        refused(&client, "notes_update", json!({ "id": id, "title": " " })).await.contains("blank")
    );
}

#[tokio::test]
async fn under_a_small_result_limit_every_saved_note_can_be_listed_and_read() {
    let mut limits = toolweir::Limits::default();
    limits.result = 16_000;
    let notes =
        toolweir_notes::Notes::new(std::sync::Arc::new(toolweir::store::MemoryStore::default()));
    let client = toolweir::Client::new(
        &toolweir::Server::builder("test", "1")
            .items(notes.items())
            .limits(limits)
            .build()
            .unwrap(),
    );
    let too_long = json!({ "title": "t", "body": "\u{2028}".repeat(1500) });
    assert!(refused(&client, "notes_create", too_long).await.contains("Nothing was saved"));
    for _ in 0..60 {
        create(&client, &"t".repeat(450), &"\u{2028}".repeat(1000)).await;
    }
    assert_eq!(client.resources().await.unwrap().len(), 60);
}

#[tokio::test]
async fn long_bodies_do_not_shorten_the_first_page_of_resources() {
    let client = client();
    for _ in 0..7 {
        create(&client, "long", &"x".repeat(900_000)).await;
    }
    let page: serde_json::Value = client.request("resources/list", json!({})).await.unwrap();
    assert_eq!((page["resources"].as_array().unwrap().len(), page.get("nextCursor")), (7, None));
}
