use proptest::prelude::*;
use serde_json::{Value, json};
use toolweir::Client;

use crate::{client, create, ok, refused, titles};

async fn finds(body: &str, query: &str) -> bool {
    let client = client();
    create(&client, "-", body).await;
    !titles(&ok(&client, "notes_search", json!({ "query": query })).await).is_empty()
}

#[tokio::test]
async fn search_ignores_case_and_accents_in_any_script() {
    for (body, query) in [
        ("Khởi động lại máy chủ", "may chu"),
        ("may chu", "MÁY CHỦ"),
        ("Đà Nẵng", "da nang"),
        ("cafe\u{301}", "café"),
        ("请重启服务器然后检查日志", "服务器"),
        ("请重启服务器然后检查日志", "日志，重启"),
        ("ｻｰﾊﾞｰを再起動", "サーバー"),
        ("서버를 다시 시작", "서버"),
        ("Straße in İstanbul", "STRASSE istanbul"),
        ("ΟΔΟΣ", "οδός"),
        ("Ёлка", "елка"),
        ("مُحَمَّد", "محمد"),
        ("don’t use 100% of a_b", "don't 100% a_b"),
        ("Restart the server on Friday, then c++", "(restart) server? Friday. c++"),
        ("un año, 服务器, الخادم", "¿año? 服务器？ الخادم؟"),
        ("what?!", "?!"),
        ("2020–2024 don´t", "2020-2024 don't"),
        ("کتاب ۱۲۳ ज़रूर", "كتاب 123 जरूर"),
        ("the web server", "\"server web\""),
    ] {
        assert!(finds(body, query).await, "{query} should find {body}");
    }
}

#[tokio::test]
async fn search_finds_nothing_that_is_not_there() {
    for (body, query) in [
        ("máy chủ", "may bay"),
        ("anything", "%"),
        ("anything", "title"),
        ("服务器", "务服"),
        ("が", "か"),
        ("한", "하"),
        ("काम", "कम"),
    ] {
        assert!(!finds(body, query).await, "{query} should not find {body}");
    }
    assert!(refused(&client(), "notes_search", json!({ "query": " " })).await.contains("no words"));
}

#[tokio::test]
async fn search_follows_updates_and_a_tag_filter_takes_whole_tags_only() {
    let client = client();
    let id = create(&client, "first", "old words").await;
    create(&client, "second", "\u{2}ops\u{3}").await;
    ok(&client, "notes_update", json!({ "id": id, "body": "new words", "tags": ["Ops"] })).await;
    for (tool, arguments, expected) in [
        ("notes_search", json!({ "query": "old" }), vec![]),
        ("notes_search", json!({ "query": "new first" }), vec!["first"]),
        ("notes_search", json!({ "query": "ops" }), vec!["second", "first"]),
        ("notes_list", json!({ "tag": "ops" }), vec!["first"]),
        ("notes_list", json!({ "tag": "op" }), vec![]),
    ] {
        assert_eq!(titles(&ok(&client, tool, arguments.clone()).await), expected, "{arguments}");
    }
}

#[tokio::test]
async fn a_long_body_is_listed_as_an_excerpt_around_the_match() {
    let client = client();
    create(&client, "long", &format!("{} máy chủ {}", "đệm ".repeat(5000), "pad ".repeat(5000)))
        .await;
    let note = &ok(&client, "notes_search", json!({ "query": "chu" })).await["notes"][0];
    assert!(note.get("body").is_none());
    assert!(note["excerpt"].as_str().unwrap().contains("chủ"));
    assert!(note["omitted"].as_str().unwrap().contains("notes_get"));
}

async fn pages(client: &Client, tool: &str, mut arguments: Value) -> Vec<Value> {
    let mut pages = Vec::new();
    loop {
        let result: Value = client
            .request("tools/call", json!({ "name": tool, "arguments": arguments }))
            .await
            .unwrap();
        assert!(result.to_string().len() <= 40 * 1024);
        pages.push(result["structuredContent"].clone());
        match result["structuredContent"].get("next_cursor") {
            Some(cursor) => arguments["cursor"] = cursor.clone(),
            None => return pages,
        }
    }
}

#[tokio::test]
async fn pages_fit_the_limit_and_give_each_note_once_the_newest_first() {
    let client = client();
    for n in 0..150 {
        create(&client, &n.to_string(), &"word \"".repeat(n * 3)).await;
    }
    let expected: Vec<_> = (1..150).rev().map(|n| n.to_string()).collect();
    let found = pages(&client, "notes_search", json!({ "query": "word" })).await;
    assert!(found.len() > 3);
    assert_eq!(found.iter().flat_map(titles).collect::<Vec<_>>(), expected);
    let listed = pages(&client, "notes_list", json!({ "limit": 5 })).await;
    assert_eq!(listed.iter().map(|page| titles(page).len()).collect::<Vec<_>>(), [5; 30]);

    let foreign = json!({ "query": "other", "cursor": found[0]["next_cursor"] });
    assert!(refused(&client, "notes_search", foreign).await.contains("cursor"));
}

#[tokio::test]
async fn ids_are_completed_from_their_start_or_from_the_note_s_words() {
    let client = client();
    let (tea, _) = (create(&client, "Trà xanh", "").await, create(&client, "Coffee", "").await);
    assert_eq!(client.complete("notes://{id}", "id", "").await.unwrap().values.len(), 2);
    assert_eq!(client.complete("notes://{id}", "id", &tea[..34]).await.unwrap().values, [&*tea]);
    assert_eq!(client.complete("review_note", "id", "tra").await.unwrap().values, [&*tea]);
}

proptest! {
    #![proptest_config(toolweir_testkit::seeded(40))]

    #[test]
    fn a_note_is_found_by_its_own_words_in_either_case(words in prop::collection::vec("[\\p{Latin}\\p{Han}\\p{Cyrillic}&&\\p{L}]{1,6}", 1..4)) {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let body = words.join(" ");
        prop_assert!(runtime.block_on(finds(&body, &words[0])));
        prop_assert!(runtime.block_on(finds(&body, &words[0].to_lowercase())));
    }
}
