//! How arguments become a path, a query, headers and cookies.

use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::*;

fn with(path: &str, parameters: Value) -> Rig {
    Rig::new(one("get", path, json!({ "parameters": parameters })))
}

#[tokio::test]
async fn each_style_spells_a_string_a_list_and_an_object() {
    let values = [json!("a b"), json!(["a", "b"]), json!({ "x": 1, "y": "b" })];
    for (place, style, explode, expected) in [
        ("path", "simple", false, ["/a%20b", "/a,b", "/x,1,y,b"]),
        ("path", "simple", true, ["/a%20b", "/a,b", "/x=1,y=b"]),
        ("path", "label", false, ["/.a%20b", "/.a,b", "/.x,1,y,b"]),
        ("path", "label", true, ["/.a%20b", "/.a.b", "/.x=1.y=b"]),
        ("path", "matrix", false, ["/;t=a%20b", "/;t=a,b", "/;t=x,1,y,b"]),
        ("path", "matrix", true, ["/;t=a%20b", "/;t=a;t=b", "/;x=1;y=b"]),
        ("query", "form", false, ["?t=a%20b", "?t=a,b", "?t=x,1,y,b"]),
        ("query", "form", true, ["?t=a%20b", "?t=a&t=b", "?x=1&y=b"]),
        ("query", "spaceDelimited", false, ["?t=a%20b", "?t=a%20b", "?t=x%201%20y%20b"]),
        ("query", "pipeDelimited", false, ["?t=a%20b", "?t=a%7Cb", "?t=x%7C1%7Cy%7Cb"]),
        (
            "query",
            "deepObject",
            true,
            ["?t=a%20b", "?t%5B0%5D=a&t%5B1%5D=b", "?t%5Bx%5D=1&t%5By%5D=b"],
        ),
        ("header", "simple", false, ["a b", "a,b", "x,1,y,b"]),
        ("header", "simple", true, ["a b", "a,b", "x=1,y=b"]),
        ("cookie", "form", false, ["t=a%20b", "t=a,b", "t=x,1,y,b"]),
        ("cookie", "cookie", true, ["t=a b", "t=a; t=b", "x=1; y=b"]),
    ] {
        let parameter =
            json!([{ "name": "t", "in": place, "style": style, "explode": explode, "schema": {} }]);
        let rig = with(if place == "path" { "/p/{t}" } else { "/p" }, parameter);
        for (value, expected) in values.iter().zip(expected) {
            let sent = rig.sent("api_op", json!({ "t": value })).await;
            let spelled = match place {
                "header" => sent.header("t"),
                "cookie" => sent.header("cookie"),
                _ => sent.path.strip_prefix("/v1/p"),
            };
            assert_eq!(spelled, Some(expected), "{place} {style} {explode}");
        }
    }
}

#[tokio::test]
async fn swagger_joins_a_list_unless_told_otherwise() {
    let list = |name, format: Option<&str>| json!({ "name": name, "in": "query", "type": "array", "collectionFormat": format });
    let parameters =
        [list("a", None), list("b", Some("multi")), list("c", Some("tsv")), list("d[]", None)];
    let operation = json!({ "operationId": "op", "parameters": parameters });
    let rig = Rig::new(json!({ "swagger": "2.0", "paths": { "/p": { "get": operation } } }));
    let sent =
        rig.sent("api_op", json!({ "a": [1, 2], "b": [1, 2], "c": [1, 2], "d": [1, 2] })).await;
    assert_eq!(sent.path, "/v1/p?a=1,2&b=1&b=2&c=1%092&d%5B%5D=1&d%5B%5D=2");
}

#[tokio::test]
async fn omitted_parameters_send_nothing() {
    let schema = json!({ "type": "string", "default": "x" });
    let parameters =
        ["query", "header", "cookie"].map(|it| json!({ "name": it, "in": it, "schema": schema }));
    let sent = with("/p", json!(parameters)).sent("api_op", json!({ "query": null })).await;
    assert_eq!((&*sent.path, sent.header("header"), sent.header("cookie")), ("/v1/p", None, None));
}

