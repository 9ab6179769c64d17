//! Measures toolweir beside its peers and prints a Markdown table.

mod api;
mod call;
mod chart;
mod commands;
mod effects;
mod http;
mod machine;
mod options;
mod process;
mod report;
mod results;
mod servers;
mod sources;
mod sql;
mod stdio;
mod workloads;
mod wrk;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::machine::Machine;
use crate::options::Options;
use crate::process::Launcher;
use crate::results::Results;
use crate::workloads::Workload;

fn main() -> Result<()> {
    let options = Options::parse();
    let machine = Machine::detect()?;
    let survey = options.survey.then_some(&servers::SURVEY);
    let needs_binary = options.survey || options.workloads().any(Workload::needs_binary);
    for server in options.servers().chain(survey).chain(needs_binary.then_some(&servers::BINARY)) {
        if !options.no_build {
            server.build()?;
        }
        server.evict()?;
    }
    if !options.no_build && options.workloads().any(Workload::needs_npm) {
        sources::install_peer()?;
    }
    if !options.no_build && options.workloads().any(Workload::needs_fastmcp) {
        api::install_peer()?;
    }
    if !options.no_build {
        sql::build_peers(options.workloads().filter_map(Workload::sql))?;
    }
    // Only now, so that the builds have every core. wrk inherits it.
    machine.client_core.pin()?;
    let results = measure(&options, &machine);
    report::print(&options, &machine, &results);
    if let Some(file) = &options.chart {
        std::fs::write(file, chart::draw(&options, &results)?)?;
    }
    if let Some(survey) = survey {
        machine.on_every_core(|| servers::run(&mut survey.command()))?;
    }
    ensure!(!results.any_failed(), "some measurements failed; the reasons are above the table");
    Ok(())
}

/// Servers take turns within each run, so that drift in the machine's speed falls on all alike.
fn measure(options: &Options, machine: &Machine) -> Results {
    let mut results = Results::default();
    for run in 1..=options.runs.get() {
        for workload in options.workloads() {
            for server in options.servers().filter(|server| workload.applies_to(server)) {
                let launcher = Launcher { server, machine, is_pinned: true };
                let sample = workload.measure(launcher, options);
                let label = format!("run {run}, {}, {}", workload.name, server.name);
                match &sample {
                    Ok(figure) => eprintln!("{label}: {figure:.2}"),
                    Err(error) => eprintln!("{label} failed: {error:#}"),
                }
                results.record(server.name, workload.name, sample.ok());
            }
        }
    }
    results
}
