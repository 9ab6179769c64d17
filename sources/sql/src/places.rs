//! Which database serves a caller.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use crate::dialect::Dialect;
use crate::driver::{Catalog, Demands, Driver, Fault, Need};
use crate::pool::Pool;
use crate::settings::Urls;

const TENANT: &str = "{tenant}";

/// Past this many tenants' pools, those that are not in use are closed.
const KEPT_POOLS: usize = 128;

pub(crate) struct Places {
    pub dialect: Dialect,
    pub catalog: &'static Catalog,
    /// Where they are, without any password.
    pub address: String,
    pub needs: Vec<Need>,
    pub stopping: TaskTracker,
    pools: Pools,
}

enum Pools {
    One(Arc<Pool>),
    Listed(BTreeMap<String, Arc<Pool>>),
    Patterned {
        url: String,
        demands: Demands,
        size: usize,
        open: Mutex<HashMap<String, Arc<Pool>>>,
    },
}

impl Urls {
    pub fn are_per_tenant(&self) -> bool {
        !matches!(self, Self::One(url) if !url.contains(TENANT))
    }
}

impl Places {
    /// `size` is that of each pool.
    pub fn new(urls: &Urls, demands: Demands, size: usize) -> Result<Self, String> {
        let stopping = TaskTracker::new();
        stopping.close();
        let pool = |driver| Pool::new(driver, size, stopping.clone());
        let mut needs = Vec::new();
        let (dialect, catalog, address, pools) = match urls {
            Urls::One(url) => {
                let (dialect, driver) = driver(url, &demands)?;
                needs.push(driver.need());
                let (catalog, address) = (driver.catalog(), driver.address());
                let pools = match url.contains(TENANT) {
                    false => Pools::One(pool(driver)),
                    true => {
                        check_pattern(dialect, &address)?;
                        Pools::Patterned { url: url.clone(), demands, size, open: Mutex::default() }
                    }
                };
                (dialect, catalog, address, pools)
            }
            Urls::ByTenant(urls) => {
                let (mut kind, mut pools, mut addresses) = (None, BTreeMap::new(), BTreeSet::new());
                for (tenant, url) in urls {
                    let (dialect, driver) =
                        driver(url, &demands).map_err(|it| format!("{tenant}: {it}"))?;
                    if kind.get_or_insert((dialect, driver.catalog())).0 != dialect {
                        return Err("the tenants' databases must all be of one kind".into());
                    }
                    if !addresses.insert(driver.address()) {
                        return Err(format!(
                            "{tenant}: another tenant has the same database and role"
                        ));
                    }
                    needs.push(driver.need());
                    pools.insert(tenant.clone(), pool(driver));
                }
                let (dialect, catalog) = kind.ok_or("no tenant has a URL")?;
                // Keys are bound to this, so it must not change with each new tenant.
                let servers = BTreeSet::from_iter(addresses.iter().map(|it| server(dialect, it)));
                (dialect, catalog, Vec::from_iter(servers).join(" "), Pools::Listed(pools))
            }
        };
        Ok(Self { dialect, catalog, address, needs, stopping, pools })
    }

    pub fn pool(&self, tenant: Option<&str>) -> Result<Arc<Pool>, Fault> {
        let none = || Fault::Refused("There is no database for your tenant.".into());
        match (&self.pools, tenant) {
            (Pools::One(pool), _) => Ok(Arc::clone(pool)),
            (_, None) => Err(no_tenant()),
            (Pools::Listed(pools), Some(tenant)) => pools.get(tenant).cloned().ok_or_else(none),
            (Pools::Patterned { url, demands, size, open }, Some(tenant)) => {
                if let Some(pool) = open.lock().get(tenant) {
                    return Ok(Arc::clone(pool));
                }
                // Nothing else means the same in a path and in every part of a URL.
                let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
                if !(1..=128).contains(&tenant.len()) || !tenant.bytes().all(is_plain) {
                    return Err(none());
                }
                let (_, driver) =
                    driver(&url.replace(TENANT, tenant), demands).map_err(Fault::Down)?;
                let mut open = open.lock();
                if open.len() >= KEPT_POOLS {
                    open.retain(|_, pool| Arc::strong_count(pool) > 1);
                }
                let new = || Pool::new(driver, *size, self.stopping.clone());
                Ok(Arc::clone(open.entry(tenant.into()).or_insert_with(new)))
            }
        }
    }

