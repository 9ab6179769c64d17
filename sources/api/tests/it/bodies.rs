//! Request bodies, in each media type.

use serde_json::{Value, json};

use crate::*;

const FORM: &str = "application/x-www-form-urlencoded";

fn taking(content: Value) -> Rig {
    Rig::new(one("post", "/p", json!({ "requestBody": { "content": content } })))
}

#[tokio::test]
async fn json_is_sent_unwrapped_under_its_declared_type() {
    for (media_type, schema, body) in [
        ("application/json", json!({ "type": "array", "items": { "type": "integer" } }), "[1,2]"),
        (
            "application/json",
            json!({ "type": "object", "additionalProperties": true }),
            r#"{"k":"v"}"#,
        ),
        (
            "application/merge-patch+json",
            json!({ "properties": { "title": {}, "due": {} } }),
            r#"{"title":"x"}"#,
        ),
        ("application/vnd.api+json; v=2", json!({ "type": "string" }), r#""text""#),
    ] {
        let arguments = json!({ "body": serde_json::from_str::<Value>(body).unwrap() });
        let sent =
            taking(json!({ media_type: { "schema": schema } })).sent("api_op", arguments).await;
        assert_eq!((sent.header("content-type"), &*sent.text()), (Some(media_type), body));
    }
}

#[tokio::test]
async fn a_body_keeps_its_order_and_digits_and_a_repeated_key_is_sent_once() {
    let rig = taking(json!({ "*/*": { "schema": { "type": "object" } } }));
    let params = r#"{"name":"api_op","arguments":{"body":{"z":{"n":900, "n":1},"a":0.10000000000000000001}}}"#;
    let params = serde_json::value::RawValue::from_string(params.into()).unwrap();
    let _: Value = rig.client().await.request("tools/call", params).await.unwrap();
    let sent = rig.mock.last();
    assert_eq!(
        (sent.header("content-type"), &*sent.text()),
        (Some("application/json"), r#"{"z":{"n":1},"a":0.10000000000000000001}"#)
    );
}

#[tokio::test]
async fn an_omitted_body_is_an_empty_one() {
    let sent = Rig::new(things()).sent("api_post", json!({})).await;
    assert_eq!((sent.header("content-length"), sent.header("content-type")), (Some("0"), None));
}

#[tokio::test]
async fn the_caller_chooses_among_kinds_of_patch() {
    let patch = json!({ "schema": { "type": "object" } });
    let rig = taking(
        json!({ "application/json-patch+json": patch, "application/merge-patch+json": patch }),
    );
    has(rig.unsent("api_op", json!({ "body": {} })).await, "content_type");
    let arguments =
        json!({ "body": [{ "op": "test" }], "content_type": "application/json-patch+json" });
    assert_eq!(
        rig.sent("api_op", arguments).await.header("content-type"),
        Some("application/json-patch+json")
    );
}

#[tokio::test]
async fn a_form_spells_each_field_by_its_encoding() {
    let rig = taking(
        json!({ FORM: { "schema": { "type": "object" }, "encoding": { "items": { "style": "deepObject" } } } }),
    );
    let sent = rig.sent("api_op", json!({ "body": { "q": "a b&c" } })).await;
    assert_eq!((sent.header("content-type"), &*sent.text()), (Some(FORM), "q=a+b%26c"));
    let body = json!({ "a": [1, 2], "items": [{ "price": 5, "tax": [] }], "none": null, "o": { "k": true } });
    assert_eq!(
        rig.sent("api_op", json!({ "body": body })).await.text(),
        "a=1&a=2&items%5B0%5D%5Bprice%5D=5&items%5B0%5D%5Btax%5D=&none=&o=%7B%22k%22%3Atrue%7D"
    );
}

#[tokio::test]
async fn multipart_carries_fields_and_files_exactly() {
    let file = json!({ "$ref": "#/components/schemas/File" });
    let schema = json!({ "properties": { "file": file, "more": { "type": "array", "items": file }, "note": { "type": "string" } } });
    let mut description = one(
        "post",
        "/p",
        json!({ "requestBody": { "content": { "multipart/form-data": { "schema": schema } } } }),
    );
    description["components"] =
        json!({ "schemas": { "File": { "type": "string", "format": "binary" } } });
    let rig = Rig::new(description);
    let more = json!([{ "text": "é\r\n", "filename": "a\"\r\n.txt" }]);
    let sent = rig
        .sent(
            "api_op",
            json!({ "body": { "file": "AP8=", "meta": { "k": 1 }, "more": more, "note": "hi" } }),
        )
        .await;

    let boundary = sent
        .header("content-type")
        .unwrap()
        .strip_prefix("multipart/form-data; boundary=")
        .unwrap();
    let part = |head: &str, content: &[u8]| {
        [
            format!("--{boundary}\r\nContent-Disposition: form-data; name={head}\r\n\r\n")
                .as_bytes(),
            content,
            b"\r\n",
        ]
        .concat()
    };
    let expected = [
        part("\"file\"; filename=\"file\"\r\nContent-Type: application/octet-stream", &[0, 0xFF]),
        part("\"meta\"\r\nContent-Type: application/json", br#"{"k":1}"#),
        part(
            "\"more\"; filename=\"a%22%0D%0A.txt\"\r\nContent-Type: text/plain",
            "é\r\n".as_bytes(),
        ),
        part("\"note\"", b"hi"),
        format!("--{boundary}--\r\n").into_bytes(),
    ];
    assert_eq!(sent.body, expected.concat(), "{}", sent.text());
    has(rig.unsent("api_op", json!({ "body": { "file": "plain words" } })).await, "not Base64");
}

#[tokio::test]
async fn swagger_s_form_fields_are_a_body_too() {
    let field =
        |name, kind| json!({ "name": name, "in": "formData", "type": kind, "required": true });
    let post = |id, fields| json!({ "post": { "operationId": id, "parameters": fields } });
    let paths = json!({ "/a": post("form", [field("q", "string")]), "/b": post("upload", [field("f", "file")]) });
    let rig = Rig::new(json!({ "swagger": "2.0", "paths": paths }));
    assert_eq!(rig.sent("api_form", json!({ "body": { "q": "a b" } })).await.text(), "q=a+b");
    has(rig.sent("api_upload", json!({ "body": { "f": "aGk" } })).await.text(), "filename=\"f\"");
    has(rig.unsent("api_form", json!({})).await, "body");
}

#[tokio::test]
async fn text_and_bytes_are_sent_as_they_are() {
    let sent =
        taking(json!({ "text/markdown": {} })).sent("api_op", json!({ "body": "# \"é\"" })).await;
    assert_eq!((sent.header("content-type"), &*sent.text()), (Some("text/markdown"), "# \"é\""));

    let rig = taking(json!({ "image/*": { "schema": { "type": "string", "format": "binary" } } }));
    let sent =
        rig.sent("api_op", json!({ "body": { "base64": "AP\n8=", "filename": "a.png" } })).await;
    assert_eq!((sent.header("content-type"), &*sent.body), (Some("image/png"), &[0, 0xFF][..]));
    has(
        rig.unsent("api_op", json!({ "body": { "text": "_method=DELETE", "content_type": FORM } }))
            .await,
        "content_type",
    );
}

#[tokio::test]
async fn an_unsupported_media_type_is_reported_at_load() {
    let rig = taking(json!({ "application/xml": { "schema": { "type": "object" } } }));
    has(&rig.service().await.census().skipped[0].reason, "not supported: application/xml");
}

#[tokio::test]
async fn a_file_goes_as_multipart_however_it_is_described() {
    let typed = json!({ "schema": { "properties": { "f": { "type": "string", "format": "binary", "nullable": true } } } });
    let untyped = json!({ "schema": { "properties": { "f": {} } }, "encoding": { "f": { "contentType": "image/png" } } });
    for content in [
        json!({ "application/json": typed, FORM: typed, "multipart/form-data": typed }),
        json!({ "multipart/form-data": untyped }),
    ] {
        let sent =
            taking(content).sent("api_op", json!({ "body": { "f": "aGk=", "none": null } })).await;
        ["filename=\"f\"", "\r\n\r\nhi\r\n", "name=\"none\"\r\n\r\n\r\n"]
            .iter()
            .for_each(|it| has(sent.text(), it));
    }
}