#[tokio::test]
async fn a_parameter_can_be_json_reserved_text_or_the_whole_query() {
    let json = json!({ "name": "f", "in": "query", "content": { "application/json": {} } });
    let reserved = json!({ "name": "r", "in": "query", "allowReserved": true });
    let sent = with("/p", json!([json, reserved]))
        .sent("api_op", json!({ "f": { "a": 1 }, "r": "a/b:c&d=%2F%#" }))
        .await;
    assert_eq!(sent.path, "/v1/p?f=%7B%22a%22%3A1%7D&r=a/b:c%26d%3D%2F%25%23");

    let whole = |media: &str| {
        with("/p", json!([{ "name": "q", "in": "querystring", "content": { media: {} } }]))
    };
    let form = whole("application/x-www-form-urlencoded");
    assert_eq!(
        form.sent("api_op", json!({ "q": { "a": [1, 2], "b": "&" } })).await.path,
        "/v1/p?a=1&a=2&b=%26"
    );
    assert_eq!(
        whole("text/plain").sent("api_op", json!({ "q": "a=1&b=#" })).await.path,
        "/v1/p?a=1&b=%23"
    );
    has(
        whole("text/plain").unsent("api_op", json!({ "q": "a=1&%5Fmethod=DELETE" })).await,
        "cannot be set",
    );
}

