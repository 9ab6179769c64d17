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

/// What the search text of each note with this tag contains.
pub(crate) fn tag_needle(tag: &str) -> String {
    format!("\u{2}{}\u{3}", fold(tag).trim())
}

pub(crate) fn now() -> String {
    humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string()
}
