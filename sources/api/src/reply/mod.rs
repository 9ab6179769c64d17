//! From an API's reply to a tool's result. What the description promised plays no part.

mod fit;
mod headers;
mod jsonpath;
mod select;

use std::borrow::Cow;
use std::collections::BTreeMap;

use fit::{Fitter, Window};
use headers::Headers;
use mime::Mime;
use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;
pub(crate) use select::Selector;
use serde::Serialize;
use serde_json::value::RawValue;
use toolweir::protocol::json::{Document, JsonRef};
use toolweir::{Content, Limits, ResourceContents, ToolError, ToolResult, cursor};

use crate::json;
use crate::operation::Operation;
use crate::upstream::{Cut, Reply};

/// Leaves room for the levels that a result and a host put around it.
const DEEPEST: usize = 100;
const LONGEST_ERROR: usize = 4000;

pub(crate) struct Reading<'a> {
    pub source: &'a str,
    pub operation: &'a Operation,
    pub selector: Option<&'a Selector>,
    pub limits: &'a Limits,
    pub max_reply: usize,
    /// What to add to a 404.
    pub hint: Option<&'a str>,
}

/// A result's structured content.
#[derive(Default, Serialize)]
struct Shown<'a> {
    status: u16,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    headers: Headers,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_page: Option<BTreeMap<&'a str, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    note: String,
}

enum Kind {
    Json,
    /// JSON on each line, which is given as a list.
    Records,
    Text,
    Binary,
}

impl Reading<'_> {
    pub fn result(&self, mut reply: Reply) -> Result<ToolResult, ToolError> {
        let status = reply.status;
        let is_answer = status.is_success()
            || status == StatusCode::NOT_MODIFIED
            || (status == StatusCode::SEE_OTHER && !self.operation.is_read)
            || self.operation.replies.redirects.contains(&status);
        if let Cow::Owned(scrubbed) = reply.grant.secrets.scrub(&reply.body, !is_answer) {
            reply.body = scrubbed;
        }
        let media_type =
            reply.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()?.parse::<Mime>().ok());
        if !is_answer {
            return Err(self.error(&reply, media_type.as_ref()));
        }

        let headers = headers::passed_on(&reply, self.operation);
        let mut shown = Shown {
            status: status.as_u16(),
            next_page: headers::next_page(&headers, self.operation),
            headers,
            ..Shown::default()
        };
        let mut notes = Vec::from_iter(reply.cut.map(|cut| match cut {
            Cut::TooLarge => {
                format!("Only the first {} bytes were read, the limit `max_reply`.", self.max_reply)
            }
            Cut::StillStreaming => "The API was still streaming; this is what it had sent.".into(),
            Cut::BrokenOff => "The reply broke off here.".into(),
        }));
        let mut media = None;
        match kind(media_type.as_ref(), &reply.body) {
            _ if reply.body.is_empty() || status.is_redirection() => {}
            Kind::Binary => {
                let media_type =
                    media_type.as_ref().map_or("application/octet-stream", Mime::essence_str);
                (shown.content_type, shown.bytes) = (Some(media_type), Some(reply.body.len()));
                match self.media(reply, media_type) {
                    Ok(block) => media = Some(block),
                    Err(why) if self.operation.is_read => return Err(ToolError::new(why)),
                    Err(why) => notes.push(why),
                }
            }
            kind => {
                // A text is JSON if it is asked about as that, and not just read on.
                let is_asked = self.selector.is_some_and(|it| !it.is_slice());
                let kind = match kind {
                    Kind::Json if reply.cut.is_some() => Kind::Text,
                    Kind::Text if is_asked && reply.cut.is_none() => Kind::Json,
                    kind => kind,
                };
                let document =
                    document(decoded(reply.body, media_type.as_ref(), &mut notes), kind)?;
                let room =
                    self.limits.page.saturating_sub(cursor::WRAPPING + cursor::cost(&shown)?);
                shown.body = Some(self.body(document.root(), room, &mut notes)?);
            }
        }
        if !notes.is_empty() && !self.operation.is_read {
            notes.push("The call has been carried out; do not repeat it to see more.".into());
        }
        let mut result = ToolResult::structured(&Shown { note: notes.join(" "), ..shown })?;
        result.content.splice(..0, media);
        Ok(result)
    }

    /// What is selected of `body`, as far as it fits.
    fn body(
        &self,
        body: JsonRef<'_>,
        room: usize,
        notes: &mut Vec<String>,
    ) -> Result<Box<RawValue>, ToolError> {
        let is_read = self.operation.is_read;
        let selected = match self.selector.map(|it| it.select(body, room)) {
            Some(Ok(selected)) if is_read || !selected.is_empty() => Some(selected),
            Some(Err(problem)) if is_read => return Err(ToolError::new(problem)),
            // An effect's reply cannot be had again.
            Some(outcome) => {
                notes.push(outcome.err().unwrap_or("The jsonpath matches nothing.".into()));
                None
            }
            None => None,
        };
        let mut out = Vec::new();
        let mut fitter = Fitter::new(&mut out);
        match &selected {
            Some(selected) => selected.write(&mut fitter, room),
            None => fitter.write_all(body, Some("$"), Window::ALL, room),
        }
        notes.extend(fitter.note(is_read));
        Ok(RawValue::from_string(String::from_utf8(out)?)?)
    }

    fn media(&self, reply: Reply, media_type: &str) -> Result<Content, String> {
        let most = self.limits.result.saturating_sub(self.limits.page) / 4 * 3;
        if reply.cut.is_some() || reply.body.len() > most {
            let most = most.min(self.max_reply);
            return Err(format!("The reply is {media_type}, and over the limit of {most} bytes."));
        }
        let uri = format!("api://{}/{}", self.source, self.operation.identity.tool);
        Ok(match media_type.split('/').next() {
            Some("image") => Content::image(reply.body, media_type),
            Some("audio") => Content::audio(reply.body, media_type),
            _ => Content::resource(ResourceContents::blob(uri, reply.body).mime_type(media_type)),
        })
    }

    fn error(&self, reply: &Reply, media_type: Option<&Mime>) -> ToolError {
        let status = reply.status;
        let mut message = format!("The API {} answered {status}.", self.source);
        if status.is_redirection() {
            message += " The redirect was not followed: it leaves the base URL, goes round, or would change the request.";
        }
        message.extend(
            self.hint.filter(|_| status == StatusCode::NOT_FOUND).map(|it| format!(" {it}")),
        );
        for (name, value) in headers::passed_on(reply, self.operation) {
            if ["location", "retry-after"].contains(&&*name) {
                message += &format!("\n{name}: {value}");
            }
        }
        let text = match kind(media_type, &reply.body) {
            Kind::Binary if str::from_utf8(&reply.body).is_err() => {
                "[The body is not text.]".into()
            }
            _ => decoded(reply.body.clone(), media_type, &mut Vec::new()),
        };
        let (shown, rest) = text.trim().split_at(text.trim().floor_char_boundary(LONGEST_ERROR));
        message.extend((!shown.is_empty()).then(|| format!("\n{shown}")));
        message.extend((!rest.is_empty()).then_some("\n[The rest of the body is left out.]"));
        match status.is_client_error() {
            true if reply.follows_doubt => ToolError::new(message).outcome_unknown(),
            true => ToolError::new(message).without_effect(),
            false => ToolError::unavailable(message),
        }
    }
}

