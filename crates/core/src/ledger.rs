//! What the store knows of one effect, under its idempotency key and its confirmation.
//!
//! An entry is the digest of the call's arguments, then a letter, then JSON: `R` and a lease while
//! it runs, or `D`, a clearance and the result once it is done. Only whoever claimed an entry ever changes it,
//! so an effect whose process died stays claimed, and is never run again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use toolweir_protocol::ToolResult;

use crate::Engine;
use crate::digest::{Stamp, to_text};
use crate::lease::{Lease, persist};
use crate::policy::Clearance;
use crate::store::{Batch, Record, Store, StoreError, Verdict};

const RUNNING: u8 = b'R';
const DONE: u8 = b'D';

#[derive(Clone)]
pub(crate) struct Ledger {
    store: Arc<dyn Store>,
    /// The entry's keys in the store. With none, the effect is not kept track of.
    names: Vec<String>,
    arguments: [u8; 32],
    clearance: Clearance,
    /// How long a result is kept, and how much longer than that a claim is.
    lifetime: Duration,
    timeout: Duration,
    /// The first name, for the audit record.
    pub stamp: Option<Stamp>,
}

/// What an earlier call with the same key has left.
pub(crate) enum Earlier {
    Done(ToolResult),
    /// It is done, but the rules on objects might no longer let this caller see its result.
    Withheld,
    OtherArguments,
    Running,
    /// Its process died, or lost the store.
    Abandoned,
}

impl Ledger {
    pub fn new(engine: &Engine, timeout: Duration, clearance: Clearance) -> Self {
        let (store, limits) = (Arc::clone(engine.store()), engine.limits());
        // A confirmation must not outlive the record that it was spent.
        let lifetime = limits.key_lifetime.max(limits.input_timeout);
        Self {
            store,
            names: Vec::new(),
            arguments: [0; 32],
            clearance,
            lifetime,
            timeout,
            stamp: None,
        }
    }

    /// Files the effect under one more name. Returns whether that is new.
    pub fn add(&mut self, name: &[u8; 32], arguments: [u8; 32]) -> bool {
        let key = format!("effects/{}", to_text(&name[..24]));
        self.stamp.get_or_insert(Stamp::of(name));
        self.arguments = arguments;
        !self.names.contains(&key) && {
            self.names.push(key);
            true
        }
    }

    /// The same for every retry of the effect, if it is kept track of.
    pub fn identity(&self) -> Option<(&str, &[u8; 32])> {
        Some((self.names.first()?, &self.arguments))
    }

    pub fn is_in_use(&self) -> bool {
        !self.names.is_empty()
    }

    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    pub fn shared_store(&self) -> Arc<dyn Store> {
        Arc::clone(&self.store)
    }

    /// Looks for an earlier call. If that is still running, waits for it until `deadline`.
    pub async fn earlier(&self, deadline: Instant) -> Result<Option<Earlier>, StoreError> {
        let (mut pause, mut lapsed) = (Duration::from_millis(2), None);
        loop {
            let records = match self.is_in_use() {
                true => self.store.get_all(self.names.clone()).await?,
                false => Vec::new(),
            };
            let Some(record) = records.first() else { return Ok(None) };
            let damaged = |_| StoreError::new(format_args!("{} is damaged", record.key));
            let lease: Lease = match record.value.strip_prefix(&self.arguments) {
                Some([DONE, rest @ ..]) => {
                    let (earlier, json) = rest.split_first_chunk().unwrap_or((&[0; 16], rest));
                    let result = ToolResult::from_stored(json).map_err(damaged)?;
                    let is_cleared = self.clearance.covers(Clearance(*earlier));
                    return Ok(Some(if is_cleared {
                        Earlier::Done(result)
                    } else {
                        Earlier::Withheld
                    }));
                }
                Some(rest) => {
                    serde_json::from_slice(rest.get(1..).unwrap_or_default()).map_err(damaged)?
                }
                None => return Ok(Some(Earlier::OtherArguments)),
            };
            // A lease also goes when its call ends, so the entry is read once more after that.
            if lapsed.as_ref() == Some(&lease) {
                return Ok(Some(Earlier::Abandoned));
            }
            if !lease.is_held(self.store()).await? {
                lapsed = Some(lease);
            } else if Instant::now() + pause < deadline {
                tokio::time::sleep(pause).await;
                pause = Duration::from_millis(250).min(pause * 2);
            } else {
                return Ok(Some(Earlier::Running));
            }
        }
    }

    fn running(&self, lease: &Lease) -> Vec<u8> {
        let lease = serde_json::to_vec(lease).expect("a lease serializes");
        [self.arguments.as_slice(), &[RUNNING], &lease].concat()
    }

    fn done(&self, result: &ToolResult) -> Vec<u8> {
        let mut entry = [self.arguments.as_slice(), &[DONE], &self.clearance.0].concat();
        result.write_stored(&mut entry);
        entry
    }

    fn put(&self, batch: Batch, entry: &[u8]) -> Batch {
        let is_claim = entry.get(self.arguments.len()) == Some(&RUNNING);
        let lifetime = self.lifetime + if is_claim { self.timeout } else { Duration::ZERO };
        self.names.iter().fold(batch, |batch, name| batch.put_for(name, entry, lifetime))
    }

    fn if_unclaimed(&self, batch: Batch) -> Batch {
        self.names.iter().fold(batch, |batch, name| batch.expect(name, None))
    }

    /// Makes an effect's writes together with its entry, unless there is one already.
    pub async fn commit(
        &self,
        mut writes: Batch,
        result: &ToolResult,
    ) -> Result<Verdict, StoreError> {
        if self.is_in_use() {
            writes = self.put(self.if_unclaimed(writes), &self.done(result));
        }
        self.store.commit(writes).await
    }

    /// Claims the entry under `lease`, together with `writes`, unless there is one already.
    pub async fn claim(&self, writes: Batch, lease: &Lease) -> Result<Verdict, StoreError> {
        self.store
            .commit(lease.take(self.put(self.if_unclaimed(writes), &self.running(lease))))
            .await
    }

    /// Records a claimed effect's result or, for `None`, that it may run afresh. If the store is
    /// down, that goes on in the background.
    pub async fn settle(self, lease: Lease, result: Option<&ToolResult>) {
        let done = result.map(|result| self.done(result));
        if self.try_settle(&lease, done.as_deref()).await.is_err() {
            tokio::spawn(async move {
                persist("an effect's outcome", || self.try_settle(&lease, done.as_deref())).await;
            });
        }
    }

    async fn try_settle(&self, lease: &Lease, done: Option<&[u8]>) -> Result<(), StoreError> {
        let batch = lease.give_up(Batch::new());
        let batch = match done {
            Some(done) => self.put(batch, done),
            // An earlier try may have got through, and another call may have claimed it since.
            None => {
                let (records, ours) =
                    (self.store.get_all(self.names.clone()).await?, self.running(lease));
                let remove = |batch: Batch, it: Record| {
                    batch.expect(&it.key, Some(it.version)).delete(it.key)
                };
                records.into_iter().filter(|record| record.value == ours).fold(batch, remove)
            }
        };
        self.store.commit(batch).await.map(drop)
    }
}
