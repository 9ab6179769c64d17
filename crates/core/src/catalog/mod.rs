//! Everything that a server offers, compiled. A catalog never changes: an edit makes a new one.

mod listing;
mod routes;
mod skills;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use listing::Draft;
pub(crate) use listing::{Entry, Filling, Listing, Room, Slice};
use routes::Routes;
use serde_json::Value;
use skills::SkillTrees;
use toolweir_protocol::notification::{Change, Filter};
use toolweir_protocol::skill::SkillInfo;
use toolweir_protocol::{Extensions, ListCapability, ListKind, ServerCapabilities};

use crate::access::Access;
use crate::changes::{Feed, Following};
use crate::define::{Compiler, PromptEntry, Readable, Route, TemplateEntry, ToolEntry};
use crate::digest::{Stamp, digest};
use crate::engine::Settings;
use crate::policy::{ObjectRules, Viewer};
use crate::reload::Terms;
use crate::{Caller, Error, Item};

/// The longest address that is looked up.
const MAX_URI: usize = 16 * 1024;

/// Changes to a running server's lists. They take effect together or not at all.
#[derive(Default)]
#[must_use]
pub struct Edit {
    removed: Vec<(ListKind, String)>,
    pub(crate) added: Vec<Item>,
    pub(crate) announced: Vec<Change>,
}

impl Edit {
    /// An edit that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an item, in place of any with the same name or address.
    pub fn put(mut self, item: impl Into<Item>) -> Self {
        self.added.push(item.into());
        self
    }

    /// Removes the item with this name or address from a list, if it is there.
    pub fn remove(mut self, list: ListKind, key: impl Into<String>) -> Self {
        self.removed.push((list, key.into()));
        self
    }

    /// Tells listeners that a list has changed even if it looks the same, as when only the text
    /// of a prompt has.
    pub fn announce(mut self, list: ListKind) -> Self {
        self.announced.push(match list {
            ListKind::Tools => Change::Tools,
            ListKind::Prompts => Change::Prompts,
            ListKind::Resources | ListKind::Templates | ListKind::Skills => Change::Resources,
        });
        self
    }
}

pub(crate) struct Catalog {
    pub tools: Listing<ToolEntry>,
    /// The tools that are behind a dispatcher.
    pub unlisted: Listing<ToolEntry>,
    pub resources: Listing<Readable>,
    pub templates: Listing<TemplateEntry>,
    pub prompts: Listing<PromptEntry>,
    pub skills: Listing<SkillInfo>,
    skill_trees: SkillTrees,
    routes: Routes,
    /// Each challenge names them, before any rate applies.
    scopes: OnceLock<BTreeSet<String>>,
    /// Whether a rule on a skill's file can only be decided by asking it about each caller and file.
    pub skills_vary_by_call: bool,
    pub capabilities: ServerCapabilities,
    pub object_rules: ObjectRules,
    pub terms: Arc<Terms>,
    /// A digest of all that is listed.
    pub revision: Stamp,
}

impl Catalog {
    /// What has been `offered` stays on offer, as an older client asks only once.
    pub fn new(
        items: Edit,
        terms: Terms,
        settings: &Settings,
        offered: ServerCapabilities,
    ) -> Result<Self, Error> {
        let (tools, resources, templates, prompts, skills) = Default::default();
        let empty = Self::of(Arc::new(terms), tools, resources, templates, prompts, skills);
        let catalog = Self { capabilities: offered, ..empty }.edited(items, settings)?;
        catalog.terms.policy.check_matches(&catalog)?;
        Ok(catalog)
    }

    fn of(
        terms: Arc<Terms>,
        (tools, unlisted): (Draft<ToolEntry>, Draft<ToolEntry>),
        resources: Draft<Readable>,
        templates: Draft<TemplateEntry>,
        prompts: Draft<PromptEntry>,
        (skills, skill_trees): (Draft<SkillInfo>, SkillTrees),
    ) -> Self {
        let (tools, prompts) = (Listing::new(tools), Listing::new(prompts));
        let (resources, templates) = (Listing::new(resources), Listing::new(templates));
        let (skills, unlisted) = (Listing::new(skills), Listing::new(unlisted));
        let lists = [tools.json(), resources.json(), templates.json(), prompts.json()];
        let rarer = [skills.json(), unlisted.json()].into_iter().filter(|it| !it.is_empty());
        let skills_vary_by_call = skill_trees.files().any(|it| it.access.varies_by_call());
        let catalog = Self {
            revision: Stamp::of(&digest(lists.into_iter().chain(rarer))),
            routes: Routes::of(&templates),
            scopes: OnceLock::new(),
            skills_vary_by_call,
            capabilities: ServerCapabilities::default(),
            object_rules: ObjectRules::default(),
            terms,
            tools,
            unlisted,
            resources,
            templates,
            prompts,
            skills,
            skill_trees,
        };
        Self { object_rules: ObjectRules::of(catalog.gates()), ..catalog }
    }

