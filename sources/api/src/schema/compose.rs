//! Inheritance: `allOf` as one merged object, and a discriminator as a union of its variants.
//!
//! Models read a plain object best, and descriptions use `allOf` to extend and override, which a
//! validator would take for a contradiction.

use foldhash::HashMap;
use serde_json::{Value, json};

use super::convert::View;
use super::{Converter, keywords};
use crate::description::{Description, elements, members};

const MOST_PARTS: usize = 128;

/// The keywords that make a schema more than a reference with remarks.
const SUBSTANCE: [&str; 12] = [
    "properties",
    "required",
    "additionalProperties",
    "items",
    "enum",
    "const",
    "oneOf",
    "anyOf",
    "discriminator",
    "pattern",
    "minimum",
    "maximum",
];

/// The named schemas that extend each schema.
pub(super) type Heirs<'d> = HashMap<*const Value, Vec<(&'d str, &'d Value)>>;

/// The reference that `node` stands for, if it adds nothing to it.
pub(super) fn alias(node: &Value) -> Option<&str> {
    let is_bare = |it: &Value| {
        members(it).all(|(key, _)| {
            !SUBSTANCE.contains(&&**key) && !key.starts_with("min") && !key.starts_with("max")
        })
    };
    let reference = match node["allOf"].as_array().map(Vec::as_slice) {
        None => &node["$ref"],
        Some([only]) if is_bare(only) && only.get("allOf").or(node.get("$ref")).is_none() => {
            &only["$ref"]
        }
        Some(_) => return None,
    };
    reference.as_str().filter(|_| is_bare(node))
}

/// All that `node` is made of through `$ref` and `allOf`, each once, and itself last.
pub(crate) fn parts<'d>(
    description: &'d Description,
    node: &'d Value,
) -> Result<Vec<&'d Value>, String> {
    fn gather<'d>(
        description: &'d Description,
        node: &'d Value,
        seen: &mut Vec<*const Value>,
        all: &mut Vec<&'d Value>,
    ) -> Result<(), String> {
        if seen.contains(&std::ptr::from_ref(node)) {
            return Ok(());
        }
        if seen.len() == MOST_PARTS {
            return Err(format!("a schema is composed of more than {MOST_PARTS} others"));
        }
        seen.push(node);
        let target = node["$ref"].as_str().map(|it| description.target(it)).transpose()?;
        for part in target.into_iter().chain(elements(&node["allOf"])) {
            gather(description, part, seen, all)?;
        }
        all.push(node);
        Ok(())
    }
    let mut all = Vec::new();
    gather(description, node, &mut Vec::new(), &mut all).map(|()| all)
}

fn branches(node: &Value) -> impl Iterator<Item = &Value> {
    elements(&node["oneOf"]).chain(elements(&node["anyOf"]))
}

/// `node` with all its parts, as one schema. `variants` take the place of its own branches.
pub(super) fn merged<'d>(
    converter: &mut Converter<'d>,
    node: &'d Value,
    variants: Option<Vec<Value>>,
) -> Result<Value, String> {
    let description = converter.description;
    let (parts, mut schema) = (parts(description, node)?, json!({}));
    for &part in &parts {
        let mut own = converter.own_keywords(part);
        // A variant that extends the union which lists it is that variant already.
        let is_part = |it| {
            description.follow(it).is_ok_and(|it| parts.iter().any(|part| std::ptr::eq(*part, it)))
        };
        if branches(part).any(is_part) || (std::ptr::eq(part, node) && variants.is_some()) {
            own.as_object_mut().and_then(|it| it.remove("anyOf"));
        }
        merge(&mut schema, own);
    }
    if let Some(variants) = variants {
        schema.as_object_mut().and_then(|it| it.remove("additionalProperties"));
        merge(&mut schema, json!({ "anyOf": variants }));
    }
    Ok(keywords::settled(schema, parts.iter().any(|it| keywords::is_nullable(it))))
}

