//! Indexed JSON text, and borrowed views of the values in it.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use jsonschema_value::types::JsonType;
use jsonschema_value::{
    Array, JsonText, JsonTextDocument, JsonTextNode, LazyInstance, Node, Object,
};
use serde_json::Number;

use super::unkept::Unkept;

/// The deepest nesting that can be indexed, whatever limit is asked for.
pub const MAX_DEPTH: usize = 127;

/// From this length on, `serde_json` undoes escapes faster than the index does.
const LONG_STRING: usize = 128;

/// `serde_json` reads an object with such a key as the JSON in its string, so a handler would get
/// a value that was never validated.
const RESERVED: &str = "$serde_json::private::";

/// The indexer words a syntax error by building the whole tree, at some 600 bytes for each object.
/// Where that would dwarf the index, syntax is checked first by something that keeps nothing.
const MANY_OBJECTS: usize = 10_000;
const FEW_BYTES_EACH: usize = 32;

self_cell::self_cell!(
    struct Indexed {
        owner: Bytes,
        #[covariant]
        dependent: JsonTextDocument,
    }
);

/// Checked JSON text with an index of its values.
pub struct Document(Indexed);

/// Why some bytes are not a [`Document`].
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    /// The bytes are not one JSON value in UTF-8.
    #[error("not valid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    /// Arrays and objects nest deeper than this limit.
    #[error("nested deeper than the limit of {0} levels")]
    TooDeep(usize),
    /// An object has a key that `serde_json` would obey, and not just read.
    #[error("refused for a key that starts with {RESERVED:?}")]
    ReservedKey,
}

impl Document {
    /// Checks and indexes `bytes`, which may nest `max_depth` levels deep. A value that a repeated
    /// key replaces is never read, and is held only to [`MAX_DEPTH`].
    pub fn parse(bytes: Bytes, max_depth: usize) -> Result<Self, ParseError> {
        let max_depth = max_depth.min(MAX_DEPTH);
        let objects = bytecount::count(&bytes, b'{');
        let why = |bytes: &[u8], error: serde_json::Error| match nests_deeper(bytes, max_depth) {
            true => ParseError::TooDeep(max_depth),
            false => error.into(),
        };
        if objects > MANY_OBJECTS.max(bytes.len() / FEW_BYTES_EACH) {
            serde_json::from_slice::<Unkept>(&bytes).map_err(|error| why(&bytes, error))?;
        }
        // The indexer stops at the greatest depth by itself. Most messages hold too few brackets
        // to need a closer look for any other, and nothing that could spell a reserved key.
        let is_plain = (max_depth == MAX_DEPTH
            || objects + bytecount::count(&bytes, b'[') <= max_depth)
            && !may_spell_reserved(&bytes);
        let indexed = Indexed::try_new_or_recover(bytes, |bytes| JsonText::parse(bytes));
        let document = Self(indexed.map_err(|(bytes, error)| why(&bytes, error))?);
        if !is_plain {
            inspect(document.root(), 0, max_depth)?;
        }
        Ok(document)
    }

    /// The outermost value.
    #[inline]
    pub fn root(&self) -> JsonRef<'_> {
        JsonRef(self.0.borrow_dependent().root())
    }

    /// The text that was parsed.
    pub fn bytes(&self) -> &Bytes {
        self.0.borrow_owner()
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Document({} bytes)", self.bytes().len())
    }
}

/// Of the escapes, only `\u` can stand for a character of such a key.
fn may_spell_reserved(bytes: &[u8]) -> bool {
    let holds = |text: &str| memchr::memmem::find(bytes, text.as_bytes()).is_some();
    memchr::memchr2(b'$', b'\\', bytes).is_some() && (holds(RESERVED) || holds("\\u"))
}

/// Checks the depth and the keys of a value that is `depth` levels down.
fn inspect(value: JsonRef<'_>, depth: usize, max_depth: usize) -> Result<(), ParseError> {
    match value.kind() {
        JsonType::Object | JsonType::Array if depth == max_depth => Err(ParseError::TooDeep(depth)),
        JsonType::Array => value.elements().try_for_each(|it| inspect(it, depth + 1, max_depth)),
        JsonType::Object => {
            value.members().try_for_each(|(name, member)| match name.starts_with(RESERVED) {
                true => Err(ParseError::ReservedKey),
                false => inspect(member, depth + 1, max_depth),
            })
        }
        _ => Ok(()),
    }
}

fn nests_deeper(bytes: &[u8], limit: usize) -> bool {
    let (mut depth, mut at) = (0_usize, 0);
    while let Some(byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'{' | b'[' if depth == limit => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'"' => at = end_of_string(bytes, at),
            _ => {}
        }
    }
    false
}

