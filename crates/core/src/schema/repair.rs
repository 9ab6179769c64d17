//! Undoing the three slips that models make, where the schema leaves one lossless reading:
//! `"5"` for 5, JSON in a string for an object or array, and `null` for an omitted field.
//!
//! A string stays a string wherever the schema allows one. All else keeps the bytes it came with.

use bytes::Bytes;
use serde_json::Value;
use toolweir_protocol::json::{Document, JsonRef, JsonType, Object};

use super::shape::Shape;

/// How many values are looked at. No model writes more, and it bounds the cost of a bad request.
const PLACES: usize = 50_000;

/// Who wrote a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    Model,
    /// Through a host's text fields, where one that is left blank arrives as `""`.
    Person,
}

/// The repaired value, if anything was repaired. It has yet to be validated.
pub(super) fn repair(
    root: &Value,
    value: JsonRef<'_>,
    author: Author,
    depth: usize,
) -> Option<Document> {
    let mut repair = Repair { root, author, changed: false, places: PLACES };
    let mut out = Vec::with_capacity(value.raw().len());
    repair.write(&Shape::of(root), value, depth, &mut out);
    repair.changed.then(|| Document::parse(out.into(), depth).ok())?
}

struct Repair<'s> {
    root: &'s Value,
    author: Author,
    changed: bool,
    places: usize,
}

impl<'s> Repair<'s> {
    fn write(&mut self, shape: &Shape<'s>, value: JsonRef<'_>, depth: usize, out: &mut Vec<u8>) {
        self.places = self.places.saturating_sub(1);
        if self.places == 0 || shape.allows_anything() {
            return out.extend_from_slice(value.raw());
        }
        let depth = depth.saturating_sub(1);
        match value.kind() {
            JsonType::Object => {
                let mut object = Object::open(out);
                for (name, member) in value.members() {
                    if self.places == 0 {
                        object.escaped_key(&name).extend_from_slice(member.raw());
                        continue;
                    }
                    let inner = shape.member(self.root, &name);
                    if self.stands_for_nothing(&inner, member) && !shape.requires(&name) {
                        (self.changed, self.places) = (true, self.places - 1);
                    } else {
                        self.write(&inner, member, depth, object.escaped_key(&name));
                    }
                }
                object.close();
            }
            JsonType::Array => {
                // Past the longest tuple that anyone writes, all elements have one shape.
                const TUPLE: usize = 32;
                let mut inner = Shape::All(Vec::new());
                out.push(b'[');
                for (index, element) in value.elements().enumerate() {
                    if index > 0 {
                        out.push(b',');
                    }
                    if index <= TUPLE {
                        inner = shape.element(self.root, index);
                    }
                    self.write(&inner, element, depth, out);
                }
                out.push(b']');
            }
            _ => match unquoted(shape, value, depth + 1) {
                Some(document) => {
                    self.changed = true;
                    self.write(shape, document.root(), depth + 1, out);
                }
                None => out.extend_from_slice(value.raw()),
            },
        }
    }

    fn stands_for_nothing(&self, shape: &Shape<'_>, value: JsonRef<'_>) -> bool {
        let is_blank = self.author == Author::Person && value.raw() == br#""""#;
        // A member that can have no type at all is unknown, and the error should say so.
        (value.is_null() || is_blank)
            && !shape.types().is_empty()
            && !if is_blank {
                shape.takes_empty_text()
            } else {
                shape.types().contains(JsonType::Null)
            }
    }
}

/// The value that a string spells, if the schema wants that and not a string.
fn unquoted(shape: &Shape<'_>, value: JsonRef<'_>, depth: usize) -> Option<Document> {
    let types = (value.kind() == JsonType::String).then(|| shape.types())?;
    let text = value.as_str().filter(|_| !types.contains(JsonType::String))?;
    let document = Document::parse(Bytes::from(text.into_owned()), depth).ok()?;
    let inner = document.root();
    let wanted = match inner.kind() {
        JsonType::Null | JsonType::String => false,
        JsonType::Number if !is_exact(inner) => false,
        JsonType::Number if inner.as_integer().is_some() => types.contains(JsonType::Integer),
        other => types.contains(other),
    };
    wanted.then_some(document)
}

/// Whether a number survives being read: a 64-bit integer, or a decimal that a float tells apart.
fn is_exact(number: JsonRef<'_>) -> bool {
    let Some(parsed) = number.as_number() else { return false };
    let Some(float) = parsed.as_f64().filter(|_| parsed.is_f64()) else { return true };
    let significant = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default().replace(['-', '.'], "");
        mantissa.trim_matches('0').to_owned()
    };
    significant(&format!("{float:e}")) == significant(&String::from_utf8_lossy(number.raw()))
}
