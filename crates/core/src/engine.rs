//! A server without its transports.

use std::any::{Any, TypeId};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use toolweir_protocol::notification::Change;
use toolweir_protocol::{Discovery, ErrorKind, Implementation, RpcError, ServerCapabilities};

use crate::audit::{AuditLog, Observer};
use crate::catalog::Catalog;
use crate::limiter::Limiter;
use crate::load::{Census, Load};
use crate::reload::{LiveLimits, Terms};
use crate::store::Store;
use crate::{Builder, Caller, Changes, Edit, Error, Limits, Reload, Sealer, SealingKey, Slot};

/// The catalog, the guards and the state that every transport shares. Clones are cheap.
#[derive(Clone)]
pub struct Engine(Arc<Inner>);

struct Inner {
    settings: Settings,
    /// The identity as JSON, which every modern result carries.
    identity_json: Vec<u8>,
    /// The same, for audit records.
    build: String,
    catalog: ArcSwap<Catalog>,
    limits: LiveLimits,
    editing: Mutex<()>,
    reloads: watch::Sender<()>,
    changes: Changes,
    sealer: Sealer,
    load: Load,
    limiter: Limiter,
    closing: Mutex<CancellationToken>,
    has_tenants: AtomicBool,
}

/// What is fixed when a server is built.
pub(crate) struct Settings {
    pub identity: Implementation,
    pub repair: bool,
    pub legacy: bool,
    pub reloadable: bool,
    pub states: Vec<Box<dyn Any + Send + Sync>>,
    pub store: Arc<dyn Store>,
    /// Whether other processes may be on that store.
    pub shares_store: bool,
    pub sealing_keys: Vec<SealingKey>,
    pub audit: Option<AuditLog>,
    pub observers: Vec<Box<dyn Observer>>,
}

impl Settings {
    pub fn has_state(&self, id: TypeId) -> bool {
        self.states.iter().any(|state| (**state).type_id() == id)
    }
}

impl Engine {
    pub(crate) fn new(settings: Settings, terms: Terms, items: Edit) -> Result<Self, Error> {
        let limits = LiveLimits::new(terms.limits.clone());
        let catalog = Catalog::new(items, terms, &settings, ServerCapabilities::default())?;
        let Settings { identity, store, .. } = &settings;
        Ok(Self(Arc::new(Inner {
            identity_json: serde_json::to_vec(identity).expect("an identity serializes"),
            build: format!("{}/{}", identity.name, identity.version),
            catalog: ArcSwap::from_pointee(catalog),
            limits,
            editing: Mutex::new(()),
            reloads: watch::Sender::new(()),
            changes: Changes::new(&identity.name, settings.shares_store.then_some(store)),
            sealer: Sealer::new(&identity.name, Arc::clone(store), &settings.sealing_keys),
            load: Load::default(),
            limiter: Limiter::new(),
            closing: Mutex::default(),
            has_tenants: AtomicBool::new(false),
            settings,
        })))
    }

    /// Declares that callers have tenants. From then on each item must look at its caller, or be
    /// marked as shared.
    pub fn expect_tenants(&self) -> Result<(), Error> {
        let _editing = self.0.editing.lock();
        self.catalog().check_tenancy()?;
        self.0.has_tenants.store(true, Relaxed);
        Ok(())
    }

    /// Applies an edit and tells listeners. Calls in progress finish on the old catalog.
    pub fn update(&self, mut edit: Edit) -> Result<(), Error> {
        let _editing = self.0.editing.lock();
        let old = self.catalog();
        let announced = std::mem::take(&mut edit.announced);
        let new = old.edited(edit, &self.0.settings)?;
        if self.has_tenants() {
            new.check_tenancy()?;
        }
        let mut changes = new.changes_since(&old);
        for list in announced {
            changes.extend((!changes.contains(&list)).then_some(list));
        }
        let is_fixed =
            |list: &&Change| !self.0.settings.reloadable && !old.terms.changing.contains(list);
        if let Some(undeclared) = changes.iter().find(is_fixed) {
            let list = format!("{undeclared:?}").to_lowercase();
            return Err(Error::Setting(format!(
                "clients were told that the {list} are fixed; build the server with `changing_{list}()`"
            )));
        }
        self.0.catalog.store(Arc::new(new));
        changes.iter().for_each(|list| self.0.changes.publish(list));
        Ok(())
    }

