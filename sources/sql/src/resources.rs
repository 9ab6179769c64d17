//! Resources and templates that run a declared statement.

use std::sync::Arc;

use iri_string::spec::UriSpec;
use iri_string::template::UriTemplateStr;
use iri_string::template::simple_context::SimpleContext;
use serde_json::{Value, json};
use toolweir::protocol::uri_template::UriTemplate;
use toolweir::{
    Completion, Item, Page, Partial, Resource, ResourceInfo, ResourcePage, ResourceTemplate,
    ToolError,
};

use crate::backend::Backend;
use crate::binding::{Bound, Params};
use crate::dialect::Dialect;
use crate::param::Param;
use crate::rows::Room;
use crate::settings::Declared;
use crate::source::Declaration;
use crate::statement::{Statement, trimmed};
use crate::visit::Visit;

const JSON: &str = "application/json";

pub(crate) struct Readable {
    pub declared: Declared,
    backend: Arc<Backend>,
    name: String,
    uri: String,
    variables: Vec<String>,
    params: Params,
    read: Bound,
    listing: Option<Listing>,
}

/// The queries that are made of a template's `list`. The database orders, pages and filters it.
struct Listing {
    first: Bound,
    next: Bound,
    /// One for each variable.
    completers: Vec<Bound>,
}

/// The name of the value that the source binds for a variable, which no declared name can be.
fn slot(variable: usize) -> String {
    format!("caller_variable_{variable}")
}

impl Listing {
    fn new(
        dialect: Dialect,
        list: &str,
        variables: &[String],
        params: &Params,
        is_exempt: bool,
    ) -> Result<Self, String> {
        let params = params.internal((0..variables.len()).map(slot));
        let bind = |sql: String| params.bind(Statement::new(dialect, &sql, false)?, is_exempt);
        let columns =
            Vec::from_iter(variables.iter().map(|it| format!("listed.{}", dialect.quoted(it))));
        let present =
            Vec::from_iter(columns.iter().map(|it| format!("{it} IS NOT NULL"))).join(" AND ");
        let from = format!("FROM ({}) AS listed WHERE {present}", trimmed(dialect, list)?);
        let (key, after) =
            (columns.join(", "), Vec::from_iter((0..columns.len()).map(slot)).join(", :"));
        let completer = |own: usize| {
            let conditions = columns.iter().enumerate().map(|(at, column)| {
                match (dialect.as_text(column), slot(at)) {
                    (text, slot) if at == own => {
                        format!("lower({text}) LIKE lower(:{slot}) ESCAPE '!'")
                    }
                    (text, slot) => format!("(:{slot} IS NULL OR {text} = :{slot})"),
                }
            });
            let (column, conditions) = (&columns[own], Vec::from_iter(conditions).join(" AND "));
            bind(format!(
                "SELECT DISTINCT {column} {from} AND {conditions} ORDER BY 1 LIMIT {}",
                Completion::MAX_VALUES + 1
            ))
        };
        Ok(Self {
            first: bind(format!("SELECT * {from} ORDER BY {key}"))?,
            next: bind(format!("SELECT * {from} AND ({key}) > (:{after}) ORDER BY {key}"))?,
            completers: (0..columns.len()).map(completer).collect::<Result<_, _>>()?,
        })
    }
}

impl Readable {
    pub fn new(
        backend: &Arc<Backend>,
        name: &str,
        uri: &str,
        declared: &Declared,
        is_exempt: bool,
    ) -> Result<Self, String> {
        if declared.write || declared.max_affected.is_some() {
            return Err("a resource cannot write".into());
        }
        let template = UriTemplate::parse(uri).map_err(|it| format!("uri: {it}"))?;
        let variables = Vec::from_iter(template.variables().map(String::from));
        let mut schemas = declared.params.clone();
        for variable in &variables {
            schemas.entry(variable.clone()).or_insert(json!({ "type": "string" }));
        }
        let params = Params::new(&schemas)?;
        if let Some(name) = params.arguments().find(|it| !variables.contains(it)) {
            return Err(format!("its uri has no variable {name}"));
        }
        let statement = Statement::new(backend.dialect(), &declared.sql, false)?;
        params.check_used_by(&statement)?;
        let listing = declared.list.as_ref().map(|list| match variables.is_empty() {
            true => Err("only a template has a `list`".into()),
            false => Listing::new(backend.dialect(), list, &variables, &params, is_exempt)
                .map_err(|it| format!("list: {it}")),
        });
        Ok(Self {
            declared: declared.clone(),
            backend: Arc::clone(backend),
            name: name.into(),
            uri: uri.into(),
            read: params.bind(statement, is_exempt)?,
            listing: listing.transpose()?,
            variables,
            params,
        })
    }

