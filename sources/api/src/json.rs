//! Indexed JSON on its way to and from an API. No number is ever rounded.

use std::borrow::Cow;

use serde::Serialize;
use toolweir::ToolError;
use toolweir::protocol::json::{Document, JsonRef, JsonType, MAX_DEPTH, Object};

pub(crate) fn indexed(value: &(impl Serialize + ?Sized)) -> Result<Document, ToolError> {
    Ok(Document::parse(serde_json::to_vec(value)?.into(), MAX_DEPTH)?)
}

/// Writes a value with no spacing, and with a repeated key once, as it was validated. Gives up
/// once `out` is longer than `most`.
pub(crate) fn write_within(out: &mut Vec<u8>, value: JsonRef<'_>, most: usize) -> bool {
    match value.kind() {
        JsonType::Object => {
            let mut object = Object::open(out);
            if !value.members().all(|(name, it)| write_within(object.escaped_key(&name), it, most))
            {
                return false;
            }
            object.close();
        }
        JsonType::Array => {
            out.push(b'[');
            for (at, element) in value.elements().enumerate() {
                out.extend((at > 0).then_some(b','));
                if !write_within(out, element, most) {
                    return false;
                }
            }
            out.push(b']');
        }
        _ if value.raw().len() > most => return false,
        _ => out.extend_from_slice(value.raw()),
    }
    out.len() <= most
}

pub(crate) fn write(out: &mut Vec<u8>, value: JsonRef<'_>) {
    write_within(out, value, usize::MAX);
}

pub(crate) fn compact(value: JsonRef<'_>) -> String {
    let mut out = Vec::new();
    write(&mut out, value);
    String::from_utf8(out).unwrap_or_default()
}

/// A value as a parameter spells it: a string as itself, `5.0` as 5, and anything else as JSON.
pub(crate) fn text(value: JsonRef<'_>) -> Cow<'_, str> {
    let other = || value.as_integer().map_or_else(|| compact(value), |it| it.to_string()).into();
    value.as_str().unwrap_or_else(other)
}
