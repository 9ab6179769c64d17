//! Counting the calls that are still running, and the streams that are still open.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use toolweir_protocol::{ErrorKind, RpcError};

use crate::{Caller, Limits, Owner};

/// A call that finishes on its first poll is never counted, so it writes to no shared memory here.
#[derive(Debug, Default)]
pub(crate) struct Load {
    running: AtomicUsize,
    /// Those of them that are committing an effect.
    committing: AtomicUsize,
    freed: Notify,
    streams: Mutex<Streams>,
}

#[derive(Debug, Default)]
struct Streams {
    total: usize,
    by_owner: HashMap<Owner, usize>,
}

/// One counted stream: a subscription, or a legacy call that waits for a person.
#[derive(Debug)]
pub struct StreamSlot(Arc<Load>, Owner);

/// One counted call.
pub(crate) struct Slot {
    load: Arc<Load>,
    commits: bool,
}

impl Load {
    #[inline]
    pub fn running(&self) -> usize {
        self.running.load(Ordering::Acquire)
    }

    pub fn is_committing(&self) -> bool {
        self.committing.load(Ordering::Acquire) > 0
    }

    pub fn enter(self: &Arc<Self>, commits: bool) -> Slot {
        self.running.fetch_add(1, Ordering::AcqRel);
        self.committing.fetch_add(commits.into(), Ordering::AcqRel);
        Slot { load: Arc::clone(self), commits }
    }

    pub fn open_stream(
        self: &Arc<Self>,
        caller: &Caller,
        limits: &Limits,
    ) -> Result<StreamSlot, RpcError> {
        let refuse = |limit: usize, whose: &str| {
            let message = format!("At the limit of {limit} open streams {whose}; close one first");
            Err(RpcError::new(ErrorKind::Unavailable, message))
        };
        let mut streams = self.streams.lock();
        let own = streams.by_owner.get(&caller.owner()).copied().unwrap_or(0);
        if streams.total >= limits.streams {
            return refuse(limits.streams, "in all");
        }
        if caller.is_credentialed() && own >= limits.streams_per_caller {
            return refuse(limits.streams_per_caller, "for one caller");
        }
        streams.total += 1;
        streams.by_owner.insert(caller.owner(), own + 1);
        Ok(StreamSlot(Arc::clone(self), caller.owner()))
    }

    /// Waits until `enough` calls have ended.
    pub async fn until(&self, enough: impl Fn(&Self) -> bool) {
        loop {
            let freed = self.freed.notified();
            if enough(self) {
                return;
            }
            freed.await;
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.load.running.fetch_sub(1, Ordering::AcqRel);
        self.load.committing.fetch_sub(self.commits.into(), Ordering::AcqRel);
        self.load.freed.notify_waiters();
    }
}

impl Drop for StreamSlot {
    fn drop(&mut self) {
        let mut streams = self.0.streams.lock();
        streams.total -= 1;
        if let Some(own @ 2..) = streams.by_owner.remove(&self.1) {
            streams.by_owner.insert(self.1, own - 1);
        }
    }
}
