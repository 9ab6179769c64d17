//! A database that is ready to serve, and what can be checked of it.

use std::sync::Arc;

use serde::Serialize;
use toolweir::{Error, Item};

use crate::backend::Backend;
use crate::binding::{Bound, TENANT};
use crate::driver::{Demands, Fault, Need};
use crate::places::Places;
use crate::resources::Readable;
use crate::settings::{Database, Declared};
use crate::tools::declared::DeclaredTool;
use crate::tools::query;
use crate::tools::schema::Describer;

/// A database that is ready to serve. It connects when it is first called. Clones share its
/// connections.
#[derive(Clone)]
pub struct Sql {
    backend: Arc<Backend>,
    timeout: Option<std::time::Duration>,
    /// Present where free-form SQL is offered.
    describer: Option<Arc<Describer>>,
    tools: Vec<Arc<DeclaredTool>>,
    resources: Vec<Arc<Readable>>,
}

/// What [`Sql::check`] found in one database.
#[derive(Debug, Clone, Serialize)]
pub struct Checked {
    /// Where it is, without any password.
    pub database: String,
    /// Whose it is, if each tenant has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// How many declared statements it prepared.
    pub statements: usize,
    /// What keeps it from serving all that it should.
    pub errors: Vec<String>,
}

/// A declared statement, as checks see it.
pub(crate) struct Declaration<'a> {
    /// Where the config has it.
    pub key: String,
    pub bound: &'a Bound,
    pub write: bool,
}

impl Database {
    /// Checks the settings and the statements' form. The database itself is not touched.
    pub fn open(self) -> Result<Sql, Error> {
        Sql::new(&self).map_err(|problem| Error::Setting(format!("{}: {problem}", self.name)))
    }

    fn is_exempt(&self, declared: &Declared) -> bool {
        self.shared
            || declared.shared
            || self.tenant_setting.is_some()
            || self.urls.are_per_tenant()
    }

    fn demands(&self) -> Result<Demands, &'static str> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if self.name.is_empty() || !self.name.bytes().all(is_plain) {
            return Err("a source's name must be letters, digits, `_` and `-`");
        }
        let is_per_tenant = self.urls.are_per_tenant();
        if self.shared && (is_per_tenant || self.tenant_setting.is_some()) {
            return Err("a database that is kept by tenant cannot also be shared");
        }
        let declares = !self.tools.is_empty() || !self.resources.is_empty();
        let free_form = self.query.unwrap_or(!declares);
        if let Some(name) = &self.tenant_setting {
            if !name.contains('.') {
                return Err("`tenant_setting` must have a dot in it, as in \"app.tenant_id\"");
            }
            if free_form && !is_per_tenant {
                return Err(
                    "free-form SQL could change `tenant_setting`; set `query = false` and declare tools",
                );
            }
        }
        Ok(Demands {
            free_form,
            writes: self.tools.values().any(|it| it.write),
            is_per_tenant,
            tenant_setting: self.tenant_setting.clone(),
            folder: self.folder.clone(),
            ca_file: self.ca_file.clone(),
            protected: self.protected.clone(),
            stays: self.stays,
        })
    }
}

impl Sql {
    fn new(settings: &Database) -> Result<Self, String> {
        let demands = settings.demands()?;
        let Demands { free_form, is_per_tenant, .. } = demands;
        let backend = Arc::new(Backend {
            name: settings.name.clone(),
            places: Places::new(&settings.urls, demands, settings.connections)?,
            max_rows: settings.max_rows,
            is_per_tenant,
            has_tenant_setting: settings.tenant_setting.is_some(),
        });
        let tools = settings.tools.iter().map(|(name, declared)| {
            let tool = DeclaredTool::new(&backend, name, declared, settings.is_exempt(declared));
            tool.map(Arc::new).map_err(|problem| format!("tools.{name}: {problem}"))
        });
        let resources = settings.resources.iter().map(|(name, (uri, declared))| {
            let resource =
                Readable::new(&backend, name, uri, declared, settings.is_exempt(declared));
            resource.map(Arc::new).map_err(|problem| format!("resources.{name}: {problem}"))
        });
        Ok(Self {
            timeout: settings.timeout,
            describer: free_form.then(|| Describer::new(&backend).map(Arc::new)).transpose()?,
            tools: tools.collect::<Result<_, _>>()?,
            resources: resources.collect::<Result<_, _>>()?,
            backend,
        })
    }

