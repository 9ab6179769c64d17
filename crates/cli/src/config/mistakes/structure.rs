//! TOML that is not a config: unknown and missing keys, wrong types and bad values.
//!
//! serde's messages quote the input, so only what they say was expected is passed on.

use super::mask::{MASK, is_words};
use super::outline::{Entry, Kind, Outline, Step, shape_at};
use super::{Mistake, spelling};
use crate::config::schema::Shape;
use crate::config::variables::unset_variable;

impl Outline<'_> {
    pub(super) fn explain_structure(&self, error: &toml::de::Error) -> Mistake {
        let (at, said) = (error.span().unwrap_or_default(), error.message());
        let there = self.entries.iter().filter(|it| it.key == at || it.value == at);
        let Some(entry) = there.max_by_key(|it| it.path.len()) else {
            return self.mistake(at, "this is not valid here".into(), None);
        };
        let mut outer = (1..=entry.path.len()).filter_map(|it| self.get(&entry.path[..it]));
        if let Some(mistake) = outer.find_map(|it| self.wrong_header(it)) {
            mistake
        } else if said.starts_with("unknown field") {
            self.unknown_key(entry)
        } else if let Some(key) = said.strip_prefix("missing field ") {
            self.missing_key(entry, key.trim_matches('`'))
        } else if said.starts_with("invalid ") || said.starts_with("unknown variant") {
            self.wrong_type(
                entry,
                said.rsplit_once(", expected ").map_or("another value", |it| it.1),
            )
        } else if let Some(name) = unset_variable(said) {
            self.unset(entry, name)
        } else {
            self.in_value(entry, format!("{}: {said}", self.shown_path(&entry.path)), None)
        }
    }

    /// A header with the wrong brackets or without its name, which makes all below it look wrong.
    fn wrong_header(&self, entry: &Entry) -> Option<Mistake> {
        let (shape, path) = (shape_at(&entry.path)?, self.shown_path(&entry.path));
        let mut inner = self.below(&entry.path).filter(|it| it.path.len() == entry.path.len() + 1);
        let named = shape.named().filter(|it| it.is("object"));
        let header = format!("[{path}{}]", if named.is_some() { ".NAME" } else { "" });
        let (problem, help) = match entry.kind {
            Kind::Table if shape.item().is_some_and(|it| it.is("object")) => {
                ("is a list of tables", format!("write [[{path}]] above each"))
            }
            Kind::List if shape.is("object") && inner.any(|it| it.kind == Kind::Table) => {
                ("is a table, not a list of tables", format!("write {header}"))
            }
            Kind::Table => {
                let is_setting = |it: &Entry| named.is_some_and(|of| of.key(it.name()).is_some());
                inner.find(|it| it.kind != Kind::Table && is_setting(it))?;
                ("needs a name", format!("write {header}, with a name of your choice"))
            }
            _ => return None,
        };
        Some(self.in_key(entry, format!("`{path}` {problem}"), help))
    }

    fn unknown_key(&self, entry: &Entry) -> Mistake {
        let (key, table) = (entry.name(), entry.table());
        let noun = if entry.kind == Kind::Table { "table" } else { "key" };
        let mut message =
            format!("unknown {noun} `{}`", if self.shows_key(key) { key } else { MASK });
        if !table.is_empty() {
            message += &format!(" in {}", self.shown_path(table));
        }
        let help = spelling::advice(key, shape_at(table).unwrap_or(Shape::of_config()));
        self.in_key(entry, message, help)
    }

    fn missing_key(&self, table: &Entry, key: &str) -> Mistake {
        let path = [&table.path[..], &[Step::Key(key.into())]].concat();
        let about = shape_at(&path).and_then(Shape::description).unwrap_or_default();
        let message = format!("missing key `{key}` in {}", self.shown_path(&table.path));
        self.in_value(table, message, Some(format!("add `{key}`. {about}")))
    }

    fn wrong_type(&self, entry: &Entry, expected: &str) -> Mistake {
        let shape = shape_at(&entry.path);
        let is = |json_type| shape.is_some_and(|it| it.is(json_type));
        let expected = match shape.map(Shape::range).unwrap_or_default() {
            _ if is("boolean") => "true or false".into(),
            _ if is("array") => "a list".into(),
            _ if is("object") && !expected.starts_with("a table") => "a table".into(),
            (Some(least), Some(most)) if is("integer") => {
                format!("a whole number from {least} to {most}")
            }
            (least, _) if is("integer") => format!("a whole number from {}", least.unwrap_or(0)),
            _ => expected.to_owned(),
        };
        let choice = (entry.text().zip(shape))
            .and_then(|(text, shape)| spelling::nearest(text, shape.choices()));
        let help = match &entry.kind {
            Kind::Text(_) if choice.is_some() => choice.map(|it| format!("did you mean \"{it}\"?")),
            Kind::Text(_) if is("boolean") || is("integer") => {
                Some("write it without quotes; it cannot come from a variable".into())
            }
            Kind::Text(_) if is("array") && entry.name() == "argv" => {
                Some(r#"no shell splits it, so list each word, as in ["make", "lint"]"#.into())
            }
            Kind::Text(_) if is("array") => Some("put it between [ and ]".into()),
            Kind::Switch | Kind::Number | Kind::Date if is("string") => {
                Some("put it in quotes".into())
            }
            _ => None,
        };
        let found = match entry.kind {
            Kind::Text(_) if is("string") => "",
            Kind::Number if is("integer") => "",
            Kind::Text(_) => ", found a string",
            Kind::Number => ", found a number",
            Kind::Switch => ", found a boolean",
            Kind::Date => ", found a date",
            Kind::List => ", found a list",
            Kind::Table => ", found a table",
        };
        let message = format!("{}: expected {expected}{found}", self.shown_path(&entry.path));
        self.in_value(entry, message, help)
    }

    fn unset(&self, entry: &Entry, name: &str) -> Mistake {
        let reads_it =
            |it: &&Entry| it.text().is_some_and(|it| it.contains("${") && it.contains(name));
        let entry = self.below(&entry.path).find(reads_it).unwrap_or(entry);
        let (name, help) = match is_words(name) {
            true => {
                (name, "export it, or add it to a file that `server.env_file` or --env-file names")
            }
            false => (MASK, "`${…}` takes the name of a variable that is set, and not its value"),
        };
        let path = self.shown_path(&entry.path);
        let message = format!("{path}: the environment variable {name} is not set");
        self.in_value(entry, message, Some(help.into()))
    }
}
