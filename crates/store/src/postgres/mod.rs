//! The store in a PostgreSQL database, which any number of machines may share.
//!
//! The work is done by the routines in `format1.sql`. Each kind of operation waits in a queue of its
//! own, and whatever has queued up goes to the server in one call. A separate connection listens
//! for the keys that each commit announces, while anyone watches.

mod connect;
mod failure;
mod get;
mod listener;
mod pool;
mod queue;
mod scan;
mod schema;
mod sweep;
mod throttle;
mod worker;
mod write;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use failure::Failure;
use listener::Listener;
use pool::Pool;
use queue::Queue;
use sweep::Sweeper;
use toolweir_connect::postgres::{Connector, Url};
use toolweir_core::Rate;
use toolweir_core::store::{
    Batch, Record, Scan, Scanned, Store, StoreError, StoreFuture, Verdict, Watch,
};

/// How long an operation may take, with its waits for a turn and for a connection.
const PATIENCE: Duration = Duration::from_secs(5);

/// A store in the schema `toolweir` of a database on PostgreSQL 13 or later.
///
/// It connects, and creates its tables, on first use, and reconnects by itself. An acknowledged
/// write survives a crash. While the server is down or hung, operations fail within five seconds.
///
/// It displays as its URL, without the password and the parameters.
pub struct PostgresStore {
    pool: Arc<Pool>,
    gets: Queue<get::Get>,
    scans: Queue<scan::Step>,
    commits: Queue<write::Commit>,
    throttles: Queue<throttle::Call>,
    listener: Listener,
    sweeper: Sweeper,
}

/// A [`PostgresStore`]'s URL, or a file that it names, cannot be used. The text holds no password.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct PostgresConfigError(String);

impl PostgresStore {
    /// A store at `url`, such as `postgres://user:password@host/database?sslmode=verify-full`.
    /// This checks the URL and reads any certificates that it names, but does not connect.
    ///
    /// The URL is spelled as for libpq, and may name several hosts or a socket's folder. libpq's
    /// environment variables and default files are not read.
    pub fn new(url: &str) -> Result<Self, PostgresConfigError> {
        Url::parse(url).and_then(Self::at).map_err(PostgresConfigError)
    }

    /// Also trusts the authorities in a PEM file. As with `sslrootcert`, the server's certificate
    /// is then checked whenever TLS is used, but only `sslmode` can insist that it is used.
    pub fn with_ca_file(self, path: impl AsRef<Path>) -> Result<Self, PostgresConfigError> {
        let mut url = self.pool.connector.url.clone();
        url.tls.added_authorities.push(path.as_ref().into());
        Self::at(url).map_err(PostgresConfigError)
    }

    /// Whether the URL's `sslmode` asks for the server's certificate to be checked.
    pub fn verifies_server(&self) -> bool {
        self.pool.connector.url.tls.verifies_server()
    }

    fn at(url: Url) -> Result<Self, String> {
        Ok(Self {
            pool: Arc::new(Pool::new(Connector::new(url)?)),
            gets: Queue::default(),
            scans: Queue::default(),
            commits: Queue::default(),
            throttles: Queue::default(),
            listener: Listener::default(),
            sweeper: Sweeper::default(),
        })
    }

    /// Names the store in a failure. A success shows that there is a store to sweep.
    fn run<'a, T>(
        &'a self,
        operation: impl Future<Output = Result<T, Failure>> + Send + 'a,
    ) -> StoreFuture<'a, T> {
        Box::pin(async move {
            let found =
                operation.await.map_err(|it| StoreError::new(format_args!("{self}: {it}")))?;
            self.sweeper.start(&self.pool);
            Ok(found)
        })
    }
}

impl Store for PostgresStore {
    fn get_all(&self, keys: Vec<String>) -> StoreFuture<'_, Vec<Record>> {
        self.run(self.gets.ask(&self.pool, get::Get(keys)))
    }

    fn commit(&self, batch: Batch) -> StoreFuture<'_, Verdict> {
        self.run(async { self.commits.ask(&self.pool, write::Commit::new(batch)?).await })
    }

    fn scan(&self, scan: Scan) -> StoreFuture<'_, Scanned> {
        self.run(scan::scan(&self.scans, &self.pool, scan))
    }

    fn watch(&self, prefix: String) -> StoreFuture<'_, Watch> {
        self.run(async { Ok(Watch::new(prefix, self.listener.subscribe(&self.pool).await?)) })
    }

    fn throttle(&self, key: String, rate: Rate) -> StoreFuture<'_, Option<Duration>> {
        self.run(self.throttles.ask(&self.pool, throttle::Call { key, rate }))
    }
}

impl fmt::Display for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pool.connector.url.fmt(f)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PostgresStore({self})")
    }
}
