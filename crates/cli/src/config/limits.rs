//! The `[limits]` table.

use schemars::JsonSchema;
use serde::Deserialize;
use toolweir::{Limits, Rate};

use super::values::{Pace, Size, Time};

macro_rules! limits {
    ($($(#[$doc:meta])* $field:ident: $kind:ty,)*) => {
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct LimitsTable {
            /// Requests of each principal, or "off". Default: `"100/s"`.
            rate: Option<Pace>,
            /// How many of those may come at once. By default, twice the rate's number.
            burst: Option<std::num::NonZeroU32>,
            /// Requests of each tenant, or "off". By default, ten times `rate`.
            tenant_rate: Option<Pace>,
            $($(#[$doc])* $field: Option<$kind>,)*
        }

        impl LimitsTable {
            fn plain(&self) -> Limits {
                let mut limits = Limits::default();
                $(if let Some(value) = self.$field {
                    limits.$field = value.into();
                })*
                limits
            }
        }
    };
}

limits! {
    /// The size of one message. Default: `"16MiB"`.
    request: Size,
    /// Nesting in a message or a schema, from 4 to 127. Default: `64`.
    depth: usize,
    /// The size of one result. Default: `"8MiB"`.
    result: Size,
    /// The size of a page from a built-in tool. Default: `"40KiB"`.
    page: Size,
    /// Entries on a page of a list. Default: `1000`.
    list: usize,
    /// The size of one schema. Default: `"1MiB"`.
    schema: Size,
    /// The time for one call, and for an HTTP body to arrive. Default: `"30s"`.
    timeout: Time,
    /// Calls that run at once. Default: `1024`.
    in_flight: usize,
    /// Calls that one caller runs at once. By default, an eighth of `in_flight`.
    in_flight_per_caller: usize,
    /// One tenant's share of calls, streams, handles and tasks. Default: `25`.
    tenant_percent: u8,
    /// Subscriptions, and legacy calls that wait for a person. Default: `10000`.
    streams: usize,
    /// Streams of one caller. Default: `256`.
    streams_per_caller: usize,
    /// Resources in one subscription. Default: `1000`.
    subscribed_resources: usize,
    /// The time to answer a question. Default: `"10m"`.
    input_timeout: Time,
    /// Rounds of questions in one call. Default: `16`.
    input_rounds: u32,
    /// How long an idempotency key is kept. Default: `"24h"`.
    key_lifetime: Time,
}

impl LimitsTable {
    pub fn limits(&self) -> Limits {
        let mut limits = self.plain();
        let with_room = |rate: Rate| rate.with_burst(rate.burst().saturating_mul(2));
        if let Some(Pace(rate)) = self.rate {
            limits.rate = rate.map(with_room);
        }
        if let Some(burst) = self.burst {
            limits.rate = limits.rate.map(|rate| rate.with_burst(burst.get()));
        }
        limits.tenant_rate =
            self.tenant_rate.map(|Pace(rate)| rate.map_or(Rate::per_second(u32::MAX), with_room));
        limits
    }
}
