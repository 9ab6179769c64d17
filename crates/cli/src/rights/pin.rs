//! The rights that `install` saw, as digests in a host's entry.
//!
//! A pin is rights parted by `,`. Each is its own digest, and then `:` and a digest for each of
//! its restrictions. Entries outlive releases, so what is digested must not change.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Right;

/// 96 bits, as a project's author could otherwise search for a right that passes for another.
const DIGITS: usize = 24;

#[derive(Clone)]
pub struct Pin(BTreeSet<Pinned>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Pinned {
    right: String,
    restrictions: BTreeSet<String>,
}

impl Pin {
    pub fn of(rights: &[Right]) -> Self {
        Self(rights.iter().map(Pinned::of).collect())
    }

    pub(super) fn covers(&self, right: &Right) -> bool {
        let Pinned { right, restrictions } = Pinned::of(right);
        self.0.iter().any(|it| it.right == right && it.restrictions.is_subset(&restrictions))
    }
}

impl Pinned {
    /// The holder counts, since rules go by names: under another, a folder would be free of them.
    fn of(Right { holder, verb, object, terms, restrictions, .. }: &Right) -> Self {
        Self {
            right: digest(json!([holder, verb, object.to_string(), terms])),
            restrictions: restrictions.iter().map(|it| digest(json!(it))).collect(),
        }
    }
}

fn digest(mut value: Value) -> String {
    value.sort_all_objects();
    hex(&Sha256::digest(value.to_string())[..DIGITS / 2])
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|it| format!("{it:02x}")).collect()
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, Pinned { right, restrictions }) in self.0.iter().enumerate() {
            write!(f, "{}{right}", if at > 0 { "," } else { "" })?;
            restrictions.iter().try_for_each(|it| write!(f, ":{it}"))?;
        }
        Ok(())
    }
}

impl FromStr for Pin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_digest =
            |it: &str| it.len() == DIGITS && it.bytes().all(|it| it.is_ascii_hexdigit());
        if !text.split([',', ':']).all(is_digest) {
            return Err("it is damaged; run `toolweir install` again");
        }
        let pinned = |text: &str| {
            let mut digests = text.split(':').map(str::to_lowercase);
            Pinned { right: digests.next().unwrap_or_default(), restrictions: digests.collect() }
        };
        Ok(Self(text.split(',').map(pinned).collect()))
    }
}
