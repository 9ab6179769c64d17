//! The flat schemas that elicitation forms allow.

use serde_json::{Map, Value, json};

use super::shape::listed_values;

/// Restates a schema in the keywords that a form may use, or says which field a form cannot show.
pub(crate) fn restrict(schema: &Value) -> Result<Value, String> {
    let fields = schema["properties"].as_object().ok_or("a form must be an object with fields")?;
    let fields = fields.iter().map(|(name, schema)| match field(schema) {
        Some(field) => Ok((name.clone(), field.into())),
        None => Err(format!(
            "the form field `{name}` must be a string, a number, a boolean, a choice or a list of choices"
        )),
    });
    let mut form =
        json!({ "type": "object", "properties": fields.collect::<Result<Map<_, _>, _>>()? });
    if let Some(required) = schema.get("required") {
        form["required"] = required.clone();
    }
    Ok(form)
}

fn field(schema: &Value) -> Option<Map<String, Value>> {
    let mut field = Map::new();
    let mut keep = |keywords: &[&str]| {
        field.extend(
            keywords.iter().filter_map(|it| Some((it.to_string(), schema.get(it)?.clone()))),
        );
    };
    keep(&["type", "title", "description", "default"]);
    match (schema["type"].as_str(), titled_choices(schema)) {
        (Some("string") | None, Some(choices)) => {
            field.extend([("type".into(), "string".into()), ("oneOf".into(), choices)]);
        }
        (Some("string"), None) => {
            keep(&["enum", "enumNames", "minLength", "maxLength"]);
            if matches!(schema["format"].as_str(), Some("email" | "uri" | "date" | "date-time")) {
                keep(&["format"]);
            }
        }
        (Some("integer" | "number"), _) => keep(&["minimum", "maximum"]),
        (Some("boolean"), _) => {}
        (Some("array"), _) => {
            keep(&["minItems", "maxItems"]);
            let items = match titled_choices(&schema["items"]) {
                Some(choices) => json!({ "anyOf": choices }),
                None => json!({ "type": "string", "enum": schema["items"].get("enum")? }),
            };
            field.insert("items".into(), items);
        }
        _ => return None,
    }
    Some(field)
}

/// The choices of an enum whose variants have titles or doc comments.
fn titled_choices(schema: &Value) -> Option<Value> {
    let mut choices = Vec::new();
    for branch in schema.get("oneOf").or(schema.get("anyOf"))?.as_array()? {
        listed_values(branch).next().filter(|value| value.is_string())?;
        choices.extend(listed_values(branch).map(|value| {
            let title = branch.get("title").or(branch.get("description")).unwrap_or(value);
            json!({ "const": value, "title": title })
        }));
    }
    Some(choices.into())
}
