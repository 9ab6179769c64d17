use std::sync::Arc;

use serde_json::json;
use toolweir::protocol::notification::Filter;
use toolweir::store::{Batch, MemoryStore, Scan, Store};
use toolweir::{Caller, Scopes};

use crate::{client, client_on, create, ok, refused, titles};

fn user(issuer: &str, subject: &str) -> Caller {
    Caller::new(issuer, subject, Scopes::All)
}

#[tokio::test]
async fn another_owner_s_note_looks_like_one_that_does_not_exist() {
    let owner = client().as_caller(user("a", "u1").with_tenant("red"));
    let id = create(&owner, "secret", "secret").await;
    for other in [
        user("a", "u2").with_tenant("red"),
        user("b", "u1").with_tenant("red"),
        user("a", "u1").with_tenant("blue"),
        user("a", "u1"),
        user("a", "u1red"),
    ] {
        let other = owner.clone().as_caller(other);
        let absent =
            refused(&other, "notes_get", json!({ "id": "none" })).await.replace("none", &id);
        assert_eq!(refused(&other, "notes_get", json!({ "id": id })).await, absent);
        assert_eq!(refused(&other, "notes_delete", json!({ "id": id })).await, absent);
        assert_eq!(
            refused(&other, "notes_update", json!({ "id": id, "body": "", "if_version": 9 })).await,
            absent
        );
        assert_eq!(other.read_resource(&format!("notes://{id}")).await.unwrap_err().code, -32602);
        assert!(other.get_prompt("review_note", json!({ "id": id })).await.is_err());
        assert!(titles(&ok(&other, "notes_list", json!({})).await).is_empty());
        assert!(titles(&ok(&other, "notes_search", json!({ "query": "secret" })).await).is_empty());
        assert!(other.resources().await.unwrap().is_empty());
        assert!(other.complete("review_note", "id", "").await.unwrap().values.is_empty());
    }
    assert_eq!(ok(&owner, "notes_get", json!({ "id": id })).await["version"], 1);
}

#[tokio::test]
async fn delete_checks_the_record_s_owner_and_not_only_its_place() {
    let store = Arc::new(MemoryStore::default());
    let (first, second) = (user("a", "first"), user("a", "second"));
    let client = client_on(store.clone()).as_caller(first.clone());
    let id = create(&client, "theirs", "").await;
    let record = store.scan(Scan::new("", 1)).await.unwrap().records.remove(0);
    let misfiled = record.key.replace(&first.owner().to_string(), &second.owner().to_string());
    let _ = store.commit(Batch::new().put(&misfiled, record.value)).await.unwrap();

    refused(&client.as_caller(second), "notes_delete", json!({ "id": id })).await;
    assert!(store.get(misfiled).await.unwrap().is_some());
}

#[tokio::test]
async fn only_a_note_s_owner_hears_of_its_changes() {
    let red = client().as_caller(user("a", "u1").with_tenant("red"));
    let blue = red.clone().as_caller(user("a", "u1").with_tenant("blue"));
    let (red_id, blue_id) = (create(&red, "red", "").await, create(&blue, "blue", "").await);
    let uris = [&red_id, &blue_id].map(|id| format!("notes://{id}"));
    let filter = Filter { resource_subscriptions: uris.to_vec(), ..Filter::default() };
    let (mut to_red, mut to_blue) =
        (red.listen(filter.clone()).await.unwrap(), blue.listen(filter).await.unwrap());

    ok(&red, "notes_update", json!({ "id": red_id, "body": "x" })).await;
    assert_eq!(to_red.next().await.unwrap()["params"]["uri"], uris[0]);
    ok(&blue, "notes_delete", json!({ "id": blue_id })).await;
    assert_eq!(to_blue.next().await.unwrap()["params"]["uri"], uris[1]);
}

#[test]
fn the_keys_that_owners_are_filed_under_never_change() {
    assert_eq!(Caller::local().owner().to_string(), "hSLsV10qUk79xDnjftjkCatg");
    assert_eq!(user("a", "u1").with_tenant("red").owner().to_string(), "D6s0ZHsVcQdjkX8F-Dq8ZjmU");
}
