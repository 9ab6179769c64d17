//! Listing arguments that are an enum, or have one flattened in, as one plain object.

use serde_json::{Map, Value, json};

use super::shape::{COMBINATORS, describe_form, listed_values};

/// The root with the members of all its branches, and a description of which go together.
pub(super) fn root(schema: Value) -> Result<Value, String> {
    let merged = Members::of(&schema).ok_or(
        "arguments must be a struct with named fields, a map, or an enum of such structs; \
         for none, leave `Args` out",
    )?;
    let mut listed = schema.as_object().cloned().unwrap_or_default();
    listed.retain(|keyword, _| !COMBINATORS.contains(&keyword.as_str()));
    let was_composed = COMBINATORS.iter().any(|it| schema.get(it).is_some());
    listed.insert("type".into(), "object".into());
    listed.insert("properties".into(), merged.properties.into());
    if !merged.required.is_empty() {
        listed.insert("required".into(), merged.required.into());
    }
    if was_composed && !merged.open {
        listed.insert("additionalProperties".into(), false.into());
    }
    if !merged.rules.is_empty() {
        let lines = schema["description"]
            .as_str()
            .into_iter()
            .chain(merged.rules.iter().map(String::as_str));
        listed.insert("description".into(), lines.collect::<Vec<_>>().join("\n").into());
    }
    Ok(listed.into())
}

struct Members {
    properties: Map<String, Value>,
    required: Vec<Value>,
    /// Whether some branch takes members that it does not name.
    open: bool,
    /// In words, what the flat object can no longer say.
    rules: Vec<String>,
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
            rules: Vec::new(),
        };
        for keyword in COMBINATORS {
            let Some(written) = schema[keyword].as_array() else { continue };
            let branches: Vec<Self> = written.iter().map(Self::of).collect::<Option<_>>()?;
            for name in branches.iter().flat_map(|branch| &branch.required) {
                let always =
                    keyword == "allOf" || branches.iter().all(|it| it.required.contains(name));
                if always && !members.required.contains(name) {
                    members.required.push(name.clone());
                }
            }
            if keyword != "allOf" && written.iter().all(|it| it.get("properties").is_some()) {
                let form = |it: &Value| match it["description"].as_str() {
                    Some(about) => format!("- {}: {about}", describe_form(it)),
                    None => format!("- {}", describe_form(it)),
                };
                members.rules.push("Give one of:".into());
                members.rules.extend(written.iter().map(form));
            }
            branches.into_iter().for_each(|branch| members.absorb(branch));
        }
        Some(members)
    }

    fn absorb(&mut self, mut branch: Self) {
        self.open |= branch.open;
        self.rules.append(&mut branch.rules);
        for (name, new) in branch.properties {
            let old = self.properties.entry(name).or_insert_with(|| new.clone());
            let mut options =
                match old.as_object().filter(|it| it.len() == 1).and(old["anyOf"].as_array()) {
                    Some(options) => options.clone(),
                    None => vec![old.clone()],
                };
            let is_tag = |it: &Value| it["type"] == "string" && listed_values(it).next().is_some();
            if options.iter().any(|option| means_the_same(option, &new)) {
                continue;
            }
            *old = if is_tag(old) && is_tag(&new) {
                let fresh =
                    listed_values(&new).filter(|tag| listed_values(old).all(|it| it != *tag));
                json!({ "type": "string", "enum": listed_values(old).chain(fresh).collect::<Vec<_>>() })
            } else {
                options.push(new);
                json!({ "anyOf": options })
            };
        }
    }
}

fn means_the_same(left: &Value, right: &Value) -> bool {
    fn rules(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
        schema.as_object().into_iter().flatten().filter(|(keyword, _)| *keyword != "description")
    }
    rules(left).eq(rules(right))
}
