//! Finding names that a schema does not know, but that an API might take for ones that it does.
//!
//! Many JSON libraries ignore case, and some take `dry_run` for `dryRun`. Beside `amount`, an
//! `Amount` would then set a value that no schema has checked and no rule has seen.

use foldhash::HashSet;
use serde_json::Value;
use toolweir::protocol::excerpt;
use toolweir::protocol::json::{JsonRef, JsonType};

use super::referenced;
use crate::description::{elements, members};
use crate::names::{are_alike, letters};

/// `root` is a whole schema, with its definitions.
pub(crate) fn check_spelling(root: &Value, value: JsonRef<'_>) -> Result<(), String> {
    check(root, &applying(root, vec![root]), value, 0)
}

fn check(root: &Value, schemas: &[&Value], value: JsonRef<'_>, level: usize) -> Result<(), String> {
    let is_structured = |it: &JsonRef<'_>| matches!(it.kind(), JsonType::Object | JsonType::Array);
    let under = |keyword: &str| Vec::from_iter(schemas.iter().filter_map(|it| it.get(keyword)));
    if schemas.is_empty() {
        return Ok(());
    }
    if value.kind() == JsonType::Array {
        let items = applying(root, under("items"));
        return value
            .elements()
            .filter(is_structured)
            .try_for_each(|it| check(root, &items, it, level + 1));
    }
    let (properties, mut unknown) = (under("properties"), HashSet::default());
    for (name, member) in value.members() {
        let mut own = Vec::from_iter(properties.iter().filter_map(|it| it.get(&*name)));
        if own.is_empty() {
            // `_id` and `@type` are names of their own.
            let is_marked = |it: &str| it.starts_with(['_', '@', '$']);
            let stem = name.split('[').next().unwrap_or_default();
            let mut known = properties.iter().flat_map(|it| members(it)).map(|(it, _)| it);
            if let Some(meant) =
                known.find(|it| are_alike(it, stem) && is_marked(it) == is_marked(stem))
            {
                return Err(format!("unknown name {:?} (did you mean {meant:?}?)", excerpt(&name)));
            }
            own = under("additionalProperties");
            // Two keys of a map may differ only in case. Two fields of a body cannot.
            if level == 1
                && own.is_empty()
                && !unknown.insert((is_marked(&name), String::from_iter(letters(&name))))
            {
                return Err(format!("{:?} is given twice, in two spellings", excerpt(&name)));
            }
        }
        if is_structured(&member) {
            check(root, &applying(root, own), member, level + 1)?;
        }
    }
    Ok(())
}

/// `schemas`, and all that their references and unions lead to.
fn applying<'s>(root: &'s Value, mut schemas: Vec<&'s Value>) -> Vec<&'s Value> {
    let mut next = 0;
    while let Some(&schema) = schemas.get(next) {
        let target = referenced(schema).and_then(|it| root["$defs"].get(it));
        let target = target.filter(|it| schemas.iter().all(|other| !std::ptr::eq(*other, *it)));
        schemas.extend(
            target.into_iter().chain(elements(&schema["anyOf"])).chain(elements(&schema["allOf"])),
        );
        next += 1;
    }
    schemas
}
