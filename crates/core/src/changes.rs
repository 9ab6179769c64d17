//! Telling listeners what changed.
//!
//! Each listener has a set of pending changes, not a queue. Repeats collapse, so the set is never
//! larger than the listener's filter, nothing is lost, and a publisher never waits for a reader.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::{BoxFuture, Either, FutureExt, select};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use toolweir_protocol::notification::{self, Change, Filter};
use toolweir_protocol::{RequestId, RpcError};

use crate::{Caller, Engine, Outbox, Owner, StreamSlot, ToolError};

/// Announces changes to resources. Only listeners who asked, and who may read them, hear.
#[derive(Debug, Clone, Default)]
pub struct Changes {
    hub: Arc<Mutex<Hub>>,
    audience: Option<Owner>,
}

#[derive(Debug, Default)]
struct Hub {
    /// By [`topic`], then by owner, then by subscription.
    listeners: HashMap<Change, HashMap<Owner, HashMap<u64, Interest>>>,
    last_id: u64,
}

#[derive(Debug)]
struct Interest {
    mailbox: Arc<Mailbox>,
    /// The topic as this listener spelled it, which is how it must be told.
    spellings: Vec<Change>,
}

/// A change with its address decoded, as `é` and `%C3%A9` reach the same handler.
fn topic(change: &Change) -> Change {
    match change {
        Change::Resource(uri) => Change::Resource(decoded(uri)),
        list => list.clone(),
    }
}

fn decoded(uri: &str) -> String {
    percent_encoding::percent_decode_str(uri).decode_utf8_lossy().into_owned()
}

#[derive(Debug, Default)]
struct Mailbox {
    pending: Mutex<BTreeSet<Change>>,
    filled: Notify,
}

impl Changes {
    /// Narrows what is announced to one owner's listeners. Use it for data that is theirs alone.
    #[must_use]
    pub fn only_for(&self, owner: Owner) -> Self {
        Self { hub: Arc::clone(&self.hub), audience: Some(owner) }
    }

    /// The resource at `uri` changed or went away.
    pub fn resource_updated(&self, uri: impl Into<String>) {
        self.publish(&Change::Resource(uri.into()));
    }

    /// Any resource whose address starts with `prefix` may have changed.
    pub fn resources_updated_under(&self, prefix: &str) {
        let (hub, prefix) = (self.hub.lock(), &decoded(prefix));
        let under =
            |change: &&Change| matches!(change, Change::Resource(uri) if uri.starts_with(prefix));
        hub.listeners.keys().filter(under).for_each(|change| hub.deliver(change, self.audience));
    }

    /// What a template's lister gives has changed.
    pub fn resource_list_changed(&self) {
        self.publish(&Change::Resources);
    }

    pub(crate) fn publish(&self, change: &Change) {
        self.hub.lock().deliver(&topic(change), self.audience);
    }
}

impl Hub {
    fn deliver(&self, change: &Change, audience: Option<Owner>) {
        let Some(owners) = self.listeners.get(change) else { return };
        let one = audience.and_then(|owner| owners.get(&owner));
        let all = audience.is_none().then(|| owners.values()).into_iter().flatten();
        for Interest { mailbox, spellings } in one.into_iter().chain(all).flat_map(HashMap::values)
        {
            mailbox.pending.lock().extend(spellings.iter().cloned());
            mailbox.filled.notify_one();
        }
    }

    fn remove(&mut self, change: &Change, owner: Owner, id: u64) {
        let Some(owners) = self.listeners.get_mut(change) else { return };
        if owners.get_mut(&owner).is_some_and(|own| own.remove(&id).is_some() && own.is_empty()) {
            owners.remove(&owner);
        }
        if owners.is_empty() {
            self.listeners.remove(change);
        }
    }
}

type Run = BoxFuture<'static, ()>;
type Start = dyn Fn(Changes) -> BoxFuture<'static, Result<Run, ToolError>> + Send + Sync;

/// Watches a backend for changes. It runs only while someone listens.
pub(crate) struct Feed {
    start: Box<Start>,
    running: tokio::sync::Mutex<std::sync::Weak<RunningFeed>>,
}

struct RunningFeed(AbortHandle);