    /// The source's name.
    pub fn name(&self) -> &str {
        &self.backend.name
    }

    /// Where the database is, without any password.
    pub fn address(&self) -> &str {
        &self.backend.places.address
    }

    /// Whether it offers free-form SQL.
    pub fn offers_queries(&self) -> bool {
        self.describer.is_some()
    }

    /// What its databases need of the machine.
    pub fn needs(&self) -> impl Iterator<Item = Need> {
        self.backend.places.needs.iter().cloned()
    }

    /// The tools and resources, to add to a server.
    pub fn items(&self) -> Vec<Item> {
        let is_per_tenant = self.backend.is_per_tenant;
        let free_form =
            self.describer.iter().flat_map(|it| [it.tool(), query::tool(&self.backend)]);
        let free_form = free_form.map(|it| (it.closed_world().into(), is_per_tenant, None));
        let tools = self
            .tools
            .iter()
            .map(|it| (it.tool().into(), it.bound.suits_tenants, it.declared.timeout));
        let resources = self.resources.iter().map(|it| {
            (it.item(), it.declarations().all(|it| it.bound.suits_tenants), it.declared.timeout)
        });
        let claim = |(item, suits_tenants, timeout): (Item, bool, Option<_>)| {
            let item = match (item, timeout.or(self.timeout)) {
                (Item::Tool(it), Some(limit)) => it.timeout(limit).into(),
                (Item::Resource(it), Some(limit)) => it.timeout(limit).into(),
                (Item::Template(it), Some(limit)) => it.timeout(limit).into(),
                (item, _) => item,
            };
            let item = item.source(self.name()).backend(self.address());
            if suits_tenants { item.shared() } else { item }
        };
        free_form.chain(tools).chain(resources).map(claim).collect()
    }

    fn declarations(&self) -> impl Iterator<Item = Declaration<'_>> {
        let tools = self.tools.iter().map(|it| it.declaration());
        tools.chain(self.resources.iter().flat_map(|it| it.declarations()))
    }

    /// Says what would serve every tenant alike. A server that expects tenants refuses the same
    /// items, but cannot say how to put them right.
    pub fn expect_tenants(&self) -> Result<(), Error> {
        let problem = match self.declarations().find(|it| !it.bound.suits_tenants) {
            Some(Declaration { key, .. }) => {
                format!("{key} does not use :{TENANT}; use it there, or set `tenant_setting`, or `shared = true`")
            }
            None if self.describer.is_some() && !self.backend.is_per_tenant => {
                "free-form SQL is offered to tenants only with a URL for each; put {tenant} in `url`, or set `query = false` and declare tools".into()
            }
            None => return Ok(()),
        };
        Err(Error::Setting(format!("{}: callers have tenants, but {problem}", self.name())))
    }

    /// Connects to each database, looks at its role, and prepares every statement. Where the URL
    /// has `{tenant}` in it, only the database of `tenant` can be found.
    pub async fn check(&self, tenant: Option<&str>) -> Vec<Checked> {
        let mut all = Vec::new();
        for tenant in self.backend.places.tenants(tenant) {
            let database = self.address().into();
            let mut checked = Checked {
                database,
                tenant: tenant.map(Into::into),
                statements: 0,
                errors: Vec::new(),
            };
            if let Err(fault) = self.check_one(tenant, &mut checked).await {
                checked.errors.push(self.backend.explain(fault, ""));
            }
            all.push(checked);
        }
        all
    }

    async fn check_one(&self, tenant: Option<&str>, checked: &mut Checked) -> Result<(), Fault> {
        let pool = self.backend.places.pool(tenant)?;
        checked.database = pool.driver.address();
        let mut lease = pool.lease(true).await?;
        checked.errors.extend(lease.objection().map(String::from));
        for Declaration { key, bound, write } in self.declarations() {
            let sql = &bound.statement.text;
            let prepared =
                tokio::time::timeout(crate::driver::PATIENCE, lease.prepare(sql, write)).await;
            match prepared.map_err(|_| Fault::Lost(format!("{key} was not prepared in time")))? {
                Ok(()) => checked.statements += 1,
                Err(fault @ (Fault::Sql(..) | Fault::Refused(_))) => {
                    checked.errors.push(format!("{key}: {}", self.backend.explain(fault, sql)));
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    /// Waits until the statements of calls that were cut short have been stopped in the database.
    /// Call it before the program exits.
    pub async fn settle(&self) {
        self.backend.places.stopping.wait().await;
    }
}
