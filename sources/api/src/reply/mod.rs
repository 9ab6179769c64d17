//! From an API's reply to a tool's result. What the description promised plays no part.

mod fit;
mod headers;
mod jsonpath;
mod select;

use std::borrow::Cow;

use fit::{Fitter, Window, weight};
use mime::Mime;
use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;
pub(crate) use select::Selector;
use serde_json::value::RawValue;
use toolweir::protocol::json::{Document, JsonRef, Object};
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

enum Kind {
    Json,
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

        let (mut out, mut notes, mut media) = (Vec::new(), Vec::new(), None);
        let mut result = Object::open(&mut out);
        result.value("status", &status.as_u16());
        let headers = headers::passed_on(&reply, self.operation);
        result.optional("headers", Some(&headers).filter(|it| !it.is_empty()));
        result.optional("next_page", headers::next_page(&headers, self.operation).as_ref());
        notes.extend(reply.cut.map(|cut| match cut {
            Cut::TooLarge => {
                format!("Only the first {} bytes were read, the limit `max_reply`.", self.max_reply)
            }
            Cut::StillStreaming => "The API was still streaming; this is what it had sent.".into(),
        }));
        match kind(media_type.as_ref(), &reply.body) {
            _ if reply.body.is_empty() || status.is_redirection() => {}
            Kind::Binary => {
                let media_type =
                    media_type.as_ref().map_or("application/octet-stream", Mime::essence_str);
                result.str("content_type", media_type);
                result.value("bytes", &reply.body.len());
                match self.media(reply, media_type) {
                    Ok(block) => media = Some(block),
                    Err(why) if self.operation.is_read => return Err(ToolError::new(why)),
                    Err(why) => notes.push(why),
                }
            }
            kind => {
                let may_be_json =
                    reply.cut.is_none() && (matches!(kind, Kind::Json) || self.selector.is_some());
                let text = decoded(reply.body, media_type.as_ref(), &mut notes);
                let document = document(text, may_be_json)?;
                let room =
                    self.limits.page.saturating_sub(cursor::WRAPPING + weight(result.key("body")));
                self.write_body(&mut out, document.root(), room, &mut notes)?;
                return self.finish(out, notes, None);
            }
        }
        self.finish(out, notes, media)
    }

    /// Closes the object that `out` has left open.
    fn finish(
        &self,
        mut out: Vec<u8>,
        mut notes: Vec<String>,
        media: Option<Content>,
    ) -> Result<ToolResult, ToolError> {
        if !notes.is_empty() {
            if !self.operation.is_read {
                notes.push("The call has been carried out; do not repeat it to see more.".into());
            }
            out.extend(br#","note":"#);
            toolweir::protocol::json::write_str(&mut out, &notes.join(" "));
        }
        out.push(b'}');
        let mut result = ToolResult::structured(&RawValue::from_string(String::from_utf8(out)?)?)?;
        result.content.splice(..0, media);
        Ok(result)
    }

    fn write_body(
        &self,
        out: &mut Vec<u8>,
        body: JsonRef<'_>,
        room: usize,
        notes: &mut Vec<String>,
    ) -> Result<(), ToolError> {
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
        let mut fitter = Fitter::new(out);
        match &selected {
            Some(selected) => selected.write(&mut fitter, room),
            None => fitter.write_all(body, Some("$"), Window::ALL, room),
        }
        notes.extend(fitter.note(is_read));
        Ok(())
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
            if ["location", "retry-after"].contains(&name) {
                message += &format!("\n{name}: {value}");
            }
        }
        let text = match kind(media_type, &reply.body) {
            Kind::Binary => String::new(),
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
    const TEXTS: [&str; 10] = [
        "xml",
        "yaml",
        "ndjson",
        "jsonl",
        "json-seq",
        "javascript",
        "urlencoded",
        "toml",
        "diff",
        "patch",
    ];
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
    if TEXTS.iter().any(|it| essence.ends_with(it)) {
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
fn document(text: String, may_be_json: bool) -> Result<Document, ToolError> {
    let bytes = bytes::Bytes::from(text);
    let parsed = may_be_json.then(|| Document::parse(bytes.clone(), DEEPEST).ok()).flatten();
    parsed.map_or_else(|| json::indexed(str::from_utf8(&bytes)?), Ok)
}
