//! The servers in a host's settings, whatever their format.

use serde_json::{Map, Value};

use super::entry::Entry;
use super::hosts::{Format, Host};
use super::json::{Dialect, Json};
use super::toml::Toml;

const BOM: &str = "\u{feff}";

/// A file's contents, each part of which is named by the keys that lead to it.
pub trait Document {
    fn get(&self, keys: &[&str]) -> Option<Value>;
    /// Takes a string or a list of them. It fails if something on the way holds no keys.
    fn set(&mut self, keys: &[&str], value: &Value) -> Option<()>;
    fn remove(&mut self, keys: &[&str]);
    fn text(&self) -> String;
}

pub struct Settings<'a> {
    host: Host,
    /// As it was read.
    old: &'a str,
    document: Box<dyn Document>,
    /// The keys that lead to the servers.
    keys: Vec<&'a str>,
    is_changed: bool,
}

impl<'a> Settings<'a> {
    pub fn parse(host: Host, old: &'a str, keys: &'a [String]) -> Result<Self, String> {
        let text = old.trim_start_matches(BOM).replace("\r\n", "\n");
        let document: Box<dyn Document> = match host.format() {
            Format::Json(_) => Box::new(Json::parse(&text, Dialect::WIDEST)?),
            Format::Toml => Box::new(Toml::parse(&text)?),
        };
        let keys = keys.iter().map(String::as_str).collect();
        Ok(Self { host, old, document, keys, is_changed: false })
    }

    /// Why the host will not read it, where that is for something which can be edited around.
    pub fn objection(&self) -> Option<String> {
        let Format::Json(dialect) = self.host.format() else { return None };
        match self.old.starts_with(BOM) && !dialect.bom {
            true => Some("it starts with a byte order mark".into()),
            false => Json::parse(self.old.trim_start_matches(BOM), dialect).err(),
        }
    }

    pub fn servers(&self) -> Map<String, Value> {
        match self.document.get(&self.keys) {
            Some(Value::Object(servers)) => servers,
            _ => Map::new(),
        }
    }

    /// Leaves alone the keys that `entry` does not have, and those that are right already.
    pub fn put(&mut self, name: &str, entry: &Entry) -> Result<(), String> {
        for (inner, value) in entry.fields(self.host) {
            let keys = [&self.keys[..], &[name], &inner].concat();
            if self.document.get(&keys).as_ref() != Some(&value) {
                self.document.set(&keys, &value).ok_or_else(|| self.misshapen(&keys))?;
                self.is_changed = true;
            }
        }
        Ok(())
    }

    fn misshapen(&self, keys: &[&str]) -> String {
        let is_wrong = |keys: &&[&str]| self.document.get(keys).is_some_and(|it| !it.is_object());
        let wrong = (1..keys.len()).map(|length| &keys[..length]).find(is_wrong).unwrap_or(keys);
        format!("{} must hold names and their values", wrong.join("."))
    }

    pub fn remove(&mut self, name: &str) {
        self.document.remove(&[&self.keys[..], &[name]].concat());
        self.is_changed = true;
    }

    /// The new text, unless it is the same. It has the old one's byte order mark and line ends.
    pub fn changed(&self) -> Option<String> {
        let old = self.old.trim_start_matches(BOM);
        let bom = self.old.strip_suffix(old).unwrap_or_default();
        self.is_changed.then(|| format!("{bom}{}", with_line_ends(old, &self.document.text())))
    }
}

/// The lines before and after a change keep their own ends, and the others get that of the line there.
fn with_line_ends(old: &str, new: &str) -> String {
    let [before, changed, after] = splice(old, &old.replace("\r\n", "\n"), new);
    let there = old[before.len()..].find('\n').map_or(&*before, |at| &old[..=before.len() + at]);
    let end = if there.ends_with("\r\n") { "\r\n" } else { "\n" };
    [before, changed.replace('\n', end), after].concat()
}

/// The lines in which `new` differs from `base`, between the lines of `old` that are around that place.
/// `base` is `old` in another spelling, with as many lines.
pub fn splice(old: &str, base: &str, new: &str) -> [String; 3] {
    let [old, base, new] = [old, base, new].map(|it| Vec::from_iter(it.split_inclusive('\n')));
    let shorter = old.len().min(base.len()).min(new.len());
    let before = base.iter().zip(&new).take(shorter).take_while(|(a, b)| a == b).count();
    let ends = base.iter().rev().zip(new.iter().rev()).take(shorter - before);
    let after = ends.take_while(|(a, b)| a == b).count();
    [&old[..before], &new[before..new.len() - after], &old[old.len() - after..]]
        .map(|it| it.concat())
}
