//! Text that is not TOML.

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::{Mistake, Outline};

pub const SMART_QUOTES: [char; 8] = ['“', '”', '„', '‘', '’', '‚', '«', '»'];
/// Spaces that TOML does not know, and marks with no width. Web pages and chats leave them behind.
const UNSEEN: [char; 7] =
    ['\u{a0}', '\u{200b}', '\u{200e}', '\u{202f}', '\u{2060}', '\u{3000}', '\u{feff}'];

impl Outline<'_> {
    /// The parser's words are its own, and quote nothing of the file.
    pub(super) fn explain_syntax(&self, error: &toml::de::Error) -> Mistake {
        let (at, message) = (error.span().unwrap_or_default(), error.message());
        if let Some(start) = self.endless_string().filter(|_| at.start >= self.text.len()) {
            let help = "end it with the same three quotes".into();
            return self.mistake(start..start + 3, "this string has no end".into(), Some(help));
        }
        let line = self.line_around(at.start);
        let culprit = self.written(&line).char_indices().find(|(offset, it)| {
            // Within a string that is well quoted, either is just text.
            (SMART_QUOTES.contains(it) || UNSEEN.contains(it)) && !self.is_text(line.start + offset)
        });
        let Some((offset, culprit)) = culprit else {
            return self.mistake(at, message.into(), Some(advice(message, self.written(&line))));
        };
        let (message, help) = match SMART_QUOTES.contains(&culprit) {
            true => (
                format!("{culprit} is a typographic quote, which TOML does not take for one"),
                r#"write " or ' in its place, and turn the editor's smart quotes off"#,
            ),
            false => (
                format!("there is an invisible character here, U+{:04X}", u32::from(culprit)),
                "delete it, or type a plain space in its place",
            ),
        };
        let start = line.start + offset;
        self.mistake(start..start + culprit.len_utf8(), message, Some(help.into()))
    }

    /// Where a multi-line string starts that runs to the end of the file.
    fn endless_string(&self) -> Option<usize> {
        let last = Source::new(self.text).lex().filter(|it| it.kind() != TokenKind::Eof).last()?;
        matches!(last.kind(), TokenKind::MlBasicString | TokenKind::MlLiteralString)
            .then(|| last.span().start())
    }

    /// Whether this byte is in a comment, or in a string that has its closing quote.
    fn is_text(&self, at: usize) -> bool {
        let token = Source::new(self.text).lex().find(|it| at < it.span().end());
        token.is_some_and(|token| {
            let written = self.written(&(token.span().start()..token.span().end()));
            token.kind() == TokenKind::Comment
                || (token.kind() != TokenKind::Atom && written.ends_with(['"', '\'']))
        })
    }
}

fn advice(message: &str, line: &str) -> String {
    let says = |words: &[&str]| words.iter().any(|it| message.contains(it));
    let key = line.split('=').next().unwrap_or_default();
    let advice = if line.contains('\\') && says(&["escape", "unicode", "basic string", "overflow"])
    {
        r#"between " and ", a backslash starts an escape; write a Windows path with /, or between ' and '"#
    } else if line.starts_with("```") {
        "delete the lines of Markdown around the config"
    } else if says(&["carriage return"]) {
        "save the file with LF or CRLF line ends"
    } else if says(&["duplicate key", "cannot extend"]) {
        "this was set further up; a key or a table may be written only once"
    } else if line.contains("${") && !line.contains(['"', '\'']) {
        r#"a variable goes within quotes, as in "${NAME}""#
    } else if key.contains(':') || line.trim_start().starts_with('{') {
        r#"this is TOML, not JSON or YAML: write key = "value""#
    } else if says(&["basic string", "literal string"]) && line.contains(['"', '\'']) {
        "a string starts and ends with the same quote, on one line"
    } else if says(&["array", "inline table"]) {
        "look for a missing comma, quote or bracket, here or just above"
    } else {
        r#"a line is a [table], a # comment or key = value, with text in quotes as in "30s""#
    };
    advice.into()
}
