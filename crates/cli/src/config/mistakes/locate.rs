//! Finding the line of an error that comes after the file was read.
//!
//! The library and the sources know nothing of files, but their errors start with the setting that
//! they are about, as in `shop: tools.orders: params.id: …`. That gives a table or a key. Within it,
//! the error is put down to the key or the value that the rest of it names.

use super::Mistake;
use super::mask::is_plain;
use super::outline::{Entry, Kind, Outline, SOURCE_KINDS, Step};
use crate::Failure;
use crate::config::Config;
use crate::config::file::rule_place;

/// What a table is chiefly about, and so the likeliest cause of an error that names no key.
const MAIN_KEYS: [&str; 7] = ["argv", "dir", "match", "root", "spec", "sql", "url"];
/// An error may repeat these, but is never about them.
const LABELS: [&str; 3] = ["description", "message", "name"];

impl Config {
    /// Gives an error of opening a source or building the server its place in the file. Any other
    /// error, such as one about a flag, stays as it is.
    pub fn locate(&self, error: impl Into<Failure>) -> Failure {
        self.locate_in("", error)
    }

    /// The same, for an error that is about `table` unless it names another.
    pub fn locate_in(&self, table: &str, error: impl Into<Failure>) -> Failure {
        match error.into() {
            Failure::Usage(message) => self.outline().locate(table, &message),
            other => other,
        }
    }

    /// An error whose message starts with its key.
    pub(in crate::config) fn wrong(&self, message: impl ToString) -> Failure {
        self.locate(Failure::usage(message))
    }
}

impl Outline<'_> {
    pub fn locate(&self, table: &str, message: &str) -> Failure {
        let mistake = match self.rule_of(message) {
            Some((rule, rest)) => {
                // The rule's label repeats all of its patterns.
                let problem = rest.split_once("\": ").map_or(rest, |it| it.1);
                Some(self.blame(self.culprit(rule, problem), rest))
            }
            None => self.culprit_of(table, message).map(|it| self.blame(it, message)),
        };
        mistake.map_or_else(|| Failure::Usage(self.scrubbed(message, None)), Failure::from)
    }

    fn blame(&self, culprit: &Entry, message: &str) -> Mistake {
        let help = culprit.path_advice().map(String::from).or_else(|| self.similar_path(culprit));
        self.in_value(culprit, self.scrubbed(message, Some(culprit)), help)
    }

    /// A rule's errors start with its place.
    fn rule_of<'m>(&self, message: &'m str) -> Option<(&Entry, &'m str)> {
        let mut rules = self.entries.iter().filter(|it| it.top() == "policy" && it.path.len() == 2);
        rules.find_map(|rule| {
            let place = rule_place(self.file, self.text, rule.value.start);
            Some((rule, message.strip_prefix(&place)?.strip_prefix(": ")?))
        })
    }

    fn culprit_of(&self, table: &str, message: &str) -> Option<&Entry> {
        // Whichever source first needs the authorities reads them.
        let authorities = self.find("server.ca_file").filter(|_| message.contains("ca_file: "));
        let named = self.entries.iter().filter_map(|it| Some((it, after_path(it, message)?)));
        let named = named.min_by_key(|(_, rest)| rest.len());
        let within = named.or_else(|| Some((self.find(table)?, message)));
        let within = within.map(|(entry, rest)| self.culprit(entry, rest));
        authorities.or(within).or_else(|| self.quoted(message))
    }

    /// The part of `entry` that `message` is about.
    fn culprit<'s>(&'s self, entry: &'s Entry, message: &str) -> &'s Entry {
        let inner = self.below(&entry.path).filter(|it| !LABELS.contains(&it.name()));
        // As in "callers have tenants, but tools.orders does not…".
        let is_named = |it: &&Entry| match &it.path[entry.path.len()..] {
            [Step::Key(table), Step::Key(name)] if it.kind == Kind::Table => {
                position(message, &format!("{table}.{name}")).is_some()
            }
            _ => false,
        };
        if let Some(table) = inner.clone().find(is_named) {
            return self.culprit(table, message);
        }
        let keys = inner.clone().filter(|it| it.table() == entry.path && !it.is_item());
        let first_named = |quote: &str| {
            let at = |it: &Entry| position(message, &format!("{quote}{}{quote}", it.name()));
            keys.clone().filter_map(|it| Some((at(it)?, it))).min_by_key(|it| it.0).map(|it| it.1)
        };
        let repeated = || {
            let values = inner.clone().filter_map(|it| Some((it, repeated(it.text()?, message)?)));
            values.rev().max_by_key(|(_, length)| *length).map(|it| it.0)
        };
        // A source's name may itself be what is wrong.
        let main =
            || keys.clone().find(|it| MAIN_KEYS.contains(&it.name()) && is_plain(entry.name()));
        let parameter = || {
            let mut named =
                inner.clone().filter(|it| it.table().last().and_then(Step::key) == Some("params"));
            named.find(|it| position(message, &format!(":{}", it.name())).is_some())
        };
        first_named("`")
            .or_else(parameter)
            .or_else(repeated)
            .or_else(|| first_named(""))
            .or_else(main)
            .unwrap_or(entry)
    }

    /// A limit, a source or a declared tool that an error names in passing.
    fn quoted(&self, message: &str) -> Option<&Entry> {
        let spelling = |entry: &Entry| match &entry.path[..] {
            [_, Step::Key(key)] if entry.top() == "limits" => Some(format!("the limit `{key}`")),
            [_, Step::Key(source), _, Step::Key(tool)] if entry.kind == Kind::Table => {
                Some(format!("\"{source}_{tool}\""))
            }
            _ => entry.is_source().then(|| format!("{:?}", entry.name())),
        };
        let is_named = |it: &&Entry| spelling(it).is_some_and(|it| message.contains(&it));
        let entry = self.entries.iter().rev().find(is_named)?;
        Some(if entry.is_source() { entry } else { self.culprit(entry, message) })
    }
}

