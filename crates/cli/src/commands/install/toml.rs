//! Editing TOML so that the rest of it stays as it was.

use serde_json::Value;
use toml_edit::visit_mut::{VisitMut, visit_table_mut};
use toml_edit::{DocumentMut, InlineTable, Item, RawString, Table, TableLike, TomlError};

use super::settings::{Document, splice};

pub struct Toml {
    document: DocumentMut,
    /// As it was read, with an end to its last line.
    old: String,
    /// The same as the library writes it, which gathers dotted keys and spells each key in one way.
    rewritten: String,
}

impl Toml {
    /// No error quotes the text, which holds other servers' secrets.
    pub fn parse(text: &str) -> Result<Self, String> {
        let document: DocumentMut = text.parse().map_err(|error: TomlError| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.map(|it| format!("line {}: ", it.split('\n').count()));
            format!("{}{}", line.unwrap_or_default(), error.message())
        })?;
        let old = text.split_terminator('\n').flat_map(|it| [it, "\n"]).collect();
        Ok(Self { rewritten: document.to_string(), document, old })
    }

    /// A table for the end of the file, below any comments that are there.
    fn last_table(&mut self) -> Table {
        let (text, mut table) = (self.document.to_string(), Table::new());
        let gap = if text.is_empty() || text.ends_with("\n\n") { "" } else { "\n" };
        table.decor_mut().set_prefix(format!("{}{gap}", raw(Some(self.document.trailing()))));
        table.set_position(Some(isize::MAX));
        self.document.set_trailing("");
        table
    }

    /// Puts text before the first header from `position` on, or else at the end.
    fn put_back(&mut self, position: isize, text: &str) {
        let mut next = None;
        each_header(self.document.as_item_mut(), |at, _| {
            next = next.into_iter().chain((at > position).then_some(at)).min();
        });
        each_header(self.document.as_item_mut(), |at, table| {
            if Some(at) == next {
                let prefix = format!("{text}{}", raw(table.decor().prefix()));
                table.decor_mut().set_prefix(prefix);
            }
        });
        if next.is_none() {
            self.document.set_trailing(format!("{text}{}", raw(Some(self.document.trailing()))));
        }
    }
}

impl Document for Toml {
    fn get(&self, keys: &[&str]) -> Option<Value> {
        let all = values(&self.document.to_string())?;
        keys.iter().try_fold(&all, |it, key| it.get(key)).cloned()
    }

    fn set(&mut self, keys: &[&str], value: &Value) -> Option<()> {
        let (key, above) = keys.split_last()?;
        // The servers have no header, each of them has one, and what it holds is written inline.
        if let [servers, name, ..] = *above
            && self.document.get(servers).is_none_or(|it| it.is_table() && it.get(name).is_none())
        {
            let (entry, mut implicit) = (self.last_table(), Table::new());
            implicit.set_implicit(true);
            self.document
                .entry(servers)
                .or_insert(implicit.into())
                .as_table_mut()?
                .insert(name, entry.into());
        }
        let mut table: &mut dyn TableLike = self.document.as_table_mut();
        for key in above {
            table = table.entry(key).or_insert(InlineTable::new().into()).as_table_like_mut()?;
        }
        let mut new = input(value)?;
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            None => drop(table.insert(key, new.into())),
        }
        Some(())
    }

    fn remove(&mut self, keys: &[&str]) {
        let Some((key, above)) = keys.split_last() else { return };
        let table = above.iter().try_fold(self.document.as_item_mut(), |it, key| it.get_mut(key));
        let Some(mut removed) = table.and_then(|it| it.as_table_like_mut()?.remove(key)) else {
            return;
        };
        // The parser gives a header the comments above it, which may well be about something else.
        let mut comments = Vec::new();
        each_header(&mut removed, |at, table| {
            comments.push((at, raw(table.decor().prefix()).trim_end().to_owned()));
        });
        comments.sort();
        for (at, text) in comments.iter().rev().filter(|(_, text)| !text.is_empty()) {
            self.put_back(*at, &format!("{text}\n"));
        }
    }

    fn text(&self) -> String {
        let new = self.document.to_string();
        let spliced = splice(&self.old, &self.rewritten, &new).concat();
        if values(&spliced).is_some_and(|it| Some(it) == values(&new)) { spliced } else { new }
    }
}

fn each_header(item: &mut Item, visit: impl FnMut(isize, &mut Table)) {
    struct Headers<F>(F);

    impl<F: FnMut(isize, &mut Table)> VisitMut for Headers<F> {
        fn visit_table_mut(&mut self, table: &mut Table) {
            if let Some(at) = table.position().filter(|_| !table.is_implicit()) {
                self.0(at, table);
            }
            visit_table_mut(self, table);
        }
    }
    Headers(visit).visit_item_mut(item);
}

fn values(text: &str) -> Option<Value> {
    ::toml::from_str(text).ok()
}

fn raw(text: Option<&RawString>) -> &str {
    text.and_then(RawString::as_str).unwrap_or_default()
}

fn input(value: &Value) -> Option<toml_edit::Value> {
    match value {
        Value::Array(all) => all.iter().map(input).collect(),
        _ => value.as_str().map(Into::into),
    }
}
