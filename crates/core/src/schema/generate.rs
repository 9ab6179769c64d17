//! Schemas from Rust types, in the subset that every host accepts.
//!
//! Hosts drop or reject tools for `$schema`, boolean schemas, arrays without `items`, unions with
//! `null`, and combinators at the root. So a type's arguments have two schemas: a plain one that
//! is listed, and an exact one that is enforced.

use std::any::TypeId;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};
use toolweir_protocol::spell_as_object;

use super::flatten;
use super::shape::COMBINATORS;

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
        // The root's title is only the type's name.
        schema.as_object_mut().map(|root| root.remove("title"));
        schema
    }

    /// What the type writes.
    pub fn output(self) -> Value {
        let mut schema = self.generate(SchemaSettings::draft2020_12().for_serialize());
        walk(&mut schema, &mut make_portable);
        schema
    }

    /// What the type accepts as arguments. Unknown names are refused.
    pub fn input(self) -> Result<Input, String> {
        let mut listed = self.generate(SchemaSettings::draft2020_12());
        let mut enforced = listed.clone();
        walk(&mut enforced, &mut bound_numbers);
        close_all(&mut enforced, true);
        walk(&mut listed, &mut make_portable);
        walk(&mut listed, &mut omit_instead_of_null);
        walk(&mut listed, &mut split_type_unions);
        close_all(&mut listed, false);
        Ok(Input { listed: flatten::root(listed)?, enforced })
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
    spell_as_object(schema);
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

/// Holds numbers to the range of their Rust type. Serde would fail on most, but it takes such a
/// failure in a flattened `Option` for `None`, and makes too large an `f32` infinite.
fn bound_numbers(schema: &mut Map<String, Value>) {
    let (least, most): (Value, Value) = match schema.get("format").and_then(Value::as_str) {
        Some("int32") => (i32::MIN.into(), i32::MAX.into()),
        Some("uint32") => (0.into(), u32::MAX.into()),
        Some("int64") => (i64::MIN.into(), i64::MAX.into()),
        Some("uint64") => (0.into(), u64::MAX.into()),
        Some("int") => (isize::MIN.into(), isize::MAX.into()),
        Some("uint") => (0.into(), usize::MAX.into()),
        Some("float") => (f32::MIN.into(), f32::MAX.into()),
        _ => return,
    };
    schema.entry("minimum").or_insert(least);
    schema.entry("maximum").or_insert(most);
}

/// An optional field is offered as one to leave out, though `null` is taken too.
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

/// Makes objects refuse unknown members. Where several schemas share one object's members, that
/// takes `unevaluatedProperties`, which only an `exact` schema may have.
fn close_all(schema: &mut Value, exact: bool) {
    let mut extended = Vec::new();
    walk(schema, &mut |it| {
        extended.extend(it.get("$ref").filter(|_| it.contains_key("properties")).cloned())
    });
    close(schema, false, exact);
    // A definition that gains members where it is used cannot refuse them itself.
    for pointer in extended.iter().filter_map(|it| it.as_str()?.strip_prefix('#')) {
        if let Some(definition) = schema.pointer_mut(pointer) {
            reopen(definition);
        }
    }
}

fn close(schema: &mut Value, is_shared: bool, exact: bool) {
    let Some(object) = schema.as_object_mut() else { return };
    let count = |keywords: &[&str]| keywords.iter().filter(|it| object.contains_key(**it)).count();
    let composed = count(&COMBINATORS) + count(&["$ref"]);
    let shares = composed + count(&["properties"]) > 1 || object.contains_key("allOf");
    if has_type(object, "object") && !is_shared && !object.contains_key("additionalProperties") {
        if composed == 0 {
            object.insert("additionalProperties".into(), false.into());
        } else if exact {
            object.insert("unevaluatedProperties".into(), false.into());
        }
    }
    let shares = shares || is_shared || (composed > 0 && has_type(object, "object"));
    for (keyword, child) in children(object) {
        close(child, shares && COMBINATORS.contains(&keyword), exact);
    }
}

fn reopen(schema: &mut Value) {
    let Some(object) = schema.as_object_mut() else { return };
    let closers = ["additionalProperties", "unevaluatedProperties"];
    object.retain(|keyword, value| !(closers.contains(&keyword.as_str()) && *value == false));
    children(object)
        .filter(|(keyword, _)| COMBINATORS.contains(keyword))
        .for_each(|(_, branch)| reopen(branch));
}
