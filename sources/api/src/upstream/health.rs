//! Shedding calls to an API that fails or hangs, so that they do not use up the server's room.

use std::pin::pin;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Calls are shed once failures in a row add up to this.
const STRIKES: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// With every place taken and none given up for this long, no call waits for one.
const STALL: Duration = Duration::from_secs(1);

pub(super) struct Health {
    name: String,
    places: Semaphore,
    concurrency: usize,
    state: Mutex<State>,
}

struct State {
    strikes: u32,
    /// When the next call may try, once calls are shed.
    next_try: Instant,
    pause: Duration,
    last_admitted: Instant,
}

/// What a call showed of the API.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    Well,
    /// A server error, which may be one operation's alone.
    Erring,
    Down,
}

/// One request's place among those in flight.
pub(super) struct Place<'h> {
    health: &'h Health,
    deadline: Instant,
    pub sign: Option<Sign>,
    _permit: SemaphorePermit<'h>,
}

impl Health {
    pub fn new(name: &str, concurrency: usize) -> Self {
        let now = Instant::now();
        let state = State { strikes: 0, next_try: now, pause: FIRST_PAUSE, last_admitted: now };
        let places = Semaphore::new(concurrency.min(Semaphore::MAX_PERMITS));
        Self { name: name.into(), places, concurrency, state: Mutex::new(state) }
    }

    pub async fn admit(&self, deadline: Instant) -> Result<Place<'_>, String> {
        self.check(Instant::now())?;
        let permit = match self.places.try_acquire() {
            Ok(permit) => permit,
            Err(_) => Box::pin(self.wait_for_place()).await?,
        };
        self.state.lock().last_admitted = Instant::now();
        Ok(Place { health: self, deadline, sign: None, _permit: permit })
    }

    fn check(&self, now: Instant) -> Result<(), String> {
        let mut state = self.state.lock();
        if state.strikes < STRIKES {
            return Ok(());
        }
        if now < state.next_try {
            let seconds = (state.next_try - now).as_secs() + 1;
            return Err(format!("it keeps failing, so it is left alone; try again in {seconds} s"));
        }
        // This call is the one that finds out.
        state.pause = (state.pause * 2).min(LONGEST_PAUSE);
        state.next_try = now + state.pause;
        Ok(())
    }

    async fn wait_for_place(&self) -> Result<SemaphorePermit<'_>, String> {
        let mut acquiring = pin!(self.places.acquire());
        loop {
            let stalls_at = self.state.lock().last_admitted + STALL;
            if Instant::now() >= stalls_at {
                let most = self.concurrency;
                return Err(format!(
                    "it has yet to answer {most} requests, its limit; try again later"
                ));
            }
            if let Ok(permit) = tokio::time::timeout_at(stalls_at.into(), &mut acquiring).await {
                return permit.map_err(|it| it.to_string());
            }
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let (now, mut state) = (Instant::now(), self.health.state.lock());
        // A call that its client cancelled says nothing of the API.
        let Some(sign) = self.sign.or((now >= self.deadline).then_some(Sign::Down)) else { return };
        let was_shed = state.strikes >= STRIKES;
        state.strikes = match sign {
            Sign::Well => 0,
            Sign::Erring => state.strikes.saturating_add(1),
            Sign::Down => state.strikes.saturating_add(2),
        };
        match (was_shed, state.strikes >= STRIKES) {
            (false, true) => {
                (state.pause, state.next_try) = (FIRST_PAUSE, now + FIRST_PAUSE);
                tracing::warn!(
                    "the API {} keeps failing, so calls to it are shed",
                    self.health.name
                );
            }
            (true, false) => tracing::info!("the API {} answers again", self.health.name),
            _ => {}
        }
    }
}
