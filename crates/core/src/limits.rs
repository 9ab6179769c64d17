//! The bounds on what one request, and all of them together, can cost.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// A server's limits. Input past one gets a quick refusal that names it.
///
/// Start from [`Limits::default`] and set the fields to change.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes in one message: 16 MiB. Indexing one that is all tiny values takes about twenty
    /// times its size in memory.
    pub request: usize,
    /// Levels of nesting in a message or a schema: 64, and at most 127.
    pub depth: usize,
    /// Bytes in one result, with text and structured copies counted together: 8 MiB.
    pub result: usize,
    /// Bytes that a built-in tool puts on one page: 40 KiB.
    pub page: usize,
    /// Entries on one page of a list: 1,000. Some hosts never ask for a second page.
    pub list: usize,
    /// Bytes in one schema: 1 MiB.
    pub schema: usize,
    /// Time for one call: 30 seconds.
    pub timeout: Duration,
    /// Calls that are running at once: 1,024.
    pub in_flight: usize,
    /// Subscriptions that are open at once: 10,000.
    pub streams: usize,
    /// The same, for each caller with a credential: 256.
    pub streams_per_caller: usize,
    /// Resources that one subscription follows: 1,000.
    pub subscribed_resources: usize,
    /// Time that a client has to answer a question: 10 minutes.
    pub input_timeout: Duration,
    /// Rounds of questions in one call: 16.
    pub input_rounds: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request: 16 * MIB,
            depth: 64,
            result: 8 * MIB,
            page: 40 * KIB,
            list: 1000,
            schema: MIB,
            timeout: Duration::from_secs(30),
            in_flight: 1024,
            streams: 10_000,
            streams_per_caller: 256,
            subscribed_resources: 1000,
            input_timeout: Duration::from_secs(600),
            input_rounds: 16,
        }
    }
}

impl Limits {
    /// The longest that any time limit may be. It keeps deadlines within what a clock can hold.
    pub(crate) const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

    pub(crate) fn check(&self) -> Result<(), String> {
        let max_depth = toolweir_protocol::json::MAX_DEPTH;
        let times = [self.timeout, self.input_timeout];
        if !(4..=max_depth).contains(&self.depth) {
            Err(format!("the limit `depth` must be from 4 to {max_depth}"))
        } else if self.list == 0 || self.in_flight == 0 {
            Err("the limits `list` and `in_flight` must be at least 1".into())
        } else if times.iter().any(|time| time.is_zero() || *time > Self::LONGEST) {
            Err("the limits `timeout` and `input_timeout` must be from 1 ms to a year".into())
        } else {
            Ok(())
        }
    }
}
