//! The `[sql.NAME]` tables.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use toolweir_sql::{Database, Declared};

use super::Config;
use super::values::{Parameter, Text, Time};
use crate::Failure;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SqlTable {
    /// A SQLite file, or a postgres:// or mysql:// URL. With `{tenant}` in it, each tenant has a
    /// database.
    url: Option<Text>,
    /// A URL for each tenant, in place of `url`.
    urls: Option<BTreeMap<String, Text>>,
    /// Offer free-form, read-only SQL. It is on unless there is `[auth]`, or anything is declared.
    query: Option<bool>,
    /// Every tenant sees the same of it. Default: `false`.
    shared: bool,
    /// The PostgreSQL setting that row-level security reads the tenant from, such as
    /// "app.tenant_id".
    tenant_setting: Option<Text>,
    /// Connections to each database. Default: `8`.
    connections: Option<NonZeroUsize>,
    /// Rows in one result. Default: `1000`.
    max_rows: Option<NonZeroUsize>,
    /// The time for one call. By default, `limits.timeout`.
    timeout: Option<Time>,
    /// Declared statements, each of which is the tool SOURCE_NAME.
    tools: BTreeMap<String, StatementTable>,
    /// Declared statements that are read by a `uri`.
    resources: BTreeMap<String, StatementTable>,
}

// `${NAME}` is not expanded in SQL, which has its own uses for `$`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StatementTable {
    /// One statement, in which each `:name` is a bound parameter.
    sql: String,
    /// What a model is told about it.
    description: Option<Text>,
    /// A JSON Schema for each parameter.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Parameter>")]
    params: BTreeMap<String, Value>,
    /// The tool changes data, in a transaction. Default: `false`.
    #[serde(default)]
    write: bool,
    /// A write that affects more rows is rolled back.
    max_affected: Option<u64>,
    /// Every tenant sees the same of it. Default: `false`.
    #[serde(default)]
    shared: bool,
    /// The time for one call. By default, the source's.
    timeout: Option<Time>,
    /// A resource's address, or a template such as "shop://orders/{id}".
    uri: Option<Text>,
    /// A query that lists and completes a template, with a column for each variable.
    list: Option<String>,
}

impl Config {
    /// The database that `--sql` names, if any, and then those of the tables.
    pub fn databases(&self, flag: Option<&str>) -> Result<Vec<Database>, Failure> {
        let flagged = flag.map(|url| {
            self.database("sql", &SqlTable { url: Some(Text(url.into())), ..SqlTable::default() })
        });
        let tables = self
            .sql
            .iter()
            .map(|(name, table)| Ok(self.database(name, table)?.relative_to(&self.folder)));
        flagged.into_iter().chain(tables).collect()
    }

    fn database(&self, name: &str, table: &SqlTable) -> Result<Database, Failure> {
        let wrong = |problem: &str| self.wrong(format!("sql.{name}{problem}"));
        let mut urls = table.url.iter().chain(table.urls.iter().flat_map(BTreeMap::values));
        if urls.any(|Text(url)| is_connection_string(url) && !self.folder.join(url).exists()) {
            return Err(wrong(": write the database as a URL, such as postgres://user@host/name"));
        }
        let mut database = match (&table.url, &table.urls) {
            (Some(Text(url)), None) => Database::new(name, url),
            (None, Some(urls)) => {
                Database::by_tenant(name, urls.iter().map(|(tenant, url)| (tenant, &url.0)))
            }
            _ => return Err(wrong(" needs either `url`, or `urls` with one for each tenant")),
        };
        for (key, tool) in &table.tools {
            if tool.uri.is_some() {
                return Err(wrong(&format!(".tools.{key} cannot have a `uri`")));
            }
            database = database.tool(key, tool.declared());
        }
        for (key, resource) in &table.resources {
            let uri = resource
                .uri
                .as_ref()
                .ok_or_else(|| wrong(&format!(".resources.{key} needs a `uri`")))?;
            database = database.resource(key, &uri.0, resource.declared());
        }
        let query = table.query.or(self.auth.as_ref().map(|_| false));
        if query == Some(false) && table.tools.is_empty() && table.resources.is_empty() {
            tracing::warn!("sql.{name} serves nothing; declare tools, or set `query = true`");
        }
        let database = query.into_iter().fold(database.shared(table.shared), Database::query);
        let database =
            table.tenant_setting.iter().fold(database, |it, name| it.tenant_setting(&name.0));
        let database = table.connections.into_iter().fold(database, Database::connections);
        let database = table.max_rows.into_iter().fold(database, Database::max_rows);
        let database = table.timeout.map(Into::into).into_iter().fold(database, Database::timeout);
        Ok(self.ca_file().into_iter().fold(database, Database::ca_file))
    }
}

impl StatementTable {
    fn declared(&self) -> Declared {
        let declared = Declared::new(&self.sql).write(self.write).shared(self.shared);
        let declared =
            self.params.iter().fold(declared, |it, (name, schema)| it.param(name, schema.clone()));
        let declared = self.description.iter().fold(declared, |it, text| it.description(&text.0));
        let declared = self.max_affected.into_iter().fold(declared, Declared::max_affected);
        let declared = self.timeout.map(Into::into).into_iter().fold(declared, Declared::timeout);
        self.list.iter().fold(declared, Declared::list)
    }
}

/// As in `host=db pass=…`. Taken for the name of a SQLite file, it would be shown in reports.
fn is_connection_string(text: &str) -> bool {
    let is_setting =
        |part: &&str| part.split_once('=').is_some_and(|it| !it.0.contains(['/', ':']));
    text.split([' ', ';']).filter(is_setting).count() > 1
}
