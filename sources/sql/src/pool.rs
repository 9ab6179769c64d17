//! A database's connections.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::TaskTracker;

use crate::driver::{Connection, Driver, Fault, PATIENCE};

/// A role's rights are looked at when it connects, so a change in them is seen within this time.
const LIFETIME: Duration = Duration::from_secs(60);

pub(crate) struct Pool {
    pub driver: Box<dyn Driver>,
    places: Arc<Semaphore>,
    idle: Mutex<Idle>,
    /// The statements that are being stopped.
    stopping: TaskTracker,
}

#[derive(Default)]
struct Idle {
    connections: Vec<Open>,
    is_swept: bool,
}

struct Open {
    connection: Box<dyn Connection>,
    expiry: Instant,
}

/// A connection in use. Dropping it gives it back if it is clean, and otherwise stops it.
pub(crate) struct Lease<'a> {
    pool: &'a Arc<Pool>,
    held: Option<(Open, OwnedSemaphorePermit)>,
    pub is_new: bool,
}

impl Pool {
    pub fn new(driver: Box<dyn Driver>, size: usize, stopping: TaskTracker) -> Arc<Self> {
        Arc::new(Self {
            driver,
            places: Arc::new(Semaphore::new(size)),
            idle: Mutex::default(),
            stopping,
        })
    }

    /// Waits for its turn. With `must_be_new`, the idle connections are closed.
    pub async fn lease(self: &Arc<Self>, must_be_new: bool) -> Result<Lease<'_>, Fault> {
        let place = Arc::clone(&self.places).acquire_owned().await;
        let place = place.map_err(|closed| Fault::Down(closed.to_string()))?;
        let now = Instant::now();
        let idle = {
            let idle = &mut self.idle.lock().connections;
            idle.retain(|it| !must_be_new && it.expiry > now);
            idle.pop()
        };
        let is_new = idle.is_none();
        let open = match idle {
            Some(open) => open,
            None => Open { connection: self.driver.connect().await?, expiry: now + LIFETIME },
        };
        Ok(Lease { pool: self, held: Some((open, place)), is_new })
    }

    /// Closes connections as they expire, until none is left.
    async fn sweep(pool: Weak<Self>) {
        loop {
            tokio::time::sleep(LIFETIME / 2).await;
            let Some(pool) = pool.upgrade() else { return };
            let (mut idle, now) = (pool.idle.lock(), Instant::now());
            idle.connections.retain(|it| it.expiry > now);
            idle.is_swept = !idle.connections.is_empty();
            if !idle.is_swept {
                return;
            }
        }
    }
}

impl Lease<'_> {
    /// Keeps the connection from being used again.
    pub fn expire(&mut self) {
        if let Some((open, _)) = &mut self.held {
            open.expiry = Instant::now();
        }
    }
}

impl Deref for Lease<'_> {
    type Target = dyn Connection;

    fn deref(&self) -> &Self::Target {
        &*self.held.as_ref().expect("it is held until it is dropped").0.connection
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.held.as_mut().expect("it is held until it is dropped").0.connection
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let (Some((open, place)), Ok(runtime)) = (self.held.take(), Handle::try_current()) else {
            return;
        };
        if open.connection.is_clean() {
            let mut idle = self.pool.idle.lock();
            idle.connections.push(open);
            if !std::mem::replace(&mut idle.is_swept, true) {
                drop(idle);
                runtime.spawn(Pool::sweep(Arc::downgrade(self.pool)));
            }
            return;
        }
        // Its place is kept, so that cancelling calls cannot pile statements up in the database.
        let (is_embedded, mut stop) = (open.connection.is_embedded(), open.connection.stop());
        let stop = async move {
            if tokio::time::timeout(PATIENCE, &mut stop).await.is_err() {
                tracing::warn!("a database did not stop a statement within {PATIENCE:?}");
                if is_embedded {
                    tokio::spawn(async move { (stop.await, drop(place)) });
                }
            }
        };
        self.pool.stopping.spawn_on(stop, &runtime);
    }
}
