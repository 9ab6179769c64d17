//! Writing one value as JSON, so that no reader rounds it.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use toolweir::protocol::json::Document;
pub(crate) use toolweir::protocol::json::write_str as text;

/// The largest integer that JavaScript tells from its neighbours.
const SAFE: u64 = (1 << 53) - 1;

/// Levels in a JSON value. With a result around it, it must stay within what clients parse.
const DEEPEST: usize = 48;

/// A server checks the text that it sends, so this only borrows, and by the faster check.
#[cfg(any(feature = "mysql", feature = "postgres"))]
#[inline]
pub(crate) fn decoded(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}

pub(crate) fn null(out: &mut Vec<u8>) {
    out.extend_from_slice(b"null");
}

#[inline]
pub(crate) fn integer(out: &mut Vec<u8>, number: impl Into<i128>) {
    let number = number.into();
    match i64::try_from(number).ok().filter(|it| it.unsigned_abs() <= SAFE) {
        Some(safe) => out.extend_from_slice(itoa::Buffer::new().format(safe).as_bytes()),
        None => text(out, itoa::Buffer::new().format(number)),
    }
}

/// The shortest digits that give the number back, or the name of one that has none.
pub(crate) fn float<F: Into<f64> + serde::Serialize + Copy>(out: &mut Vec<u8>, number: F) {
    match number.into() {
        f64::INFINITY => text(out, "Infinity"),
        f64::NEG_INFINITY => text(out, "-Infinity"),
        wide if wide.is_nan() => text(out, "NaN"),
        _ => serde_json::to_writer(out, &number).expect("a vector takes every write"),
    }
}

/// A number that the database has spelled as JSON does.
pub(crate) fn number(out: &mut Vec<u8>, digits: &str) {
    match survives_as_double(digits) {
        true => out.extend_from_slice(digits.as_bytes()),
        false => text(out, digits),
    }
}

pub(crate) fn binary(out: &mut Vec<u8>, bytes: &[u8]) {
    text(out, &BASE64_STANDARD.encode(bytes));
}

/// Whether a reader that parses this JSON number as a double would print the same value.
pub(crate) fn survives_as_double(digits: &str) -> bool {
    if digits.len() <= 15 && !digits.contains(['e', 'E']) {
        return true;
    }
    if !digits.contains(['.', 'e', 'E']) {
        return digits.parse::<i64>().is_ok_and(|it| it.unsigned_abs() <= SAFE);
    }
    let significant = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    digits.parse::<f64>().is_ok_and(|it| significant(&format!("{it:e}")) == significant(digits))
}

/// A JSON value as itself, without its spaces, and with a string for each number that would be
/// rounded. One that readers would refuse is given as its text.
pub(crate) fn json(out: &mut Vec<u8>, json: &str) {
    let (start, mut rest) = (out.len(), json);
    while let Some(first) = rest.chars().next() {
        let (token, after) = rest.split_at(match first {
            '"' => end_of_string(rest),
            '-' | '0'..='9' => rest
                .find(|c| !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'))
                .unwrap_or(rest.len()),
            other => other.len_utf8(),
        });
        match first {
            '-' | '0'..='9' => number(out, token),
            ' ' | '\t' | '\n' | '\r' => {}
            _ => out.extend_from_slice(token.as_bytes()),
        }
        rest = after;
    }
    if Document::parse(out[start..].to_vec().into(), DEEPEST).is_err() {
        out.truncate(start);
        text(out, json);
    }
}

/// The length of the string in double quotes at the start of `text`, in which `\` escapes.
pub(crate) fn end_of_string(text: &str) -> usize {
    let mut is_escaped = true;
    let closing = text.bytes().position(|byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    });
    closing.map_or(text.len(), |at| at + 1)
}
