//! Compiled rules, and which of them guard which item.

use std::any::TypeId;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use toolweir_protocol::{ErrorKind, RpcError};
use wildmatch::WildMatchPattern;

use super::condition::{Condition, Scene};
use super::{Per, Rule};
use crate::access::Access;
use crate::audit::Trail;
use crate::catalog::Catalog;
use crate::digest::{Stamp, digest};
use crate::handler::Erased;
use crate::load::Census;
use crate::schema::nearest;
use crate::{Caller, Error, Rate};

/// Only `*` is special, as templates hold `?` and braces.
type Pattern = WildMatchPattern<'*', '\0'>;

pub(crate) struct Compiled {
    pub name: Arc<str>,
    /// A digest of what it says, which is the same on every replica.
    pub id: [u8; 32],
    pub require: Option<Condition>,
    pub check: Option<Erased<bool>>,
    pub confirm: Option<Condition>,
    pub rate: Option<Rate>,
    pub concurrency: Option<(usize, Arc<Census>)>,
    pub per: Per,
    patterns: Vec<Pattern>,
    source: Option<String>,
    pub message: Option<String>,
    pub place: String,
    /// Whether the log has warned that it can fail to evaluate.
    has_failed: AtomicBool,
}

impl Compiled {
    fn new(rule: Rule, earlier: &Policy) -> Result<Self, Error> {
        let (name, place) = (rule.label(), rule.place);
        let fail = |problem: String| invalid(&name, &place, problem);
        let compile = |key: &str, text: &Option<String>| {
            let compiled = text.as_deref().map(Condition::compile).transpose();
            compiled.map_err(|problem| fail(format!("`{key}` does not compile: {problem}")))
        };
        let (require, confirm) =
            (compile("require", &rule.require)?, compile("confirm", &rule.confirm)?);
        let limits = rule.rate.is_some() || rule.concurrency.is_some();
        if require.is_none() && confirm.is_none() && rule.check.is_none() && !limits {
            return Err(fail(
                "it restricts nothing; give it `require`, `confirm`, `rate` or `concurrency`"
                    .into(),
            ));
        }
        if confirm.as_ref().is_some_and(|it| it.reads("object")) {
            return Err(fail("`confirm` cannot read `object`".into()));
        }
        if rule.patterns.is_empty() || rule.concurrency == Some(0) {
            return Err(fail(
                "it needs a pattern to match, and a concurrency of at least 1".into(),
            ));
        }
        let says = serde_json::json!([
            *name,
            rule.patterns,
            rule.source,
            rule.require,
            rule.check.is_some(),
            rule.confirm,
            rule.rate.map(|it| (it.to_string(), it.burst())),
            rule.concurrency,
            rule.per as u8,
        ]);
        let id = digest([says.to_string().as_bytes()]);
        // Calls that began before a reload still count.
        let running =
            earlier.rules.iter().find(|it| it.id == id).and_then(|it| it.concurrency.clone());
        Ok(Self {
            id,
            patterns: rule.patterns.iter().map(|it| Pattern::new(it.trim())).collect(),
            concurrency: running.or(rule.concurrency.map(|most| (most, Arc::default()))),
            check: rule.check,
            rate: rule.rate,
            per: rule.per,
            source: rule.source,
            message: rule.message,
            has_failed: AtomicBool::new(false),
            name,
            place,
            require,
            confirm,
        })
    }

    pub fn invalid(&self, problem: String) -> Error {
        invalid(&self.name, &self.place, problem)
    }

    fn covers(&self, pattern: &Pattern, key: &str, source: &str) -> bool {
        self.source.as_ref().is_none_or(|only| only == source) && pattern.matches(key)
    }

    /// Whether its `require` mentions this variable.
    pub fn reads(&self, variable: &str) -> bool {
        self.require.as_ref().is_some_and(|it| it.reads(variable))
    }

    /// `None` if the condition cannot be evaluated, which callers take for the stricter answer.
    pub fn evaluate(&self, condition: &Condition, scene: Scene<'_>) -> Option<bool> {
        let report = |fault: &String| match self.has_failed.swap(true, Relaxed) {
            false => tracing::warn!("the rule {:?} ({}) failed: {fault}", self.name, self.place),
            true => tracing::debug!("the rule {:?} ({}) failed: {fault}", self.name, self.place),
        };
        condition.evaluate(scene).inspect_err(report).ok()
    }

