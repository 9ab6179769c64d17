//! Values to bind, with the digits that their caller wrote.

use std::borrow::Cow;

use serde_json::Value;
use toolweir::protocol::json::{JsonRef, JsonType, write_str};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Param {
    Null,
    Bool(bool),
    Integer(i64),
    /// Any other number.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Param>),
    /// As JSON.
    Object(String),
}

impl Param {
    /// The value as text, for a database that has no such type: a list is JSON.
    pub fn text(&self) -> Cow<'_, str> {
        if let Self::Number(text) | Self::Text(text) | Self::Object(text) = self {
            return text.into();
        }
        let mut json = Vec::new();
        self.write_json(&mut json);
        String::from_utf8_lossy(&json).into_owned().into()
    }

    fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.extend(b"null"),
            Self::Bool(value) => out.extend(if *value { &b"true"[..] } else { b"false" }),
            Self::Integer(number) => out.extend(itoa::Buffer::new().format(*number).as_bytes()),
            Self::Number(json) | Self::Object(json) => out.extend(json.as_bytes()),
            Self::Text(text) => write_str(out, text),
            Self::Bytes(bytes) => crate::cell::binary(out, bytes),
            Self::List(items) => {
                out.push(b'[');
                for (at, item) in items.iter().enumerate() {
                    out.extend((at > 0).then_some(b','));
                    item.write_json(out);
                }
                out.push(b']');
            }
        }
    }

    /// A number that a double holds without loss.
    pub fn as_double(&self) -> Option<f64> {
        let Self::Number(digits) = self else { return None };
        digits.parse().ok().filter(|_| crate::cell::survives_as_double(digits))
    }
}

impl From<JsonRef<'_>> for Param {
    fn from(value: JsonRef<'_>) -> Self {
        let json = || {
            let mut json = Vec::new();
            value.write_canonical(&mut json);
            String::from_utf8_lossy(&json).into_owned()
        };
        match value.kind() {
            JsonType::Null => Self::Null,
            JsonType::Boolean => Self::Bool(value.as_bool() == Some(true)),
            JsonType::String => Self::Text(value.as_str().unwrap_or_default().into_owned()),
            JsonType::Array => Self::List(value.elements().map(Self::from).collect()),
            JsonType::Object => Self::Object(json()),
            JsonType::Integer | JsonType::Number => {
                let digits = String::from_utf8_lossy(value.raw());
                // A long fraction can round to a whole number.
                let whole = value.as_integer().filter(|_| crate::cell::survives_as_double(&digits));
                match digits.parse().ok().or_else(|| whole?.try_into().ok()) {
                    Some(whole) => Self::Integer(whole),
                    None => Self::Number(digits.into_owned()),
                }
            }
        }
    }
}

impl From<&Value> for Param {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(number) => {
                number.as_i64().map_or_else(|| Self::Number(number.to_string()), Self::Integer)
            }
            Value::String(text) => Self::Text(text.clone()),
            Value::Array(items) => Self::List(items.iter().map(Self::from).collect()),
            Value::Object(_) => Self::Object(value.to_string()),
        }
    }
}

impl From<&str> for Param {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}
