//! Whether threads that call one server slow each other, beside threads with a server each.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde_json::json;

use crate::link::{Library, Link, Request};
use crate::site::{Site, Source};
use crate::table;
use crate::timing::{Budget, percentile};

const ROUNDS: usize = 7;

pub fn print(site: &Site, budget: Budget) -> Result<()> {
    let cores = thread::available_parallelism()?.get();
    let new = || Library::new(site, Source::Own);
    let mut apart = (0..cores).map(|_| new()).collect::<Result<Vec<_>>>()?;
    let mut together = (0..cores).map(|_| apart[0].another()).collect::<Result<Vec<_>>>()?;
    let (mut alone, mut shared) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        alone.push(time_per_call(&mut apart, budget)?);
        shared.push(time_per_call(&mut together, budget)?);
    }
    let [alone, shared] = [alone, shared].map(|times| percentile(times, 50));
    table::head(&["a server each", "one server", "ratio"]);
    let label = format!("echo through the library, from {cores} threads at once");
    table::row(&label, [alone, shared, shared / alone].map(|it| format!("{it:.2}")));
    Ok(())
}

fn time_per_call(links: &mut [Library], Budget(period): Budget) -> Result<Duration> {
    let echo = Request::call("echo", json!({ "text": "hello" }));
    let (threads, started) = (links.len() as u32, Instant::now());
    let count = |link: &mut Library| -> Result<u32> {
        let times = (0..).take_while(|calls| *calls == 0 || started.elapsed() < period);
        times.map(|_| link.ask(&echo)?.checked("hello").map(|_| 1)).sum()
    };
    let calls: u32 = thread::scope(|scope| {
        let counts = Vec::from_iter(links.iter_mut().map(|link| scope.spawn(|| count(link))));
        counts
            .into_iter()
            .map(|it| it.join().map_err(|_| anyhow!("a thread panicked"))?)
            .sum::<Result<_>>()
    })?;
    Ok(started.elapsed() * threads / calls)
}
