//! The thread that turns the log of writes into events, while anyone watches.

use std::path::Path;
use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::broadcast;
use toolweir_core::store::{Event, Watch};

use super::file;

/// How soon another process's write is seen. This process's own are seen at once.
const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub(super) struct Follower(Arc<Mutex<Option<Following>>>);

struct Following {
    connection: Connection,
    /// The last write that was announced.
    seen: i64,
    events: broadcast::Sender<Event>,
    thread: Thread,
    failing: bool,
}

impl Follower {
    pub fn subscribe(&self, path: &Path) -> file::Result<broadcast::Receiver<Event>> {
        let mut state = self.0.lock();
        if let Some(following) = &mut *state {
            // Catch up first, so that the new watcher hears of nothing from before its time.
            following.announce()?;
            return Ok(following.events.subscribe());
        }
        let connection = file::open(path)?;
        let seen =
            connection
                .query_row("SELECT coalesce(max(version), 0) FROM log", [], |row| row.get(0))?;
        let (events, receiver) = broadcast::channel(Watch::BACKLOG);
        let follower = self.clone();
        let spawned = std::thread::Builder::new()
            .name("store-follower".into())
            .spawn(move || follower.run())?;
        *state = Some(Following {
            connection,
            seen,
            events,
            thread: spawned.thread().clone(),
            failing: false,
        });
        Ok(receiver)
    }

    /// Says that there is something new in the log.
    pub fn nudge(&self) {
        // If the follower is busy with the log already, its next interval is soon enough.
        if let Some(following) = self.0.try_lock().as_deref().and_then(Option::as_ref) {
            following.thread.unpark();
        }
    }

    pub fn stop(&self) {
        *self.0.lock() = None;
    }

    fn run(&self) {
        loop {
            std::thread::park_timeout(INTERVAL);
            let mut state = self.0.lock();
            let Some(following) = state.as_mut().filter(|it| it.events.receiver_count() > 0) else {
                *state = None;
                return;
            };
            let result = following.announce();
            if let (Err(error), false) = (&result, following.failing) {
                tracing::warn!("cannot read the store's changes, and will keep trying: {error}");
            }
            following.failing = result.is_err();
        }
    }
}

impl Following {
    fn announce(&mut self) -> rusqlite::Result<()> {
        let mut statement = (self.connection).prepare_cached(
            "SELECT version, key, deleted FROM log WHERE version > ? ORDER BY version",
        )?;
        let mut rows = statement.query([self.seen])?;
        while let Some(row) = rows.next()? {
            let version: i64 = row.get(0)?;
            let key = String::from_utf8_lossy(row.get_ref(1)?.as_blob()?).into();
            let event = if row.get(2)? { Event::Deleted(key) } else { Event::Put(key) };
            if version > self.seen + 1 {
                let _ = self.events.send(Event::Missed);
            }
            let _ = self.events.send(event);
            self.seen = version;
        }
        Ok(())
    }
}
