//! Schemas from Rust types, in the subset that every host accepts.
//!
//! Hosts drop or reject tools for `$schema`, boolean schemas, arrays without `items`, unions with
//! `null`, and combinators at the root. The last are left out of the listing but still enforced.

use std::any::TypeId;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::shape::listed_values;

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// A Rust type that can describe itself.
#[derive(Clone, Copy)]
pub(crate) struct Described {
    pub id: TypeId,
    describe: fn(SchemaGenerator) -> schemars::Schema,
}

/// What a type accepts, as it is listed and as it is enforced.
pub(crate) struct Input {
    pub listed: Value,
    pub enforced: Value,
}

impl Described {
    pub fn of<T: JsonSchema + 'static>() -> Self {
        Self { id: TypeId::of::<T>(), describe: SchemaGenerator::into_root_schema_for::<T> }
    }

    fn generate(self, settings: SchemaSettings) -> Value {
        let settings = settings.with(|it| (it.meta_schema, it.inline_subschemas) = (None, true));
        let mut schema = (self.describe)(settings.into_generator()).to_value();
        walk(&mut schema, &mut make_portable);
        // The root's title is only the type's name.
        schema.as_object_mut().map(|root| root.remove("title"));
        schema
    }

    /// What the type writes.
    pub fn output(self) -> Value {
        self.generate(SchemaSettings::draft2020_12().for_serialize())
    }

    /// What the type accepts as arguments. Unknown names are refused.
    pub fn input(self) -> Result<Input, String> {
        let mut schema = self.generate(SchemaSettings::draft2020_12());
        walk(&mut schema, &mut omit_instead_of_null);
        walk(&mut schema, &mut split_type_unions);
        let mut extended = Vec::new();
        walk(&mut schema, &mut |it| {
            extended.extend(it.get("$ref").filter(|_| it.contains_key("properties")).cloned());
        });
        close(&mut schema, false);
        // A definition that gains members where it is used cannot refuse them itself.
        for pointer in extended.iter().filter_map(|it| it.as_str()?.strip_prefix('#')) {
            let definition = schema.pointer_mut(pointer).and_then(Value::as_object_mut);
            definition.map(|it| it.remove("additionalProperties"));
        }
        flatten_root(schema)
    }
}

/// The subschemas of a generated schema, each with the keyword that holds it.
fn children(schema: &mut Map<String, Value>) -> impl Iterator<Item = (&str, &mut Value)> {
    schema.iter_mut().flat_map(|(keyword, value)| {
        let inner: Vec<&mut Value> = match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs", Value::Object(named)) => {
                named.values_mut().collect()
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(listed)) => {
                listed.iter_mut().collect()
            }
            ("items" | "additionalProperties", single) => vec![single],
            _ => Vec::new(),
        };
        inner.into_iter().map(move |it| (keyword.as_str(), it))
    })
}

/// Visits each schema object, the innermost first, with boolean schemas spelled as objects.
fn walk(schema: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    if let Value::Bool(allowed) = *schema {
        *schema = if allowed { json!({}) } else { json!({ "not": {} }) };
    }
    let Some(object) = schema.as_object_mut() else { return };
    for (keyword, child) in children(object) {
        if keyword != "additionalProperties" || !child.is_boolean() {
            walk(child, visit);
        }
    }
    visit(object);
}

fn has_type(schema: &Map<String, Value>, name: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(names)) => names.contains(&name.into()),
        one => one.is_some_and(|one| one == name),
    }
}

fn make_portable(schema: &mut Map<String, Value>) {
    if has_type(schema, "array") {
        schema.entry("items").or_insert(json!({}));
    }
    // `uint32` and the like are Rust's names, which validators in hosts warn of.
    if has_type(schema, "integer") || has_type(schema, "number") {
        schema.remove("format");
    }
}

/// An optional field is offered as one to leave out. Repair reads a `null` there as that.
fn omit_instead_of_null(schema: &mut Map<String, Value>) {
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
    for (name, property) in properties {
        // With another default, `null` and absence mean different things.
        let same_as_absent =
            property["default"].is_null() && !required.contains(&name.as_str().into());
        let Some(property) = property.as_object_mut().filter(|_| same_as_absent) else { continue };
        property.remove("default");
        for (keyword, null) in
            [("enum", Value::Null), ("type", json!("null")), ("anyOf", json!({ "type": "null" }))]
        {
            let Some(Value::Array(options)) = property.get_mut(keyword) else { continue };
            if options.len() > 1 {
                options.retain(|option| *option != null);
            }
            match (keyword, options.as_mut_slice()) {
                ("type", [only]) => property["type"] = only.take(),
                ("anyOf", [Value::Object(only)]) => {
                    let only = std::mem::take(only);
                    property.remove("anyOf");
                    only.into_iter()
                        .for_each(|(key, value)| _ = property.entry(key).or_insert(value));
                }
                _ => {}
            }
        }
    }
}

