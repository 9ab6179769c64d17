//! A description's schemas as JSON Schema 2020-12 for requests.
//!
//! Each named or composed schema is converted once, into a definition that others refer to, so
//! loading takes time in proportion to the description. A tool's whole schema is put together from
//! those only when it is needed.

mod compose;
mod convert;
mod keywords;
mod show;
mod spelling;

use std::collections::VecDeque;

pub(crate) use compose::parts;
pub(crate) use convert::Converter;
use foldhash::HashMap;
use serde_json::{Map, Value, json};
pub(crate) use spelling::check_spelling;
use toolweir::{Limits, Tool};

const PREFIX: &str = "#/$defs/";
/// A validator follows references on the stack. Definitions further away than these admit anything.
const MOST_DEFINITIONS: usize = 192;

/// Converted schemas by name, as JSON, which takes a tenth of the memory of a tree.
#[derive(Default)]
pub(crate) struct Definitions(HashMap<String, Result<Box<str>, String>>);

impl Definitions {
    fn get(&self, name: &str) -> Value {
        let json = self.0.get(name).and_then(|it| it.as_ref().ok());
        json.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_else(|| json!({}))
    }

    /// `schema`, with the definition that it refers to in place of the reference.
    pub fn opened(&self, schema: &Value) -> Value {
        let Some(name) = referenced(schema) else { return schema.clone() };
        let (mut opened, mut own) = (self.get(name), schema.clone());
        own.as_object_mut().and_then(|it| it.remove("$ref"));
        compose::merge(&mut opened, own);
        opened
    }

    /// Visits each schema with members that applies to the value itself, through unions and
    /// through references, which are written out.
    pub fn each_object(&self, schema: &mut Value, visit: &mut impl FnMut(&mut Value)) {
        let (mut pending, mut room) = (VecDeque::from([schema]), MOST_DEFINITIONS);
        while let Some(schema) = pending.pop_front() {
            if room > 0 && referenced(schema).is_some() {
                (*schema, room) = (self.opened(schema), room - 1);
            }
            if schema.get("properties").is_some() {
                visit(schema);
            }
            let unions = schema.as_object_mut().into_iter().flatten();
            let unions = unions.filter(|(keyword, _)| *keyword == "anyOf" || *keyword == "allOf");
            pending.extend(unions.filter_map(|(_, it)| it.as_array_mut()).flatten());
        }
    }

    /// `root` with the definitions that it can reach, the nearest first, in about `room` bytes.
    fn bundled(&self, mut root: Value, mut room: usize) -> Value {
        let (mut reached, mut pending) = (Map::new(), VecDeque::new());
        let mut wanted = foldhash::HashSet::default();
        let mut admit = |schema: &mut Value, pending: &mut VecDeque<String>| {
            walk(schema, 0, &mut |schema, _| {
                let Some(name) = referenced(schema).filter(|it| !wanted.contains(*it)) else {
                    return;
                };
                let size =
                    self.0.get(name).and_then(|it| it.as_ref().ok()).map_or(0, |it| it.len());
                if size > room || wanted.len() == MOST_DEFINITIONS {
                    schema.as_object_mut().and_then(|it| it.remove("$ref"));
                    return;
                }
                room -= size;
                wanted.insert(name.to_owned());
                pending.push_back(name.into());
            });
        };
        admit(&mut root, &mut pending);
        while let Some(name) = pending.pop_front() {
            let mut definition = self.get(&name);
            admit(&mut definition, &mut pending);
            reached.insert(name, definition);
        }
        if !reached.is_empty() {
            root["$defs"] = reached.into();
        }
        root
    }

    /// The schema that arguments are held to.
    pub fn enforced(&self, root: &str, limits: &Limits) -> Value {
        let room = limits.schema.saturating_sub(root.len());
        let mut schema = self.bundled(serde_json::from_str(root).unwrap_or_default(), room / 2);
        walk(&mut schema, 0, &mut |schema, _| {
            let Some(keywords) = schema.as_object_mut() else { return };
            keywords.remove("description");
            // One that cannot run in linear time is left to the API.
            let alone = keywords.get("pattern").map(|it| json!({ "pattern": it }));
            if alone.is_some_and(|it| Tool::check_schema(it, limits).is_err()) {
                keywords.remove("pattern");
            }
        });
        schema
    }
}

fn referenced(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix(PREFIX)
}

/// The schemas within a converted one, each with whether it is of a member of the value.
fn inner(schema: &mut Value) -> impl Iterator<Item = (&mut Value, bool)> {
    schema.as_object_mut().into_iter().flatten().flat_map(|(keyword, value)| {
        let is_member = ["properties", "additionalProperties", "$defs"].contains(&&**keyword);
        let all: Vec<&mut Value> = match (&**keyword, value) {
            ("properties" | "$defs", Value::Object(named)) => named.values_mut().collect(),
            ("anyOf" | "allOf" | "prefixItems", Value::Array(list)) => list.iter_mut().collect(),
            (keyword, one @ Value::Object(_)) if keywords::HOLD_A_SCHEMA.contains(&keyword) => {
                vec![one]
            }
            _ => Vec::new(),
        };
        all.into_iter().map(move |it| (it, is_member))
    })
}

/// Visits `schema` and all within it, each with how many members deep it is.
fn walk(schema: &mut Value, level: usize, visit: &mut impl FnMut(&mut Value, usize)) {
    visit(schema, level);
    inner(schema).for_each(|(it, is_member)| walk(it, level + usize::from(is_member), visit));
}