fn end_of_string(bytes: &[u8], mut at: usize) -> usize {
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found + 1;
        if bytes[at - 1] == b'"' {
            return at;
        }
        at += 1;
    }
    bytes.len()
}

/// One value inside a [`Document`].
#[derive(Clone, Copy)]
pub struct JsonRef<'a>(JsonTextNode<'a>);

impl<'a> JsonRef<'a> {
    /// The value in the form that the schema validator reads.
    #[inline]
    pub fn node(self) -> JsonTextNode<'a> {
        self.0
    }

    /// The value's type. Every number is a [`JsonType::Number`].
    #[inline]
    pub fn kind(self) -> JsonType {
        self.0.json_type()
    }

    /// Whether this is an object.
    #[inline]
    pub fn is_object(self) -> bool {
        self.0.as_object().is_some()
    }

    /// Whether this is `null`.
    #[inline]
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The value, if it is a boolean.
    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        self.0.as_boolean()
    }

    /// The value, if it is a number.
    #[inline]
    pub fn as_number(self) -> Option<Number> {
        self.0.as_number()
    }

    /// The value, if it is a whole number. As in JSON Schema, `5.0` is one.
    pub fn as_integer(self) -> Option<i128> {
        // Past 2^53 a float no longer tells which integer was written.
        const EXACT: f64 = (1_u64 << 53) as f64;
        let number = self.as_number()?;
        number.as_i128().or_else(|| {
            let float = number.as_f64()?;
            if float.abs() >= EXACT {
                return str::from_utf8(self.raw()).ok()?.parse().ok();
            }
            (float.fract() == 0.0).then_some(float as i128)
        })
    }

    /// The value, if it is a string.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        if !self.0.is_string() {
            return None;
        }
        let raw = self.raw();
        if raw.len() >= LONG_STRING && memchr::memchr(b'\\', raw).is_some() {
            return serde_json::from_slice(raw).ok().map(Cow::Owned);
        }
        self.0.as_string()
    }

    /// An object's members in order, a repeated key once. Nothing for any other value.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, JsonRef<'a>)> {
        let mut members = self.0.as_object().map(|object| object.members());
        std::iter::from_fn(move || {
            let (name, value) = members.as_mut()?.next()?;
            Some((name, JsonRef(value)))
        })
    }

    /// An array's elements. Nothing for any other value.
    #[inline]
    pub fn elements(self) -> impl Iterator<Item = JsonRef<'a>> {
        let mut elements = self.0.as_array().map(|array| array.elements());
        std::iter::from_fn(move || elements.as_mut()?.next().map(JsonRef))
    }

    /// How many members or elements an object or array has.
    #[inline]
    pub fn count(self) -> usize {
        let members = self.0.as_object().map(|object| object.len());
        members.or_else(|| self.0.as_array().map(|array| array.len())).unwrap_or(0)
    }

    /// An object's member. A member that is `null` counts as absent, as clients mean it.
    #[inline]
    pub fn get(self, key: &str) -> Option<JsonRef<'a>> {
        let (_, value) = self.members().find(|(name, _)| name == key)?;
        (!value.is_null()).then_some(value)
    }

    /// The value's text as it was sent, repeated keys and spacing included.
    #[inline]
    pub fn raw(self) -> &'a [u8] {
        match self.0.lazy_value() {
            LazyInstance::Deferred { bytes, .. } => bytes,
            LazyInstance::Ready(_) => unreachable!("indexed text defers every value"),
        }
    }

    /// Writes the value with sorted keys and one spelling for strings and whole numbers, so that
    /// equal values give equal bytes. Other numbers keep their digits: nothing is rounded.
    pub fn write_canonical(self, out: &mut Vec<u8>) {
        match self.kind() {
            JsonType::Object => {
                let mut members: Vec<_> = self.members().collect();
                members.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
                let mut object = super::Object::open(out);
                for (name, value) in members {
                    value.write_canonical(object.escaped_key(&name));
                }
                object.close();
            }
            JsonType::Array => super::write::write_array(out, self.elements(), |out, element| {
                element.write_canonical(out);
            }),
            _ => match (self.as_str(), self.as_integer()) {
                (Some(text), _) => super::write_str(out, &text),
                (_, Some(whole)) => out.extend(itoa::Buffer::new().format(whole).as_bytes()),
                _ => out.extend_from_slice(self.raw()),
            },
        }
    }
}

impl fmt::Debug for JsonRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(self.raw()))
    }
}
