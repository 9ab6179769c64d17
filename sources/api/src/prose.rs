//! A description's words, made short enough for a model.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// The text of `value` on one line, without markup, in at most `most` bytes.
pub(crate) fn tidy(value: &Value, most: usize) -> String {
    // Only known tags, as `<name>` is also how a placeholder is written.
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        let tags = "a|b|br|code|div|em|h[1-6]|i|li|ol|p|pre|small|span|strong|table|td|th|tr|ul";
        Regex::new(&format!(r"</?(?:{tags})(?: [^<>]*)?/?>|\[([^\[\]]+)\]\([^() ]+\)"))
            .expect("the pattern is valid")
    });
    let text = value.as_str().unwrap_or_default();
    let text = &text[..text.floor_char_boundary(4 * most)];
    let text = match text.contains('<') || text.contains("](") {
        true => MARKUP.replace_all(text, "$1"),
        false => text.into(),
    };
    shorten(&text.split_whitespace().collect::<Vec<_>>().join(" "), most)
}

/// The whole sentences that fit in `most` bytes, or else as much of the first as does.
pub(crate) fn shorten(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    let start = &text[..text.floor_char_boundary(most)];
    match start.rfind(". ") {
        Some(end) => start[..=end].into(),
        None => format!("{}…", start.rsplit_once(' ').map_or(start, |(words, _)| words)),
    }
}
