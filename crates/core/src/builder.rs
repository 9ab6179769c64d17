//! Putting a server together.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use toolweir_protocol::notification::Change;
use toolweir_protocol::{Icon, Implementation};

use crate::audit::{AuditLog, Observer};
use crate::engine::Settings;
use crate::policy::Policy;
use crate::reload::Terms;
use crate::store::{MemoryStore, Store};
use crate::{
    Edit, Engine, Error, Item, Limits, Prompt, Resource, ResourceTemplate, Rule, SealingKey, Skill,
    Tool,
};

/// Collects what a server offers. The order of the calls makes no difference.
#[must_use]
pub struct Builder<S> {
    settings: Settings,
    terms: Terms,
    items: Edit,
    rules: Vec<Rule>,
    built: PhantomData<fn() -> S>,
}

impl<S: From<Engine>> Builder<S> {
    /// Starts a server with this name and version.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        let (name, version) = (name.into(), version.into());
        let settings = Settings {
            identity: Implementation { name, version, ..Implementation::default() },
            repair: true,
            legacy: true,
            reloadable: false,
            states: Vec::new(),
            store: Arc::new(MemoryStore::default()),
            shares_store: false,
            sealing_keys: vec![SealingKey::stored()],
            audit: None,
            observers: Vec::new(),
        };
        let (terms, items, rules) = Default::default();
        Self { settings, terms, items, rules, built: PhantomData }
    }

    /// Adds a tool.
    pub fn tool(self, tool: Tool) -> Self {
        self.items([tool])
    }

    /// Adds a resource.
    pub fn resource(self, resource: Resource) -> Self {
        self.items([resource])
    }

    /// Adds a resource template.
    pub fn template(self, template: ResourceTemplate) -> Self {
        self.items([template])
    }

    /// Adds a prompt.
    pub fn prompt(self, prompt: Prompt) -> Self {
        self.items([prompt])
    }

    /// Adds a skill.
    pub fn skill(self, skill: Skill) -> Self {
        self.items([skill])
    }

    /// Adds several items, such as those of a source.
    pub fn items(mut self, items: impl IntoIterator<Item = impl Into<Item>>) -> Self {
        self.items.added.extend(items.into_iter().map(Into::into));
        self
    }

    /// Provides a value to handlers that take `State<T>`. There is one for each type.
    pub fn with_state<T: Clone + Send + Sync + 'static>(mut self, state: T) -> Self {
        self.settings.states.retain(|other| !other.is::<T>());
        self.settings.states.push(Box::new(state) as Box<dyn Any + Send + Sync>);
        self
    }

    /// Tells models how to use the server as a whole.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.terms.instructions = Some(text.into());
        self
    }

    /// Sets the server's name for people.
    pub fn title(mut self, text: impl Into<String>) -> Self {
        self.settings.identity.presentation.title = Some(text.into());
        self
    }

    /// Adds an image for hosts to show. It travels with every result, so link to it.
    pub fn icon(mut self, icon: Icon) -> Self {
        self.settings.identity.presentation.icons.push(icon);
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.terms.limits = limits;
        self
    }

    /// Adds a policy rule.
    pub fn rule(self, rule: Rule) -> Self {
        self.rules([rule])
    }

    /// Adds several.
    pub fn rules(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.rules.extend(rules);
        self
    }

    /// Writes a record of each request to `log`. By default there is none.
    pub fn audit(mut self, log: AuditLog) -> Self {
        self.settings.audit = Some(log);
        self
    }

    /// Tells `observer` of each request.
    pub fn observe(mut self, observer: impl Observer) -> Self {
        self.settings.observers.push(Box::new(observer));
        self
    }

    /// Keeps idempotency keys, handles, tasks, the sealing key and legacy sessions in `store`, so
    /// that every process on that store serves as one, across restarts. The default is memory.
    pub fn store(mut self, store: Arc<dyn Store>) -> Self {
        (self.settings.store, self.settings.shares_store) = (store, true);
        self
    }

    /// Seals state with the first of `keys`, and opens it with any. The default is
    /// [`SealingKey::stored`] alone.
    pub fn sealing_keys(mut self, keys: impl IntoIterator<Item = SealingKey>) -> Self {
        self.settings.sealing_keys = keys.into_iter().collect();
        self
    }

    /// Whether a tool's invalid arguments get their one lossless repair. On by default.
    pub fn repair(mut self, on: bool) -> Self {
        self.settings.repair = on;
        self
    }

    /// Whether clients that open with `initialize` are served. On by default.
    pub fn legacy(mut self, on: bool) -> Self {
        self.settings.legacy = on;
        self
    }

    /// Declares that the tools will change while the server runs.
    pub fn changing_tools(self) -> Self {
        self.changing(Change::Tools)
    }

    /// Declares that the prompts will change while the server runs.
    pub fn changing_prompts(self) -> Self {
        self.changing(Change::Prompts)
    }

    /// Declares that the resources or templates will change while the server runs.
    pub fn changing_resources(self) -> Self {
        self.changing(Change::Resources)
    }

    /// Declares that the skills, and so the resources, will change while the server runs.
    pub fn changing_skills(mut self) -> Self {
        self.terms.changing_skills = true;
        self.changing_resources()
    }

    /// Declares that the server may be reloaded, so that any list which it has can change.
    pub fn reloadable(mut self) -> Self {
        self.settings.reloadable = true;
        self
    }

    fn changing(mut self, list: Change) -> Self {
        self.terms.changing.push(list);
        self
    }

    /// Checks every definition and rule, and compiles them.
    pub fn build(self) -> Result<S, Error> {
        let (settings, terms, items) = self.compile(&Policy::default())?;
        Engine::new(settings, terms, items).map(S::from)
    }

    /// `earlier` is the policy that this one replaces.
    pub(crate) fn compile(mut self, earlier: &Policy) -> Result<(Settings, Terms, Edit), Error> {
        self.terms.limits.check().map_err(Error::Setting)?;
        if self.settings.identity.name.is_empty() {
            return Err(Error::Setting("the server's name is empty".into()));
        }
        if self.settings.sealing_keys.is_empty() {
            return Err(Error::Setting("there must be at least one sealing key".into()));
        }
        self.terms.policy = Policy::compile(self.rules, earlier)?;
        Ok((self.settings, self.terms, self.items))
    }
}