#[tokio::test]
async fn namesakes_in_the_path_the_query_and_the_body_stay_apart() {
    let id = |place| json!({ "name": "id", "in": place, "schema": { "type": "integer" } });
    let body = json_body(json!({ "properties": { "id": { "type": "integer" } } }));
    let rig = Rig::new(one(
        "put",
        "/rooms/{id}",
        json!({ "parameters": [id("query"), id("path")], "requestBody": body }),
    ));
    let sent = rig.sent("api_op", json!({ "id": 1, "id_query": 2, "body": { "id": 3 } })).await;
    assert_eq!((&*sent.path, &*sent.text()), ("/v1/rooms/1?id=2", r#"{"id":3}"#));
}

#[tokio::test]
async fn odd_names_become_plain_arguments_and_are_sent_as_they_were() {
    let names =
        ["page[size]", "page_size", "$top", "since>", "since<", "jsonpath", "größe", "日付"];
    let rig = with("/p", names.iter().map(|it| json!({ "name": it, "in": "query" })).collect());
    assert_suits_hosts(&rig.schema("api_op").await);
    let arguments = json!({
        "page_size_query": 1, "page_size": 2, "top": 3, "since_gt": 4, "since_lt": 5, "jsonpath_query": 6, "gr_e": 7, "_query": 8,
    });
    let path = rig.sent("api_op", arguments).await.path;
    let path = percent_decode_str(&path).decode_utf8().unwrap();
    names.iter().zip(1..).for_each(|(name, value)| has(&path, &format!("{name}={value}")));
}

#[tokio::test]
async fn a_path_parameter_stays_one_segment() {
    let rig = with("/files/{name}", json!([]));
    assert_eq!(
        rig.sent("api_op", json!({ "name": "a/b c?#%" })).await.path,
        "/v1/files/a%2Fb%20c%3F%23%25"
    );
    assert_eq!(rig.sent("api_op", json!({ "name": "%2e%2e" })).await.path, "/v1/files/%252e%252e");
    for name in ["..", ".", "", "../x", "a/../../x", "a\\..\\x", "..;x", ".. "] {
        has(rig.unsent("api_op", json!({ "name": name })).await, "cannot be empty, `.` or `..`");
    }
}

#[tokio::test]
async fn a_path_parameter_cannot_spell_another_operation() {
    let get = |id| json!({ "get": { "operationId": id } });
    let mut rig = Rig::new(openapi(
        json!({ "/users/{name}": get("user"), "/users/export": get("export"), "/{kind}/mine": get("mine"), "/users/{name}/keys": get("keys"), "/users/{name}.gpg": get("gpg") }),
    ));
    rig.api.exclude = vec!["export".into()];
    has(rig.unsent("api_user", json!({ "name": "Export" })).await, "GET /users/export");
    has(rig.unsent("api_user", json!({ "name": "ann//keys/" })).await, "GET /users/{name}/keys");
    has(rig.unsent("api_user", json!({ "name": "ann.gpg" })).await, "GET /users/{name}.gpg");
    assert_eq!(rig.sent("api_gpg", json!({ "name": "ann" })).await.path, "/v1/users/ann.gpg");
    has(rig.unsent("api_mine", json!({ "kind": "users" })).await, "GET /users/{name}");
    assert_eq!(rig.sent("api_user", json!({ "name": "mine" })).await.path, "/v1/users/mine");
}

#[tokio::test]
async fn text_cannot_add_a_header_a_cookie_an_item_or_a_parameter() {
    let rig = with(
        "/p",
        json!([
            { "name": "h", "in": "header" },
            { "name": "c", "in": "cookie", "style": "cookie" },
            { "name": "list", "in": "query", "style": "pipeDelimited" },
            { "name": "deep", "in": "query", "style": "deepObject" },
            { "name": "any", "in": "query" },
            { "name": "owner", "in": "query" },
        ]),
    );
    for (arguments, cause) in [
        (json!({ "h": "a\r\nx-admin: 1" }), "line end"),
        (json!({ "c": "a; admin=1" }), "`;`"),
        (json!({ "list": ["a|b"] }), "parts the items"),
        (json!({ "deep": { "a][b": 1 } }), "`[`"),
        (json!({ "any": { "Owner[]": "x" } }), "cannot be set here"),
        (json!({ "any": { "_method": "DELETE" } }), "cannot be set here"),
        (json!({ "owner": "x".repeat(70_000) }), "over the limit"),
    ] {
        has(rig.unsent("api_op", arguments).await, cause);
    }
}

#[tokio::test]
async fn numbers_keep_their_digits() {
    let integer =
        |name, place| json!({ "name": name, "in": place, "schema": { "type": "integer" } });
    let rig = with("/p/{id}", json!([integer("id", "path"), integer("n", "query")]));
    let params = r#"{"name":"api_op","arguments":{"id":18446744073709551617,"n":5.0}}"#;
    let params = serde_json::value::RawValue::from_string(params.into()).unwrap();
    let _: Value = rig.client().await.request("tools/call", params).await.unwrap();
    assert_eq!(rig.mock.last().path, "/v1/p/18446744073709551617?n=5");
}

#[test]
fn any_text_arrives_as_it_was_or_is_refused() {
    let rig = with("/p/{a}/end", json!([{ "name": "b", "in": "query" }]));
    let client = block_on(rig.client());
    proptest!(toolweir_testkit::seeded(200), |(text in r"([./\\%?#&=+; ]|%2[eEfF]|\PC){0,8}")| {
        if !block_on(call(&client, "api_op", json!({ "a": text, "b": text }))).is_error {
            let path = rig.mock.last().path;
            let (a, b) = path.strip_prefix("/v1/p/").unwrap().split_once("/end?b=").unwrap();
            for spelled in [a, b] {
                prop_assert!(!spelled.contains(['/', '\\', '?', '#', '&', '=', '+', ';']));
                prop_assert_eq!(percent_decode_str(spelled).decode_utf8().unwrap(), text.as_str());
            }
        } else {
            prop_assert!(text.is_empty() || text.contains('.'));
        }
    });
}

#[tokio::test]
async fn a_short_argument_cannot_make_a_huge_request() {
    let wide = json!({ "k".repeat(10_000): vec![0; 10_000] });
    has(
        with("/p", json!([{ "name": "f", "in": "query" }]))
            .unsent("api_op", json!({ "f": wide }))
            .await,
        "names would be over",
    );
    for media_type in ["application/x-www-form-urlencoded", "multipart/form-data"] {
        let rig = Rig::new(one(
            "post",
            "/p",
            json!({ "requestBody": { "content": { media_type: {} } } }),
        ));
        has(rig.unsent("api_op", json!({ "body": wide })).await, "names would be over");
    }
}

#[tokio::test]
async fn a_variable_spans_segments_only_where_its_description_says_so() {
    let rig = with("/{name=projects/*}:get", json!([{ "name": "name", "in": "path" }]));
    assert_eq!(
        rig.sent("api_op", json!({ "name": "projects/a b" })).await.path,
        "/v1/projects/a%20b:get"
    );
    for name in ["projects/a/keys", "users/a", "projects/", "projects/.."] {
        rig.unsent("api_op", json!({ "name": name })).await;
    }
    let scope = json!([{ "name": "scope", "in": "path", "x-ms-skip-url-encoding": true }]);
    let paths =
        one("get", "/{scope}/locks?op=list", json!({ "parameters": scope }))["paths"].take();
    let rig = Rig::new(json!({ "swagger": "2.0", "x-ms-paths": paths }));
    assert_eq!(
        rig.sent("api_op", json!({ "scope": "/groups/a?" })).await.path,
        "/v1/groups/a%3F/locks?op=list"
    );
}

#[tokio::test]
async fn a_variable_in_a_path_s_query_is_a_parameter_or_is_reported() {
    for path in ["/find?q={q}", "/find{?q}"] {
        let rig = with(path, json!([{ "name": "q", "in": "query" }]));
        assert_eq!(rig.sent("api_op", json!({ "q": 1 })).await.path, "/v1/find?q=1");
    }
    has(&with("/find?q={w}", json!([])).service().await.census().skipped[0].reason, "q={w}");
}