fn kind(media_type: Option<&Mime>, body: &[u8]) -> Kind {
    const TEXTS: [&str; 8] =
        ["xml", "yaml", "json-seq", "javascript", "urlencoded", "toml", "diff", "patch"];
    let Some(media_type) = media_type else {
        return if str::from_utf8(body).is_ok() { Kind::Json } else { Kind::Binary };
    };
    let essence = media_type.essence_str();
    let is_media = [
        "image/",
        "audio/",
        "video/",
        "application/pdf",
        "application/zip",
        "application/octet-stream",
    ];
    if essence.ends_with("ndjson")
        || essence.ends_with("jsonl")
        || media_type.get_param("stream").is_some()
    {
        Kind::Records
    } else if TEXTS.iter().any(|it| essence.ends_with(it)) {
        Kind::Text
    } else if essence.contains("json") {
        Kind::Json
    } else if is_media.iter().any(|it| essence.starts_with(it)) {
        Kind::Binary
    } else if media_type.type_() == mime::TEXT
        || media_type.get_param(mime::CHARSET).is_some() && str::from_utf8(body).is_ok()
    {
        Kind::Text
    } else {
        Kind::Binary
    }
}

fn decoded(body: Vec<u8>, media_type: Option<&Mime>, notes: &mut Vec<String>) -> String {
    let label = media_type.and_then(|it| it.get_param(mime::CHARSET));
    let encoding = label
        .and_then(|it| encoding_rs::Encoding::for_label_no_replacement(it.as_str().as_bytes()));
    let (text, encoding, is_malformed) = encoding.unwrap_or(encoding_rs::UTF_8).decode(&body);
    notes.extend(
        is_malformed
            .then(|| format!("Bytes that are not valid {} were replaced.", encoding.name())),
    );
    text.into_owned()
}

/// The body as JSON if it is that, or else as one string.
fn document(text: String, kind: Kind) -> Result<Document, ToolError> {
    let bytes = bytes::Bytes::from(text);
    let text = str::from_utf8(&bytes)?;
    let json = match kind {
        Kind::Json => Some(bytes.clone()),
        Kind::Records => Some(
            format!(
                "[{}]",
                Vec::from_iter(text.lines().filter(|it| !it.trim().is_empty())).join(",")
            )
            .into(),
        ),
        _ => None,
    };
    json.and_then(|it| Document::parse(it, DEEPEST).ok()).map_or_else(|| json::indexed(text), Ok)
}
