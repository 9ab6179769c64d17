//! The results as Markdown.

use std::iter;

use crate::machine::Machine;
use crate::options::Options;
use crate::results::Results;
use crate::servers::{Role, SUBJECT};
use crate::workloads::Target;
use crate::wrk::CONNECTIONS;

const FAILED: &str = "failed";

pub fn print(options: &Options, machine: &Machine, results: &Results) {
    println!("Hardware: {}.\n", machine.description);
    println!(
        "CPU µs per request unless a column says otherwise. Median of {} × {} s, \
         with {CONNECTIONS} connections for HTTP.",
        options.runs,
        options.duration().as_secs(),
    );
    print_leads(options, results);
    print_leads_over_others(options, results);
    print_overheads(options, results);
}

/// Every server's figures, then the best peer's ratios to the subject.
fn print_leads(options: &Options, results: &Results) {
    let columns: Vec<_> = options
        .workloads()
        .filter_map(|workload| match workload.target {
            Target::Lead(at_least) => Some((workload, at_least)),
            _ => None,
        })
        .collect();
    if columns.is_empty() {
        return;
    }
    print_head(columns.iter().map(|(workload, _)| workload.heading).collect());
    for server in options.servers() {
        let figures =
            columns.iter().map(|(workload, _)| results.figure(server.name, workload.name));
        print_row(server.name, figures.map(figure_cell));
    }
    if !options.servers().any(|server| server.role == Role::Subject) {
        return;
    }
    let ratios = columns.iter().map(|(workload, at_least)| {
        let subject = results.figure(SUBJECT, workload.name);
        ratio_cell(best_peer(options, results, workload.name), subject, |it| it >= *at_least)
    });
    print_row(&format!("best peer ÷ {SUBJECT}"), ratios);
    print_row("target, at least", columns.iter().map(|(_, at_least)| at_least.to_string()));
}

/// The lowest figure of any peer.
fn best_peer(options: &Options, results: &Results, workload: &'static str) -> Option<f64> {
    let peers = options.servers().filter(|server| server.role == Role::Peer);
    peers.filter_map(|peer| results.figure(peer.name, workload)).min_by(f64::total_cmp)
}

/// The workloads in which the subject does more than its peers do.
fn print_leads_over_others(options: &Options, results: &Results) {
    let rows = options.workloads().filter_map(|workload| match workload.target {
        Target::LeadOver { baseline, at_least } => Some((workload, baseline, at_least)),
        _ => None,
    });
    for (index, (workload, baseline, at_least)) in rows.enumerate() {
        if index == 0 {
            print_head(vec![SUBJECT, "best unguarded peer", "peer ÷ toolweir", "target, at least"]);
        }
        let figure = results.figure(SUBJECT, workload.name);
        let peer = best_peer(options, results, baseline);
        let ratio = ratio_cell(peer, figure, |ratio| ratio >= at_least);
        let cells = [figure_cell(figure), figure_cell(peer), ratio, at_least.to_string()];
        print_row(workload.heading, cells);
    }
}

/// The workloads that compare the subject with itself, with another program or with a number.
fn print_overheads(options: &Options, results: &Results) {
    let rows = options.workloads().filter_map(|workload| match workload.target {
        Target::Overhead { baseline, at_most } => Some((workload, Some(baseline), at_most)),
        Target::AtMost(at_most) => Some((workload, None, at_most)),
        _ => None,
    });
    for (index, (workload, baseline, at_most)) in rows.enumerate() {
        if index == 0 {
            print_head(vec![SUBJECT, "divided by", "result", "target, at most"]);
        }
        let figure = results.figure(SUBJECT, workload.name);
        let other = baseline.map_or(Some(1.0), |it| results.figure(SUBJECT, it));
        let divisor =
            baseline.map(|it| format!("{it}, {}", figure_cell(other))).unwrap_or_default();
        let ratio = ratio_cell(figure, other, |ratio| ratio <= at_most);
        print_row(workload.heading, [figure_cell(figure), divisor, ratio, at_most.to_string()]);
    }
}

pub fn figure_cell(figure: Option<f64>) -> String {
    match figure {
        None => FAILED.to_owned(),
        Some(figure @ ..10.0) => format!("{figure:.2}"),
        Some(figure @ ..100.0) => format!("{figure:.1}"),
        Some(figure) => format!("{figure:.0}"),
    }
}

fn ratio_cell(top: Option<f64>, bottom: Option<f64>, meets_target: impl Fn(f64) -> bool) -> String {
    match top.zip(bottom).map(|(top, bottom)| top / bottom) {
        None => FAILED.to_owned(),
        Some(ratio) if meets_target(ratio) => format!("{ratio:.2}"),
        Some(ratio) => format!("{ratio:.2} (missed)"),
    }
}

fn print_head(headings: Vec<&str>) {
    let rule = iter::repeat_n("---:", headings.len());
    println!();
    print_row("", headings);
    print_row("---", rule);
}

fn print_row(label: &str, cells: impl IntoIterator<Item = impl AsRef<str>>) {
    print!("| {label} |");
    for cell in cells {
        print!(" {} |", cell.as_ref());
    }
    println!();
}
