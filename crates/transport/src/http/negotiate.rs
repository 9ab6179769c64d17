//! Reading a request's headers: what it carries and what it will take back.

use http::header::{self, HeaderMap};
use toolweir_protocol::headers::{Header, Headers};

pub(super) const JSON: &str = "application/json";
pub(super) const EVENTS: &str = "text/event-stream";

/// The forms of reply that a client takes.
#[derive(Clone, Copy)]
pub(super) struct Accepts {
    pub json: bool,
    pub events: bool,
}

impl Accepts {
    #[inline]
    pub fn of(headers: &HeaderMap) -> Self {
        match headers.get(header::ACCEPT) {
            // The second is what every SDK sends, and is not worth parsing each time.
            None => Self { json: true, events: true },
            Some(usual) if usual == "application/json, text/event-stream" => {
                Self { json: true, events: true }
            }
            Some(_) => Self { json: accepts(headers, JSON), events: accepts(headers, EVENTS) },
        }
    }
}

/// The most specific range that covers `media_type` decides, as RFC 9110 has it.
fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    let family = media_type.split('/').next().unwrap_or_default();
    let ranges = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let verdicts = ranges.flat_map(|list| list.split(',')).filter_map(|range| {
        let mut parts = range.split(';').map(str::trim);
        let specificity = match parts.next()? {
            "*/*" => 0,
            name if name.strip_suffix("/*").is_some_and(|it| it.eq_ignore_ascii_case(family)) => 1,
            name if name.eq_ignore_ascii_case(media_type) => 2,
            _ => return None,
        };
        let weight = parts
            .find_map(|it| it.strip_prefix(['q', 'Q'])?.strip_prefix('=')?.parse::<f32>().ok());
        Some((specificity, weight != Some(0.0)))
    });
    verdicts.max().is_some_and(|(_, accepted)| accepted)
}

/// Whether the body is JSON, or at least is not said to be anything else.
#[inline]
pub(super) fn carries_json(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_none_or(|value| {
        let media_type = value.as_bytes().split(|c| *c == b';').next().unwrap_or_default();
        media_type.trim_ascii().eq_ignore_ascii_case(JSON.as_bytes())
    })
}

/// A request's headers, for the pipeline to compare with its body.
pub(super) struct RequestHeaders(pub HeaderMap);

impl RequestHeaders {
    /// A header's value. Repeats are refused later, where they matter.
    #[inline]
    pub fn first(&self, name: &str) -> Option<&[u8]> {
        self.values(name).next()
    }

    /// There are few headers, so a scan is faster than hashing the name.
    #[inline]
    fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.0
            .iter()
            .filter(move |(key, _)| key.as_str() == name)
            .map(|(_, value)| value.as_bytes())
    }
}

impl Headers for RequestHeaders {
    fn lookup(&self, name: &str) -> Header<'_> {
        let mut values = self.values(name);
        match (values.next(), values.next()) {
            (None, _) => Header::Absent,
            (Some(value), None) => Header::Once(value),
            (Some(_), Some(_)) => Header::Repeated,
        }
    }
}
