//! A note.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fold::fold;

// Doc comments here would become part of four tools' output schemas.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Note {
    pub id: String,
    pub title: String,
    pub body: String,
    pub tags: Vec<String>,
    pub version: u64,
    pub created_at: String,
    pub updated_at: String,
}

pub(crate) const URI_PREFIX: &str = "notes://";

impl Note {
    pub fn uri(&self) -> String {
        format!("{URI_PREFIX}{}", self.id)
    }

    /// What search looks through. Folding leaves no control character, so no word can match
    /// across two fields, or pass for a tag.
    pub fn search_text(&self) -> String {
        let tags: String = self.tags.iter().map(|tag| tag_needle(tag)).collect();
        format!("{}\n{}\n{tags}", fold(&self.title), fold(&self.body))
    }
}

/// How far through the body, from 0 to 1, one of the needles first appears in a search text.
pub(crate) fn first_match(search_text: &[u8], needles: &[String]) -> Option<f64> {
    let body = search_text.split(|byte| *byte == b'\n').nth(1)?;
    let found = needles.iter().filter_map(|needle| memchr::memmem::find(body, needle.as_bytes()));
    Some(found.min()? as f64 / body.len() as f64)
}

/// What the search text of each note with this tag contains.
pub(crate) fn tag_needle(tag: &str) -> String {
    format!("\u{2}{}\u{3}", fold(tag).trim())
}

pub(crate) fn now() -> String {
    humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string()
}