/// What follows the path of `entry`, if `message` starts with it. A source goes by its name alone,
/// and so do the keys of `[http]`.
fn after_path<'m>(entry: &Entry, message: &'m str) -> Option<&'m str> {
    let after = |path: &[Step]| {
        let (first, others) = path.split_first()?;
        let rest = others.iter().try_fold(message.strip_prefix(first.key()?)?, |rest, step| {
            rest.strip_prefix(": ").or(rest.strip_prefix('.'))?.strip_prefix(step.key()?)
        })?;
        let ends = if path.len() == 1 && entry.top() != "http" { ":" } else { ": ." };
        rest.starts_with(|it| ends.contains(it)).then_some(rest)
    };
    let is_source = SOURCE_KINDS.contains(&entry.top());
    match entry.path.len() {
        // Such as `files`, which is also the name of a flag's source.
        1 if is_source => None,
        _ if is_source || entry.top() == "http" => after(&entry.path).or(after(&entry.path[1..])),
        _ => after(&entry.path),
    }
}

/// The length of `value`, or of its host if it is a URL, if `message` repeats that.
fn repeated(value: &str, message: &str) -> Option<usize> {
    let host = value.split_once("://").and_then(|(_, rest)| rest.split(['/', ':']).next());
    let mut parts = [value.trim()].into_iter().chain(host);
    let is_there =
        |it: &&str| it.contains(char::is_alphanumeric) && position(message, it).is_some();
    parts.find(is_there).map(str::len)
}

/// Where `text` has these words, other than as a part of longer ones.
fn position(text: &str, words: &str) -> Option<usize> {
    let joins = |it: char| it.is_alphanumeric() || it == '_';
    let mut places = text.match_indices(words).map(|(at, _)| at);
    places.find(|at| !text[..*at].ends_with(joins) && !text[at + words.len()..].starts_with(joins))
}
