//! Taking a credential out of what an API sends back.

use std::borrow::Cow;
use std::fmt::Write;

use regex::bytes::{NoExpand, Regex, RegexBuilder};

const REDACTED: &[u8] = b"[redacted]";
/// A shorter secret could well be an ordinary word of a reply, so it is sought in errors alone.
const DISTINCTIVE: usize = 8;
const SHORTEST: usize = 3;

pub(crate) struct Secrets {
    distinctive: Option<Regex>,
    all: Option<Regex>,
}

impl Secrets {
    pub fn new(mut secrets: Vec<String>) -> Result<Self, String> {
        // Of two that overlap, the longer must win.
        secrets.sort_by_key(|it| std::cmp::Reverse(it.len()));
        let pattern = |shortest| {
            let long = secrets.iter().filter(|it| it.len() >= shortest);
            let pattern = Vec::from_iter(long.map(|it| any_spelling(it))).join("|");
            let built = || RegexBuilder::new(&pattern).size_limit(256 << 20).build();
            (!pattern.is_empty())
                .then(built)
                .transpose()
                .map_err(|_| "a secret is too long".to_owned())
        };
        let distinctive = pattern(DISTINCTIVE)?;
        let has_short = secrets.iter().any(|it| (SHORTEST..DISTINCTIVE).contains(&it.len()));
        Ok(Self {
            all: if has_short { pattern(SHORTEST)? } else { distinctive.clone() },
            distinctive,
        })
    }

    pub fn scrub<'b>(&self, bytes: &'b [u8], is_error: bool) -> Cow<'b, [u8]> {
        let pattern = if is_error { &self.all } else { &self.distinctive };
        pattern.as_ref().map_or(bytes.into(), |it| it.replace_all(bytes, NoExpand(REDACTED)))
    }
}

/// A pattern for `secret` as itself, or escaped for a URL, for JSON or for HTML.
fn any_spelling(secret: &str) -> String {
    let mut pattern = String::new();
    for character in secret.chars() {
        let (code, literal) = (u32::from(character), regex::escape(&character.to_string()));
        if character.is_ascii_alphanumeric() {
            pattern.push(character);
            continue;
        }
        let bytes = character.to_string().into_bytes();
        let in_url = String::from_iter(bytes.iter().map(|it| format!("%(?:25)?{it:02x}")));
        let plus = if character == ' ' { r"|\+" } else { "" };
        let _ = write!(
            pattern,
            r"(?:(?i-u:{in_url}|\\u{code:04x}|&#x{code:x};)|&#{code};|&(?:amp|lt|gt|quot|apos);|\\?{literal}{plus})"
        );
    }
    pattern
}
