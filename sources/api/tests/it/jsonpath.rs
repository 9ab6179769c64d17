//! The `jsonpath` argument.

use jsonpath_rust::JsonPath;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::*;

fn shop() -> Value {
    json!({ "total": 3, "items": [
        { "id": 1, "name": "green tea", "price": 2.5, "tags": ["a", "b"] },
        { "id": 2, "name": "coffee", "price": 4, "tags": [], "owner": { "id": 9 } },
        { "id": 3, "price": null, "tags": ["b"] },
    ] })
}

fn serving(body: impl ToString) -> Rig {
    let answer = Answer::json(body);
    Rig::answering(things(), move |_| answer.clone())
}

#[tokio::test]
async fn a_selector_keeps_what_it_names() {
    let rig = serving(shop());
    let client = rig.client().await;
    for (jsonpath, expected) in [
        ("", shop()),
        ("$.total", json!(3)),
        ("items[-1].id", json!(3)),
        ("$.items[*].name", json!(["green tea", "coffee"])),
        ("$.items[1:]['id','name']", json!([{ "id": 2, "name": "coffee" }, { "id": 3 }])),
        ("$.items[::-2].id", json!([3, 1])),
        ("$..owner.id", json!([9])),
        ("$.items[?@.price > 2.5 || @.id == $.total].id", json!([2, 3])),
        ("$.items[?(!@.owner && search(@.name, 'te+a'))].id", json!([1])),
        ("$.items[?length(@.tags) == 0].id", json!([2])),
        ("$.items[?count(@.tags.*) < 2 && !match(@.name, 'coff')].id", json!([2, 3])),
        ("$.items[?@.id == 7]", json!([])),
        ("$.items[0].name[6:]", json!("tea")),
    ] {
        assert_eq!(
            ok(&client, "api_get", json!({ "jsonpath": jsonpath })).await["body"],
            expected,
            "{jsonpath}"
        );
    }
    has(
        refused(&client, "api_get", json!({ "jsonpath": "$.body.items" })).await,
        "has items, total",
    );
}

#[tokio::test]
async fn selected_numbers_keep_their_digits() {
    let rig = serving(r#"[{"id":123456789012345678901234567890,"n":1.10}]"#);
    let result = call(&rig.client().await, "api_get", json!({ "jsonpath": "$[?@.n > 1].*" })).await;
    has(result.text(), "[123456789012345678901234567890,1.10]");
}

#[tokio::test]
async fn too_many_matches_are_counted() {
    let rig = serving((0..50_000).map(|id| json!({ "id": id })).collect::<Value>());
    let reply = ok(&rig.client().await, "api_get", json!({ "jsonpath": "$[*].id" })).await;
    let shown = reply["body"].as_array().unwrap().len();
    has(reply["note"].as_str().unwrap(), &format!("first {shown} of 50000 matches"));
}

#[tokio::test]
async fn a_costly_selector_is_stopped() {
    let rig = serving((0..40).fold(json!(0), |inner, _| json!([inner])));
    let doubling = format!("${}", "[0,0]".repeat(40));
    has(
        refused(&rig.client().await, "api_get", json!({ "jsonpath": doubling })).await,
        "too much work",
    );
    has(
        rig.unsent("api_get", json!({ "jsonpath": format!("$[?{}", "length(".repeat(40)) })).await,
        "over the limit",
    );
    has(
        rig.unsent("api_get", json!({ "jsonpath": format!("$[?{}", "(".repeat(900)) })).await,
        "jsonpath",
    );
}

#[test]
fn matches_are_those_of_an_independent_evaluator() {
    let rig = serving(shop());
    let client = block_on(rig.client());
    let operand = r"(@\.id|@\.price|@\.tags|@\[0\]|\$\.total|2|2\.5|'b'|null|@|length\(@\.tags\))";
    let slice = r"(-?[1-4])?:(-?[1-4])?(:-?[12])?";
    let segment = format!(
        r"(\.\.)?\[(\*|'id'|'tags'|-?[12]|0,2|{slice}|\?{operand} (==|!=|<|>=) {operand}|\?!?@\.name)\]"
    );
    let query = proptest::string::string_regex(&format!(r"\$\[\*\]({segment}){{1,2}}")).unwrap();
    proptest!(toolweir_testkit::seeded(400), |(jsonpath in query)| {
        let sorted = |mut all: Vec<String>| { all.sort(); all };
        let expected = sorted(shop().query(&jsonpath).unwrap().iter().map(ToString::to_string).collect());
        let found = block_on(ok(&client, "api_get", json!({ "jsonpath": jsonpath })));
        prop_assert_eq!(sorted(found["body"].as_array().unwrap().iter().map(Value::to_string).collect()), expected);
    });
}

#[tokio::test]
async fn the_advice_on_many_matches_leads_through_them_all() {
    let rig =
        serving(json!({ "items": (0..9000).map(|id| json!({ "id": id })).collect::<Value>() }));
    let (client, mut start, mut all) = (rig.client().await, "$.items[*]".to_owned(), Vec::new());
    loop {
        let reply = ok(&client, "api_get", json!({ "jsonpath": format!("{start}.id") })).await;
        all.extend(reply["body"].as_array().unwrap().clone());
        let Some((_, advice)) =
            reply["note"].as_str().and_then(|it| it.split_once("start it with "))
        else {
            break;
        };
        start = advice.split(')').next().unwrap().into();
    }
    assert!(all.into_iter().eq((0..9000).map(Value::from)));
}

#[tokio::test]
async fn text_and_records_can_be_selected_from() {
    let big = "1234567890123456789";
    for (media_type, body, jsonpath, expected) in [
        ("text/plain", "[1,2,3]", "$[3:]".into(), json!("2,3]")),
        ("text/plain", "[1,2,3]", "$[1]".into(), json!(2)),
        ("application/x-ndjson", "{\"a\":1}\n{\"a\":2}\n", "$[*].a".into(), json!([1, 2])),
        (
            "application/json",
            &format!("[[{big},1],[7,2]]"),
            format!("$[?@[0]=='{big}'][1]"),
            json!([1]),
        ),
    ] {
        let answer = Answer::new(&format!("200 OK\ncontent-type: {media_type}"), body);
        let rig = Rig::answering(things(), move |_| answer.clone());
        assert_eq!(
            ok(&rig.client().await, "api_get", json!({ "jsonpath": jsonpath })).await["body"],
            expected
        );
    }
    has(
        refused(&serving("words").client().await, "api_get", json!({ "jsonpath": "$[*].a" })).await,
        "string",
    );
}
