//! The extractors that send messages while a call runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use toolweir_protocol::{LogLevel, RequestId, notification};

use super::{Call, FromCall, Needs};
use crate::{Outbox, ToolError};

/// Reports how far a call has come. It does nothing unless the client asked.
#[derive(Debug, Clone)]
pub struct Progress(Option<Arc<Reporter>>);

#[derive(Debug)]
struct Reporter {
    outbox: Outbox,
    token: RequestId,
    pace: Arc<Mutex<Pace>>,
}

/// What has been reported under one token. It outlasts a handler that runs again after a question.
#[derive(Debug)]
pub(crate) struct Pace {
    last: f64,
    sent: u32,
    at: Instant,
}

impl Default for Pace {
    fn default() -> Self {
        Self { last: f64::NEG_INFINITY, sent: 0, at: Instant::now() }
    }
}

impl Progress {
    /// After this many reports, only one goes out in each interval.
    const BURST: u32 = 100;
    const INTERVAL: Duration = Duration::from_millis(50);

    /// Reports that `done` units are finished, of `total` if that is known.
    ///
    /// Call it as often as is convenient: reports that do not advance, or that come faster than
    /// anyone could watch, are dropped.
    pub fn report(&self, done: f64, total: Option<f64>, message: Option<&str>) {
        let Some(reporter) = &self.0 else { return };
        let mut pace = reporter.pace.lock();
        let is_due = || {
            pace.sent < Self::BURST || total == Some(done) || pace.at.elapsed() >= Self::INTERVAL
        };
        if done.is_finite() && done > pace.last && is_due() && reporter.outbox.has_room() {
            *pace = Pace { last: done, sent: pace.sent.saturating_add(1), at: Instant::now() };
            reporter.outbox.send(notification::progress(&reporter.token, done, total, message));
        }
    }
}

impl FromCall for Progress {
    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        let wanted = call.peer.outbox.zip(call.request.meta.progress_token.clone());
        Ok(Self(wanted.map(|(outbox, token)| {
            outbox.open();
            let pace = outbox.pace(&token);
            Arc::new(Reporter { outbox: outbox.clone(), token, pace })
        })))
    }
}

/// Sends log messages to the client, for this request only and at the level that it asked for.
#[derive(Debug, Clone)]
pub struct Log(Option<Arc<Logger>>);

#[derive(Debug)]
struct Logger {
    outbox: Outbox,
    least: LogLevel,
    name: String,
    /// Whether the client has been told that messages are being dropped.
    overflowing: Mutex<bool>,
}

impl Log {
    /// Sends `data`, which is usually a string. The client sees it, so keep secrets out.
    pub fn send(&self, level: LogLevel, data: impl Into<Value>) {
        let Some(logger) = self.0.as_ref().filter(|logger| level >= logger.least) else { return };
        let mut overflowing = logger.overflowing.lock();
        let was_overflowing = std::mem::replace(&mut *overflowing, !logger.outbox.has_room());
        let data = match (was_overflowing, *overflowing) {
            (_, false) => data.into(),
            (false, true) => "Messages are dropped from here until the client catches up.".into(),
            (true, true) => return,
        };
        logger.outbox.send(notification::log(level, &logger.name, &data));
    }

    /// Sends `data` at the level `info`.
    pub fn info(&self, data: impl Into<Value>) {
        self.send(LogLevel::Info, data);
    }

    /// Sends `data` at the level `warning`.
    pub fn warning(&self, data: impl Into<Value>) {
        self.send(LogLevel::Warning, data);
    }
}

impl FromCall for Log {
    fn describe(needs: &mut Needs) {
        needs.log = true;
    }

    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        Ok(Self(call.peer.outbox.zip(call.peer.log_level).map(|(outbox, least)| {
            let (outbox, name) = (outbox.clone(), call.target.to_owned());
            Arc::new(Logger { outbox, least, name, overflowing: Mutex::new(false) })
        })))
    }
}
