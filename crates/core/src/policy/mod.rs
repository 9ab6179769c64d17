//! Rules that restrict what scopes allow.
//!
//! A [`Rule`] is compiled when the server is built, and bound to each item that it matches when
//! that item is. So a call looks at its own rules only, and most have none.

mod bound;
mod condition;
mod projection;

use std::panic::Location;
use std::sync::Arc;

pub(crate) use bound::{Clearance, Compiled, ObjectRules, Policy, Rules, Viewer};
pub(crate) use condition::{Condition, Scene};

use crate::Rate;
use crate::handler::{Erased, Handler};

/// A restriction on the tools, resources and prompts that it matches. Every rule that matches must
/// pass, so a rule can only take away.
#[must_use]
pub struct Rule {
    patterns: Vec<String>,
    source: Option<String>,
    name: Option<String>,
    place: String,
    require: Option<String>,
    check: Option<Erased<bool>>,
    message: Option<String>,
    confirm: Option<String>,
    rate: Option<Rate>,
    concurrency: Option<usize>,
    per: Per,
}

/// Who shares a rule's rate and concurrency.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Per {
    /// Each caller has their own.
    #[default]
    Principal,
    /// The callers of one tenant share. A caller without a tenant has their own.
    Tenant,
    /// Everyone shares.
    Server,
}

impl Rule {
    /// A rule for the items whose name, address or template, as it is listed, fits `pattern`.
    /// There, `*` stands for any text.
    #[track_caller]
    pub fn matching(pattern: impl Into<String>) -> Self {
        Self::matching_any([pattern])
    }

    /// The same, for several patterns.
    #[track_caller]
    pub fn matching_any(patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            patterns: patterns.into_iter().map(Into::into).collect(),
            source: None,
            name: None,
            place: Location::caller().to_string(),
            require: None,
            check: None,
            message: None,
            confirm: None,
            rate: None,
            concurrency: None,
            per: Per::default(),
        }
    }

    /// Narrows it to the items of one source.
    pub fn source(self, name: impl Into<String>) -> Self {
        Self { source: Some(name.into()), ..self }
    }

    /// Names it in refusals and audit records. The default is its patterns.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Says where it was written, for errors, if that is not the line that made it.
    pub fn defined_at(self, place: impl Into<String>) -> Self {
        Self { place: place.into(), ..self }
    }

    /// Denies unless this CEL expression over `caller`, `args`, `object`, `target` and `effect` is
    /// true. One that cannot be evaluated denies.
    pub fn require(self, condition: impl Into<String>) -> Self {
        Self { require: Some(condition.into()), ..self }
    }

    /// Denies unless this handler gives `true`, for a decision that needs a lookup. It takes the
    /// usual extractors, and its `Args<T>` may name only some of the arguments.
    pub fn check<T>(self, handler: impl Handler<T, bool>) -> Self {
        Self { check: Some(Erased::new(handler)), ..self }
    }

    /// Tells a caller who is denied what they can do about it.
    pub fn message(self, text: impl Into<String>) -> Self {
        Self { message: Some(text.into()), ..self }
    }

    /// Has the person confirm each call, with its arguments before them.
    pub fn confirm(self) -> Self {
        self.confirm_if("true")
    }

    /// The same, for the calls of which this CEL expression is not false.
    pub fn confirm_if(self, condition: impl Into<String>) -> Self {
        Self { confirm: Some(condition.into()), ..self }
    }

    /// Limits calls in a period. They are counted in the store, so across replicas.
    pub fn rate(self, rate: Rate) -> Self {
        Self { rate: Some(rate), ..self }
    }

    /// Limits the calls that run at once in each process.
    pub fn concurrency(self, calls: usize) -> Self {
        Self { concurrency: Some(calls), ..self }
    }

    /// Sets who shares the rate and the concurrency.
    pub fn per(self, per: Per) -> Self {
        Self { per, ..self }
    }

    fn label(&self) -> Arc<str> {
        self.name.clone().unwrap_or_else(|| self.patterns.join(", ")).into()
    }
}
