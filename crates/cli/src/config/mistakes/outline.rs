//! A config file as a flat list of its keys and values, each with its place.

use std::ops::Range;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Mistake;
use crate::config::schema::Shape;
use crate::config::values::Text;
use crate::config::variables::{self, Variables};

/// The tables whose own tables are sources.
pub const SOURCE_KINDS: [&str; 6] = ["api", "commands", "files", "prompts", "skills", "sql"];

pub struct Outline<'t> {
    pub(super) file: &'t Path,
    pub(super) text: &'t str,
    /// In the order of the file. After a syntax error they are the parser's best guess.
    pub(super) entries: Vec<Entry>,
    pub(super) syntax_error: Option<toml::de::Error>,
}

/// A key with its value, or an item of a list.
pub(super) struct Entry {
    pub path: Vec<Step>,
    /// Where the key first appears. For an item, it is the same as `value`.
    pub key: Range<usize>,
    /// For a table with a header, this is the header.
    pub value: Range<usize>,
    pub kind: Kind,
}

#[derive(Clone, PartialEq)]
pub(super) enum Step {
    Key(String),
    Item(usize),
}

#[derive(PartialEq)]
pub(super) enum Kind {
    Table,
    List,
    /// With its variables read, if they are all set.
    Text(String),
    Switch,
    Number,
    Date,
}

impl<'t> Outline<'t> {
    pub fn new(file: &'t Path, text: &'t str, variables: &Variables) -> Self {
        let (root, errors) = DeTable::parse_recoverable(text);
        let start = |error: &toml::de::Error| error.span().map_or(usize::MAX, |it| it.start);
        let syntax_error = errors.into_iter().min_by_key(start);
        let mut outline = Self { file, text, entries: Vec::new(), syntax_error };
        variables::with(variables.clone(), || outline.add_table(&[], root.get_ref()));
        outline.entries.sort_by_key(|it| it.key.start);
        outline
    }

    fn add_table(&mut self, path: &[Step], table: &DeTable<'_>) {
        for (key, value) in table {
            self.add([path, &[Step::Key(key.get_ref().to_string())]].concat(), key.span(), value);
        }
    }

    fn add(&mut self, path: Vec<Step>, key: Range<usize>, value: &Spanned<DeValue<'_>>) {
        let kind = match value.get_ref() {
            DeValue::Table(table) => {
                self.add_table(&path, table);
                Kind::Table
            }
            DeValue::Array(items) => {
                for (at, item) in items.iter().enumerate() {
                    self.add([&path[..], &[Step::Item(at)]].concat(), item.span(), item);
                }
                Kind::List
            }
            DeValue::String(text) => Kind::Text(
                Text::try_from(text.to_string()).map_or_else(|_| text.to_string(), |it| it.0),
            ),
            DeValue::Boolean(_) => Kind::Switch,
            DeValue::Integer(_) | DeValue::Float(_) => Kind::Number,
            DeValue::Datetime(_) => Kind::Date,
        };
        self.entries.push(Entry { path, key, value: value.span(), kind });
    }

    pub(super) fn get(&self, path: &[Step]) -> Option<&Entry> {
        self.entries.iter().find(|it| it.path == path)
    }

    /// The entry with this path of keys, as in `server.name`.
    pub(super) fn find(&self, dotted: &str) -> Option<&Entry> {
        self.get(&Vec::from_iter(dotted.split('.').map(|it| Step::Key(it.into()))))
    }

    /// All that is within `path`, however deep.
    pub(super) fn below<'s>(
        &'s self,
        path: &[Step],
    ) -> impl DoubleEndedIterator<Item = &'s Entry> + Clone {
        self.entries.iter().filter(|it| it.path.len() > path.len() && it.path.starts_with(path))
    }

    /// The line that holds this byte, without its end.
    pub(super) fn line_around(&self, at: usize) -> Range<usize> {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(at));
        let start = before.rfind('\n').map_or(0, |it| it + 1);
        start..before.len() + after.find('\n').unwrap_or(after.len())
    }

    pub(super) fn written(&self, span: &Range<usize>) -> &'t str {
        self.text.get(span.clone()).unwrap_or_default()
    }

    /// A mistake in an entry's value. Without other help, it has what the schema says of the key.
    pub(super) fn in_value(&self, entry: &Entry, message: String, help: Option<String>) -> Mistake {
        let about =
            || Some(format!("`{}`: {}", entry.name(), entry.shape_of_key()?.description()?));
        let help = help.or_else(|| about().filter(|_| entry.kind != Kind::Table));
        let mistake = self.mistake(entry.value.clone(), message, help);
        Mistake { key: Some(self.shown_path(&entry.path)), ..mistake }
    }

    pub(super) fn in_key(&self, entry: &Entry, message: String, help: String) -> Mistake {
        let mistake = self.mistake(entry.key.clone(), message, Some(help));
        Mistake { key: Some(self.shown_path(&entry.path)), ..mistake }
    }
}

impl Step {
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            Self::Item(_) => None,
        }
    }
}

impl Entry {
    /// Its key, or that of the list that it is in.
    pub fn name(&self) -> &str {
        self.path.iter().rev().find_map(Step::key).unwrap_or_default()
    }

    /// The path of the table that has that key.
    pub fn table(&self) -> &[Step] {
        &self.path[..self.path.iter().rposition(|it| it.key().is_some()).unwrap_or_default()]
    }

    /// The key at the top of the file that it is under.
    pub fn top(&self) -> &str {
        self.path.first().and_then(Step::key).unwrap_or_default()
    }

    pub fn is_item(&self) -> bool {
        matches!(self.path.last(), Some(Step::Item(_)))
    }

    pub fn is_source(&self) -> bool {
        self.path.len() == 2 && self.kind == Kind::Table && SOURCE_KINDS.contains(&self.top())
    }

    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The shape of its key, if that is one of the config's own and not a name that the user chose.
    pub fn shape_of_key(&self) -> Option<Shape> {
        shape_at(self.table())?.key(self.name())
    }
}

pub(super) fn shape_at(path: &[Step]) -> Option<Shape> {
    path.iter().try_fold(Shape::of_config(), |shape, step| match step {
        Step::Key(key) => shape.key(key).or(shape.named()),
        Step::Item(_) => shape.item(),
    })
}
