//! The rates for each caller and each tenant. They are counted in this process alone, so that a
//! plain read needs no round trip.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use toolweir_protocol::RpcError;

use crate::{Caller, Limits, Owner, Rate};

/// Parties are spread over this many locks.
const SHARDS: usize = 32;

pub(crate) struct Limiter {
    origin: Instant,
    callers: Accounts,
    tenants: Accounts,
}

struct Accounts {
    whose: &'static str,
    shards: Box<[Mutex<Shard>; SHARDS]>,
}

#[derive(Default)]
#[repr(align(64))]
struct Shard {
    paid_at: HashMap<Owner, Duration>,
    /// The size at which settled accounts are next forgotten. It doubles, so the cost is amortized.
    sweep_at: usize,
}

impl Limiter {
    pub fn new() -> Self {
        let accounts = |whose| Accounts { whose, shards: Box::default() };
        Self { origin: Instant::now(), callers: accounts("caller"), tenants: accounts("tenant") }
    }

    /// Clears every account, as what is owed at one rate means nothing at another.
    pub fn forgive(&self) {
        let shards = self.callers.shards.iter().chain(self.tenants.shards.iter());
        shards.for_each(|it| *it.lock() = Shard::default());
    }

    /// Counts one request. One that is refused is counted against no one, so a caller who is over
    /// their own rate uses up none of their tenant's.
    #[inline]
    pub fn charge(&self, caller: &Caller, limits: &Limits) -> Result<(), RpcError> {
        let tenant = caller.tenant_key().and_then(|it| Some((it, limits.rate_for_tenants()?)));
        if limits.rate.is_none() && tenant.is_none() {
            return Ok(());
        }
        let now = self.origin.elapsed();
        let charge_tenant = || {
            tenant.map_or(Ok(()), |(party, rate)| self.tenants.charge(party, rate, now, || Ok(())))
        };
        match limits.rate {
            Some(rate) => self.callers.charge(caller.owner(), rate, now, charge_tenant),
            None => charge_tenant(),
        }
    }
}

impl Accounts {
    #[inline]
    fn charge(
        &self,
        party: Owner,
        rate: Rate,
        now: Duration,
        also: impl FnOnce() -> Result<(), RpcError>,
    ) -> Result<(), RpcError> {
        let shard = &mut *self.shards[usize::from(party.as_bytes()[0]) % SHARDS].lock();
        if shard.paid_at.len() > shard.sweep_at {
            shard.paid_at.retain(|_, paid_at| *paid_at > now);
            shard.sweep_at = 16 + shard.paid_at.len() * 2;
        }
        let paid_at = shard.paid_at.entry(party).or_default();
        let next = rate.admit(*paid_at, now).map_err(|wait| {
            RpcError::rate_limited(&format!("{rate} calls for one {}", self.whose), wait)
        })?;
        also().map(|()| *paid_at = next)
    }
}
