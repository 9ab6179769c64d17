//! Which records are wanted.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use wildmatch::WildMatch;

use super::record::{Line, Record};

/// How far a file's time stamp may be behind the clock of a server that writes it.
const SKEW: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// From this long ago, such as 2h, or from this date or time: in UTC, unless it has an offset
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Before this long ago, or before this date or time
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,
    /// For this tool, prompt or resource address. A pattern may hold * and ?, and may be repeated
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    tool: Vec<WildMatch>,
    /// With this method, such as resources/read
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    method: Vec<WildMatch>,
    /// From this caller
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    principal: Vec<WildMatch>,
    /// From this tenant
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    tenant: Vec<WildMatch>,
    /// Denied, limited or held by the policy rule of this name
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    rule: Vec<WildMatch>,
    /// In this trace, given by its id or by a traceparent
    #[arg(long, value_name = "ID", value_parser = trace)]
    trace: Option<String>,
    /// Those that were refused or failed
    #[arg(long)]
    errors: bool,
    /// Those that ran an effect, or replayed one
    #[arg(long)]
    effects: bool,
    /// The last N of those that the other filters leave
    #[arg(short = 'n', long, value_name = "N")]
    pub last: Option<usize>,
}

impl Filter {
    pub fn matches(&self, record: &Record<'_>) -> bool {
        let any = |patterns: &[WildMatch], text: Option<&str>| {
            patterns.is_empty() || text.is_some_and(|it| patterns.iter().any(|one| one.matches(it)))
        };
        (!self.errors || record.is_error())
            && (!self.effects || record.has_effect())
            && any(&self.tool, record.target.as_deref())
            && any(&self.method, record.method.as_deref())
            && any(&self.principal, record.principal.as_deref())
            && any(&self.tenant, record.tenant.as_deref())
            && any(&self.rule, record.policy.rule.as_deref())
            && self.trace.as_deref().is_none_or(|it| record.trace_id == Some(it))
            && self.is_in_period(record.time)
    }

    /// Whether this line holds a record that matches.
    pub fn takes(&self, line: &[u8]) -> bool {
        Line::read(line).record.is_some_and(|(record, _)| self.matches(&record))
    }

    /// Whether it leaves out each record that only asks a question or makes a task.
    pub fn wants_outcomes(&self) -> bool {
        self.errors || self.effects
    }

    /// Whether nothing can match in a file that was last written then.
    pub fn starts_after(&self, written: SystemTime) -> bool {
        let latest = written.checked_add(SKEW).and_then(|it| Timestamp::try_from(it).ok());
        self.since.zip(latest).is_some_and(|(since, latest)| latest < since)
    }

    fn is_in_period(&self, time: &str) -> bool {
        let within = |time: Timestamp| {
            self.since.is_none_or(|it| it <= time) && self.until.is_none_or(|it| time < it)
        };
        self.since.or(self.until).is_none() || time.parse().is_ok_and(within)
    }
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    let in_utc = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let ago = || {
        let duration = humantime::parse_duration(text.trim_end_matches("ago")).ok()?;
        Some(Timestamp::now().checked_sub(duration).unwrap_or(Timestamp::MIN))
    };
    (text.parse().ok().or_else(in_utc).or_else(ago)).ok_or(
        "expected a duration such as 30m, a date such as 2026-07-28, or a time such as 2026-07-28T14:30+02:00",
    )
}

fn pattern(text: &str) -> Result<WildMatch, &'static str> {
    if text.is_empty() { Err("it is empty") } else { Ok(WildMatch::new(text)) }
}

fn trace(text: &str) -> Result<String, &'static str> {
    let is_id = |it: &&str| it.len() == 32 && it.bytes().all(|it| it.is_ascii_hexdigit());
    let id = text.trim().split('-').find(is_id);
    id.map(str::to_ascii_lowercase).ok_or("expected 32 hexadecimal digits, or a traceparent")
}