    pub fn allows(&self, scene: Scene<'_>) -> bool {
        self.require.as_ref().is_none_or(|it| self.evaluate(it, scene) == Some(true))
    }

    /// Puts it down in the audit record as the rule that decided.
    pub fn decided(&self, trail: &Trail) {
        trail.note(|facts| facts.rule = Some(Arc::clone(&self.name)));
    }

    pub fn denial(&self, trail: &Trail) -> RpcError {
        self.decided(trail);
        let advice = self.message.as_ref().map(|it| format!(" {it}")).unwrap_or_default();
        RpcError::new(
            ErrorKind::Denied,
            format!("Denied by the policy rule {:?}.{advice}", self.name),
        )
    }

    /// Whether it has one verdict on an item, whatever the call, so that lists can go by it.
    pub fn decides_alone(&self, is_template: bool, has_fixed_object: bool) -> bool {
        let varies = self.reads("args")
            || !has_fixed_object && self.reads("object")
            || is_template && self.reads("target");
        self.require.is_some() && !varies
    }
}

fn invalid(name: &str, place: &str, problem: String) -> Error {
    Error::Setting(format!("{place}: the policy rule {name:?}: {problem}"))
}

/// The rules that match one item, in the order in which they were given.
pub(crate) type Rules = Arc<[Arc<Compiled>]>;

/// All of a server's rules.
#[derive(Default)]
pub(crate) struct Policy {
    pub rules: Vec<Arc<Compiled>>,
    pub revision: Option<Stamp>,
}

impl Policy {
    pub fn compile(rules: Vec<Rule>, earlier: &Self) -> Result<Self, Error> {
        let rules: Vec<_> = rules
            .into_iter()
            .map(|it| Compiled::new(it, earlier).map(Arc::new))
            .collect::<Result<_, _>>()?;
        let ids = rules.iter().map(|rule| rule.id.as_slice());
        Ok(Self { revision: (!rules.is_empty()).then(|| Stamp::of(&digest(ids))), rules })
    }

    /// The rules that match any of an item's `names`.
    pub fn rules_for(&self, names: &[&str], source: &str) -> Rules {
        let matches = |rule: &&Arc<Compiled>| {
            rule.patterns.iter().any(|it| names.iter().any(|name| rule.covers(it, name, source)))
        };
        self.rules.iter().filter(matches).cloned().collect()
    }

    /// The rules for a tool that stands in front of others. A pattern that is meant for those
    /// matches it too, so it takes only the rules on the caller alone and, `by_name`, those that
    /// spell its name out.
    pub fn rules_for_front(&self, name: &str, source: &str, by_name: bool) -> Rules {
        let applies = |rule: &&Arc<Compiled>| {
            let only_requires = rule.check.is_none()
                && rule.confirm.is_none()
                && rule.rate.is_none()
                && rule.concurrency.is_none();
            (only_requires && rule.decides_alone(true, false))
                || (by_name
                    && rule
                        .patterns
                        .iter()
                        .any(|it| it.pattern_chars().iter().copied().eq(name.chars())))
        };
        self.rules_for(&[name], source).iter().filter(applies).cloned().collect()
    }

    /// A rule that guards nothing is most likely a slip, which would leave its target open.
    pub fn check_matches(&self, catalog: &Catalog) -> Result<(), Error> {
        for rule in &self.rules {
            let covered = |pattern| {
                catalog.gates().filter(move |it| rule.covers(pattern, &it.key, &it.source))
            };
            if let Some(pattern) = rule.patterns.iter().find(|it| covered(it).next().is_none()) {
                let pattern = pattern.to_string();
                let of = rule
                    .source
                    .as_ref()
                    .map(|it| format!(" of the source {it:?}"))
                    .unwrap_or_default();
                let hint = nearest(pattern.trim_matches('*'), catalog.gates().map(|it| &*it.key))
                    .map(|it| format!(" (did you mean {it:?}?)"))
                    .unwrap_or_default();
                return Err(rule.invalid(format!(
                    "{pattern:?} matches no tool, prompt, resource or template{of}{hint}"
                )));
            }
            if rule.reads("object")
                && !catalog
                    .gates()
                    .any(|it| it.has_objects() && it.rules.iter().any(|own| Arc::ptr_eq(own, rule)))
            {
                return Err(
                    rule.invalid("it reads `object`, but nothing that it matches has one".into())
                );
            }
        }
        Ok(())
    }
}

