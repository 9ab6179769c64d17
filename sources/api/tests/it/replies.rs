//! What a caller gets of an API's reply.

use proptest::prelude::*;
use serde_json::{Value, json};
use toolweir::protocol::{ContentBody, ResourceBody};
use toolweir::{Content, ToolResult};

use crate::*;

const PAGE: usize = 40 << 10;

fn replying(answer: Answer) -> Rig {
    Rig::answering(things(), move |_| answer.clone())
}

async fn result_of(head: &str, body: impl AsRef<[u8]>) -> ToolResult {
    call(&replying(Answer::new(head, body)).client().await, "api_get", json!({})).await
}

fn size(reply: &Value) -> usize {
    reply.to_string().len() + json!(reply.to_string()).to_string().len()
}

#[tokio::test]
async fn a_reply_that_departs_from_its_description_arrives() {
    let promised = json!({ "required": ["email"], "properties": { "email": { "type": "string" } }, "additionalProperties": false });
    let description = one("get", "/p", json!({ "responses": { "200": json_body(promised) } }));
    let rig = Rig::answering(description, |_| Answer::json(r#"{"email": null, "extra": 1}"#));
    assert_eq!(
        ok(&rig.client().await, "api_op", json!({})).await,
        json!({ "status": 200, "body": { "email": null, "extra": 1 } })
    );
}

#[tokio::test]
async fn each_kind_of_body_keeps_its_value() {
    let typed = |it| format!("200 OK\ncontent-type: {it}");
    let deep = "[".repeat(200) + &"]".repeat(200);
    for (head, body, expected) in [
        ("204 No Content".into(), &b""[..], r#"{"status":204}"#.to_owned()),
        (
            typed("application/json"),
            b"[9007199254740993, 1.10]",
            r#"{"status":200,"body":[9007199254740993,1.10]}"#.into(),
        ),
        (
            typed("application/problem+json"),
            b"\xEF\xBB\xBF{}",
            r#"{"status":200,"body":{}}"#.into(),
        ),
        (typed("application/json"), b"OK", r#"{"status":200,"body":"OK"}"#.into()),
        (
            typed("application/json"),
            deep.as_bytes(),
            format!(r#"{{"status":200,"body":"{deep}"}}"#),
        ),
        (typed("text/plain"), b"12", r#"{"status":200,"body":"12"}"#.into()),
        (
            typed("text/csv; charset=ISO-8859-1"),
            b"na\xEFve",
            r#"{"status":200,"body":"naïve"}"#.into(),
        ),
        (typed("image/svg+xml"), b"<svg/>", r#"{"status":200,"body":"<svg/>"}"#.into()),
        ("200 OK".into(), b"{}", r#"{"status":200,"body":{}}"#.into()),
    ] {
        assert_eq!(result_of(&head, body).await.text(), expected);
    }
    has(result_of(&typed("text/plain"), b"\xFF!").await.text(), "not valid UTF-8");
}

#[tokio::test]
async fn images_and_other_bytes_come_as_media() {
    let image = result_of("200 OK\ncontent-type: image/png", [0, 0xFF]).await;
    assert_eq!(image.content[0], Content::image([0, 0xFF], "image/png"));
    let pdf = result_of("200 OK\ncontent-type: application/pdf; charset=utf-8", [0, 0xFF]).await;
    let ContentBody::Resource { resource } = &pdf.content[0].body else { panic!("{pdf:?}") };
    assert_eq!(
        (resource.mime_type.as_deref(), &resource.body),
        (Some("application/pdf"), &ResourceBody::Blob(vec![0, 0xFF]))
    );
    let huge = result_of("200 OK\ncontent-type: image/png", vec![0; 7 << 20]).await;
    assert!(huge.is_error && huge.text().contains("over the limit"));
}

#[tokio::test]
async fn the_caller_can_ask_for_another_media_type() {
    let content = json!({ "application/json": {}, "application/xml": {}, "text/csv": {} });
    let rig = Rig::new(one("get", "/p", json!({ "responses": { "200": { "content": content } } })));
    assert_eq!(rig.sent("api_op", json!({})).await.header("accept"), Some("application/json"));
    assert_eq!(
        rig.sent("api_op", json!({ "accept": "text/csv" })).await.header("accept"),
        Some("text/csv")
    );
}

#[tokio::test]
async fn the_way_to_the_next_page_is_passed_on_and_cookies_are_not() {
    let head = "200 OK\nlink: </p?page=1>; rel=\"prev\", <http://h/p?page%5Bn%5D=3&x=1>; rel=\"next\"\n\
        x-total-count: 9\nx-next-cursor: c\nx-own: 1\nset-cookie: next=1\nserver: mock\nx-country: SE";
    let operation = json!({
        "parameters": [{ "name": "page[n]", "in": "query" }],
        "responses": { "200": { "headers": { "X-Own": {}, "Set-Cookie": {} } } },
    });
    let rig = Rig::answering(one("get", "/p", operation), move |_| Answer::new(head, "[]"));
    let reply = ok(&rig.client().await, "api_op", json!({})).await;
    assert_eq!(
        Vec::from_iter(reply["headers"].as_object().unwrap().keys()),
        ["link", "x-next-cursor", "x-own", "x-total-count"]
    );
    assert_eq!(reply["next_page"], json!({ "page_n": "3" }));
}

/// The paths that a result's note names.
fn left_out(reply: &Value) -> Vec<String> {
    let note = reply["note"].as_str().unwrap_or_default();
    let cuts =
        note.strip_prefix("Left out to fit the page: ").into_iter().flat_map(|it| it.split("; "));
    cuts.filter(|it| it.starts_with('$'))
        .map(|it| it.rsplit_once("] (").unwrap().0.to_owned() + "]")
        .collect()
}

#[tokio::test]
async fn a_long_list_a_long_text_and_a_wide_object_can_be_read_to_their_ends() {
    let list: Value = (0..3000).map(|id| json!({ "id": id, "name": "a \"name\"" })).collect();
    let wide: Value = (0..5000).map(|it| (format!("key {it:04}"), json!(it))).collect();
    for whole in [list, json!("é\"\n€".repeat(20_000)), wide] {
        let rig = replying(Answer::json(json!({ "the data": whole, "next": "c2" })));
        let client = rig.client().await;
        let mut reply = ok(&client, "api_get", json!({})).await;
        assert_eq!(reply["body"]["next"], "c2");
        let mut all = reply["body"]["the data"].clone();
        while let [path] = &left_out(&reply)[..] {
            assert!((PAGE / 2..=PAGE).contains(&size(&reply)), "{}", size(&reply));
            reply = ok(&client, "api_get", json!({ "jsonpath": path })).await;
            match (&mut all, reply["body"].clone()) {
                (Value::Array(all), Value::Array(more)) => all.extend(more),
                (Value::Object(all), Value::Object(more)) => all.extend(more),
                (Value::String(all), Value::String(more)) => *all += &more,
                other => panic!("{other:?}"),
            }
        }
        assert!(all == whole);
    }
}

#[tokio::test]
async fn an_effect_s_reply_is_not_lost_to_a_jsonpath_and_is_not_to_be_asked_for_again() {
    let client = replying(Answer::json(json!({ "id": 7 }))).client().await;
    for jsonpath in ["$.data.id", "$..missing"] {
        let rig = replying(Answer::json(json!({ "id": 7 })));
        let reply = ok(&rig.client().await, "api_post", json!({ "jsonpath": jsonpath })).await;
        assert_eq!(reply["body"], json!({ "id": 7 }));
        has(reply["note"].as_str().unwrap(), "do not repeat it");
    }
    has(refused(&client, "api_post", json!({ "jsonpath": "$[" })).await, "no JSONPath");
}

#[tokio::test]
async fn reading_stops_at_the_limit_even_for_a_compressed_reply() {
    let mut rig = replying(Answer::new(
        "200 OK\ncontent-type: application/json\ncontent-encoding: gzip",
        gzip_of_a(8000),
    ));
    rig.api.max_reply = 100_000;
    let reply = ok(&rig.client().await, "api_get", json!({})).await;
    assert!(reply["body"].as_str().unwrap().starts_with("aaaa") && size(&reply) <= PAGE);
    has(reply["note"].as_str().unwrap(), "first 100000 bytes");
}

/// The start of a gzip stream in which one `a` is followed by this many runs of 258 more.
fn gzip_of_a(runs: usize) -> Vec<u8> {
    // A block with the fixed codes: the literal, and then the longest length at a distance of one.
    let bits = format!("110{}{}", "10010001", "1100010100000".repeat(runs));
    let byte = |bits: &[u8]| bits.iter().rev().fold(0, |byte, bit| byte << 1 | (bit - b'0'));
    [0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0]
        .into_iter()
        .chain(bits.as_bytes().chunks(8).map(byte))
        .collect()
}

#[tokio::test]
async fn a_stream_gives_what_it_has_sent_by_the_deadline() {
    let mut rig = replying(Answer::Stall(
        b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: 1\n\n".into(),
    ));
    rig.api.timeout = Some(std::time::Duration::from_secs(10));
    let reply = ok(&rig.client().await, "api_get", json!({})).await;
    assert_eq!(reply["body"], "data: 1\n\n");
    has(reply["note"].as_str().unwrap(), "still streaming");
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = ("[a\"\\\\\né€\u{1}]{0,4}", prop_oneof![9 => 0..9_usize, 1 => 0..9000_usize])
        .prop_map(|(it, times)| it.repeat(times));
    let leaf = prop_oneof![
        text.prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        Just(json!(null))
    ];
    leaf.prop_recursive(4, 400, 20, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..20).prop_map(Value::from),
            prop::collection::btree_map("[ab'\" .1é]{0,4}", inner, 0..20).prop_map(|it| json!(it)),
        ]
    })
}

fn is_start_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Array(part), Value::Array(whole)) => {
            part.iter().zip(whole).all(|(it, of)| is_start_of(it, of))
        }
        (Value::Object(part), _) => part.iter().all(|(name, it)| is_start_of(it, &whole[name])),
        (Value::String(part), Value::String(whole)) => whole.starts_with(part),
        _ => part == whole,
    }
}

proptest! {
    #![proptest_config(toolweir_testkit::seeded(80))]

    #[test]
    fn any_reply_fits_a_page_and_each_cut_is_named(body in any_json()) {
        let rig = replying(Answer::json(&body));
        let client = block_on(rig.client());
        let reply = block_on(ok(&client, "api_get", json!({})));
        prop_assert!(size(&reply) <= PAGE && is_start_of(&reply["body"], &body));
        prop_assert_eq!(reply["body"] == body, reply["note"].is_null());
        for path in left_out(&reply) {
            block_on(ok(&client, "api_get", json!({ "jsonpath": path })));
        }
    }
}
