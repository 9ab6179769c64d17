//! A command's parameters, and the words that their arguments stand for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolweir::protocol::json::{Document, JsonRef, JsonType, MAX_DEPTH};

/// Each parameter's words: none if it was left out, and one for each item of a list.
pub(crate) type Words = BTreeMap<String, Vec<String>>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Param {
    pub is_list: bool,
    /// Whether its words can be any text.
    pub is_free: bool,
    allow_options: bool,
    flag: Option<String>,
    default: Vec<String>,
    /// The words that its owner wrote, which may be options.
    written: BTreeSet<String>,
}

pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Hosts' schemas often add `"null"` to mean that it is optional.
fn has_type(schema: &Value, kind: &str) -> bool {
    let listed = schema["type"].as_array().into_iter().flatten().filter(|it| *it != "null");
    schema["type"] == kind || listed.eq([kind])
}

impl Param {
    /// Gives the schema too, without the keys that are only for the server.
    pub fn new(name: &str, written: &Value) -> Result<(Self, Map<String, Value>), &'static str> {
        if !is_name(name) || name == "idempotency_key" {
            return Err("a name must be letters, digits, `_` and `-`, and not idempotency_key");
        }
        let schema = written.as_object().cloned();
        let mut schema = schema.ok_or("it must be a JSON Schema, such as { type = \"string\" }")?;
        let is_list = has_type(written, "array");
        let item = if is_list { &written["items"] } else { written };
        let flag = match schema.remove("flag") {
            None => None,
            Some(Value::String(flag)) if has_type(written, "boolean") => Some(flag),
            Some(_) => return Err("`flag` must be a string, on a parameter of type \"boolean\""),
        };
        if flag.is_some() {
            schema.entry("default").or_insert(false.into());
        }
        let allow_options = schema.remove("allow_options").map_or(Some(false), |it| it.as_bool());
        let choices = item["enum"].as_array().into_iter().flatten().chain(item.get("const"));
        let is_number = ["boolean", "integer", "number"].iter().any(|kind| has_type(item, kind));
        let mut param = Self {
            is_list,
            is_free: !is_number && choices.clone().next().is_none(),
            allow_options: allow_options.ok_or("`allow_options` must be true or false")?,
            flag,
            ..Self::default()
        };
        param.default = param.words_of(&written["default"]);
        let written = choices.flat_map(|it| param.words_of(it)).chain(param.default.clone());
        param.written = written.chain(param.flag.clone()).collect();
        Ok((param, schema))
    }

    pub fn may_be_option(&self, word: &str) -> bool {
        !word.is_empty() && (self.allow_options || self.written.contains(word))
    }

    pub fn words(&self, argument: Option<JsonRef<'_>>) -> Vec<String> {
        match (argument.filter(|it| !it.is_null()), &self.flag) {
            (None, _) => self.default.clone(),
            (Some(set), Some(flag)) => {
                Vec::from_iter((set.as_bool() == Some(true)).then(|| flag.clone()))
            }
            (Some(list), _) if self.is_list => list.elements().map(word).collect(),
            (Some(one), _) => vec![word(one)],
        }
    }

    fn words_of(&self, written: &Value) -> Vec<String> {
        let document = Document::parse(written.to_string().into(), MAX_DEPTH).ok();
        match document.as_ref().map(Document::root) {
            Some(item) if self.is_list && !written.is_array() && !item.is_null() => {
                vec![word(item)]
            }
            value => self.words(value),
        }
    }
}

/// Numbers keep their digits, but `5.0` and `5e3` pass for integers, which few programs would take.
fn word(value: JsonRef<'_>) -> String {
    let raw = String::from_utf8_lossy(value.raw());
    match value.kind() {
        JsonType::String => value.as_str().unwrap_or_default().into_owned(),
        JsonType::Integer | JsonType::Number => match raw.split_once('.') {
            Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole.into(),
            None if let Some(whole) = value.as_integer() => whole.to_string(),
            _ => raw.into_owned(),
        },
        _ => {
            let mut json = Vec::new();
            value.write_canonical(&mut json);
            String::from_utf8_lossy(&json).into_owned()
        }
    }
}