/// The rules that hide objects, by source and kind of object.
///
/// A rule that reads `object` and matches any read of such an object guards every route to it.
#[derive(Default)]
pub(crate) struct ObjectRules(HashMap<Arc<str>, HashMap<TypeId, Vec<Arc<Compiled>>>>);

impl ObjectRules {
    pub fn of<'a>(gates: impl Iterator<Item = &'a Access>) -> Self {
        let mut all = Self::default();
        for gate in gates.filter(|it| !it.is_effect()) {
            for rule in gate.rules.iter().filter(|it| it.reads("object")) {
                for kind in &gate.shows {
                    let rules = all
                        .0
                        .entry(Arc::clone(&gate.source))
                        .or_default()
                        .entry(*kind)
                        .or_default();
                    if !rules.iter().any(|other| Arc::ptr_eq(other, rule)) {
                        rules.push(Arc::clone(rule));
                    }
                }
            }
        }
        all
    }

    /// Stands for the verdicts that `caller` would get on the objects of `item`. A stored result's
    /// objects are no longer at hand, so it is given again only while this has not changed.
    pub fn clearance(&self, item: &Access, caller: &Caller) -> Clearance {
        let hiding = item.shows.iter().flat_map(|kind| self.hiding(&item.source, *kind));
        let own = item.rules.iter().filter(|rule| !item.shows.is_empty() && rule.reads("object"));
        let mut view = Vec::new();
        for rule in hiding.chain(own) {
            view.extend(rule.id);
            rule.require.iter().for_each(|it| it.write_view_of(caller, &mut view));
        }
        match view.is_empty() {
            true => Clearance::UNGUARDED,
            false => {
                Clearance(*digest([view.as_slice()]).first_chunk().expect("a digest is longer"))
            }
        }
    }

    pub fn hide_any_of(&self, item: &Access) -> bool {
        item.shows.iter().any(|kind| !self.hiding(&item.source, *kind).is_empty())
    }

    pub fn hiding(&self, source: &str, kind: TypeId) -> &[Arc<Compiled>] {
        self.0.get(source).and_then(|it| it.get(&kind)).map_or(&[], Vec::as_slice)
    }
}

/// See [`ObjectRules::clearance`].
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Clearance(pub [u8; 16]);

impl Clearance {
    const UNGUARDED: Self = Self([0; 16]);

    /// Whether a result that was made under `earlier` may be given under this one.
    pub fn covers(self, earlier: Self) -> bool {
        self == Self::UNGUARDED || self == earlier
    }
}

/// Decides which items one caller is shown.
pub(crate) struct Viewer<'a> {
    pub caller: &'a Caller,
    /// The verdicts that depend on the caller alone.
    known: Vec<(&'a Compiled, bool)>,
}

impl<'a> Viewer<'a> {
    pub fn new(caller: &'a Caller) -> Self {
        Self { caller, known: Vec::new() }
    }

    pub fn sees(&mut self, item: &'a Access) -> bool {
        item.allows(self.caller) && self.objector(item).is_none()
    }

    /// The first rule that would deny every call of `item`.
    pub fn objector(&mut self, item: &'a Access) -> Option<&'a Compiled> {
        if let Some(rule) = item.within.as_ref().and_then(|skill| self.objector(skill)) {
            return Some(rule);
        }
        item.deciding.iter().map(|rule| &**rule).find(|rule| {
            if let Some((_, allows)) = self.known.iter().find(|(it, _)| std::ptr::eq(*it, *rule)) {
                return !allows;
            }
            let allows = rule.allows(item.scene(self.caller, Some(&item.key), None));
            if !["target", "effect", "object"].iter().any(|it| rule.reads(it)) {
                self.known.push((rule, allows));
            }
            !allows
        })
    }
}
