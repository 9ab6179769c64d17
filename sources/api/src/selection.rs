//! Picking operations by name, tag or path.

use wildmatch::WildMatchPattern;

use crate::operation::Identity;

/// Only `*` is special.
type Pattern = WildMatchPattern<'*', '\0'>;

pub(crate) struct Selection(Vec<Pick>);

enum Pick {
    /// An operation's id, its tool's name or one of its tags.
    Name(Pattern),
    Tag(Pattern),
    Route(Pattern),
}

impl Selection {
    /// One that picks nothing is most likely a slip, which could leave an operation open.
    pub fn new(setting: &str, written: &[String], all: &[Identity]) -> Result<Self, String> {
        let pick = |text: &String| {
            let pick = Pick::new(text);
            match all.iter().any(|it| pick.takes(it)) {
                true => Ok(pick),
                false => Err(format!("{setting}: {text:?} matches no operation, tag or path")),
            }
        };
        written.iter().map(pick).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn takes(&self, operation: &Identity) -> bool {
        self.0.iter().any(|pick| pick.takes(operation))
    }
}

impl Pick {
    fn new(text: &str) -> Self {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        let pattern = Pattern::new_case_insensitive;
        match text.strip_prefix("tag:") {
            Some(tag) => Self::Tag(pattern(tag.trim())),
            None if text.starts_with('/') => Self::Route(pattern(&format!("* {text}"))),
            None if text.contains(" /") => Self::Route(pattern(&text)),
            None => Self::Name(pattern(&text)),
        }
    }

    fn takes(&self, operation: &Identity) -> bool {
        let Identity { id, tool, tags, .. } = operation;
        match self {
            Self::Name(pattern) => {
                // A wildcard in a tag would pick more than the names that were meant.
                let is_exact = || !pattern.to_string().contains('*');
                [id, tool].iter().any(|it| pattern.matches(it))
                    || (tags.iter().any(|it| pattern.matches(it)) && is_exact())
            }
            Self::Tag(pattern) => tags.iter().any(|it| pattern.matches(it)),
            Self::Route(pattern) => pattern.matches(&operation.route()),
        }
    }
}
