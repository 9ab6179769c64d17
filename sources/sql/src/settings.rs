//! A database's settings, as its owner gives them.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

/// The settings of a database to serve.
#[derive(Clone)]
#[must_use]
pub struct Database {
    pub(crate) name: String,
    pub(crate) urls: Urls,
    pub(crate) query: Option<bool>,
    pub(crate) shared: bool,
    pub(crate) tenant_setting: Option<String>,
    pub(crate) connections: usize,
    pub(crate) max_rows: usize,
    pub(crate) timeout: Option<Duration>,
    pub(crate) folder: PathBuf,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) protected: Vec<PathBuf>,
    pub(crate) stays: bool,
    pub(crate) tools: BTreeMap<String, Declared>,
    /// Each with its address or template.
    pub(crate) resources: BTreeMap<String, (String, Declared)>,
}

#[derive(Clone)]
pub(crate) enum Urls {
    One(String),
    ByTenant(BTreeMap<String, String>),
}

impl Database {
    /// The database at `url` as the source `name`. With `{tenant}` in it, each tenant has its own.
    ///
    /// The URL is a SQLite file's path, or starts with `sqlite:`, `postgres://`, `mysql://` or
    /// `mariadb://`.
    pub fn new(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::at(name.into(), Urls::One(url.into()))
    }

    /// A database for each of these tenants, and none for any other.
    pub fn by_tenant(
        name: impl Into<String>,
        urls: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let urls = urls.into_iter().map(|(tenant, url)| (tenant.into(), url.into()));
        Self::at(name.into(), Urls::ByTenant(urls.collect()))
    }

    fn at(name: String, urls: Urls) -> Self {
        Self {
            name,
            urls,
            query: None,
            shared: false,
            tenant_setting: None,
            connections: 8,
            max_rows: 1000,
            timeout: None,
            folder: PathBuf::new(),
            ca_file: None,
            protected: Vec::new(),
            stays: false,
            tools: BTreeMap::new(),
            resources: BTreeMap::new(),
        }
    }

    /// Whether to offer `N_schema` and `N_query`. By default they are offered until a tool or a
    /// resource is declared.
    pub fn query(self, query: bool) -> Self {
        Self { query: Some(query), ..self }
    }

    /// Declares that every tenant may see the same of each declared statement.
    pub fn shared(self, shared: bool) -> Self {
        Self { shared, ..self }
    }

    /// Sets this PostgreSQL setting to the caller's tenant in each transaction, for row-level
    /// security. A role that can bypass that is refused.
    pub fn tenant_setting(self, name: impl Into<String>) -> Self {
        Self { tenant_setting: Some(name.into()), ..self }
    }

    /// Sets the most connections to one database: 8 by default.
    pub fn connections(self, count: NonZeroUsize) -> Self {
        Self { connections: count.get().min(10_000), ..self }
    }

    /// Sets the most rows in one result: 1,000 by default. They must also fit in a page.
    pub fn max_rows(self, count: NonZeroUsize) -> Self {
        Self { max_rows: count.get().min(100_000_000), ..self }
    }

    /// Gives its calls another time limit than the server's.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// Sets the folder that a SQLite file's path is relative to.
    pub fn relative_to(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..self }
    }

    /// Also trusts the authorities in a PEM file, where the URL asks for the server to be verified.
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_file: Some(path.into()), ..self }
    }

    /// Refuses to open a file of the server's own, which need not exist yet, as a SQLite database.
    pub fn protect_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.protected.push(path.into());
        self
    }

    /// Refuses calls while a link leads a SQLite file's path elsewhere than when it was opened.
    pub fn stay_in_place(self, stays: bool) -> Self {
        Self { stays, ..self }
    }

    /// Adds the tool `N_{name}`.
    pub fn tool(mut self, name: impl Into<String>, statement: Declared) -> Self {
        self.tools.insert(name.into(), statement);
        self
    }

    /// Adds a resource at `uri`, or a template whose variables are the statement's parameters.
    pub fn resource(
        mut self,
        name: impl Into<String>,
        uri: impl Into<String>,
        statement: Declared,
    ) -> Self {
        self.resources.insert(name.into(), (uri.into(), statement));
        self
    }
}

/// A statement that is served as a tool or as a resource.
///
/// Its parameters are written `:name`, and are always bound. `:caller_tenant`, `:caller_subject`,
/// `:caller_issuer` and `:caller_claim_NAME` come from the caller's credential.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Declared {
    pub(crate) sql: String,
    pub(crate) description: Option<String>,
    pub(crate) params: BTreeMap<String, Value>,
    pub(crate) write: bool,
    pub(crate) max_affected: Option<u64>,
    pub(crate) shared: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) list: Option<String>,
}

impl Declared {
    /// One statement, which only reads.
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), ..Self::default() }
    }

    /// Says what it gives or does.
    pub fn description(self, text: impl Into<String>) -> Self {
        Self { description: Some(text.into()), ..self }
    }

    /// Declares a parameter by its JSON Schema. It is required, unless the schema has a `default`
    /// or `"required": false`. With `{"claim": NAME}`, it is that claim and no argument.
    pub fn param(mut self, name: impl Into<String>, schema: Value) -> Self {
        self.params.insert(name.into(), schema);
        self
    }

    /// Makes a tool an effect, which runs in a transaction.
    pub fn write(self, write: bool) -> Self {
        Self { write, ..self }
    }

    /// Rolls a write back if it affects more rows than this.
    pub fn max_affected(self, rows: u64) -> Self {
        Self { max_affected: Some(rows), ..self }
    }

    /// Declares that every tenant may see the same of this statement.
    pub fn shared(self, shared: bool) -> Self {
        Self { shared, ..self }
    }

    /// Gives its calls another time limit than the database's.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// Lists and completes a template's resources. The query gives a column for each variable, and
    /// may give `name`, `title` and `description`.
    pub fn list(self, sql: impl Into<String>) -> Self {
        Self { list: Some(sql.into()), ..self }
    }
}