/// Adds the keywords of `later` to a schema. Where the two disagree, `later` decides.
pub(super) fn merge(schema: &mut Value, later: Value) {
    let (Value::Object(keywords), Value::Object(later)) = (schema, later) else { return };
    for (keyword, value) in later {
        match (&*keyword, keywords.get_mut(&keyword), value) {
            ("properties", Some(Value::Object(properties)), Value::Object(more)) => {
                for (name, property) in more {
                    let earlier = properties.entry(name).or_insert_with(|| json!({}));
                    let redefines = ["type", "$ref", "anyOf"]
                        .iter()
                        .any(|it| property.get(it).is_some_and(|new| earlier.get(it) != Some(new)));
                    if redefines { *earlier = property } else { merge(earlier, property) }
                }
            }
            ("required" | "allOf", Some(Value::Array(all)), Value::Array(mut more)) => {
                more.retain(|it| !all.contains(it));
                all.append(&mut more);
            }
            ("items", Some(_), more) if more == json!({}) => {}
            ("anyOf", Some(earlier), union) if *earlier != union => {
                let all = keywords.entry("allOf").or_insert_with(|| json!([]));
                all.as_array_mut().into_iter().for_each(|it| it.push(json!({ "anyOf": union })));
            }
            (_, _, value) => drop(keywords.insert(keyword, value)),
        }
    }
}

/// A schema with a discriminator, as what its variants share and a union of them.
pub(super) fn variants<'d>(
    converter: &mut Converter<'d>,
    node: &'d Value,
) -> Result<Value, String> {
    let (description, discriminator) = (converter.description, &node["discriminator"]);
    let tag = discriminator.as_str().or(discriminator["propertyName"].as_str()).unwrap_or_default();
    let mut mapped: Vec<(&Value, &str, Vec<&str>)> = Vec::new();
    for (value, reference) in members(&discriminator["mapping"]) {
        let reference = reference.as_str().unwrap_or_default();
        let named = description.root["components"]["schemas"].get(reference);
        let Some(target) = named.or_else(|| description.target(reference).ok()) else { continue };
        match mapped.iter_mut().find(|(it, ..)| std::ptr::eq(*it, target)) {
            Some((.., values)) => values.push(value),
            None => mapped.push((target, reference, vec![value])),
        }
    }
    let mut others = Vec::new();
    for branch in branches(node) {
        others.push((branch["$ref"].as_str().unwrap_or_default(), description.follow(branch)?));
    }
    let is_open = others.is_empty() && mapped.is_empty();
    let mut itself = None;
    if others.is_empty() {
        let heirs = converter.heirs.get_or_init(|| heirs(description));
        let own_name = named_schemas(description)
            .find(|(_, it)| std::ptr::eq(*it, node))
            .map(|(name, _)| name);
        if !is_open && mapped.iter().all(|(it, ..)| !std::ptr::eq(*it, node)) {
            itself = own_name.map(
                |name| json!({ "properties": { tag: { "enum": [name] } }, "required": [tag] }),
            );
        }
        others.extend(heirs.get(&std::ptr::from_ref(node)).into_iter().flatten());
    }
    others.retain(|(_, target)| mapped.iter().all(|(it, ..)| !std::ptr::eq(*it, *target)));

    let mut union = Vec::new();
    for (target, reference, values) in mapped {
        let mut variant = converter.refer(target, reference, View::Itself);
        // A mapping's keys are text, even where the tag is a number.
        let typed = values
            .iter()
            .filter_map(|it| it.parse().ok())
            .filter(|it: &Value| it.is_number() || it.is_boolean());
        let values = Vec::from_iter(values.iter().copied().map(Value::from).chain(typed));
        variant["properties"] = json!({ tag: { "enum": values } });
        union.push(variant);
    }
    for (reference, target) in others {
        let mut variant = converter.refer(target, reference, View::Itself);
        // Its name is the tag by default, but many APIs use another, so it is not enforced.
        if let Some(name) = reference.rsplit('/').next().filter(|it| !it.is_empty()) {
            variant["title"] = name.into();
        }
        union.push(variant);
    }
    union.extend(itself);
    union.extend((is_open && !union.is_empty()).then(|| json!({ "type": "object" })));
    merged(converter, node, Some(union).filter(|it| !it.is_empty()))
}

fn named_schemas(description: &Description) -> impl Iterator<Item = (&String, &Value)> {
    members(&description.root["components"]["schemas"])
        .chain(members(&description.root["definitions"]))
}

fn heirs(description: &Description) -> Heirs<'_> {
    let mut heirs = Heirs::default();
    for (name, node) in named_schemas(description) {
        for ancestor in parts(description, node).unwrap_or_default() {
            if ancestor.get("discriminator").is_some() && !std::ptr::eq(ancestor, node) {
                heirs.entry(ancestor).or_default().push((name, node));
            }
        }
    }
    heirs
}
