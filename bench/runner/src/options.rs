//! The command line.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::servers::{SERVERS, Server};
use crate::sources::Input;
use crate::workloads::{self, Workload};

/// Measure toolweir beside its peers and print a Markdown table.
///
/// Each sample starts a fresh server on one core and loads it from another, over loopback or
/// pipes. Servers take turns, and the table shows the median. A CPU figure is the server's CPU
/// time, over all threads, divided by its replies.
///
/// Every reply in a one-second warm-up is checked before timing starts. A wrong reply, an HTTP
/// error or a socket error fails that figure and makes the exit status 1; a missed target does
/// not. Progress goes to stderr. Needs Linux, two idle cores and `wrk`; npm and Python for peers;
/// PostgreSQL for keyed-note; PostgreSQL, MariaDB and sqlite3 for the SQL rows; `rg` with --tree;
/// and `git` with --repo or --survey.
#[derive(Parser)]
#[command(name = "bench/run", bin_name = "bench/run", verbatim_doc_comment)]
pub struct Options {
    /// Run only these workloads, and any that they are compared with
    #[arg(long, value_name = "WORKLOAD,...", value_delimiter = ',', value_parser = workload_names())]
    only: Vec<String>,

    /// Run only these servers
    #[arg(long, value_name = "SERVER,...", value_delimiter = ',', value_parser = server_names())]
    servers: Vec<String>,

    /// Seconds of timed load in each sample
    #[arg(long, value_name = "N", default_value = "3")]
    seconds: NonZeroU64,

    /// Samples for each figure
    #[arg(long, value_name = "N", default_value = "3")]
    pub runs: NonZeroU32,

    /// A large tree, such as the Linux kernel's, for the workloads that search
    #[arg(long, value_name = "DIR")]
    tree: Option<PathBuf>,

    /// A repository with a long history and a README.md, for the git workloads
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,

    /// A large OpenAPI description, such as Stripe's, for the workloads that load one
    #[arg(long, value_name = "FILE")]
    openapi: Option<PathBuf>,

    /// Draw the servers' CPU in this SVG file
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,

    /// Afterwards, time every method and built-in tool through each interface
    #[arg(long)]
    pub survey: bool,

    /// Use the servers as they were last built
    #[arg(long)]
    pub no_build: bool,
}

impl Options {
    pub fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds.get())
    }

    pub fn folder(&self, input: Input) -> Option<&Path> {
        match input {
            Input::Tree => self.tree.as_deref(),
            Input::Repo => self.repo.as_deref(),
            Input::Description => self.openapi.as_deref(),
        }
    }

    pub fn servers(&self) -> impl Iterator<Item = &'static Server> {
        SERVERS.iter().filter(|server| selects(&self.servers, server.name))
    }

    pub fn workloads(&self) -> impl Iterator<Item = &'static Workload> {
        workloads::all().filter(|workload| {
            let mut asked = workloads::all().filter(|asked| selects(&self.only, asked.name));
            asked.any(|asked| asked.needs(workload))
                && workload.input().is_none_or(|input| self.folder(input).is_some())
                && self.servers().any(|server| workload.applies_to(server))
        })
    }
}

/// An empty filter selects everything.
fn selects(filter: &[String], name: &str) -> bool {
    filter.is_empty() || filter.iter().any(|wanted| wanted == name)
}

fn workload_names() -> PossibleValuesParser {
    workloads::all().map(|workload| PossibleValue::new(workload.name).help(workload.about)).into()
}

fn server_names() -> PossibleValuesParser {
    SERVERS.iter().map(|server| PossibleValue::new(server.name).help(server.about)).into()
}
