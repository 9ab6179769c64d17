//! What a description says of an operation's replies. None of it is ever enforced.

use foldhash::HashMap;
use reqwest::StatusCode;
use reqwest::header::{HeaderName, HeaderValue};
use serde_json::Value;

use super::{Description, Reader, elements, essence, members, strings};
use crate::operation::Replies;
use crate::{prose, schema};

const LONGEST_OUTLINE: usize = 1000;
/// An object with no more members than this is taken for a wrapper, and looked into.
const WRAPPER: usize = 8;

/// The outlines that have been written, by schema and depth.
#[derive(Default)]
pub(super) struct Outlines(HashMap<(*const Value, usize), String>);

impl<'d> Reader<'d> {
    pub(super) fn replies(&mut self, operation: &'d Value) -> Replies {
        let description = self.description;
        let produces = operation.get("produces").unwrap_or(&description.root["produces"]);
        let (mut replies, mut media_types) =
            (Replies::default(), Vec::from_iter(strings(produces)));
        for (status, response) in members(&operation["responses"]) {
            let code = StatusCode::from_bytes(status.as_bytes()).ok();
            // One that has moved for good is no answer.
            let is_answer =
                |it: &StatusCode| it.is_redirection() && ![301, 308].contains(&it.as_u16());
            replies.redirects.extend(code.filter(is_answer));
            let Some(response) =
                description.follow(response).ok().filter(|_| status.starts_with('2'))
            else {
                continue;
            };
            let headers = members(&response["headers"]);
            replies.headers.extend(headers.filter_map(|(name, _)| HeaderName::try_from(name).ok()));
            media_types.extend(members(&response["content"]).map(|(it, _)| it.as_str()));
            let json = members(&response["content"]).find(|(it, _)| essence(it).ends_with("json"));
            if replies.outline.is_empty() {
                let schema = &json.map_or(response, |(_, media)| media)["schema"];
                replies.outline = self.outlines.of(description, schema, 0);
            }
        }
        media_types.retain(|it| !it.contains('*') && HeaderValue::try_from(*it).is_ok());
        media_types
            .sort_by_key(|it| (*it != "application/json", !essence(it).ends_with("json"), *it));
        media_types.dedup();
        // Beside JSON, these say the same in a form that is harder to read.
        let is_restated = |it: &str| {
            ["xml", "yaml", "protobuf", "cbor", "text/json"]
                .iter()
                .any(|end| essence(it).ends_with(end))
        };
        let has_json = media_types.first() == Some(&"application/json");
        media_types.retain(|it| !(has_json && is_restated(it)));
        replies.media_types = media_types.into_iter().map(String::from).collect();
        replies
    }
}

impl Outlines {
    /// The names in a schema, as in `{data: [{id, name}], next}`. Empty if it has none.
    fn of(&mut self, description: &Description, node: &Value, depth: usize) -> String {
        let Some(node) = description.follow(node).ok().filter(|_| depth < 4) else {
            return String::new();
        };
        if let Some(known) = self.0.get(&(std::ptr::from_ref(node), depth)) {
            return known.clone();
        }
        let parts = schema::parts(description, node).unwrap_or_default();
        let mut properties = Vec::from_iter(parts.iter().flat_map(|it| members(&it["properties"])));
        properties.sort_by_key(|(name, _)| *name);
        properties.dedup_by_key(|(name, _)| *name);
        let outline = if let Some(items) = parts.iter().find_map(|it| it.get("items")) {
            format!("[{}]", self.of(description, items, depth + 1))
        } else if properties.is_empty() {
            let first = elements(&node["oneOf"]).chain(elements(&node["anyOf"])).next();
            first.map(|it| self.of(description, it, depth + 1)).unwrap_or_default()
        } else {
            let looks_in = depth == 0 && properties.len() <= WRAPPER;
            let member = |(name, schema): &(&String, &Value)| {
                let inner = looks_in.then(|| self.of(description, schema, depth + 1));
                inner
                    .filter(|it| !it.is_empty())
                    .map_or(name.to_string(), |it| format!("{name}: {it}"))
            };
            let names = Vec::from_iter(properties.iter().map(member)).join(", ");
            format!(
                "{{{}}}",
                prose::shorten(
                    &names,
                    if looks_in { 2 * LONGEST_OUTLINE } else { LONGEST_OUTLINE }
                )
            )
        };
        self.0.insert((std::ptr::from_ref(node), depth), outline.clone());
        outline
    }
}
