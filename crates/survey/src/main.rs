//! Times every method and built-in tool through each interface, and prints Markdown tables.

#![expect(clippy::print_stdout, reason = "the tables are its output")]

mod cases;
mod cores;
mod host;
mod link;
mod matrix;
mod neighbours;
mod own;
mod site;
mod starts;
mod streams;
mod table;
mod timing;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use toolweir_commands::Helper;

use crate::site::{Site, Source};
use crate::timing::Budget;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A tenth of it still has every item that a case names.
const SMALLEST: usize = 4000;

/// Time every method and built-in tool through each interface, on generated data.
///
/// Needs `git`, and the `toolweir` binary in the same folder. Each reply is checked, and a wrong
/// one fails the run.
#[derive(Parser)]
struct Options {
    /// Only the rows whose names hold one of these, or the tables `starts`, `streams`, `neighbours` and `cores`
    only: Vec<String>,
    /// Notes, files and rows. There is a twentieth as many tools, prompts, tables and streams
    #[arg(long, value_name = "N", default_value = "100000")]
    size: usize,
    /// The time for each figure
    #[arg(long, value_name = "MS", default_value = "200")]
    millis: u64,
    /// Keep the data in this folder, and use it again if it is there
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Serve these sources of `data`
    #[arg(long, hide = true, requires = "data", value_delimiter = ',')]
    serve: Option<Vec<Source>>,
    #[arg(long, hide = true, requires = "serve")]
    http: Option<SocketAddr>,
}

impl Options {
    fn selects(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|part| name.contains(part))
    }
}

fn main() -> Result<()> {
    let helper = Helper::enter();
    let options = Options::parse();
    let size = options.size;
    if let (Some(sources), Some(folder)) = (&options.serve, &options.data) {
        return host::serve(&Site { folder: folder.clone(), size, helper }, sources, options.http);
    }
    ensure!(size >= SMALLEST, "--size must be at least {SMALLEST}");
    let scratch = tempfile::tempdir()?;
    let data = std::path::absolute(options.data.as_deref().unwrap_or(scratch.path()))?;
    let prepare = |size: usize| Site::prepare(data.join(size.to_string()), size, helper);
    let (whole, tenth) = (prepare(size)?, prepare(size / 10)?);
    let budget = Budget(Duration::from_millis(options.millis));

    let cases = Vec::from_iter(cases::all().into_iter().filter(|it| options.selects(it.name)));
    timing::on_one_core(|| {
        matrix::print(&cases, &whole, &tenth, budget)?;
        if options.selects("starts") {
            starts::print(&whole, &tenth, budget)?;
        }
        if options.selects("streams") {
            streams::print(&whole, &tenth, budget)?;
        }
        Ok(())
    })?;
    if options.selects("neighbours") {
        neighbours::print(&whole, budget)?;
    }
    if options.selects("cores") {
        cores::print(&tenth, budget)?;
    }
    Ok(())
}