/// Spells what is left of `"type": [T, "null"]` as `anyOf`.
fn split_type_unions(schema: &mut Map<String, Value>) {
    let Some(Value::Array(names)) = schema.get("type").cloned() else { return };
    let mut rest = std::mem::take(schema);
    schema.extend(
        ["title", "description", "default"].into_iter().filter_map(|it| rest.remove_entry(it)),
    );
    let branch = |name: Value| match name.as_str() {
        Some("null") => json!({ "type": "null" }),
        _ => Value::Object(rest.clone().into_iter().chain([("type".into(), name)]).collect()),
    };
    schema.insert("anyOf".into(), names.into_iter().map(branch).collect());
}

/// Makes objects refuse unknown members, except where several schemas share one object's members.
fn close(schema: &mut Value, shares_members: bool) {
    let Some(object) = schema.as_object_mut() else { return };
    let composed = COMBINATORS.iter().chain(&["$ref"]).any(|it| object.contains_key(*it));
    let has_members = object.contains_key("properties");
    if has_type(object, "object") && !composed && !shares_members {
        object.entry("additionalProperties").or_insert(false.into());
    }
    for (keyword, child) in children(object) {
        let is_branch = COMBINATORS.contains(&keyword);
        close(child, keyword == "allOf" || (is_branch && (has_members || shares_members)));
    }
}

/// Lists the root as one plain object with the members of all its branches.
fn flatten_root(schema: Value) -> Result<Input, String> {
    let merged = Members::of(&schema)
        .ok_or("arguments must be a struct, a map, or an enum whose variants are structs")?;
    let mut listed = schema.as_object().cloned().unwrap_or_default();
    let combinators: Vec<_> =
        COMBINATORS.into_iter().filter_map(|it| listed.remove_entry(it)).collect();
    listed.insert("type".into(), "object".into());
    listed.insert("properties".into(), merged.properties.into());
    if !merged.required.is_empty() {
        listed.insert("required".into(), merged.required.into());
    }
    if !combinators.is_empty() && !merged.open {
        listed.insert("additionalProperties".into(), false.into());
    }
    let enforced = listed.clone().into_iter().chain(combinators).collect();
    Ok(Input { listed: listed.into(), enforced: Value::Object(enforced) })
}

struct Members {
    properties: Map<String, Value>,
    required: Vec<Value>,
    /// Whether some branch takes members that it does not name.
    open: bool,
}

impl Members {
    /// `None` if some branch is not an object.
    fn of(schema: &Value) -> Option<Self> {
        if schema.get("type").is_some_and(|name| name != "object") {
            return None;
        }
        let others = schema.get("additionalProperties").is_some_and(|it| *it != false);
        let mut members = Self {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: schema["required"].as_array().cloned().unwrap_or_default(),
            open: others || schema.get("$ref").or(schema.get("patternProperties")).is_some(),
        };
        for keyword in COMBINATORS {
            let branches = schema[keyword].as_array().into_iter().flatten().map(Self::of);
            let branches: Vec<Self> = branches.collect::<Option<_>>()?;
            for name in branches.iter().flat_map(|branch| &branch.required) {
                let always =
                    keyword == "allOf" || branches.iter().all(|it| it.required.contains(name));
                if always && !members.required.contains(name) {
                    members.required.push(name.clone());
                }
            }
            branches.into_iter().for_each(|branch| members.absorb(branch));
        }
        Some(members)
    }

    fn absorb(&mut self, branch: Self) {
        self.open |= branch.open;
        for (name, new) in branch.properties {
            let old = self.properties.entry(name).or_insert_with(|| new.clone());
            let is_tag = |it: &Value| it["type"] == "string" && listed_values(it).next().is_some();
            if is_tag(old) && is_tag(&new) && *old != new {
                let tags: Vec<_> = listed_values(old).chain(listed_values(&new)).cloned().collect();
                *old = json!({ "type": "string", "enum": tags });
            } else if *old != new {
                *old = json!({ "anyOf": [old.take(), new] });
            }
        }
    }
}
