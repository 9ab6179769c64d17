//! What is wrong in a config file, where, and what to do about it.
//!
//! None of this runs for a config that is right, but for the look at its paths.

mod locate;
mod mask;
mod outline;
mod paths;
mod spelling;
mod structure;
mod syntax;

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
pub(super) use outline::Outline;
use serde::Serialize;

use crate::Failure;
use crate::print::inert;

/// One mistake in a config file. No field holds a secret.
#[derive(Serialize)]
pub struct Mistake {
    file: String,
    line: usize,
    /// In characters, from 1.
    column: usize,
    /// The path of keys, as in `files.docs.root`.
    key: Option<String>,
    /// The line, with whatever could be a secret masked.
    text: String,
    /// The bytes of `text` that are at fault.
    #[serde(skip)]
    marked: Range<usize>,
    message: String,
    help: Option<String>,
}

impl Mistake {
    /// The report for a person, with styles.
    pub fn render(&self) -> String {
        let Self { line, column, text, marked, .. } = self;
        let file = inert(&self.file);
        let snippet = (Snippet::source(text).path(&file).line_start(*line))
            .annotation(AnnotationKind::Primary.span(marked.clone()));
        let report = (Level::ERROR.primary_title(inert(&self.message)).element(snippet))
            .elements(self.help.iter().map(|help| Level::HELP.message(inert(help))));
        // The renderer counts columns in the masked line, and an editor in the real one.
        let [masked, real] = [text[..marked.start].chars().count() + 1, *column]
            .map(|column| format!("{file}:{line}:{column}\n"));
        Renderer::styled().render(&[report]).replacen(&masked, &real, 1)
    }
}

/// For a log: the place and the words, without the line's text.
impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, column, message, help, .. } = self;
        write!(f, "{file}: line {line}, column {column}: {message}")?;
        help.iter().try_for_each(|help| write!(f, " (help: {help})"))
    }
}

impl From<Mistake> for Failure {
    fn from(mistake: Mistake) -> Self {
        Self::Config(Box::new(mistake))
    }
}

impl Outline<'_> {
    /// Explains an error from reading the file into its types.
    pub fn explain(&self, error: &toml::de::Error) -> Mistake {
        match &self.syntax_error {
            Some(first) => self.explain_syntax(first),
            None => self.explain_structure(error),
        }
    }

    /// A mistake at these bytes of the file.
    pub fn mistake(&self, at: Range<usize>, message: String, help: Option<String>) -> Mistake {
        let at = self.text.floor_char_boundary(at.start)..self.text.ceil_char_boundary(at.end);
        let line = self.line_around(at.start);
        let (text, marked) = self.masked_line(&line, &at);
        Mistake {
            file: self.file.display().to_string(),
            line: super::file::line_after(&self.text[..at.start]),
            column: self.text[line.start..at.start].chars().count() + 1,
            key: None,
            text,
            marked,
            message,
            help,
        }
    }
}
