//! One schema object's own keywords, in the subset that validators and hosts accept.
//!
//! Only known keywords with values of the right type are kept, so the result always compiles.
//! Where a description cannot be followed exactly, the result admits more, and the API decides.

use serde_json::{Map, Value, json};

use super::Converter;
use super::compose::{alias, merge};
use crate::description::{elements, members, strings};
use crate::prose;

pub(super) const LONGEST_DESCRIPTION: usize = 1000;
pub(super) const HOLD_A_SCHEMA: [&str; 8] =
    ["items", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else"];
const COUNTS: [&str; 6] =
    ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];

impl<'d> Converter<'d> {
    /// All but its references, its `allOf` and whether it may be null.
    pub(super) fn own_keywords(&mut self, node: &'d Value) -> Value {
        let mut schema = json!({});
        for (keyword, value) in members(node) {
            let (keyword, kept) = match (&**keyword, value) {
                ("properties", Value::Object(_)) => ("properties", self.properties(value)),
                ("items" | "prefixItems", Value::Array(all)) if !all.is_empty() => {
                    ("prefixItems", all.iter().map(|it| self.convert(it)).collect())
                }
                // Its branches often overlap by accident, so that nothing would fit just one.
                ("anyOf" | "oneOf", Value::Array(all)) if !all.is_empty() => {
                    let branches = Vec::from_iter(all.iter().map(|it| self.convert(it)));
                    merge(&mut schema, json!({ "anyOf": branches }));
                    continue;
                }
                ("additionalProperties", _) if node.get("patternProperties").is_some() => continue,
                ("not" | "if", _) if !converts_exactly(value) => continue,
                ("additionalProperties", Value::Bool(_)) => ("additionalProperties", value.clone()),
                (keyword, Value::Object(_)) if HOLD_A_SCHEMA.contains(&keyword) => {
                    (keyword, self.convert(value))
                }
                (keyword, _) => match plain_keyword(node, keyword, value) {
                    Some(kept) => kept,
                    None => continue,
                },
            };
            schema[keyword] = kept;
        }
        add_types(node, &mut schema);
        schema
    }

    fn properties(&mut self, properties: &'d Value) -> Value {
        let property = |(name, node): (&String, &'d Value)| {
            let target = alias(node).and_then(|it| self.description.target(it).ok());
            let is_read_only =
                node.get("readOnly").or(target.map(|it| &it["readOnly"])) == Some(&json!(true));
            (
                name.clone(),
                if is_read_only { json!({ "readOnly": true }) } else { self.convert(node) },
            )
        };
        members(properties).map(property).collect::<Map<_, _>>().into()
    }
}

/// A condition that admitted more than was written would refuse more.
fn converts_exactly(node: &Value) -> bool {
    members(node).all(|(keyword, value)| match &**keyword {
        "properties" => members(value).all(|(_, it)| converts_exactly(it)),
        "anyOf" => elements(value).all(converts_exactly),
        other => {
            ["type", "enum", "const", "required", "minimum", "maximum", "description"]
                .contains(&other)
                || COUNTS.contains(&other)
        }
    })
}

fn plain_keyword<'k>(node: &Value, keyword: &'k str, value: &Value) -> Option<(&'k str, Value)> {
    let is_kept = match keyword {
        "description" => {
            let about = prose::tidy(value, LONGEST_DESCRIPTION);
            return (!about.is_empty()).then(|| (keyword, about.into()));
        }
        "required" => {
            let mut names = Vec::from_iter(strings(value));
            names.sort_unstable();
            names.dedup();
            return (!names.is_empty()).then(|| (keyword, names.into()));
        }
        "enum" => return choices(node, value).map(|it| (keyword, it)),
        // Before OpenAPI 3.1, a flag beside the bound made it exclusive.
        "minimum" if node["exclusiveMinimum"] == true => {
            return value.is_number().then(|| ("exclusiveMinimum", value.clone()));
        }
        "maximum" if node["exclusiveMaximum"] == true => {
            return value.is_number().then(|| ("exclusiveMaximum", value.clone()));
        }
        "contentMediaType" if node.get("contentEncoding").is_none() => {
            let is_text = value.as_str()?.starts_with("text/") || value.as_str()?.ends_with("json");
            return (!is_text).then(|| ("format", "binary".into()));
        }
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "multipleOf" => value.as_f64().is_some_and(|it| it > 0.0),
        "uniqueItems" | "deprecated" => *value == true,
        "format" => {
            value.as_str().is_some_and(|it| !["int32", "int64", "float", "double"].contains(&it))
        }
        "contentEncoding" => value.is_string(),
        // Written between slashes, as in JavaScript, it could never match.
        "pattern" => value.as_str().is_some_and(|it| !it.starts_with("/^") && !it.contains("$/")),
        "default" => !value.is_null() && value.to_string().len() <= 200,
        "const" => true,
        other => COUNTS.contains(&other) && value.is_u64(),
    };
    is_kept.then(|| (keyword, value.clone()))
}

