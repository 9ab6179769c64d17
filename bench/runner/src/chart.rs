//! The CPU that each server takes, as bars in an SVG image.

use std::fmt::{self, Write};

use crate::options::Options;
use crate::report::figure_cell;
use crate::results::Results;
use crate::servers::{Role, Server};
use crate::workloads::{Method, Target, Workload};

const COLUMNS: usize = 3;
const PANEL_WIDTH: usize = 290;
const LABEL_WIDTH: usize = 96;
const LONGEST_BAR: f64 = 140.0;
const ROW_HEIGHT: usize = 20;
const MARGIN: usize = 16;

/// A bar is cut at this many times the subject's, so that the slowest do not flatten the rest.
const CUT_AT: f64 = 8.0;

pub fn draw(options: &Options, results: &Results) -> Result<String, fmt::Error> {
    let is_drawn = |it: &&Workload| {
        matches!(
            (it.target, &it.method),
            (Target::Lead(_), Method::Http(..) | Method::StdioEcho { .. })
        )
    };
    let workloads = Vec::from_iter(options.workloads().filter(is_drawn));
    let panel_height = (options.servers().count() + 2) * ROW_HEIGHT;
    let top = MARGIN + 2 * ROW_HEIGHT;
    let width = COLUMNS * PANEL_WIDTH + MARGIN;
    let height = top + workloads.len().div_ceil(COLUMNS) * panel_height;

    let mut svg = String::new();
    writeln!(
        svg,
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="{width}" height="{height}" fill="white"/>
<text x="{MARGIN}" y="{}" font-size="15">CPU µs per request; less is better. A bar that ends in › is cut short.</text>"##,
        MARGIN + 10,
    )?;
    for (index, workload) in workloads.into_iter().enumerate() {
        let x = MARGIN + index % COLUMNS * PANEL_WIDTH;
        let y = top + index / COLUMNS * panel_height;
        writeln!(svg, r#"<g transform="translate({x} {y})">"#)?;
        let figure =
            |server: &'static Server| Some((server, results.figure(server.name, workload.name)?));
        panel(&mut svg, workload.heading, options.servers().filter_map(figure).collect())?;
        writeln!(svg, "</g>")?;
    }
    writeln!(svg, "</svg>").map(|()| svg)
}

fn panel(svg: &mut String, heading: &str, mut bars: Vec<(&Server, f64)>) -> fmt::Result {
    bars.sort_by(|left, right| left.1.total_cmp(&right.1));
    let subject = bars.iter().find(|(server, _)| server.role == Role::Subject);
    let slowest = bars.last().map_or(1.0, |(_, figure)| *figure);
    let scale = subject.map_or(slowest, |(_, figure)| slowest.min(figure * CUT_AT));
    writeln!(svg, r#"<text font-weight="bold" font-size="13">{heading}</text>"#)?;
    for (row, (server, figure)) in bars.into_iter().enumerate() {
        let (y, length) = ((row + 1) * ROW_HEIGHT, figure.min(scale) / scale * LONGEST_BAR);
        let (colour, weight) = match server.role {
            Role::Subject => ("#0969da", "bold"),
            Role::Peer => ("#8c959f", "normal"),
            Role::Floor => ("#d0d7de", "normal"),
        };
        let (name, end) = (server.name, LABEL_WIDTH as f64 + length + 4.0);
        let (cut, figure) = (if figure > scale { "› " } else { "" }, figure_cell(Some(figure)));
        writeln!(
            svg,
            r#"<g transform="translate(0 {y})" font-weight="{weight}"><text>{name}</text><rect x="{LABEL_WIDTH}" y="-11" width="{length:.1}" height="14" fill="{colour}"/><text x="{end:.1}">{cut}{figure}</text></g>"#
        )?;
    }
    Ok(())
}
