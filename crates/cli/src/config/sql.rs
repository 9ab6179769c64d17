//! The `[sql.NAME]` tables.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use serde::Deserialize;
use serde_json::Value;
use toolweir_sql::{Database, Declared};

use super::Config;
use super::values::{Text, Time};
use crate::Failure;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SqlTable {
    url: Option<Text>,
    urls: Option<BTreeMap<String, Text>>,
    query: Option<bool>,
    shared: bool,
    tenant_setting: Option<Text>,
    connections: Option<NonZeroUsize>,
    max_rows: Option<NonZeroUsize>,
    timeout: Option<Time>,
    tools: BTreeMap<String, StatementTable>,
    resources: BTreeMap<String, StatementTable>,
}

/// `${NAME}` is not expanded in SQL, which has its own uses for `$`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StatementTable {
    sql: String,
    description: Option<Text>,
    #[serde(default)]
    params: BTreeMap<String, Value>,
    #[serde(default)]
    write: bool,
    max_affected: Option<u64>,
    #[serde(default)]
    shared: bool,
    timeout: Option<Time>,
    uri: Option<Text>,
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
        let wrong = |problem: &str| Failure::usage(format!("sql.{name}{problem}"));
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
