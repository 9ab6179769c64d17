//! The four tools of a large API: search, describe, read and write.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolweir::protocol::excerpt;
use toolweir::{Args, Json, Tool, ToolError, Unlisted, cursor};

use crate::operation::{Identity, Operation};
use crate::search::Index;
use crate::service::Shared;
use crate::{names, prose};

const PAGE: usize = 10;

pub(crate) struct Directory {
    shared: Arc<Shared>,
    /// Each operation's position by its id, its tool's name and its route.
    positions: HashMap<String, usize>,
    /// What each operation is called in results: its id, unless another has that too.
    labels: Vec<String>,
    index: OnceLock<Index>,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// What you want to do, in a few words.
    query: String,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    operations: Vec<Heading>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Heading {
    operation: String,
    summary: String,
    method: String,
    path: String,
    /// The tool that calls it.
    tool: String,
}

#[derive(Deserialize, JsonSchema)]
struct Describe {
    operation: String,
    /// Only this argument or field, such as body.address.
    part: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Described {
    #[serde(flatten)]
    heading: Heading,
    #[serde(skip_serializing_if = "String::is_empty")]
    description: String,
    /// A JSON Schema.
    arguments: serde_json::Map<String, Value>,
    #[serde(skip_serializing_if = "String::is_empty")]
    returns: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

pub(crate) fn dispatcher_name(source: &str, is_read: bool) -> String {
    format!("{source}_{}", if is_read { "read" } else { "write" })
}

impl Directory {
    pub fn new(shared: Arc<Shared>) -> Arc<Self> {
        let identities = || shared.operations.iter().map(|it| &it.identity).enumerate();
        let mut positions = HashMap::default();
        // Later ones win, so the names that are surely unique come last.
        positions.extend(identities().map(|(at, it)| (names::plain(&it.id), at)));
        positions.extend(identities().map(|(at, it)| (it.id.clone(), at)));
        positions
            .extend(identities().flat_map(|(at, it)| [(it.route(), at), (it.tool.clone(), at)]));
        let label = |(at, it): (usize, &Identity)| match positions[&it.id] == at {
            true => it.id.clone(),
            false => it.tool.clone(),
        };
        let labels = identities().map(label).collect();
        Arc::new(Self { shared, positions, labels, index: OnceLock::new() })
    }

    pub fn tools(self: &Arc<Self>) -> Vec<Tool> {
        let Shared { name, title, operations, .. } = &*self.shared;
        let (searcher, describer) = (Arc::clone(self), Arc::clone(self));
        let search = move |unlisted, Args(it)| {
            let directory = Arc::clone(&searcher);
            async move { tokio::task::spawn_blocking(move || directory.search(&unlisted, it)).await? }
        };
        let describe = move |unlisted, Args(it)| {
            let directory = Arc::clone(&describer);
            async move { tokio::task::spawn_blocking(move || directory.describe(&unlisted, it)).await? }
        };
        let resolver = || {
            let directory = Arc::clone(self);
            move |operation: &str| {
                Ok(directory.shared.operations[directory.find(operation)?].identity.tool.clone())
            }
        };
        let about = |what| {
            format!(
                "Call an operation of {title} that {what}. {name}_describe gives its arguments."
            )
        };
        let mut tools = vec![
            Tool::read(format!("{name}_search"), search)
                .closed_world()
                .description(format!("Find operations of {title}, the best match first.")),
            Tool::read(format!("{name}_describe"), describe).closed_world().description(format!(
                "Give the arguments of an operation that {name}_search found."
            )),
        ];
        if operations.iter().any(|it| it.is_read) {
            tools.push(
                Tool::read_dispatcher(dispatcher_name(name, true), resolver())
                    .description(about("only reads")),
            );
        }
        if operations.iter().any(|it| !it.is_read) {
            tools.push(
                Tool::effect_dispatcher(dispatcher_name(name, false), resolver())
                    .description(about("changes something")),
            );
        }
        tools.into_iter().map(Tool::shared).collect()
    }

    fn find(&self, operation: &str) -> Result<usize, ToolError> {
        self.positions.get(operation.trim()).copied().ok_or_else(|| self.unknown(operation))
    }

    fn unknown(&self, operation: &str) -> ToolError {
        let only = if self.shared.operations.iter().all(|it| it.is_read) {
            " Only those that read are served."
        } else {
            ""
        };
        ToolError::new(format!(
            "There is no operation {:?}; find one with {}_search.{only}",
            excerpt(operation),
            self.shared.name
        ))
    }

    fn heading(&self, at: usize) -> Heading {
        let operation @ Operation { identity, summary, description, .. } =
            &self.shared.operations[at];
        let summary =
            if summary.is_empty() { prose::shorten(description, 160) } else { summary.clone() };
        Heading {
            operation: self.labels[at].clone(),
            summary: if operation.is_deprecated {
                format!("Deprecated. {summary}")
            } else {
                summary
            },
            method: identity.method.clone(),
            path: identity.path.clone(),
            tool: dispatcher_name(&self.shared.name, operation.is_read),
        }
    }

    fn search(
        &self,
        unlisted: &Unlisted,
        Search { query, cursor }: Search,
    ) -> Result<Json<Found>, ToolError> {
        let (operations, listing) =
            (&self.shared.operations, format!("{} {query}", self.shared.name));
        let skipped = cursor::resume(&listing, cursor.as_deref())?
            .and_then(|it| it.parse().ok())
            .unwrap_or(0_usize);
        let named = self.positions.get(query.trim()).copied();
        let ranked = match query.contains(char::is_alphanumeric) {
            true => self.index.get_or_init(|| Index::new(operations)).rank(&query),
            false => (0..operations.len()).collect(),
        };
        let ranked = named.into_iter().chain(ranked.into_iter().filter(|at| Some(*at) != named));
        let mut shown =
            ranked.filter(|at| unlisted.shows(&operations[*at].identity.tool)).skip(skipped);
        let operations = shown.by_ref().take(PAGE).map(|at| self.heading(at)).collect();
        let next_cursor =
            shown.next().map(|_| cursor::encode(&listing, &(skipped + PAGE).to_string()));
        Ok(Json(Found { operations, next_cursor }))
    }

    fn describe(
        &self,
        unlisted: &Unlisted,
        Describe { operation: wanted, part }: Describe,
    ) -> Result<Json<Described>, ToolError> {
        let at = self.find(&wanted)?;
        let (operation, definitions) = (&self.shared.operations[at], &self.shared.definitions);
        if !unlisted.shows(&operation.identity.tool) {
            return Err(self.unknown(&wanted));
        }
        let part = part.unwrap_or_default();
        let names = part.split('.').map(str::trim).filter(|it| !it.is_empty());
        let schema = definitions.part(serde_json::from_str(&operation.schema)?, names);
        let schema = schema.ok_or_else(|| {
            ToolError::new(format!("Its arguments have no part {:?}.", excerpt(&part)))
        })?;
        let mut described = Described {
            heading: self.heading(at),
            description: operation.description.clone(),
            arguments: serde_json::Map::new(),
            returns: operation.replies.outline.clone(),
            note: Some("This is abridged. Name a `part` to see that in full."),
        };
        // The page holds it twice, and once with its many quotes escaped.
        let room =
            self.shared.limits.page.saturating_sub(cursor::WRAPPING + cursor::cost(&described)?);
        let shown = definitions.shown(schema, room * 4 / 9);
        described.note.take_if(|_| !shown.is_abridged);
        described.arguments = serde_json::from_value(shown.schema)?;
        Ok(Json(described))
    }
}