impl Drop for RunningFeed {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Feed {
    pub fn new<F, S, R>(start: F) -> Self
    where
        F: Fn(Changes) -> S + Send + Sync + 'static,
        S: Future<Output = Result<R, ToolError>> + Send + 'static,
        R: Future<Output = ()> + Send + 'static,
    {
        let start: Box<Start> = Box::new(move |changes| {
            let starting = start(changes);
            Box::pin(async move { Ok(Box::pin(starting.await?) as Run) })
        });
        Self { start, running: tokio::sync::Mutex::default() }
    }

    async fn join(&self, changes: &Changes) -> Result<Arc<RunningFeed>, ToolError> {
        let mut shared = self.running.lock().await;
        if let Some(running) = shared.upgrade().filter(|running| !running.0.is_finished()) {
            return Ok(running);
        }
        let run = (self.start)(changes.clone()).await?;
        let running = Arc::new(RunningFeed(tokio::spawn(run).abort_handle()));
        *shared = Arc::downgrade(&running);
        Ok(running)
    }
}

/// One caller's interest in changes. Dropping it ends that.
pub struct Subscription {
    engine: Engine,
    caller: Caller,
    id: u64,
    mailbox: Arc<Mailbox>,
    following: Mutex<(Filter, Vec<Arc<RunningFeed>>)>,
    _slot: StreamSlot,
}

impl Subscription {
    /// Opens a subscription that follows nothing yet, within the limits on open streams.
    pub fn open(engine: &Engine, caller: &Caller) -> Result<Self, RpcError> {
        let slot = engine.open_stream(caller)?;
        let mut hub = engine.changes().hub.lock();
        hub.last_id += 1;
        Ok(Self {
            engine: engine.clone(),
            caller: caller.clone(),
            id: hub.last_id,
            mailbox: Arc::default(),
            following: Mutex::default(),
            _slot: slot,
        })
    }

    /// Follows as much of `wanted` as the server offers this caller, in place of what it followed
    /// before, and returns that much. No change after this returns is missed.
    pub async fn follow(&self, wanted: Filter) -> Result<Filter, RpcError> {
        let limit = self.engine.limits().subscribed_resources;
        if wanted.resource_subscriptions.len() > limit {
            let message = format!("Over the limit of {limit} resources for one subscription");
            return Err(RpcError::invalid_params(message));
        }
        let catalog = self.engine.catalog();
        let (agreed, feeds) = catalog.agree_to(wanted, &self.caller);
        let mut running = Vec::new();
        for feed in feeds {
            running.push(feed.join(self.engine.changes()).await.map_err(ToolError::into_rpc)?);
        }
        self.replace(agreed.clone(), running);
        Ok(agreed)
    }

    fn replace(&self, filter: Filter, feeds: Vec<Arc<RunningFeed>>) {
        let owner = self.caller.owner();
        let mut following = self.following.lock();
        let mut hub = self.engine.changes().hub.lock();
        following.0.changes().for_each(|change| hub.remove(&topic(&change), owner, self.id));
        for change in filter.changes() {
            let own = hub.listeners.entry(topic(&change)).or_default().entry(owner).or_default();
            let fresh = || Interest { mailbox: Arc::clone(&self.mailbox), spellings: Vec::new() };
            own.entry(self.id).or_insert_with(fresh).spellings.push(change);
        }
        drop(hub);
        let kept: BTreeSet<Change> = filter.changes().collect();
        self.mailbox.pending.lock().retain(|change| kept.contains(change));
        *following = (filter, feeds);
    }

    /// Sends each change to `outbox` until its transport winds down, tagged with `id` if given.
    pub async fn forward(&self, outbox: &Outbox, id: Option<&RequestId>) {
        loop {
            outbox.flushed().await;
            let Either::Left((changes, _)) =
                select(pin!(self.next()), pin!(outbox.winding_down())).await
            else {
                return;
            };
            changes.iter().for_each(|change| outbox.send(notification::changed(change, id)));
            if outbox.winding_down().now_or_never().is_some() {
                return;
            }
        }
    }

    /// Waits for changes, and takes all that are pending.
    async fn next(&self) -> BTreeSet<Change> {
        loop {
            let pending = std::mem::take(&mut *self.mailbox.pending.lock());
            if !pending.is_empty() {
                return pending;
            }
            self.mailbox.filled.notified().await;
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.replace(Filter::default(), Vec::new());
    }
}
