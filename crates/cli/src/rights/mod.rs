//! What a config grants, and whether that is more than was granted before.

mod granted;
mod pin;

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

pub use pin::{Pin, hex};
use serde_json::Value;
use toolweir_sandbox::real_path;

use crate::Failure;

/// One thing that the server may do. It holds no password.
#[derive(Clone)]
pub struct Right {
    /// The source or the key that has it.
    holder: String,
    verb: &'static str,
    object: Object,
    /// The settings that it was granted with. With any other, it is another right.
    terms: Value,
    /// What narrows it. With more of these it is the same right, and with fewer a wider one.
    restrictions: BTreeSet<String>,
    /// Whether it is about the machine: a folder, a program or an address. The others are about
    /// what callers may do there, which a reload may change but a pin holds to.
    is_reach: bool,
    /// Whether `install` lists it.
    pub is_shown: bool,
}

#[derive(Clone, PartialEq)]
enum Object {
    /// Without links, as a checkout can make one of any folder.
    Path(PathBuf),
    Text(String),
}

/// The most that a config may grant.
#[derive(Clone, Default)]
pub struct Ceiling {
    pub pin: Option<Pin>,
    /// What a server on stdio was started with.
    pub at_start: Option<Vec<Right>>,
}

impl Right {
    fn new(holder: &str, verb: &'static str, object: impl Into<String>) -> Self {
        let (holder, object) = (holder.into(), Object::Text(object.into()));
        Self {
            holder,
            verb,
            object,
            terms: Value::Null,
            restrictions: BTreeSet::new(),
            is_reach: true,
            is_shown: true,
        }
    }

    fn on_path(holder: &str, verb: &'static str, path: &Path) -> Self {
        Self { object: Object::Path(real_path(path)), ..Self::new(holder, verb, "") }
    }

    fn with_terms(self, terms: impl Into<Value>) -> Self {
        Self { terms: terms.into(), ..self }
    }

    fn restricted(self, restrictions: impl IntoIterator<Item = String>) -> Self {
        Self { restrictions: restrictions.into_iter().collect(), ..self }
    }

    fn only_for_pins(self) -> Self {
        Self { is_reach: false, is_shown: false, ..self }
    }

    fn covers(&self, other: &Self) -> bool {
        // A root within another would show what that one hides, by a pattern or as with `.git`.
        let is_within = match (&self.object, &other.object) {
            (Object::Path(outer), Object::Path(inner)) if self.restrictions.is_empty() => inner
                .strip_prefix(outer)
                .is_ok_and(|rest| !rest.iter().any(|it| it.as_encoded_bytes().starts_with(b"."))),
            (one, other) => one == other,
        };
        is_within
            && (self.verb, &self.terms) == (other.verb, &other.terms)
            && self.restrictions.is_subset(&other.restrictions)
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.holder, self.verb, self.object)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Ceiling {
    /// `rights` is called only if there is anything to hold them to.
    pub fn check(&self, rights: impl FnOnce() -> Vec<Right>) -> Result<(), Failure> {
        if self.pin.is_none() && self.at_start.is_none() {
            return Ok(());
        }
        let rights = rights();
        if let Some(pin) = &self.pin {
            let advice = "If that is meant, run `toolweir install` again, and restart the server.";
            refuse(rights.iter().filter(|it| !pin.covers(it)), "installed", advice)?;
        }
        let Some(granted) = &self.at_start else { return Ok(()) };
        let is_new = |right: &&Right| right.is_reach && !granted.iter().any(|it| it.covers(right));
        refuse(rights.iter().filter(is_new), "started", "If that is meant, restart the server.")
    }
}

fn refuse<'a>(
    beyond: impl Iterator<Item = &'a Right>,
    when: &str,
    advice: &str,
) -> Result<(), Failure> {
    match String::from_iter(beyond.map(|it| format!("  {it}\n"))) {
        lines if lines.is_empty() => Ok(()),
        lines => Err(Failure::usage(format!(
            "these rights are new or have changed since the server was {when}:\n{lines}{advice}"
        ))),
    }
}
