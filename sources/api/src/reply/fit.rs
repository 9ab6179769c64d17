//! Fitting JSON on a page. It stays valid JSON, and each cut is named by the path that gets the rest.

use std::fmt::Write;

use toolweir::protocol::json::{JsonRef, JsonType, write_str};

use crate::json;

/// Room for the note, once something is left out.
const NOTE: usize = 2400;
const MOST_NAMED: usize = 5;
const LONGEST_PATH: usize = 120;
/// A member gets at least this much of the page, or is left out.
const LEAST_SHARE: usize = 400;

/// What JSON takes of a page, which holds it twice: as itself, and as text with escapes.
fn weight(json: &[u8]) -> usize {
    2 * json.len() + json.iter().filter(|it| b"\"\\".contains(it)).count()
}

/// Some of the items of a list, the members of an object or the characters of a string.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Window {
    pub start: usize,
    pub end: usize,
}

impl Window {
    pub const ALL: Self = Self { start: 0, end: usize::MAX };

    fn of<T>(self, all: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        all.take(self.end).skip(self.start)
    }
}

pub(super) struct Fitter<'o> {
    out: &'o mut Vec<u8>,
    cuts: Vec<String>,
}

impl<'o> Fitter<'o> {
    pub fn new(out: &'o mut Vec<u8>) -> Self {
        Self { out, cuts: Vec::new() }
    }

    pub fn note(self, can_ask_again: bool) -> Option<String> {
        let mut note = format!("Left out to fit the page: {}", self.cuts.first()?);
        self.cuts.iter().take(MOST_NAMED).skip(1).for_each(|it| note += &format!("; {it}"));
        note.extend(
            (self.cuts.len() > MOST_NAMED)
                .then(|| format!("; and {} more parts", self.cuts.len() - MOST_NAMED)),
        );
        let advice = ". To get a part, call again with its path as `jsonpath`, or pick fewer fields with that.";
        Some(note + if can_ask_again { advice } else { "." })
    }

    /// `path` leads to `value` from the root of the reply, if there is one such path.
    pub fn write_all(
        &mut self,
        value: JsonRef<'_>,
        path: Option<&str>,
        window: Window,
        room: usize,
    ) {
        if window != Window::ALL || self.whole(value, room).is_none() {
            self.part(value, path, window, less_note(room));
        }
    }

    /// Writes the `first` of `total` matches. `advice` says how to go on after some of them.
    pub fn write_matches(
        &mut self,
        first: JsonRef<'_>,
        total: usize,
        room: usize,
        advice: impl FnOnce(usize) -> String,
    ) {
        if first.count() == total && self.whole(first, room).is_some() {
            return;
        }
        let kept = self.items(first, None, Window::ALL, less_note(room));
        if kept < total {
            self.cuts.insert(
                0,
                format!("all but the first {kept} of {total} matches ({})", advice(kept)),
            );
        }
    }

    /// Writes all of `value` and gives its weight, or writes nothing.
    fn whole(&mut self, value: JsonRef<'_>, room: usize) -> Option<usize> {
        let start = self.out.len();
        let written = json::write_within(self.out, value, start + room / 2);
        let weight = written.then(|| weight(&self.out[start..])).filter(|it| *it <= room);
        self.out.truncate(if weight.is_some() { usize::MAX } else { start });
        weight
    }

    fn part(&mut self, value: JsonRef<'_>, path: Option<&str>, window: Window, room: usize) {
        let (kept, total, noun) = match value.kind() {
            JsonType::Array => (self.items(value, path, window, room), value.count(), "items"),
            JsonType::Object => (self.members(value, path, window, room), value.count(), "members"),
            _ => {
                let text = json::text(value);
                (self.characters(&text, window, room), text.chars().count(), "characters")
            }
        };
        let (from, end) = (window.start + kept, window.end.min(total));
        if from < end {
            let to = if end < total { end.to_string() } else { String::new() };
            let count = format!("{} of {total} {noun}", end - from);
            self.cuts.push(match path.filter(|it| it.len() <= LONGEST_PATH) {
                Some(path) => format!("{path}[{from}:{to}] ({count})"),
                None => format!("the last {count} of a part"),
            });
        }
    }