    /// Checks and compiles the items, rules, limits and instructions of `next`, to replace these.
    pub fn reload<S: From<Self>>(&self, next: Builder<S>) -> Result<Reload, Error> {
        if !self.0.settings.reloadable {
            let advice =
                "clients were told that the lists are fixed; build the server with `reloadable()`";
            return Err(Error::Setting(advice.into()));
        }
        let old = self.catalog();
        let (_, terms, items) = next.compile(&old.terms.policy)?;
        let catalog = Catalog::new(items, terms, &self.0.settings, old.capabilities)?;
        if self.has_tenants() {
            catalog.check_tenancy()?;
        }
        Ok(Reload { engine: self.clone(), catalog })
    }

    pub(crate) fn replace(&self, new: Arc<Catalog>) {
        let _editing = self.0.editing.lock();
        let old = self.0.catalog.swap(Arc::clone(&new));
        self.0.limits.set(&new.terms.limits);
        let rates = |it: &Catalog| (it.terms.limits.rate, it.terms.limits.rate_for_tenants());
        if rates(&new) != rates(&old) {
            self.0.limiter.forgive();
        }
        let mut changes = new.changes_since(&old);
        // What a lister gives is not in the catalog, and it may now have another backend.
        if new.has_listers() && !changes.contains(&Change::Resources) {
            changes.push(Change::Resources);
        }
        changes.iter().for_each(|list| self.0.changes.publish(list));
        self.0.reloads.send_replace(());
    }

    /// Changes at each reload from now on.
    pub(crate) fn reloads(&self) -> watch::Receiver<()> {
        self.0.reloads.subscribe()
    }

    pub(crate) fn is_reloadable(&self) -> bool {
        self.0.settings.reloadable
    }

    pub(crate) fn has_tenants(&self) -> bool {
        self.0.has_tenants.load(Relaxed)
    }

    /// The server's name and version.
    pub fn identity(&self) -> &Implementation {
        &self.0.settings.identity
    }

    /// What the server offers now.
    pub fn capabilities(&self) -> ServerCapabilities {
        self.0.catalog.load().capabilities
    }

    /// Its capabilities, with its instructions.
    pub fn discovery(&self) -> Discovery {
        let catalog = self.0.catalog.load();
        Discovery {
            capabilities: catalog.capabilities,
            instructions: catalog.terms.instructions.clone(),
        }
    }

    /// The least scope of each item that the server offers now.
    pub fn scopes(&self) -> BTreeSet<String> {
        self.catalog().scopes().clone()
    }

    /// The server's limits.
    #[inline]
    pub fn limits(&self) -> &Limits {
        self.0.limits.get()
    }

    /// Whether clients that open with `initialize` are to be served.
    pub fn serves_legacy(&self) -> bool {
        self.0.settings.legacy
    }

    /// Where changes to resources are announced.
    pub fn changes(&self) -> &Changes {
        &self.0.changes
    }

    /// Says that the server is served on the current runtime, as a transport does when it starts.
    pub fn attach(&self) {
        self.0.changes.attach();
    }

