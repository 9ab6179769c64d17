//! The store on one SQLite file, which any number of processes may share.
//!
//! Reads run on a small pool of connections. Writes go to one thread, which commits whatever has
//! queued up in a single transaction, so concurrent writers share a sync. Each write also lands in
//! a short log, which a second thread follows while anyone watches.

mod file;
mod follower;
mod read;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use follower::Follower;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;
use toolweir_core::Rate;
use toolweir_core::store::{
    Batch, Record, Scan, Scanned, Store, StoreError, StoreFuture, Verdict, Watch,
};
use write::Writer;

/// The most reads at once. Each connection keeps a page cache of up to 2 MiB.
const READERS: usize = 8;
/// How many of those may be scans, which can take long, so that gets never wait for them.
const SCANNERS: usize = 4;

/// A store in a SQLite file. An acknowledged write survives a crash or a power cut.
///
/// The file is created, or opened, on first use, and only its owner can read it.
pub struct SqliteStore {
    path: Arc<Path>,
    idle: Arc<Mutex<Vec<Connection>>>,
    readers: Arc<Semaphore>,
    scanners: Semaphore,
    writer: OnceCell<Writer>,
    follower: Follower,
}

impl SqliteStore {
    /// The `application_id` by which a store's file is told from any other database.
    pub const APPLICATION_ID: i32 = file::APPLICATION_ID;

    /// A store at `path`. Nothing is touched yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into().into(),
            idle: Arc::default(),
            readers: Arc::new(Semaphore::new(READERS)),
            scanners: Semaphore::new(SCANNERS),
            writer: OnceCell::new(),
            follower: Follower::default(),
        }
    }

    /// Where the store is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn failure(&self, cause: impl std::fmt::Display) -> StoreError {
        StoreError::new(format_args!("{}: {cause}", self.path.display()))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> file::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let path = Arc::clone(&self.path);
        let done = tokio::task::spawn_blocking(move || work(&path)).await;
        done.map_err(|cause| self.failure(cause))?.map_err(|cause| self.failure(cause))
    }

    async fn writer(&self) -> Result<&Writer, StoreError> {
        let start = || {
            let follower = self.follower.clone();
            self.blocking(move |path| Ok(Writer::start(file::open(path)?, follower)?))
        };
        self.writer.get_or_try_init(start).await
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let permit = Arc::clone(&self.readers).acquire_owned().await.map_err(StoreError::new)?;
        let idle = Arc::clone(&self.idle);
        self.blocking(move |path| {
            let pooled = idle.lock().pop();
            let connection = pooled.map_or_else(|| file::open(path), Ok)?;
            // A connection that failed is dropped, so that the next read starts afresh.
            let found = query(&connection)?;
            idle.lock().push(connection);
            drop(permit);
            Ok(found)
        })
        .await
    }
}

impl Store for SqliteStore {
    fn get_all(&self, keys: Vec<String>) -> StoreFuture<'_, Vec<Record>> {
        Box::pin(self.read(move |connection| {
            keys.into_iter().filter_map(|key| read::get(connection, key).transpose()).collect()
        }))
    }

    fn commit(&self, batch: Batch) -> StoreFuture<'_, Verdict> {
        Box::pin(async move {
            self.writer().await?.commit(batch).await.map_err(|cause| self.failure(cause))
        })
    }

    fn scan(&self, scan: Scan) -> StoreFuture<'_, Scanned> {
        Box::pin(async move {
            let _turn = self.scanners.acquire().await.map_err(StoreError::new)?;
            let abandoned = CancellationToken::new();
            let _when_dropped = abandoned.clone().drop_guard();
            self.read(move |connection| read::scan(connection, &scan, &abandoned)).await
        })
    }

    fn watch(&self, prefix: String) -> StoreFuture<'_, Watch> {
        let follower = self.follower.clone();
        Box::pin(self.blocking(move |path| Ok(Watch::new(prefix, follower.subscribe(path)?))))
    }

    fn throttle(&self, key: String, rate: Rate) -> StoreFuture<'_, Option<Duration>> {
        Box::pin(async move {
            self.writer().await?.throttle(key, rate).await.map_err(|cause| self.failure(cause))
        })
    }
}

impl Drop for SqliteStore {
    fn drop(&mut self) {
        self.follower.stop();
    }
}

/// Milliseconds since 1970. Processes that share a file share a clock.
fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}
