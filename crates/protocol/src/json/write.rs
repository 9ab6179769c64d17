//! Writing JSON into one buffer, with large text and binary data on a fast path.

use std::ops::Range;

use base64::prelude::BASE64_STANDARD;
use serde::Serialize;

/// The escaper reserves six times its input, so long text goes through it in pieces.
pub(crate) const PIECE: usize = 8 * 1024;

/// Appends `text` as a JSON string.
#[inline]
pub fn write_str(out: &mut Vec<u8>, text: &str) {
    if text.len() <= PIECE {
        return json_escape_simd::escape_into(text, out);
    }
    let (first, mut rest) = text.split_at(text.floor_char_boundary(PIECE));
    json_escape_simd::escape_into(first, out);
    while !rest.is_empty() {
        let (piece, tail) = rest.split_at(rest.floor_char_boundary(PIECE));
        // Each piece comes in its own quotes. Write it over the closing quote and the byte before
        // that, then put that byte back in place of the new opening quote.
        let seam = out.len() - 2;
        let displaced = out[seam];
        out.truncate(seam);
        json_escape_simd::escape_into(piece, out);
        out[seam] = displaced;
        rest = tail;
    }
}

pub(super) fn write_array<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(b'[');
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.push(b']');
}

/// Makes JSON safe for readers that split on any Unicode line break: U+2028 and U+2029 become
/// escapes, and line ends between values become spaces.
pub fn to_line(json: Vec<u8>) -> Vec<u8> {
    to_line_except(json, 0..0)
}

/// The same, without looking through a part that is known to be safe.
#[inline]
pub(crate) fn to_line_except(json: Vec<u8>, safe: Range<usize>) -> Vec<u8> {
    let suspects = |part: Range<usize>| {
        memchr::memchr3_iter(0xE2, b'\n', b'\r', &json[part.clone()]).map(move |at| part.start + at)
    };
    let suspects = || suspects(0..safe.start).chain(suspects(safe.end..json.len()));
    // Dashes, arrows and curly quotes start with the same byte, so text that has any gets an
    // exact search before it is gone through one suspect at a time.
    let holds = |text: &str| memchr::memmem::find(&json, text.as_bytes()).is_some();
    if suspects().next().is_none() || !["\n", "\r", "\u{2028}", "\u{2029}"].into_iter().any(holds) {
        return json;
    }
    let mut line = Vec::with_capacity(json.len());
    let mut copied = 0;
    for at in suspects() {
        let (replacement, width): (&[u8], _) = match json[at..] {
            [0xE2, 0x80, 0xA8, ..] => (br"\u2028", 3),
            [0xE2, 0x80, 0xA9, ..] => (br"\u2029", 3),
            [0xE2, ..] => continue,
            _ => (b" ", 1),
        };
        line.extend_from_slice(&json[copied..at]);
        line.extend_from_slice(replacement);
        copied = at + width;
    }
    line.extend_from_slice(&json[copied..]);
    line
}

/// A JSON object that is being written.
#[must_use = "an object must be closed"]
pub struct Object<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

impl<'a> Object<'a> {
    /// Starts an object at the end of `out`.
    #[inline]
    pub fn open(out: &'a mut Vec<u8>) -> Self {
        out.push(b'{');
        Self { out, empty: true }
    }

    /// Ends the object.
    #[inline]
    pub fn close(self) {
        self.out.push(b'}');
    }

    #[inline]
    fn separate(&mut self) {
        if !std::mem::take(&mut self.empty) {
            self.out.push(b',');
        }
    }

    /// Starts a member whose name needs no escapes. The caller writes its value.
    #[inline]
    pub fn key(&mut self, name: &'static str) -> &mut Vec<u8> {
        self.separate();
        self.out.push(b'"');
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(b"\":");
        self.out
    }

    /// Starts a member with any name. The caller writes its value.
    pub fn escaped_key(&mut self, name: &str) -> &mut Vec<u8> {
        self.separate();
        write_str(self.out, name);
        self.out.push(b':');
        self.out
    }

    /// Adds a member whose value is JSON text already.
    #[inline]
    pub fn raw(&mut self, name: &'static str, json: impl AsRef<[u8]>) {
        self.key(name).extend_from_slice(json.as_ref());
    }

    /// Adds a string.
    #[inline]
    pub fn str(&mut self, name: &'static str, text: &str) {
        write_str(self.key(name), text);
    }

    /// Adds a string, if there is one.
    pub fn optional_str(&mut self, name: &'static str, text: Option<&str>) {
        if let Some(text) = text {
            self.str(name, text);
        }
    }

    /// Adds bytes as a Base64 string.
    pub fn base64(&mut self, name: &'static str, data: &[u8]) {
        let out = self.key(name);
        out.push(b'"');
        let mut encoder = base64::write::EncoderWriter::new(&mut *out, &BASE64_STANDARD);
        std::io::Write::write_all(&mut encoder, data).expect("a vector takes every write");
        drop(encoder);
        out.push(b'"');
    }

    /// Adds a value whose serialization cannot fail: one of the protocol's own types.
    pub fn value(&mut self, name: &'static str, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(self.key(name), value).expect("protocol types serialize");
    }

    /// Adds such a value, if there is one.
    #[inline]
    pub fn optional(&mut self, name: &'static str, value: Option<&impl Serialize>) {
        if let Some(value) = value {
            self.value(name, value);
        }
    }

    /// Adds the members of such a value, which serializes as an object with at least one.
    pub fn flatten(&mut self, value: &impl Serialize) {
        let json = serde_json::to_vec(value).expect("protocol types serialize");
        self.separate();
        self.out.extend_from_slice(&json[1..json.len() - 1]);
    }

    /// Adds an object, whose members `write` supplies.
    #[inline]
    pub fn object(&mut self, name: &'static str, write: impl FnOnce(&mut Object<'_>)) {
        let mut inner = Object::open(self.key(name));
        write(&mut inner);
        inner.close();
    }

    /// Adds an array with one object for each item.
    #[inline]
    pub fn objects<T>(
        &mut self,
        name: &'static str,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(T, &mut Object<'_>),
    ) {
        write_array(self.key(name), items, |out, item| {
            let mut inner = Object::open(out);
            write(item, &mut inner);
            inner.close();
        });
    }
}