    /// Where state that outlives a request is kept.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.0.settings.store
    }

    /// What seals the state that clients carry.
    pub fn sealer(&self) -> &Sealer {
        &self.0.sealer
    }

    /// Where records of requests are written, if anywhere.
    #[inline]
    pub(crate) fn audit(&self) -> Option<&AuditLog> {
        self.0.settings.audit.as_ref()
    }

    /// Whether so many records are unwritten that requests are refused.
    #[inline]
    pub fn is_audit_stalled(&self) -> bool {
        self.audit().is_some_and(AuditLog::is_stalled)
    }

    /// Counts a request against its caller's rate and their tenant's.
    #[inline]
    pub fn charge(&self, caller: &Caller) -> Result<(), RpcError> {
        if self.is_audit_stalled() {
            let message = "The audit log cannot be written; the server's log has the cause";
            return Err(RpcError::new(ErrorKind::Unavailable, message));
        }
        self.0.limiter.charge(caller, self.limits())
    }

    /// Whether another call would be within the limits on calls in flight.
    #[inline]
    pub fn check_room(&self, caller: &Caller) -> Result<(), RpcError> {
        self.0.load.calls.check(caller, self.limits().calls())
    }

    /// Waits until it would be.
    pub async fn room(&self, caller: &Caller) {
        self.0.load.calls.until(|| self.check_room(caller).is_ok()).await;
    }

    /// Counts one more open stream, if that is within the limits.
    pub fn open_stream(&self, caller: &Caller) -> Result<Slot, RpcError> {
        self.0.load.streams.admit(caller, self.limits().open_streams())
    }

    /// Checks that some resource or template serves `uri`, and that `caller` has its scope.
    pub fn check_readable(&self, uri: &str, caller: &Caller) -> Result<(), RpcError> {
        let catalog = self.catalog();
        let (readable, _) =
            catalog.readable(uri).ok_or_else(|| RpcError::resource_not_found(uri))?;
        readable.operation.access.check(caller)
    }

    /// The longest time limit of any call.
    pub fn longest_timeout(&self) -> Duration {
        let catalog = self.catalog();
        catalog
            .tools
            .iter()
            .chain(catalog.unlisted.iter())
            .map(|tool| tool.item.operation.timeout)
            .fold(self.limits().timeout, Ord::max)
    }

    /// Tells the calls in progress that watch [`Closing`](crate::handler::Closing) to stop.
    pub fn close_calls(&self) {
        std::mem::take(&mut *self.0.closing.lock()).cancel();
    }

    pub(crate) fn closing(&self) -> CancellationToken {
        self.0.closing.lock().clone()
    }

    /// Waits for the effects that have started, those whose clients have gone included, and says
    /// whether there were any.
    pub async fn settle(&self) -> bool {
        self.wait_for(&self.0.load.commits).await
    }

    /// Waits for the tasks that are working, but not for those that wait for an answer.
    pub async fn finish_tasks(&self) {
        self.wait_for(&self.0.load.working).await;
    }

    async fn wait_for(&self, work: &Census) -> bool {
        let any = work.total() > 0;
        // Another transport may keep starting more, which is not waited for without end.
        let _ =
            tokio::time::timeout(self.longest_timeout(), work.until(|| work.total() == 0)).await;
        any
    }

    /// Writes out the audit records that are waiting, as a transport does when it stops.
    pub async fn flush_audit(&self) {
        if let Some(log) = self.audit().filter(|log| log.is_in_use()) {
            // The log has reported any failure itself.
            let _ = log.flush().await;
        }
    }

    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.audit().is_some() || !self.observers().is_empty()
    }

    #[inline]
    pub(crate) fn observers(&self) -> &[Box<dyn Observer>] {
        &self.0.settings.observers
    }

    pub(crate) fn build(&self) -> &str {
        &self.0.build
    }

    #[inline]
    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.0.catalog.load_full()
    }

    pub(crate) fn identity_json(&self) -> &[u8] {
        &self.0.identity_json
    }

    pub(crate) fn repairs(&self) -> bool {
        self.0.settings.repair
    }

    pub(crate) fn load(&self) -> &Load {
        &self.0.load
    }

    pub(crate) fn state<T: 'static>(&self) -> Option<&T> {
        self.0.settings.states.iter().find_map(|state| state.downcast_ref())
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("name", &self.identity().name).finish_non_exhaustive()
    }
}
