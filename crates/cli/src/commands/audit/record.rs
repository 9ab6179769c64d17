//! A line of the log, read in place.

use std::borrow::Cow;
use std::ops::Deref;

use memchr::memmem;
use serde::Deserialize;

/// What is shown or filtered of a record. Any word is taken, as a later version may have more.
#[derive(Deserialize)]
pub struct Record<'a> {
    pub time: &'a str,
    era: Option<&'a str>,
    #[serde(borrow)]
    pub principal: Option<Text<'a>>,
    pub tenant: Option<Text<'a>>,
    #[serde(default)]
    pub policy: Policy<'a>,
    pub method: Option<Text<'a>>,
    pub target: Option<Text<'a>>,
    pub trace_id: Option<&'a str>,
    pub task: Option<&'a str>,
    #[serde(default)]
    input_step: u32,
    pub latency_us: u64,
    pub error_class: Option<&'a str>,
    #[serde(default)]
    pub cancelled: bool,
    pub effect: &'a str,
}

#[derive(Default, Deserialize)]
pub struct Policy<'a> {
    #[serde(borrow)]
    pub rule: Option<Text<'a>>,
}

/// Someone else's text, which is copied only if it has escapes. serde copies an optional `Cow`.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// What a line turned out to hold.
pub struct Line<'a> {
    /// A record, with its JSON.
    pub record: Option<(Record<'a>, &'a str)>,
    pub is_damaged: bool,
}

impl<'a> Line<'a> {
    pub fn read(line: &'a [u8]) -> Self {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let is_json = line.starts_with(b"{");
        if is_json && let Some(record) = Record::parse(line) {
            return Self { record: Some(record), is_damaged: false };
        }
        // A writer that died in mid-line leaves the next record on the same one.
        let is_torn = is_json || line.starts_with(b"\0");
        let next = is_torn.then(|| memmem::rfind(line, br#"{"time":""#)).flatten();
        let is_other_text = || {
            str::from_utf8(line).is_ok_and(|it| !it.contains('\0') && !it.contains(r#""effect":"#))
        };
        Self {
            record: next.and_then(|start| Record::parse(&line[start..])),
            is_damaged: is_torn || !is_other_text(),
        }
    }
}

impl<'a> Record<'a> {
    fn parse(line: &'a [u8]) -> Option<(Self, &'a str)> {
        let json = str::from_utf8(line).ok()?;
        Some((serde_json::from_str(json).ok()?, json))
    }

    pub fn is_error(&self) -> bool {
        self.error_class.is_some() || matches!(self.effect, "failed" | "unknown")
    }

    pub fn has_effect(&self) -> bool {
        self.effect != "none"
    }

    /// Whether it only announces an effect, whose own record follows.
    pub fn is_announcement(&self) -> bool {
        self.effect == "started"
    }

    /// Whether its call has an earlier record, which asked a question or made a task. A legacy
    /// client answers questions within its one request.
    pub fn is_sequel(&self) -> bool {
        self.task.is_some() || (self.input_step > 0 && self.era != Some("legacy"))
    }

    /// The tool that it calls, if it calls one.
    pub fn tool(&self) -> Option<&str> {
        self.target.as_deref().filter(|_| self.method.as_deref() == Some("tools/call"))
    }
}
