//! A loaded API, and its tools.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use toolweir::{Caller, Item, Limits, Tool, ToolError};

use crate::call::Invoke;
use crate::description::Reserved;
use crate::directory::{Directory, dispatcher_name};
use crate::operation::{Identity, Operation};
use crate::routes::Routes;
use crate::schema::Definitions;
use crate::upstream::{Base, Credential, Upstream};
use crate::{Mode, prose};

/// The most bytes of schema in one listed tool, and of description.
const LISTED_SCHEMA: usize = 24 << 10;
const LISTED_WORDS: usize = 600;

/// An API that is ready to serve. Clones share its connections and its limits.
#[derive(Clone)]
pub struct Service {
    pub(crate) shared: Arc<Shared>,
    pub(crate) census: Census,
    pub(crate) files: Vec<PathBuf>,
}

/// What became of a description's operations. Each is counted as if `write` were on.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Census {
    /// All of them.
    pub operations: usize,
    /// Those that can be called.
    pub served: usize,
    /// Those that `include` and `exclude` leave out.
    pub excluded: usize,
    /// Those that cannot be served.
    pub skipped: Vec<Skipped>,
    /// How many of those that can be called are held back because `write` is off.
    pub needing_write: usize,
    /// How the others are offered.
    pub mode: Mode,
    /// Where requests go. Without one, every call fails.
    pub base_url: Option<String>,
}

/// An operation that cannot be served.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Its id.
    pub operation: String,
    /// Its method and path.
    pub route: String,
    /// Why not.
    pub reason: String,
}

impl Skipped {
    pub(crate) fn new(identity: &Identity, reason: String) -> Self {
        Self { operation: identity.id.clone(), route: identity.route(), reason }
    }
}

/// What all of an API's tools share.
pub(crate) struct Shared {
    pub name: String,
    pub title: String,
    pub operations: Vec<Operation>,
    pub definitions: Definitions,
    pub routes: Routes,
    pub reserved: Reserved,
    pub upstream: Upstream,
    pub base: Option<Base>,
    /// What may be wrong with the base URL, if requests find nothing there.
    pub hint: Option<String>,
    pub tenancy: Tenancy,
    /// Turns at indexing a large reply, which can take twenty times its size.
    pub heavy_work: Arc<Semaphore>,
    pub limits: Limits,
    pub timeout: Option<Duration>,
}

pub(crate) struct Tenancy {
    /// For callers whose tenant has none of its own.
    pub common: Option<Arc<Credential>>,
    pub own: HashMap<String, Arc<Credential>>,
    pub is_shared: bool,
    /// Whether each tenant is kept to its own data, by its credential or by a bound parameter.
    pub is_scoped: bool,
}

impl Shared {
    pub fn base(&self) -> Result<&Base, ToolError> {
        let message =
            || format!("The API {} has no base URL; its operator must set `base_url`.", self.name);
        self.base.as_ref().ok_or_else(|| ToolError::unavailable(message()))
    }

    pub fn credential_for(
        &self,
        caller: &Caller,
        operation: &Operation,
    ) -> Result<Arc<Credential>, ToolError> {
        let Tenancy { common, own, is_shared, is_scoped } = &self.tenancy;
        let may_share = |_: &&_| *is_shared || !is_scoped || operation.is_bound_to_tenant();
        let credential =
            caller.tenant().and_then(|it| own.get(it)).or(common.as_ref().filter(may_share));
        let message =
            || format!("The API {} has no credential for the caller's tenant.", self.name);
        credential.cloned().ok_or_else(|| ToolError::new(message()))
    }

    pub fn enforced_schema<'o>(&self, operation: &'o Operation) -> &'o Value {
        operation
            .enforced
            .get_or_init(|| self.definitions.enforced(&operation.schema, &self.limits))
    }
}

impl Service {
    /// The source's name.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// What became of its operations.
    pub fn census(&self) -> &Census {
        &self.census
    }

    /// The same, once every schema has been compiled, which a server leaves to a tool's first call.
    pub fn checked_census(&self) -> Census {
        let (shared, mut census) = (&self.shared, self.census.clone());
        for operation in &shared.operations {
            let schema = shared.definitions.enforced(&operation.schema, &shared.limits);
            if let Err(problem) = Tool::check_schema(schema, &shared.limits) {
                census.served -= 1;
                census
                    .skipped
                    .push(Skipped::new(&operation.identity, format!("its schema: {problem}")));
            }
        }
        census
    }

    /// The files that its description was read from.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The tools, to add to a server.
    pub fn items(&self) -> Vec<Item> {
        let (shared, mode) = (&self.shared, self.census.mode);
        let mut tools = Vec::from_iter((0..shared.operations.len()).map(|at| self.tool(at)));
        if mode == Mode::Search && !tools.is_empty() {
            tools.extend(Directory::new(Arc::clone(shared)).tools());
        }
        let backend = shared.base.as_ref().map_or("", Base::as_str);
        tools.into_iter().map(|it| it.source(&shared.name).backend(backend).into()).collect()
    }

    fn tool(&self, at: usize) -> Tool {
        let (shared, operation) = (Arc::clone(&self.shared), &self.shared.operations[at]);
        let (name, own) = (&operation.identity.tool, Arc::clone(&shared));
        let mut tool = match (operation.is_read, shared.tenancy.is_scoped) {
            (true, true) => Tool::read(name, Invoke::<false, true>(own, at)),
            (true, false) => Tool::read(name, Invoke::<false, false>(own, at)),
            (false, true) => Tool::effect(name, Invoke::<true, true>(own, at)),
            (false, false) => Tool::effect(name, Invoke::<true, false>(own, at)),
        };
        tool = shared
            .timeout
            .into_iter()
            .fold(tool.object(&operation.identity).offer_key(), Tool::timeout);
        if shared.tenancy.is_shared {
            tool = tool.shared();
        }
        if !operation.is_read && operation.method.is_idempotent() {
            tool = tool.idempotent();
        }
        let listed = match self.census.mode {
            Mode::Search => {
                tool = tool.behind(&dispatcher_name(&shared.name, operation.is_read));
                json!({ "type": "object" })
            }
            Mode::Tools => {
                tool = tool.description(listed_words(operation));
                let schema = serde_json::from_str(&operation.schema).unwrap_or_default();
                shared.definitions.shown(schema, LISTED_SCHEMA).schema
            }
        };
        tool.late_schema(listed, move || shared.enforced_schema(&shared.operations[at]).clone())
    }
}

fn listed_words(operation: &Operation) -> String {
    let Operation { summary, description, .. } = operation;
    let summary = summary.trim_end_matches('.');
    let mut words = String::from(if operation.is_deprecated { "Deprecated. " } else { "" });
    if !summary.is_empty() && !description.starts_with(summary) {
        words += &format!("{summary}. ");
    }
    let words = prose::shorten((words + description).trim(), LISTED_WORDS);
    format!("{words} ({})", operation.identity.route()).trim().into()
}