    /// The tenant of each database that can be found. `known` stands for those of a pattern.
    pub fn tenants<'a>(&'a self, known: Option<&'a str>) -> Vec<Option<&'a str>> {
        match &self.pools {
            Pools::One(_) => vec![None],
            Pools::Listed(pools) => pools.keys().map(|it| Some(it.as_str())).collect(),
            Pools::Patterned { .. } => known.into_iter().map(Some).collect(),
        }
    }
}

pub(crate) fn no_tenant() -> Fault {
    Fault::Refused("This data is kept by tenant, and your credential names none.".into())
}

/// The hosts in an address, or the folder of a file.
fn server(dialect: Dialect, address: &str) -> &str {
    let server = match dialect {
        Dialect::Sqlite => address.rsplit_once(std::path::is_separator).map(|(folder, _)| folder),
        _ => address.split('/').nth(2).and_then(|it| it.rsplit('@').next()),
    };
    server.unwrap_or(address)
}

/// The database must be what keeps tenants apart, and a credential must not choose the host.
fn check_pattern(dialect: Dialect, address: &str) -> Result<(), &'static str> {
    if dialect != Dialect::Sqlite && server(dialect, address).contains(TENANT) {
        return Err("{tenant} cannot be in a host's name; give each tenant a URL in `urls`");
    }
    if address.contains(TENANT) {
        Ok(())
    } else {
        Err("{tenant} must be in the name of the database or of the role")
    }
}

/// No error quotes the URL, which may hold a password.
fn driver(url: &str, demands: &Demands) -> Result<(Dialect, Box<dyn Driver>), String> {
    let (url, lower) = (url.trim(), url.replace(char::is_whitespace, "").to_ascii_lowercase());
    let (scheme, rest) = url.split_once(':').unwrap_or_default();
    let has_credentials =
        rest.contains('@') || lower.contains("password=") || lower.contains("pwd=");
    let (dialect, rest) = match &*scheme.to_ascii_lowercase() {
        "postgres" | "postgresql" => (Dialect::Postgres, url),
        "mysql" | "mariadb" if rest.starts_with("//") => (Dialect::Mysql, &rest[2..]),
        "sqlite" | "sqlite3" => (Dialect::Sqlite, rest.strip_prefix("//").unwrap_or(rest)),
        _ if !has_credentials && !url.contains("://") => (Dialect::Sqlite, url),
        _ => return Err("the URL must be a SQLite file's path, or start with sqlite:, postgres://, mysql:// or mariadb://".into()),
    };
    if demands.tenant_setting.is_some() && dialect != Dialect::Postgres {
        return Err("`tenant_setting` needs PostgreSQL".into());
    }
    let driver: Result<Box<dyn Driver>, String> = match dialect {
        #[cfg(feature = "sqlite")]
        Dialect::Sqlite => Ok(Box::new(crate::sqlite::Sqlite::new(rest, demands)?)),
        #[cfg(feature = "postgres")]
        Dialect::Postgres => Ok(Box::new(crate::postgres::Postgres::new(rest, demands)?)),
        #[cfg(feature = "mysql")]
        Dialect::Mysql => Ok(Box::new(crate::mysql::Mysql::new(rest, demands)?)),
        #[allow(unreachable_patterns)]
        _ => Err(format!("this program was built without {}", dialect.name())),
    };
    Ok((dialect, driver?))
}
