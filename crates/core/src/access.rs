//! What stands between a caller and one item: its scope and its rules.

use std::any::TypeId;
use std::sync::Arc;

use toolweir_protocol::RpcError;
use toolweir_protocol::json::{Document, JsonRef};

use crate::policy::{Compiled, Rules, Scene};
use crate::{Caller, Scopes};

pub(crate) struct Access {
    /// The item's name, address or template.
    pub key: Arc<str>,
    pub source: Arc<str>,
    /// What the item acts on. State is bound to it.
    pub backend: Arc<str>,
    pub scope: Scope,
    pub rules: Rules,
    /// Those of them that have one verdict on every call, and so can hide the item from lists.
    pub deciding: Rules,
    pub rules_read_arguments: bool,
    /// The `SKILL.md` of the skill that it is a file of. Whoever is denied that is denied this.
    pub within: Option<Arc<Access>>,
    /// What every call of it reaches, if that is fixed.
    pub object: Option<Arc<Document>>,
    /// The kinds of object that its handler shows to policy.
    pub shows: Vec<TypeId>,
    /// Whether its handler looks at who is calling, or the item is declared the same for all.
    pub suits_tenants: bool,
}

/// The scope that an item needs.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Scope {
    write: String,
    /// Absent for an effect, which only `write` allows.
    read: Option<String>,
}

impl Scope {
    pub fn new(source: &str, effect: bool) -> Self {
        Self { write: Scopes::write(source), read: (!effect).then(|| Scopes::read(source)) }
    }

    /// The least one that will do.
    pub fn least(&self) -> &str {
        self.read.as_ref().unwrap_or(&self.write)
    }
}

impl Access {
    pub fn is_effect(&self) -> bool {
        self.scope.read.is_none()
    }

    pub fn has_objects(&self) -> bool {
        self.object.is_some() || !self.shows.is_empty()
    }

    /// Whether `caller` has its scope.
    #[inline]
    pub fn allows(&self, caller: &Caller) -> bool {
        let Scope { read, write } = &self.scope;
        read.iter().chain([write]).any(|scope| caller.scopes().contains(scope))
    }

    #[inline]
    pub fn check(&self, caller: &Caller) -> Result<(), RpcError> {
        if self.allows(caller) { Ok(()) } else { Err(RpcError::missing_scope(self.scope.least())) }
    }

    /// The rules with a `require` that is decided before the handler runs.
    pub fn call_rules(&self) -> impl Iterator<Item = &Compiled> {
        let is_early = |rule: &&Compiled| self.shows.is_empty() || !rule.reads("object");
        self.rules.iter().map(|rule| &**rule).filter(|rule| rule.require.is_some()).filter(is_early)
    }

    /// Whether its rules, before its handler runs, can admit one call of a caller and not another.
    pub fn varies_by_call(&self) -> bool {
        self.rules.iter().any(|rule| rule.check.is_some())
            || self.call_rules().count() > self.deciding.len()
    }

    /// A call of this item, for its rules.
    pub fn scene<'a>(
        &'a self,
        caller: &'a Caller,
        target: Option<&'a str>,
        arguments: Option<JsonRef<'a>>,
    ) -> Scene<'a> {
        let object = self.object.as_deref().map(Document::root);
        Scene { caller, target, effect: self.is_effect(), arguments, object }
    }

    /// Equal for items that are shown to the same callers.
    pub fn audience(&self) -> (&str, Vec<[u8; 32]>, Option<&str>) {
        let all = std::iter::successors(Some(self), |it| it.within.as_deref());
        let deciding = all.flat_map(|it| it.deciding.iter());
        let by_name = deciding.clone().any(|rule| rule.reads("target") || rule.reads("object"));
        let rules = deciding.map(|rule| rule.id).collect();
        (self.scope.least(), rules, by_name.then_some(&*self.key))
    }
}
