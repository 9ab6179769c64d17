//! How long echo waits beside a slow call, which is repeated without a pause.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde_json::json;

use crate::cases::{self, Case};
use crate::host::Host;
use crate::link::{Form, Http, Link, Pipes, Request};
use crate::site::{Site, Source};
use crate::table;
use crate::timing::{Budget, percentile};

const SLOW_CASES: [&str; 7] = [
    "sql_query, a scan",
    "files_search, a rare word",
    "notes_search, a rare word",
    "repo_blame",
    "print, a command with 7 MB",
    "api_read, 1 MiB filtered",
    "records, 1 MiB in and out",
];

const INTERVAL: Duration = Duration::from_micros(500);
/// A percentile needs more samples than a median.
const BUDGETS: u32 = 10;

type Load<'a> = Box<dyn FnMut() -> Result<()> + Send + 'a>;

pub fn print(site: &Site, budget: Budget) -> Result<()> {
    let period = budget.0 * BUDGETS;
    table::head(&["p99 of echo on stdio", "on HTTP"]);
    let row = |label: &str, slow: Option<&Case>| -> Result<()> {
        let other = slow.map(|it| it.source).filter(|it| *it != Source::Own);
        let sources = Vec::from_iter(other.into_iter().chain([Source::Own]));
        let stdio = beside(site, slow, Pipes::new(site, &sources)?.share(), period)?;
        let (_host, address) = Host::on_http(site, &sources)?;
        let links = [Http::new(address, Form::Json)?, Http::new(address, Form::Json)?];
        table::row(label, [stdio, beside(site, slow, links, period)?].map(table::figure));
        Ok(())
    };
    row("alone", None)?;
    let spin = |_| -> Load { Box::new(|| Ok(())) };
    let every_core = (0..thread::available_parallelism()?.get()).map(spin);
    while_repeating(every_core, || row("beside a program that keeps every core busy", None))?;
    for case in cases::all().iter().filter(|it| SLOW_CASES.contains(&it.name)) {
        row(&format!("beside {}", case.name), Some(case)).context(case.name)?;
    }
    Ok(())
}

fn beside(
    site: &Site,
    slow: Option<&Case>,
    [mut link, mut other]: [impl Link + Send; 2],
    period: Duration,
) -> Result<f64> {
    let Some(slow) = slow else { return p99(&mut link, period) };
    let (request, expected) = ((slow.prepare)(site, &mut other)?, slow.expected);
    let load: Load = Box::new(|| other.ask(&request)?.checked(expected).map(drop));
    while_repeating([load], || p99(&mut link, period))
}

/// Runs `work` while a thread repeats each of `loads`.
fn while_repeating<'a, T>(
    loads: impl IntoIterator<Item = Load<'a>>,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let is_done = &AtomicBool::new(false);
    thread::scope(|scope| {
        let repeat = |mut load: Load<'a>| {
            scope.spawn(move || -> Result<()> {
                while !is_done.load(Relaxed) {
                    load()?;
                }
                Ok(())
            })
        };
        let threads = Vec::from_iter(loads.into_iter().map(repeat));
        let result = work();
        is_done.store(true, Relaxed);
        threads
            .into_iter()
            .try_for_each(|it| it.join().map_err(|_| anyhow!("a load panicked"))?)?;
        result
    })
}

/// A long wait also counts for each echo that would have been sent during it.
fn p99(link: &mut impl Link, period: Duration) -> Result<f64> {
    let echo = Request::call("echo", json!({ "text": "hello" }));
    link.ask(&echo)?;
    let (deadline, mut times) = (Instant::now() + period, Vec::new());
    while times.is_empty() || Instant::now() < deadline {
        let took = link.ask(&echo)?.checked("hello")?;
        times.extend(std::iter::successors(Some(took), |it| it.checked_sub(INTERVAL)));
        thread::sleep(INTERVAL);
    }
    Ok(percentile(times, 99))
}
