//! An issuer's signing keys, kept fresh.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::RwLock;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::claims::shown;
use super::fetch::{Place, within};
use super::jose::{PublicKey, Signature};
use super::{Failure, Issuer};
use crate::http::log::warn_sparingly;

/// A token that names no key is tried against each, so their number bounds its cost.
const MOST_KEYS: usize = 100;
/// The wait after a failed fetch. It doubles with each failure.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// Whether a key is still published. Cached tokens share it, and so lapse with their key.
#[derive(Default)]
pub(super) struct Standing(AtomicBool);

impl Standing {
    #[inline]
    pub fn is_withdrawn(&self) -> bool {
        self.0.load(Relaxed)
    }
}

type Keys = Arc<[(PublicKey, Arc<Standing>)]>;

pub(super) struct KeySet {
    shared: Arc<Shared>,
    refresher: OnceLock<AbortOnDropHandle<()>>,
}

struct Shared {
    place: Place,
    settings: Issuer,
    /// The last set that was fetched, or else why there is none.
    keys: RwLock<Result<Keys, String>>,
    /// Held while fetching. It holds the time from which a token may cause the next fetch.
    turn: Arc<Mutex<Instant>>,
}

impl KeySet {
    pub fn new(place: Place, settings: &Issuer) -> Self {
        let keys = RwLock::new(Err("they have not been fetched".into()));
        let turn = Arc::new(Mutex::new(Instant::now()));
        let shared = Arc::new(Shared { place, settings: settings.clone(), keys, turn });
        Self { shared, refresher: OnceLock::new() }
    }

    /// Starts fetching the keys in the background, unless that has begun.
    pub fn keep_fresh(&self) {
        self.refresher.get_or_init(|| {
            AbortOnDropHandle::new(tokio::spawn(Arc::clone(&self.shared).refresh()))
        });
    }

    /// Fetches the keys once, and says how many there are.
    pub async fn probe(&self) -> Result<String, String> {
        match self.shared.download().await?.len() {
            0 => Err("it publishes none that can verify a token".into()),
            1 => Ok("publishes 1 key".into()),
            many => Ok(format!("publishes {many} keys")),
        }
    }

    /// Verifies a signature, and gives the standing of the key that made it.
    pub async fn verify(&self, signature: &Signature<'_>) -> Result<Arc<Standing>, Failure> {
        self.keep_fresh();
        let shared = &self.shared;
        if let Some(verdict) = shared.judge(signature) {
            return verdict;
        }
        let mut turn = Arc::clone(&shared.turn).lock_owned().await;
        // Whoever had the turn before may have fetched the key.
        if let Some(verdict) = shared.judge(signature) {
            return verdict;
        }
        if *turn <= Instant::now() {
            let shared = Arc::clone(shared);
            // In a task, so that a client which hangs up neither wastes the fetch nor skips the wait.
            let fetch = tokio::spawn(async move {
                let (had_keys, cooldown) = (shared.has_keys(), shared.settings.jwks_cooldown);
                match (had_keys, shared.fetch().await) {
                    (true, _) => *turn = Instant::now() + cooldown,
                    (false, false) => *turn = Instant::now() + cooldown.min(FIRST_RETRY),
                    (false, true) => {}
                }
            });
            let _ = fetch.await;
        } else {
            drop(turn);
        }
        shared.judge(signature).unwrap_or_else(|| {
            Err(match &*shared.keys.read() {
                Ok(_) => Failure::detailed(
                    "its key is unknown",
                    format!("kid {}", shown(&signature.key_id.into())),
                ),
                Err(cause) => {
                    Failure::Unavailable(format!("no keys of {}: {cause}", shared.settings.url))
                }
            })
        })
    }
}

impl Shared {
    fn has_keys(&self) -> bool {
        self.keys.read().is_ok()
    }

    /// The verdict on a signature, or none if a newer set of keys might change it.
    fn judge(&self, signature: &Signature<'_>) -> Option<Result<Arc<Standing>, Failure>> {
        let keys = Arc::clone(self.keys.read().as_ref().ok()?);
        let is_named = |key: &PublicKey| key.id.is_some() && key.id.as_deref() == signature.key_id;
        let may_be =
            |key: &PublicKey| is_named(key) || key.id.is_none() || signature.key_id.is_none();
        if let Some((_, standing)) = keys.iter().find(|(key, _)| may_be(key) && key.made(signature))
        {
            return Some(Ok(Arc::clone(standing)));
        }
        keys.iter()
            .any(|(key, _)| is_named(key))
            .then(|| Err(Failure::invalid("its signature is wrong")))
    }

    async fn refresh(self: Arc<Self>) {
        let (period, mut retry) = (self.settings.jwks_refresh, FIRST_RETRY);
        let mut is_first = true;
        loop {
            let turn = self.turn.lock().await;
            // The request that started this task may have been quicker.
            let is_fresh = (std::mem::take(&mut is_first) && self.has_keys()) || self.fetch().await;
            drop(turn);
            tokio::time::sleep(if is_fresh { period } else { retry.min(period) }).await;
            retry = if is_fresh { FIRST_RETRY } else { LONGEST_RETRY.min(retry * 2) };
        }
    }

    /// Replaces the keys, and says whether it could. A failure leaves the old ones in use.
    async fn fetch(&self) -> bool {
        let issuer = &self.settings.url;
        match within(self.settings.timeout, self.download()).await {
            Ok(fresh) => {
                if fresh.is_empty() {
                    warn_sparingly(
                        "keys",
                        format_args!("{issuer} publishes no key that can verify a token"),
                    );
                }
                self.replace(fresh);
                true
            }
            Err(cause) => {
                warn_sparingly("keys", format_args!("cannot fetch the keys of {issuer}: {cause}"));
                if let Err(last) = &mut *self.keys.write() {
                    *last = cause;
                }
                false
            }
        }
    }

    async fn download(&self) -> Result<Vec<PublicKey>, String> {
        let set = self.place.fetcher.get(&self.place.find().await?).await?;
        let listed =
            set.get("keys").and_then(Value::as_array).ok_or("the answer has no list of keys")?;
        let usable: Vec<_> = listed.iter().filter_map(PublicKey::parse).collect();
        if usable.len() > MOST_KEYS {
            return Err(format!("there are more than {MOST_KEYS}"));
        }
        Ok(usable)
    }

    fn replace(&self, fresh: Vec<PublicKey>) {
        let mut keys = self.keys.write();
        let old = keys.as_deref().unwrap_or_default();
        for (_, standing) in old.iter().filter(|(key, _)| !fresh.contains(key)) {
            standing.0.store(true, Relaxed);
        }
        let with_standing = |key| {
            let kept =
                old.iter().find(|(it, _)| *it == key).map(|(_, standing)| Arc::clone(standing));
            (key, kept.unwrap_or_default())
        };
        *keys = Ok(fresh.into_iter().map(with_standing).collect());
    }
}
