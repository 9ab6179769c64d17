use std::collections::BTreeMap;

use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use toolweir_protocol::json::{Document, MAX_DEPTH, ParseError, to_line, write_str};
use toolweir_protocol::{Message, RequestId};
use toolweir_testkit::seeded;

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<f64>()
            .prop_filter("whole ones are read as integers", |it| it.fract() != 0.0)
            .prop_map(Value::from),
        r#"[\[\]{}"\\\n\u{2028}é😀a]{0,200}"#.prop_map(Value::from),
    ];
    leaf.prop_recursive(6, 48, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::btree_map(r#"[a"\\{é]{0,3}"#, inner, 0..5).prop_map(Value::from_iter),
        ]
    })
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn document(text: &str) -> Document {
    Document::parse(text.to_owned().into(), 64).unwrap()
}

fn canonical(text: &str) -> String {
    let mut out = Vec::new();
    document(text).root().write_canonical(&mut out);
    String::from_utf8(out).unwrap()
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn the_index_reads_what_serde_json_reads(value in any_json()) {
        let text = serde_json::to_string_pretty(&value).unwrap();
        prop_assert_eq!(Value::deserialize(document(&text).root()).unwrap(), value);
    }

    #[test]
    fn the_depth_limit_is_exact_and_ignores_brackets_in_strings(value in any_json(), limit in 0_usize..7) {
        let parsed = Document::parse(value.to_string().into(), limit);
        prop_assert_eq!(parsed.is_ok(), depth(&value) <= limit);
    }

    #[test]
    fn spacing_does_not_change_the_canonical_form(value in any_json()) {
        prop_assert_eq!(canonical(&serde_json::to_string_pretty(&value).unwrap()), canonical(&value.to_string()));
    }

    #[test]
    fn a_line_holds_no_break_and_means_the_same(value in any_json()) {
        let line = String::from_utf8(to_line(serde_json::to_vec_pretty(&value).unwrap())).unwrap();
        let breaks = ['\n', '\r', '\u{2028}', '\u{2029}'];
        prop_assert!(!line.contains(breaks));
        prop_assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), value);
    }

    #[test]
    fn long_text_survives_being_escaped_in_pieces(unit in "[a\"\\\\\n\u{1}é😀]{1,9}", count in 800_usize..9000) {
        let text = unit.repeat(count);
        let mut out = Vec::new();
        write_str(&mut out, &text);
        prop_assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), text);
    }

    #[test]
    fn a_damaged_message_is_parsed_or_refused_with_valid_json(at in 0_usize..150, byte in any::<u8>(), cut in 0_usize..40) {
        let mut bytes = toolweir_testkit::call(7, "echo", json!({ "text": "é" })).to_string().into_bytes();
        bytes[at] = byte;
        bytes.truncate(bytes.len() - cut.saturating_sub(30));
        if let Err(rejection) = Message::parse(bytes.into(), 64) {
            let reply: Value = serde_json::from_slice(&rejection.error.to_response(rejection.id.as_ref())).unwrap();
            prop_assert!([-32700, -32600, -32602].contains(&toolweir_testkit::code(&reply)));
        }
    }
}

#[test]
fn the_canonical_form_ignores_spelling_but_never_rounds() {
    assert_eq!(canonical(r#"{"b": 1.0, "a": "\u0041", "b": 2.0}"#), r#"{"a":"A","b":2}"#);
    assert_ne!(canonical("9007199254740992"), canonical("9007199254740993"));
    assert_ne!(canonical("100000000000000000000001"), canonical("100000000000000000000002"));
}

#[test]
fn typed_values_cover_serde_s_data_model() {
    #[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
    enum Shape {
        Dot,
        Line(u8, u8),
        Box { side: u8 },
    }
    #[derive(Debug, Deserialize)]
    struct All {
        whole: u8,
        shapes: Vec<Shape>,
        by_number: BTreeMap<i32, char>,
        by_shape: BTreeMap<Shape, ()>,
        raw: Box<serde_json::value::RawValue>,
    }
    let text = r#"{"whole": 5.0, "shapes": ["Dot", {"Line": [1, 2]}, {"Box": {"side": 3}}],
        "by_number": {"-1": "é"}, "by_shape": {"Dot": null}, "raw": {"k": 1, "k": 12345678901234567890123.10}}"#;
    let all = All::deserialize(document(text).root()).unwrap();
    assert_eq!(all.whole, 5);
    assert_eq!(all.shapes, [Shape::Dot, Shape::Line(1, 2), Shape::Box { side: 3 }]);
    assert_eq!((all.by_number, all.by_shape), ([(-1, 'é')].into(), [(Shape::Dot, ())].into()));
    assert_eq!(all.raw.get(), r#"{"k":12345678901234567890123.10}"#);

    assert_eq!(i128::deserialize(document(&i128::MAX.to_string()).root()).unwrap(), i128::MAX);
    assert!(<(u8, u8)>::deserialize(document("[1, 2, 3]").root()).is_err());
    assert!(u8::deserialize(document("1.5").root()).is_err());
    assert!(<BTreeMap<u8, u8>>::deserialize(document(r#"{"1": 1, "01": 2}"#).root()).is_err());
}

#[test]
fn ids_keep_their_type_and_every_digit() {
    for id in ["0", r#""0""#, "-9223372036854775808", "18446744073709551615", r#""é\"""#] {
        let mut out = Vec::new();
        RequestId::read(document(id).root()).unwrap().write(&mut out);
        assert_eq!(out, id.as_bytes());
    }
    for wrong in ["null", "1.5", "true", "[1]", "18446744073709551616"] {
        assert_eq!(RequestId::read(document(wrong).root()), None, "{wrong}");
    }
}

#[test]
fn a_message_of_very_many_objects_is_judged_like_any_other() {
    let many = r#"{"":0},"#.repeat(20_000);
    assert_eq!(document(&format!("[{many}1]")).root().count(), 20_001);
    for end in ["1", "1e999]", r#""\ud800"]"#] {
        assert!(Document::parse(format!("[{many}{end}").into(), 64).is_err(), "{end}");
    }
}

#[test]
fn the_greatest_depth_is_exact_too() {
    let nested =
        |depth| Document::parse(("[".repeat(depth) + &"]".repeat(depth)).into(), usize::MAX);
    assert!(nested(MAX_DEPTH).is_ok());
    assert!(matches!(nested(MAX_DEPTH + 1), Err(ParseError::TooDeep(MAX_DEPTH))));
}

#[test]
fn a_reserved_key_is_refused_however_it_is_spelled() {
    for key in [
        "$serde_json::private::RawValue",
        r"\u0024serde_json::private::",
        r"$serde\u005fjson::private::",
    ] {
        let parsed = Document::parse(format!(r#"[{{"a":{{"{key}":"1"}}}}]"#).into(), 64);
        assert!(matches!(parsed, Err(ParseError::ReservedKey)), "{key}");
    }
}
