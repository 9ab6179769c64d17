//! Picking operations by name, tag or path.

use wildmatch::WildMatchPattern;

use crate::operation::Identity;

/// Only `*` is special.
type Pattern = WildMatchPattern<'*', '\0'>;

pub(crate) struct Selection(Vec<Pick>);

enum Pick {
    /// An operation's id, or its tool's name.
    Name(Pattern),
    Tag(Pattern),
    Route(Pattern),
}

impl Selection {
    /// One that picks nothing is most likely a slip, which could leave an operation open.
    pub fn new(setting: &str, written: &[String], all: &[Identity]) -> Result<Self, String> {
        let pick = |text: &String| {
            let as_tag = (!text.contains('*')).then(|| Pick::new(&format!("tag:{text}")));
            let mut readings = [Pick::new(text)].into_iter().chain(as_tag);
            (readings.find(|pick| all.iter().any(|it| pick.takes(it))))
                .ok_or_else(|| format!("{setting}: {text:?} matches no operation, tag or path"))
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
            Self::Name(pattern) => pattern.matches(id) || pattern.matches(tool),
            Self::Tag(pattern) => tags.iter().any(|it| pattern.matches(it)),
            Self::Route(pattern) => pattern.matches(&operation.route()),
        }
    }
}