    pub fn edited(&self, edit: Edit, settings: &Settings) -> Result<Self, Error> {
        let (mut tools, mut prompts) = (self.tools.draft(), self.prompts.draft());
        let (mut resources, mut templates) = (self.resources.draft(), self.templates.draft());
        let (mut trees, mut unlisted) = (self.skill_trees.clone(), self.unlisted.draft());
        trees.files().for_each(|file| drop(resources.remove(file.key())));
        for (list, key) in &edit.removed {
            match list {
                ListKind::Tools => {
                    drop((tools.remove(key.as_str()), unlisted.remove(key.as_str())))
                }
                ListKind::Resources => drop(resources.remove(key.as_str())),
                ListKind::Templates => drop(templates.remove(key.as_str())),
                ListKind::Prompts => drop(prompts.remove(key.as_str())),
                ListKind::Skills => drop(trees.0.remove(key.as_str())),
            }
        }
        let mut compiler = Compiler::new(settings, &self.terms)?;
        let mut seen = BTreeSet::new();
        for item in edit.added {
            let (label, location) = (item.label(), item.location());
            let added = match item {
                _ if !seen.insert(label.clone()) => Err("it is defined twice".into()),
                Item::Tool(it) => it.compile(&mut compiler).map(|it| match it.item.route {
                    Route::Behind(_) => put(&mut unlisted, it),
                    _ => put(&mut tools, it),
                }),
                Item::Resource(it) => it.compile(&mut compiler).map(|it| put(&mut resources, it)),
                Item::Template(it) => it.compile(&mut compiler).map(|it| put(&mut templates, it)),
                Item::Prompt(it) => it.compile(&mut compiler).map(|it| put(&mut prompts, it)),
                Item::Skill(it) => it.compile(&mut compiler).map(|it| trees.put(it)),
            };
            added.map_err(|problem| Error::Definition { item: label, problem, location })?;
        }
        let skills = trees.publish(&mut resources)?;
        let mut catalog = Self::of(
            Arc::clone(&self.terms),
            (tools, unlisted),
            resources,
            templates,
            prompts,
            (skills, trees),
        );
        catalog.capabilities =
            catalog.offers(settings.reloadable, compiler.logs, self.capabilities);
        Ok(catalog)
    }

    fn offers(
        &self,
        reloadable: bool,
        logs: bool,
        before: ServerCapabilities,
    ) -> ServerCapabilities {
        let is_declared = |list| self.terms.changing.contains(&list);
        let offer =
            |before: Option<ListCapability>, present: bool, changes: bool, subscribe: bool| {
                (before.is_some() || present || changes).then_some(ListCapability {
                    list_changed: changes || reloadable,
                    subscribe: subscribe || before.is_some_and(|it| it.subscribe),
                })
            };
        let templates = self.templates.iter().map(|entry| &entry.item);
        let readables = self.resources.iter().map(|entry| &entry.item);
        let mut readables = readables.chain(templates.clone().map(|it| &it.readable));
        let listers_change =
            templates.clone().any(|it| it.lister.is_some() && it.readable.subscribable);
        let completers = self.prompts.iter().map(|entry| &entry.item.completers);
        ServerCapabilities {
            tools: offer(before.tools, !self.tools.is_empty(), is_declared(Change::Tools), false),
            prompts: offer(
                before.prompts,
                !self.prompts.is_empty(),
                is_declared(Change::Prompts),
                false,
            ),
            resources: offer(
                before.resources,
                !self.resources.is_empty() || !self.templates.is_empty(),
                is_declared(Change::Resources) || listers_change,
                readables.any(|it| it.subscribable),
            ),
            // A prompt that comes later may have choices, and a legacy client asks only once.
            completions: before.completions
                || is_declared(Change::Prompts)
                || completers
                    .chain(templates.map(|it| &it.completers))
                    .any(|it| it.offer_anything()),
            logging: before.logging || logs,
            extensions: Extensions {
                tasks: before.extensions.tasks
                    || self.tools.iter().any(|tool| tool.item.task.is_some()),
                skills: before.extensions.skills
                    || !self.skills.is_empty()
                    || self.terms.changing_skills,
            },
        }
    }

    pub fn has_listers(&self) -> bool {
        self.templates.iter().any(|it| it.item.lister.is_some())
    }

    /// The revisions of the catalog and of its rules, for audit records.
    #[inline]
    pub fn stamps(&self) -> (Stamp, Option<Stamp>) {
        (self.revision, self.terms.policy.revision)
    }

    #[inline]
    pub fn tool(&self, name: &str) -> Option<&Entry<ToolEntry>> {
        self.tools.get(name).or_else(|| self.unlisted.get(name))
    }