/// YAML reads `1` and `true` as other than text, even in a list of strings.
fn choices(node: &Value, listed: &Value) -> Option<Value> {
    let of_list = if node["type"] == "array" { &node["items"] } else { node };
    let retyped = |it: &Value| match (of_list["type"].as_str(), it) {
        (Some("string"), Value::Number(_) | Value::Bool(_)) => it.to_string().into(),
        (Some("integer" | "number" | "boolean"), Value::String(text)) => {
            serde_json::from_str(text).unwrap_or_else(|_| it.clone())
        }
        _ => it.clone(),
    };
    let all = Vec::from_iter(
        elements(listed).filter(|it| !it.is_null() || !is_nullable(node)).map(retyped),
    );
    (!all.is_empty()).then(|| all.into())
}

pub(super) fn is_nullable(node: &Value) -> bool {
    node["nullable"] == true
        || node["x-nullable"] == true
        || (strings(&node["type"]).any(|it| it == "null") && strings(&node["type"]).count() > 1)
}

/// Several types become a union, as some hosts refuse a list of them.
fn add_types(node: &Value, schema: &mut Value) {
    let written = node["type"].as_str().into_iter().chain(strings(&node["type"]));
    let known = |name: &str| match &*name.to_lowercase() {
        "string" | "file" => Some("string"),
        "integer" | "int" | "long" => Some("integer"),
        "number" | "float" | "double" => Some("number"),
        "boolean" | "bool" => Some("boolean"),
        "array" => Some("array"),
        "object" => Some("object"),
        "null" if !is_nullable(node) => Some("null"),
        _ => None,
    };
    let types = Vec::from_iter(written.filter_map(known));
    if node["type"] == "file" {
        schema["format"] = "binary".into();
    }
    let mut items = || schema.as_object_mut()?.remove("items");
    let mut typed = |name: &&str| match *name {
        "array" => json!({ "type": name, "items": items().unwrap_or_else(|| json!({})) }),
        _ => json!({ "type": name }),
    };
    let types = match &types[..] {
        [] => return,
        [only] => typed(only),
        several => json!({ "anyOf": Vec::from_iter(several.iter().map(typed)) }),
    };
    merge(schema, types);
    // Swagger's authors often put the choices of a list's items on the list.
    if schema["type"] == "array" && schema["enum"].get(0).is_some_and(|it| !it.is_array()) {
        schema["items"]["enum"] = schema.as_object_mut().and_then(|it| it.remove("enum")).into();
    }
}

/// The finished schema: without the members that only replies have, and with null if it may be.
pub(super) fn settled(mut schema: Value, is_nullable: bool) -> Value {
    let is_read_only = |it: &Value| it["readOnly"] == true;
    let unsent = members(&schema["properties"]).filter(|(_, it)| is_read_only(it));
    let unsent = Vec::from_iter(unsent.map(|(name, _)| Value::from(&**name)));
    // A closed object keeps them, so that what was read can be sent back.
    let is_closed = schema.get("additionalProperties").is_some_and(|it| *it != true);
    let Some(keywords) = schema.as_object_mut() else { return schema };
    if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
        properties.retain(|_, it| is_closed || !is_read_only(it));
    }
    if let Some(Value::Array(required)) = keywords.get_mut("required") {
        required.retain(|name| !unsent.contains(name));
    }
    if !is_nullable
        || ["type", "$ref", "anyOf", "enum"].iter().all(|it| !keywords.contains_key(*it))
    {
        return schema;
    }
    let about = keywords.remove("description");
    let mut branches = match keywords.get_mut("anyOf").map(Value::take) {
        Some(Value::Array(branches)) if keywords.len() == 1 => branches,
        Some(branches) => {
            schema["anyOf"] = branches;
            vec![schema]
        }
        None => vec![schema],
    };
    branches.push(json!({ "type": "null" }));
    let mut schema = json!({ "anyOf": branches });
    about.into_iter().for_each(|about| schema["description"] = about);
    schema
}
