//! The time from a server's spawn to its first reply.

use std::time::Instant;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::json;

use crate::link::{Link, Pipes, Request};
use crate::site::{Site, Source};
use crate::table;
use crate::timing::Budget;

pub fn print(whole: &Site, tenth: &Site, budget: Budget) -> Result<()> {
    table::head(&["ms to start, with a tenth of the data", "with all", "growth"]);
    for source in Source::value_variants() {
        let (few, many) = (millis(tenth, *source, budget)?, millis(whole, *source, budget)?);
        table::row(&source.name(), [few, many, many / few].map(table::figure));
    }
    Ok(())
}

fn millis(site: &Site, source: Source, budget: Budget) -> Result<f64> {
    let discover = Request::new("server/discover", json!({}));
    let micros = budget.median(|| {
        let started = Instant::now();
        let mut pipes = Pipes::new(site, &[source])?;
        pipes.ask(&discover)?.checked("capabilities").map(|_| started.elapsed())
    })?;
    Ok(micros / 1e3)
}