    /// Whole items, so that a list can be paged through. Only a first one that is too large is cut.
    fn items(
        &mut self,
        list: JsonRef<'_>,
        path: Option<&str>,
        window: Window,
        mut room: usize,
    ) -> usize {
        let mut kept = 0;
        self.out.push(b'[');
        for item in window.of(list.elements()) {
            self.out.extend((kept > 0).then_some(b','));
            match self.whole(item, room.saturating_sub(4)) {
                Some(weight) => (room, kept) = (room - weight - 2, kept + 1),
                None if kept > 0 => {
                    self.out.pop();
                    break;
                }
                None => {
                    let path = path.map(|it| format!("{it}[{}]", window.start));
                    self.part(item, path.as_deref(), Window::ALL, room.saturating_sub(4));
                    kept = 1;
                    break;
                }
            }
        }
        self.out.push(b']');
        kept
    }

    /// Small members stay whole, such as the cursor beside a long list. The others share the rest.
    fn members(
        &mut self,
        object: JsonRef<'_>,
        path: Option<&str>,
        window: Window,
        room: usize,
    ) -> usize {
        let (mut kept, mut least, mut left) = (Vec::new(), 4, room.saturating_sub(4));
        for (name, member) in window.of(object.members()) {
            let start = self.out.len();
            write_str(self.out, &name);
            let (label, size) =
                (weight(&self.out[start..]) + 4, self.whole(member, room).unwrap_or(room));
            self.out.truncate(start);
            least += label + size.min(LEAST_SHARE);
            if least > room && (!kept.is_empty() || label > room) {
                break;
            }
            left = left.saturating_sub(label);
            kept.push((name, member, size));
        }
        let mut sizes = Vec::from_iter(kept.iter().map(|(.., size)| *size));
        sizes.sort_unstable();
        let mut share = left;
        for (size, others) in sizes.into_iter().zip((1..=kept.len()).rev()) {
            share = left / others;
            if size > share {
                break;
            }
            left -= size;
        }
        self.out.push(b'{');
        for (at, (name, member, _)) in kept.iter().enumerate() {
            self.out.extend((at > 0).then_some(b','));
            write_str(self.out, name);
            self.out.push(b':');
            if self.whole(*member, share).is_none() {
                self.part(*member, path.map(|it| below(it, name)).as_deref(), Window::ALL, share);
            }
        }
        self.out.push(b'}');
        kept.len()
    }

    fn characters(&mut self, text: &str, window: Window, mut room: usize) -> usize {
        let fits = |character: &char| {
            let weight = match character {
                '"' | '\\' => 6,
                '\n' | '\r' | '\t' => 5,
                '\0'..' ' | '\u{2028}' | '\u{2029}' => 13,
                other => 2 * other.len_utf8(),
            };
            room = room.saturating_sub(weight);
            room >= 6
        };
        let kept = String::from_iter(window.of(text.chars()).take_while(fits));
        write_str(self.out, &kept);
        kept.chars().count()
    }
}

fn less_note(room: usize) -> usize {
    room.saturating_sub(NOTE).max(LEAST_SHARE)
}

/// The path of a member.
pub(super) fn below(path: &str, name: &str) -> String {
    let is_word = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        && name.starts_with(|it: char| !it.is_ascii_digit());
    let mut path = path.to_owned();
    let _ = match is_word {
        true => write!(path, ".{name}"),
        false if name.contains(|it: char| it.is_control() || "'\\".contains(it)) => {
            write!(path, "[{}]", serde_json::json!(name))
        }
        false => write!(path, "['{name}']"),
    };
    path
}
