//! Calls, errors and latency by tool, in bounded memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::{Result, Write};

use serde::Serialize;

use super::record::Record;
use crate::print::{self, Cell, DIM, RED, Table, inert_line};

/// A client can ask for any name, so past this many the rest share a row.
const MOST_NAMES: usize = 5000;
/// A name that comes with an error may be made up, and must leave room for the real ones.
const MOST_DOUBTFUL: usize = 1000;
/// The leading bits that are kept of a latency, which leave it within 2%.
const PRECISION: u32 = 7;

const HEADINGS: [&str; 7] = ["tool", "calls", "errors", "p50", "p95", "p99", "max"];

#[derive(Default)]
pub struct Summary {
    tools: HashMap<String, Tally>,
    /// Requests that call no tool.
    methods: HashMap<String, Tally>,
    others: Tally,
    /// Whether a filter has left out the records that only asked a question or made a task.
    has_only_outcomes: bool,
}

#[derive(Default)]
struct Tally {
    records: u64,
    /// Those that go on with a call that an earlier record began.
    sequels: u64,
    errors: u64,
    /// How many took each time, rounded up.
    latencies: BTreeMap<u64, u64>,
    max: u64,
}

#[derive(Serialize)]
pub struct Row<'a> {
    method: Option<&'a str>,
    tool: Option<&'a str>,
    calls: u64,
    errors: u64,
    p50_us: u64,
    p95_us: u64,
    p99_us: u64,
    max_us: u64,
}

impl Summary {
    pub fn new(has_only_outcomes: bool) -> Self {
        Self { has_only_outcomes, ..Self::default() }
    }

    pub fn add(&mut self, record: &Record<'_>) {
        if record.is_announcement() {
            return;
        }
        let is_sequel = record.is_sequel() && !self.has_only_outcomes;
        let has_room = self.tools.len() + self.methods.len()
            < if record.is_error() { MOST_DOUBTFUL } else { MOST_NAMES };
        let (tallies, name) = match (record.tool(), record.method.as_deref()) {
            (Some(tool), _) => (&mut self.tools, tool),
            (None, Some(method)) => (&mut self.methods, method),
            (None, None) => return self.others.add(record, is_sequel),
        };
        match tallies.get_mut(name) {
            Some(tally) => tally.add(record, is_sequel),
            None if has_room => tallies.entry(name.to_owned()).or_default().add(record, is_sequel),
            None => self.others.add(record, is_sequel),
        }
    }

    /// Tools, then other methods, each with the busiest first, and then all the rest.
    pub fn rows(&self) -> Vec<Row<'_>> {
        let tools = self.tools.iter().map(|(name, it)| it.row(Some("tools/call"), Some(name)));
        let methods = self.methods.iter().map(|(name, it)| it.row(Some(name), None));
        let mut rows = Vec::from_iter(tools.chain(methods));
        rows.sort_by_key(|it| (it.tool.is_none(), Reverse(it.calls), it.tool, it.method));
        rows.extend((self.others.records > 0).then(|| self.others.row(None, None)));
        rows
    }

    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        let mut table = print::stdout_width().map(|width| Table::new(width).headed(HEADINGS));
        if table.is_none() {
            writeln!(out, "{}\t{}_us", HEADINGS[..3].join("\t"), HEADINGS[3..].join("_us\t"))?;
        }
        for row in self.rows() {
            let Row { calls, errors, p50_us, p95_us, p99_us, max_us, .. } = row;
            let name = row.tool.or(row.method).unwrap_or("(others)");
            let Some(table) = &mut table else {
                let name = inert_line(name);
                writeln!(out, "{name}\t{calls}\t{errors}\t{p50_us}\t{p95_us}\t{p99_us}\t{max_us}")?;
                continue;
            };
            let counts = [
                if row.tool.is_some() { Cell::new(name) } else { Cell::new(name).styled(DIM) },
                Cell::number(&calls.to_string()),
                Cell::number(&errors.to_string()).styled(if errors > 0 { RED } else { DIM }),
            ];
            let times = [p50_us, p95_us, p99_us, max_us].map(|it| Cell::number(&duration(it)));
            table.push(counts.into_iter().chain(times));
        }
        table.iter_mut().try_for_each(|table| table.write(out))
    }
}

impl Tally {
    fn add(&mut self, record: &Record<'_>, is_sequel: bool) {
        self.records += 1;
        self.sequels += u64::from(is_sequel);
        self.errors += u64::from(record.is_error());
        let latency = record.latency_us;
        let lost = u64::MAX.unbounded_shr(latency.leading_zeros() + PRECISION);
        *self.latencies.entry(latency | lost).or_default() += 1;
        self.max = self.max.max(latency);
    }

    fn row<'a>(&self, method: Option<&'a str>, tool: Option<&'a str>) -> Row<'a> {
        // The first record of a call may be older than those that were read.
        let calls = (self.records - self.sequels).max(self.errors).max(1);
        // Nothing ties a sequel to the record that it follows, but that one did next to no work.
        let quickest = self.records - calls;
        let percentile = |percent: u64| {
            let (rank, mut seen) = (quickest + (calls * percent).div_ceil(100), 0);
            let reached = self.latencies.iter().find(|(_, count)| {
                seen += **count;
                seen >= rank
            });
            reached.map_or(self.max, |(latency, _)| self.max.min(*latency))
        };
        let [p50_us, p95_us, p99_us] = [50, 95, 99].map(percentile);
        Row { method, tool, calls, errors: self.errors, p50_us, p95_us, p99_us, max_us: self.max }
    }
}

/// Microseconds, for a person.
pub fn duration(micros: u64) -> String {
    match micros {
        0..1000 => format!("{micros}µs"),
        1000..999_950 => format!("{:.1}ms", micros as f64 / 1e3),
        _ => format!("{:.2}s", micros as f64 / 1e6),
    }
}
