//! Files in a body's schema, which a caller gives as Base64 or as an object.

use foldhash::HashMap;
use serde_json::{Value, json};

use crate::operation::Field;
use crate::schema::Definitions;

pub(super) fn is_file(schema: &Value) -> bool {
    schema["format"] == "binary"
}

fn each_field(
    schema: &mut Value,
    definitions: &Definitions,
    mut visit: impl FnMut(&String, &mut Value),
) {
    definitions.each_object(schema, &mut |object| {
        object["properties"]
            .as_object_mut()
            .into_iter()
            .flatten()
            .for_each(|(name, it)| visit(name, it));
    });
}

/// Since OpenAPI 3.1, a file is a field with no type, or a string with a media type of bytes.
pub(super) fn name_untyped_files(
    schema: &mut Value,
    fields: &HashMap<String, Field>,
    definitions: &Definitions,
) {
    each_field(schema, definitions, |name, field| {
        let media_type = fields.get(name).and_then(|it| it.media_type.as_ref());
        let is_bytes = media_type.map(|it| !it.starts_with("text/") && !it.ends_with("json"));
        let field = if field["type"] == "array" { &mut field["items"] } else { field };
        let only = |keywords: &[&str]| {
            field.as_object().is_some_and(|it| it.keys().all(|it| keywords.contains(&&**it)))
        };
        if (only(&["description"]) && is_bytes != Some(false))
            || (only(&["description", "type"])
                && field["type"] == "string"
                && is_bytes == Some(true))
        {
            field["format"] = "binary".into();
        }
    });
}

/// Lets each field that is a file be given as one, and says whether there were any.
pub(super) fn admit_files(
    schema: &mut Value,
    fields: &mut HashMap<String, Field>,
    definitions: &Definitions,
) -> bool {
    let mut any = false;
    each_field(schema, definitions, |name, field| {
        let mut opened = definitions.opened(field);
        // The field itself, its items, or what it is if it is not null.
        let places = ["", "/items", "/anyOf/0", "/anyOf/0/items"];
        let is_there =
            |it: &&str| opened.pointer(it).is_some_and(|it| is_file(&definitions.opened(it)));
        if let Some(file) = places.into_iter().find(is_there).and_then(|it| opened.pointer_mut(it))
        {
            *file = file_schema(&file["description"]);
            (*field, any) = (opened, true);
            fields.entry(name.clone()).or_default().is_file = true;
        }
    });
    any
}

pub(super) fn file_schema(about: &Value) -> Value {
    let text = || json!({ "type": "string" });
    let named = json!({
        "type": "object",
        "description": "Give `base64` or `text`.",
        "properties": { "base64": text(), "text": text(), "filename": text(), "content_type": text() },
        "additionalProperties": false,
    });
    let bare = json!({ "type": "string", "description": "The file's bytes in Base64." });
    let mut schema = json!({ "anyOf": [named, bare] });
    if about.is_string() {
        schema["description"] = about.clone();
    }
    schema
}
