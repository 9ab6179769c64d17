//! Following edits on a running server.
//!
//! The folders are listed again and again rather than watched. That also sees what no watch does: a
//! link that is swapped above the folder, a network mount, or a volume in a container.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use toolweir::{Edit, Error, Server};

use crate::collection::{Collection, Definition, Served};
use crate::scan::Listing;

const SHORTEST_PAUSE: Duration = Duration::from_millis(300);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How much longer the pause is than the listing before it.
const IDLE_FACTOR: u32 = 50;
/// How long a folder must stay the same, so that a file which is being saved is not read halfway.
const QUIET: Duration = Duration::from_millis(50);
const QUIET_TRIES: usize = 20;

/// Edits are followed for as long as this is kept.
#[must_use = "edits are followed only until this is dropped"]
#[derive(Debug)]
pub struct LiveEdits {
    stop: Sender<()>,
    thread: JoinHandle<Option<()>>,
}

impl LiveEdits {
    /// Stops following, and waits for an edit that is being applied. Do so before a reload.
    pub fn stop(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}

pub(crate) fn start<D: Definition>(
    collection: Collection<D>,
    server: &Server,
) -> Result<LiveEdits, Error> {
    // Refused now, rather than at the first edit, if the list was declared as fixed.
    server.update(Edit::new().announce(D::LIST))?;
    let (stop, stopped) = channel();
    let published = collection.served.clone();
    let follower = Follower { collection, published, server: server.clone(), stopped };
    let thread =
        std::thread::Builder::new().name(D::LIST.member().into()).spawn(move || follower.run())?;
    Ok(LiveEdits { stop, thread })
}

struct Follower<D> {
    collection: Collection<D>,
    /// What the server has.
    published: Served<D>,
    server: Server,
    stopped: Receiver<()>,
}

impl<D: Definition> Follower<D> {
    fn run(mut self) -> Option<()> {
        let mut pause = SHORTEST_PAUSE;
        loop {
            self.wait(pause)?;
            let started = Instant::now();
            let listings = self.collection.list();
            pause = (started.elapsed() * IDLE_FACTOR).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            if !self.collection.is_current(&listings) {
                let listings = self.once_quiet(listings)?;
                self.apply(listings);
            }
        }
    }

    /// `None` once it is time to stop.
    fn wait(&self, time: Duration) -> Option<()> {
        (self.stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout)).then_some(())
    }

    fn once_quiet(&self, mut listings: Vec<Listing>) -> Option<Vec<Listing>> {
        for _ in 0..QUIET_TRIES {
            self.wait(QUIET)?;
            if std::mem::replace(&mut listings, self.collection.list()) == listings {
                break;
            }
        }
        Some(listings)
    }

    fn apply(&mut self, listings: Vec<Listing>) {
        let known: HashSet<_> = self.collection.problems.drain(..).collect();
        self.collection.refresh(listings);
        for problem in self.collection.problems.iter().filter(|it| !known.contains(it)) {
            tracing::warn!("{problem}");
        }

        let served = &self.collection.served;
        let gone = self.published.keys().filter(|key| !served.contains_key(*key));
        let changed = served.iter().filter(|(key, (_, new))| {
            self.published.get(*key).is_none_or(|(_, old)| !Arc::ptr_eq(old, new))
        });
        let (gone, changed): (Vec<_>, Vec<_>) = (gone.collect(), changed.collect());
        if gone.is_empty() && changed.is_empty() {
            return;
        }
        tracing::debug!(
            changed = changed.len(),
            removed = gone.len(),
            "{} edited",
            D::LIST.member()
        );
        let edit = gone.into_iter().fold(Edit::new(), |edit, key| edit.remove(D::LIST, key));
        let edit =
            changed.into_iter().fold(edit, |edit, (_, it)| edit.put(self.collection.item(it)));
        match self.server.update(edit.announce(D::LIST)) {
            Ok(()) => self.published = served.clone(),
            Err(error) => tracing::error!("cannot serve the edited {}: {error}", D::LIST.member()),
        }
    }
}