    pub fn declarations(&self) -> impl Iterator<Item = Declaration<'_>> {
        let list = self.listing.iter().map(|it| (".list", &it.first));
        [("", &self.read)].into_iter().chain(list).map(|(part, bound)| Declaration {
            key: format!("resources.{}{part}", self.name),
            bound,
            write: false,
        })
    }

    pub fn item(self: &Arc<Self>) -> Item {
        let (this, description) = (Arc::clone(self), self.declared.description.iter());
        let read = move |visit| Arc::clone(&this).read(visit);
        if self.variables.is_empty() {
            return description
                .fold(Resource::new(&self.uri, &self.name, read), Resource::description)
                .mime_type(JSON)
                .into();
        }
        let template =
            ResourceTemplate::new(&self.uri, &self.name, read).input_schema(self.params.schema());
        let mut template =
            description.fold(template, ResourceTemplate::description).mime_type(JSON);
        if self.listing.is_some() {
            let this = Arc::clone(self);
            template = template.list(move |visit, page| Arc::clone(&this).list(visit, page));
            for (at, variable) in self.variables.iter().enumerate() {
                let this = Arc::clone(self);
                template = template.complete(variable, move |visit, typed| {
                    Arc::clone(&this).complete(visit, at, typed)
                });
            }
        }
        template.into()
    }

    /// A template's resource with no rows does not exist.
    async fn read(self: Arc<Self>, mut visit: Visit) -> Result<Option<String>, ToolError> {
        let room = Room { page: visit.result, ..self.backend.room(&visit) };
        let rows = self.read.read(&self.backend, &mut visit, room).await?;
        (rows.count > 0 || self.variables.is_empty())
            .then(|| rows.to_json("They are past the limit on rows."))
            .transpose()
    }

    /// The place in the list is the last resource's variables, which are only ever bound.
    async fn list(
        self: Arc<Self>,
        mut visit: Visit,
        page: Page,
    ) -> Result<ResourcePage, ToolError> {
        let listing = self.listing.as_ref().ok_or_else(ToolError::not_found)?;
        let after = page.after.as_deref().map(serde_json::from_str::<Vec<Value>>).transpose();
        let after =
            after.map_err(|_| ToolError::new("That cursor does not belong to this list."))?;
        let query = if after.is_some() { &listing.next } else { &listing.first };
        visit.set_arguments(
            after.iter().flatten().enumerate().map(|(at, value)| (slot(at), value.into())),
        );
        let room = Room { rows: page.limit, page: page.bytes, result: visit.result };
        let rows = match query.read(&self.backend, &mut visit, room).await {
            // The server has one list, which a caller or a database must not fail for every source.
            Err(error) if after.is_none() => {
                tracing::warn!(
                    "{}: resources.{} is not listed: {error}",
                    self.backend.name,
                    self.name
                );
                return Ok(ResourcePage::default());
            }
            rows => rows?,
        };
        let template = UriTemplateStr::new(&self.uri)?;
        let (mut resources, mut key) = (Vec::<ResourceInfo>::new(), Value::Null);
        for row in rows.parse::<Vec<Value>>()? {
            let value = |name: &str| {
                rows.columns
                    .iter()
                    .position(|it| it.name.eq_ignore_ascii_case(name))
                    .and_then(|at| row.get(at))
            };
            let mut context = SimpleContext::new();
            for variable in &self.variables {
                context.insert(variable, value(variable).and_then(text).unwrap_or_default());
            }
            key = self.variables.iter().map(|it| value(it).cloned()).collect();
            let uri = template.expand::<UriSpec, _>(&context)?.to_string();
            if resources.last().is_none_or(|last| last.uri != uri) {
                let mut resource =
                    ResourceInfo::new(&uri, value("name").and_then(text).as_ref().unwrap_or(&uri));
                resource.mime_type = Some(JSON.into());
                resource.presentation.title = value("title").and_then(text);
                resource.presentation.description = value("description").and_then(text);
                resources.push(resource);
            }
        }
        Ok(ResourcePage { resources, next: rows.truncated.then(|| key.to_string()) })
    }

    async fn complete(
        self: Arc<Self>,
        mut visit: Visit,
        own: usize,
        typed: Partial,
    ) -> Result<Completion, ToolError> {
        let query = &self.listing.as_ref().ok_or_else(ToolError::not_found)?.completers[own];
        let pattern = typed.value.replace('!', "!!").replace('%', "!%").replace('_', "!_") + "%";
        visit.set_arguments(self.variables.iter().enumerate().filter_map(|(at, variable)| {
            let value = if at == own {
                &pattern
            } else {
                typed.context.get(variable).filter(|it| !it.is_empty())?
            };
            Some((slot(at), Param::from(value.as_str())))
        }));
        let room = Room { rows: Completion::MAX_VALUES, ..self.backend.room(&visit) };
        let rows = query.read(&self.backend, &mut visit, room).await?;
        let values = rows.parse::<[Value; 1]>()?.iter().filter_map(|[value]| text(value)).collect();
        Ok(Completion { values, total: None, has_more: rows.truncated })
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}
