//! OpenAPI's styles of spelling a value.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use toolweir::protocol::json::{JsonRef, JsonType};

use crate::json;
use crate::operation::{Format, Style};

const ALL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Even where reserved characters are allowed, those that part a query's fields are escaped.
const RESERVED: &AsciiSet = &{
    let (allowed, mut set, mut at) = (b":/?@!$'()*,%", ALL.union(AsciiSet::EMPTY), 0);
    while at < allowed.len() {
        (set, at) = (set.remove(allowed[at]), at + 1);
    }
    set
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Escape {
    None,
    Url,
    Reserved,
    /// As in a URL, but with `+` for a space.
    Form,
}

impl Escape {
    pub fn of(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::None => text.into(),
            Self::Url => utf8_percent_encode(text, ALL).into(),
            Self::Form => Self::Url.of(text).replace("%20", "+").into(),
            Self::Reserved => {
                escape_stray_percents(&utf8_percent_encode(text, RESERVED).to_string()).into()
            }
        }
    }
}

fn escape_stray_percents(text: &str) -> String {
    let mut runs = text.split('%');
    let first = runs.next().unwrap_or_default().to_owned();
    runs.fold(first, |all, run| {
        let is_escape =
            run.as_bytes().get(..2).is_some_and(|it| it.iter().all(u8::is_ascii_hexdigit));
        all + if is_escape { "%" } else { "%25" } + run
    })
}

/// Each value in a list or an object becomes a field that repeats all the names above it, so a
/// short argument could make a huge request.
pub(super) fn check_size(name: &str, value: JsonRef<'_>) -> Result<(), String> {
    const MOST: usize = 16 << 20;
    const A_FIELD: usize = 100;
    fn overhead(names: usize, value: JsonRef<'_>) -> usize {
        let members = value.members().map(|(name, it)| overhead(names + name.len(), it));
        let all = members.chain(value.elements().map(|it| overhead(names, it)));
        all.reduce(usize::saturating_add).unwrap_or(names + A_FIELD)
    }
    match overhead(name.len(), value) <= MOST {
        true => Ok(()),
        false => Err(format!("its fields' names would be over the limit of {MOST} bytes")),
    }
}

/// A value's items, escaped. An object's are its names and values in turn, or `name=value` with
/// `explode`.
fn items(value: JsonRef<'_>, explode: bool, escape: Escape) -> Vec<String> {
    let spelled = |it| escape.of(&json::text(it)).into_owned();
    let members = value.members().filter(|(_, it)| !it.is_null());
    match value.kind() {
        JsonType::Array => value.elements().filter(|it| !it.is_null()).map(spelled).collect(),
        JsonType::Object if explode => {
            members.map(|(name, it)| format!("{}={}", escape.of(&name), spelled(it))).collect()
        }
        JsonType::Object => {
            members.flat_map(|(name, it)| [escape.of(&name).into(), spelled(it)]).collect()
        }
        _ => vec![spelled(value)],
    }
}

/// A value as one text: all of a path's variable or a header, or what follows `name=`.
pub(super) fn text(
    name: &str,
    value: JsonRef<'_>,
    format: Format,
    escape: Escape,
) -> Result<String, String> {
    let Format { style, explode, .. } = format;
    let all = || items(value, explode, escape);
    Ok(match style {
        Style::Json => escape.of(&json::compact(value)).into(),
        Style::Label => format!(".{}", all().join(if explode { "." } else { "," })),
        Style::Matrix if explode && value.is_object() => {
            all().iter().map(|it| format!(";{it}")).collect()
        }
        Style::Matrix => {
            let (name, values) =
                (escape.of(name), if explode { all() } else { vec![all().join(",")] });
            let pair = |it: &String| {
                if it.is_empty() { format!(";{name}") } else { format!(";{name}={it}") }
            };
            values.iter().map(pair).collect()
        }
        Style::Delimited(delimiter) => {
            let (all, delimiter) = (items(value, false, Escape::None), delimiter.to_string());
            // It is escaped just as the text around it, so the API could not tell them apart.
            if value.count() > 0 && all.iter().any(|it| it.contains(&delimiter)) {
                return Err(format!("an item cannot hold {delimiter:?}, which parts the items"));
            }
            escape.of(&all.join(&delimiter)).into()
        }
        _ => all().join(","),
    })
}

/// A value as the fields of a query, a form or a cookie. The values are escaped, but not the names.
pub(super) fn pairs(
    name: &str,
    value: JsonRef<'_>,
    format: Format,
    escape: Escape,
) -> Result<Vec<(String, String)>, String> {
    let Format { style, explode, .. } = format;
    let is_list = value.kind() == JsonType::Array;
    let mut pairs = Vec::new();
    match style {
        Style::DeepObject => nested(name.into(), value, escape, &mut pairs)?,
        Style::Form | Style::Cookie if explode && value.is_object() => {
            for (name, member) in value.members().filter(|(_, it)| !it.is_null()) {
                let values = match member.kind() {
                    JsonType::Array => items(member, true, escape),
                    _ => vec![escape.of(&json::text(member)).into()],
                };
                pairs.extend(values.into_iter().map(|it| (name.to_string(), it)));
            }
        }
        Style::Form | Style::Cookie | Style::Delimited(_) if explode && is_list => {
            pairs.extend(items(value, true, escape).into_iter().map(|it| (name.into(), it)));
        }
        _ => pairs.push((name.into(), text(name, value, format, escape)?)),
    }
    Ok(pairs)
}

/// The specification stops at one level of objects. Below that, and for lists, this follows the
/// APIs that use the style: `items[0][price]=5`, and an empty value to unset something.
fn nested(
    name: String,
    value: JsonRef<'_>,
    escape: Escape,
    out: &mut Vec<(String, String)>,
) -> Result<(), String> {
    if value.count() == 0 {
        let is_nothing =
            value.is_null() || matches!(value.kind(), JsonType::Array | JsonType::Object);
        out.push((
            name,
            if is_nothing { String::new() } else { escape.of(&json::text(value)).into() },
        ));
        return Ok(());
    }
    for (key, member) in value.members() {
        if key.is_empty() || key.contains(['[', ']']) {
            return Err("a name within it cannot be empty, or hold `[` or `]`".into());
        }
        nested(format!("{name}[{key}]"), member, escape, out)?;
    }
    value
        .elements()
        .enumerate()
        .try_for_each(|(at, it)| nested(format!("{name}[{at}]"), it, escape, out))
}

pub(super) fn whole_query(value: JsonRef<'_>, as_json: bool) -> String {
    const QUERY: &AsciiSet = &RESERVED.remove(b'&').remove(b'=').remove(b'+').remove(b';');
    match as_json {
        true => Escape::Url.of(&json::compact(value)).into(),
        false => escape_stray_percents(&utf8_percent_encode(&json::text(value), QUERY).to_string()),
    }
}