    /// Every item's scope and rules.
    pub fn gates(&self) -> impl Iterator<Item = &Access> + Clone {
        let readable = self.resources.accesses().chain(self.templates.accesses());
        let tools = self.tools.accesses().chain(self.unlisted.accesses());
        tools.chain(self.prompts.accesses()).chain(readable)
    }

    /// The least scope of each item.
    pub fn scopes(&self) -> &BTreeSet<String> {
        self.scopes.get_or_init(|| self.gates().map(|it| it.scope.least().to_owned()).collect())
    }

    /// Checks that no item could show one tenant's data to another for want of knowing who calls.
    pub fn check_tenancy(&self) -> Result<(), Error> {
        let templates = || self.templates.iter().map(|entry| &entry.item);
        let listers = templates().filter_map(|it| Some(&*it.lister.as_ref()?.access));
        let completers = self
            .prompts
            .iter()
            .map(|it| &it.item.completers)
            .chain(templates().map(|it| &it.completers));
        let mut all = self
            .gates()
            .chain(listers)
            .chain(completers.flat_map(|it| it.handlers().map(|it| &*it.access)));
        let Some(item) = all.find(|it| !it.suits_tenants) else { return Ok(()) };
        Err(Error::Setting(format!(
            "callers have tenants, but {:?} of the source {:?} serves them all alike; scope each of \
             its handlers by their `Caller`, or mark it as shared",
            item.key, item.source
        )))
    }

    /// The lists that look different from those in `older`.
    pub fn changes_since(&self, older: &Self) -> Vec<Change> {
        let same_resources = self.resources.shows_same(&older.resources)
            && self.templates.shows_same(&older.templates)
            && self.skills.shows_same(&older.skills);
        [
            (Change::Tools, self.tools.shows_same(&older.tools)),
            (Change::Prompts, self.prompts.shows_same(&older.prompts)),
            (Change::Resources, same_resources),
        ]
        .into_iter()
        .filter_map(|(change, same)| (!same).then_some(change))
        .collect()
    }

    /// What serves `uri`, with the template's variables if it is one. A fixed resource comes
    /// first, then the template with the most fixed text.
    pub fn readable(&self, uri: &str) -> Option<(&Readable, Option<Value>)> {
        if let Some(entry) = self.resources.get(uri) {
            return Some((&entry.item, None));
        }
        let places = self.routes.places_for(uri).filter(|_| uri.len() <= MAX_URI);
        let mut fitting = Vec::from_iter(places.map(|at| (&self.templates.at(at).item, at)));
        fitting.sort_unstable_by_key(|(it, at)| (Reverse(it.template.specificity()), *at));
        fitting.into_iter().find_map(|(it, _)| Some((&it.readable, Some(it.variables(uri)?))))
    }

    /// The part of a filter that is declared and that `caller` may hear of, with the feeds that
    /// must run for it.
    pub fn agree_to(&self, wanted: Filter, caller: &Caller) -> (Filter, Vec<(&Feed, Following)>) {
        let changes = |list: Option<ListCapability>| list.is_some_and(|it| it.list_changed);
        let may_follow =
            |it: &&Readable| it.subscribable && Viewer::new(caller).sees(&it.operation.access);
        let mut agreed = Filter {
            tools_list_changed: wanted.tools_list_changed && changes(self.capabilities.tools),
            prompts_list_changed: wanted.prompts_list_changed && changes(self.capabilities.prompts),
            resources_list_changed: wanted.resources_list_changed
                && changes(self.capabilities.resources),
            resource_subscriptions: Vec::new(),
        };
        let listed = agreed.resources_list_changed.then(|| self.templates.iter());
        let listed = listed.into_iter().flatten().filter(|it| it.item.lister.is_some());
        let lists = listed.map(|it| &it.item.readable).filter(may_follow).map(|it| (it, None));
        let uris =
            BTreeSet::from_iter(wanted.resource_subscriptions).into_iter().filter_map(|uri| {
                Some((self.readable(&uri).map(|(it, _)| it).filter(may_follow)?, Some(uri)))
            });
        let mut feeds: Vec<(&Feed, Following)> = Vec::new();
        for (readable, uri) in Vec::from_iter(lists.chain(uris)) {
            agreed.resource_subscriptions.extend(uri.clone());
            let Some(feed) = &readable.feed else { continue };
            let known = feeds.iter().position(|(it, _)| std::ptr::eq(*it, feed));
            let (_, following) = match known {
                Some(at) => &mut feeds[at],
                None => feeds.push_mut((feed, Following::nothing(caller))),
            };
            following.list |= uri.is_none();
            following.uris.extend(uri);
        }
        (agreed, feeds)
    }
}

fn put<T>(draft: &mut Draft<T>, entry: Entry<T>) {
    draft.insert(Arc::clone(&entry.access.key), Arc::new(entry));
}
