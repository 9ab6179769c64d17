//! The SQL source, through a server, on real databases.

/// Runs each named function of the module on all three databases.
macro_rules! on_each {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread")]
            async fn sqlite() {
                super::$test(crate::Db::sqlite()).await;
            }

            #[cfg(unix)]
            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs PostgreSQL"]
            async fn postgres() {
                super::$test(crate::Db::Postgres(toolweir_testkit::Postgres::new())).await;
            }

            #[cfg(unix)]
            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs MariaDB"]
            async fn mariadb() {
                super::$test(crate::Db::Maria(toolweir_testkit::MariaDb::new())).await;
            }
        }
    )*};
}

mod connections;
mod declared;
mod describing;
mod everyday;
mod lexing;
mod paging;
mod read_only;
mod samples;
mod tenants;
mod values;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;
use toolweir::{Caller, Client, Limits, Scopes, Server};
use toolweir_sql::Database;
use toolweir_testkit::{MariaDb, Postgres};

const SHOP: &str = include_str!("../../../../examples/shop/shop.sql");

enum Db {
    Sqlite(TempDir),
    Postgres(Postgres),
    Maria(MariaDb),
}

impl Db {
    fn sqlite() -> Self {
        let this = Self::Sqlite(TempDir::new().unwrap());
        this.run("VACUUM");
        this
    }

    fn postgres() -> Self {
        Self::Postgres(Postgres::new())
    }

    fn mariadb() -> Self {
        Self::Maria(MariaDb::new())
    }

    fn folder(&self) -> PathBuf {
        match self {
            Self::Sqlite(folder) => folder.path(),
            Self::Postgres(server) => server.path(),
            Self::Maria(server) => server.path(),
        }
        .into()
    }

    fn url(&self) -> String {
        match self {
            Self::Sqlite(folder) => folder.path().join("app.db").display().to_string(),
            Self::Postgres(server) => server.url(),
            Self::Maria(server) => server.url(),
        }
    }

    /// The one of these that is meant for it.
    fn pick<T>(&self, sqlite: T, postgres: T, mariadb: T) -> T {
        match self {
            Self::Sqlite(_) => sqlite,
            Self::Postgres(_) => postgres,
            Self::Maria(_) => mariadb,
        }
    }

    /// Whether MySQL itself stands in for MariaDB.
    fn is_mysql(&self) -> bool {
        matches!(self, Self::Maria(server) if server.is_mysql())
    }

    /// Runs a script from outside, so that what it makes belongs to the URL's role.
    fn run(&self, script: &str) {
        match self {
            Self::Sqlite(_) => {
                rusqlite::Connection::open(self.url()).unwrap().execute_batch(script).unwrap()
            }
            Self::Postgres(server) => server.load(&format!("SET ROLE app; {script}")),
            Self::Maria(server) => server.load(script),
        }
    }

    /// A single value, read from outside by an administrator.
    fn value(&self, sql: &str) -> String {
        match self {
            Self::Sqlite(_) => {
                let sql = format!("SELECT CAST(({sql}) AS TEXT)");
                rusqlite::Connection::open(self.url())
                    .unwrap()
                    .query_row(&sql, [], |row| row.get(0))
                    .unwrap()
            }
            Self::Postgres(server) => server.sql(sql),
            Self::Maria(server) => server.sql(sql),
        }
    }

    /// A table of the numbers from one to `count`, in the column `n`.
    fn numbers(&self, count: u32) -> String {
        if self.is_mysql() {
            // It has no sequences, and gives no row of a recursive query before it has all.
            let items = format!("concat('[', repeat('0,', {}), '0]')", count.min(100_000) - 1);
            let table = format!("JSON_TABLE({items}, '$[*]' COLUMNS (i FOR ORDINALITY)) items");
            return format!("(SELECT CAST(i AS SIGNED) n FROM {table}) numbers");
        }
        self.pick(
            format!("(WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count}) SELECT n FROM s) numbers"),
            format!("(SELECT generate_series(1, {count}) n) numbers"),
            format!("(SELECT seq n FROM seq_1_to_{count}) numbers"),
        )
    }

    fn source(&self) -> Database {
        Database::new("db", self.url())
    }
}

fn count(number: usize) -> NonZeroUsize {
    number.try_into().unwrap()
}

/// Why these settings are refused.
#[track_caller]
fn refusal(database: Database) -> String {
    database.open().err().expect("the settings were taken").to_string()
}

#[derive(Clone)]
struct Served(Client);

impl Served {
    fn new(database: Database) -> Self {
        Self::within(database, |_| {})
    }

    fn within(database: Database, change: impl FnOnce(&mut Limits)) -> Self {
        let mut limits = Limits::default();
        limits.rate = None;
        change(&mut limits);
        let server =
            Server::builder("test", "1").limits(limits).items(database.open().unwrap().items());
        Self(Client::new(&server.build().unwrap()))
    }

    fn as_tenant(&self, tenant: &str) -> Self {
        self.as_caller(Caller::new("issuer", "u1", Scopes::All).with_tenant(tenant))
    }

    fn as_caller(&self, caller: Caller) -> Self {
        Self(self.0.clone().as_caller(caller))
    }

    /// The structured result, or the text of the error.
    async fn try_call(&self, tool: &str, arguments: Value) -> Result<Value, String> {
        let result = self.0.call_tool(&format!("db_{tool}"), arguments).await.unwrap();
        if result.is_error {
            assert!(result.structured_content.is_none());
            return Err(result.text());
        }
        let structured: Value = result.structured_content.as_ref().unwrap().parse().unwrap();
        assert_eq!(serde_json::from_str::<Value>(&result.text()).unwrap(), structured);
        Ok(structured)
    }

    async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.try_call(tool, arguments.clone())
            .await
            .unwrap_or_else(|it| panic!("{arguments}: {it}"))
    }

    async fn call_fails(&self, tool: &str, arguments: Value, cause: &str) -> String {
        match self.try_call(tool, arguments.clone()).await {
            Err(error) if error.contains(cause) => error,
            other => {
                panic!("{arguments} did not fail with {cause:?}: {:.500}", format!("{other:?}"))
            }
        }
    }

    async fn query(&self, sql: &str) -> Value {
        self.call("query", json!({ "sql": sql })).await
    }

    async fn row(&self, sql: &str) -> Value {
        self.query(sql).await["rows"][0].take()
    }

    async fn fails(&self, sql: &str, cause: &str) -> String {
        self.call_fails("query", json!({ "sql": sql }), cause).await
    }
}
