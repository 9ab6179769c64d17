//! Replacing all that a running server offers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use toolweir_protocol::notification::Change;

use crate::catalog::Catalog;
use crate::policy::Policy;
use crate::{Engine, Limits};

/// What a catalog's items are compiled and served under. A reload replaces it with them.
#[derive(Default)]
pub(crate) struct Terms {
    pub instructions: Option<String>,
    pub limits: Limits,
    pub policy: Policy,
    /// The lists that are declared to change, even if they are empty.
    pub changing: Vec<Change>,
    pub changing_skills: bool,
}

/// A reload that has passed every check. Nothing changes until it is applied.
#[must_use = "a reload does nothing until it is applied"]
pub struct Reload {
    pub(crate) engine: Engine,
    pub(crate) catalog: Catalog,
}

impl Reload {
    /// Serves the new definitions from now on, and tells listeners. Calls in progress finish with
    /// the handlers and the rules that they began with.
    pub fn apply(self) {
        self.engine.replace(Arc::new(self.catalog));
    }
}

impl std::fmt::Debug for Reload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reload").field("engine", &self.engine).finish_non_exhaustive()
    }
}

/// The limits in force. Earlier ones are kept, each once, so that borrowing them takes no lock.
pub(crate) struct LiveLimits {
    all: boxcar::Vec<Limits>,
    current: AtomicUsize,
}

impl LiveLimits {
    pub fn new(limits: Limits) -> Self {
        Self { all: boxcar::vec![limits], current: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn get(&self) -> &Limits {
        &self.all[self.current.load(Ordering::Acquire)]
    }

    pub fn set(&self, limits: &Limits) {
        let known = self.all.iter().find(|(_, it)| *it == limits).map(|(at, _)| at);
        let at = known.unwrap_or_else(|| self.all.push(limits.clone()));
        self.current.store(at, Ordering::Release);
    }
}
