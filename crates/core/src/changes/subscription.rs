//! One listener.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use toolweir_protocol::notification::{self, Change, Filter};
use toolweir_protocol::{ErrorKind, RequestId, RpcError};

use super::feed::RunningFeed;
use super::{Following, Interest, Mailbox, topic};
use crate::{Caller, Engine, Outbox, Slot, ToolError};

/// One caller's interest in changes. Dropping it ends that.
pub struct Subscription {
    engine: Engine,
    caller: Caller,
    id: u64,
    mailbox: Arc<Mailbox>,
    /// What was agreed with the caller, of which a reload may leave only a part to follow.
    agreed: tokio::sync::Mutex<Filter>,
    reloads: watch::Receiver<()>,
    following: Mutex<(Filter, Vec<Arc<RunningFeed>>)>,
    /// The followed resources that rules guard one by one, and that could be read when last tried.
    readable: Mutex<BTreeSet<String>>,
    _slot: Slot,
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
            agreed: tokio::sync::Mutex::default(),
            reloads: engine.reloads(),
            following: Mutex::default(),
            readable: Mutex::default(),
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
        let mut agreed = self.agreed.lock().await;
        *agreed = self.start_following(wanted).await?;
        Ok(agreed.clone())
    }

    /// Moves to the feeds and the rules of a new catalog. Gives the resources to tell the caller
    /// of, as any of them may read differently now.
    async fn follow_again(&self) -> Result<Vec<Change>, RpcError> {
        let (agreed, mut changed) = (self.agreed.lock().await, Vec::new());
        let followed = self.following.lock().0.resource_subscriptions.clone();
        for change in followed.into_iter().map(Change::Resource) {
            if self.may_hear(&change).await {
                changed.push(change);
            }
        }
        self.start_following(agreed.clone()).await.map(|_| changed)
    }

    async fn start_following(&self, wanted: Filter) -> Result<Filter, RpcError> {
        let catalog = self.engine.catalog();
        let (mut agreed, mut feeds) = catalog.agree_to(wanted, &self.caller);
        if agreed.resources_list_changed || !agreed.resource_subscriptions.is_empty() {
            feeds.extend(
                self.engine
                    .changes()
                    .relay
                    .as_ref()
                    .map(|(_, feed)| (&**feed, Following::nothing(&self.caller))),
            );
        }
        let mut running = Vec::new();
        for (feed, following) in feeds {
            let joined = feed.join(self.engine.changes(), self.id, following).await;
            running.push(joined.map_err(ToolError::into_rpc)?);
        }
        let mut readable = BTreeSet::new();
        for uri in std::mem::take(&mut agreed.resource_subscriptions) {
            match self.engine.try_reading(&uri, &self.caller).await {
                Some(Ok(())) => drop(readable.insert(uri.clone())),
                Some(Err(ErrorKind::Denied)) => continue,
                // What is hidden is followed, just as what does not exist yet is.
                None | Some(Err(_)) => {}
            }
            agreed.resource_subscriptions.push(uri);
        }
        *self.readable.lock() = readable;
        self.replace(agreed.clone(), running);
        Ok(agreed)
    }

    /// Whether the caller may hear of a change. They hear of the one that takes a resource from
    /// them, as they would of its removal.
    async fn may_hear(&self, change: &Change) -> bool {
        let Change::Resource(uri) = change else { return true };
        match self.engine.try_reading(uri, &self.caller).await {
            None => true,
            Some(Ok(())) => {
                self.readable.lock().insert(uri.clone());
                true
            }
            Some(Err(_)) => self.readable.lock().remove(uri),
        }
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

    /// Sends each change to `outbox`, tagged with `id` if given, until its transport winds down or
    /// the caller's credential expires.
    pub async fn forward(&self, outbox: &Outbox, id: Option<&RequestId>) {
        let left =
            |expiry: SystemTime| expiry.duration_since(SystemTime::now()).unwrap_or_default();
        let tell = |change: &Change| {
            // The timer may be late, or the machine may have slept.
            if self.caller.expiry().map(left) != Some(Duration::ZERO) {
                outbox.send(notification::changed(change, id));
            }
        };
        let mut reloads = self.reloads.clone();
        let forward = async {
            loop {
                outbox.flushed().await;
                tokio::select! {
                    biased;
                    _ = reloads.changed() => match self.follow_again().await {
                        Ok(changes) => changes.iter().for_each(tell),
                        // The client learns why when it subscribes again.
                        Err(_) => return,
                    },
                    _ = self.has_news() => {}
                    () = outbox.winding_down() => {}
                }
                let pending = std::mem::take(&mut *self.mailbox.pending.lock());
                for change in &pending {
                    if self.may_hear(change).await {
                        tell(change);
                    }
                }
                if outbox.winding_down().now_or_never().is_some() {
                    return;
                }
            }
        };
        let _ =
            tokio::time::timeout(self.caller.expiry().map_or(Duration::MAX, left), forward).await;
    }

    async fn has_news(&self) {
        while self.mailbox.pending.lock().is_empty() {
            self.mailbox.filled.notified().await;
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.replace(Filter::default(), Vec::new());
    }
}
