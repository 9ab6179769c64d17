//! Each case through each interface.

use anyhow::{Result, ensure};

use crate::cases::{Case, Eras};
use crate::host::Host;
use crate::link::{self, CommandLine, Form, Http, Library, Link, Pipes};
use crate::site::{Site, Source};
use crate::table;
use crate::timing::Budget;

/// The last is how much the time grows from a tenth of the data to all of it.
const COLUMNS: [&str; 8] = ["floor", "library", "stdio", "HTTP", "SSE", "legacy", "CLI", "growth"];

pub fn print(cases: &[Case], whole: &Site, tenth: &Site, budget: Budget) -> Result<()> {
    if !cases.is_empty() {
        table::head(&COLUMNS);
    }
    let mut failures = Vec::new();
    for cases in cases.chunk_by(|one, next| one.source == next.source) {
        let mut bench = Bench::new(cases[0].source, whole, tenth, budget)?;
        for case in cases {
            match bench.figures(case) {
                Ok(all) => {
                    table::row(case.name, all.map(|it| it.map(table::figure).unwrap_or_default()))
                }
                Err(error) => failures.push(format!("{}: {error:#}", case.name)),
            }
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// One source, served in every way.
struct Bench<'a> {
    whole: &'a Site,
    tenth: &'a Site,
    budget: Budget,
    library: Library,
    pipes: [Pipes; 2],
    addresses: [std::net::SocketAddr; 2],
    _hosts: [Host; 2],
}

impl<'a> Bench<'a> {
    fn new(source: Source, whole: &'a Site, tenth: &'a Site, budget: Budget) -> Result<Self> {
        let (host, address) = Host::on_http(whole, &[source])?;
        let (small_host, small_address) = Host::on_http(tenth, &[source])?;
        Ok(Self {
            whole,
            tenth,
            budget,
            library: Library::new(whole, source)?,
            pipes: [Pipes::new(whole, &[source])?, Pipes::new(tenth, &[source])?],
            addresses: [address, small_address],
            _hosts: [host, small_host],
        })
    }

    fn figures(&mut self, case: &Case) -> Result<[Option<f64>; 8]> {
        let Self { whole, tenth, budget, addresses: [address, small_address], .. } = *self;
        let over_http = |site, address, form| {
            time(case, site, &mut Http::new(address, form)?, None, budget).map(Some)
        };
        let legacy = match case.eras {
            Eras::Modern => None,
            Eras::Both | Eras::Legacy => over_http(whole, address, Form::Legacy)?,
        };
        if case.eras == Eras::Legacy {
            let growth = ratio(legacy, over_http(tenth, small_address, Form::Legacy)?);
            return Ok([None, None, None, None, None, legacy, None, growth]);
        }
        let [pipes, small_pipes] = &mut self.pipes;
        let request = (case.prepare)(whole, pipes)?;
        let floor = link::floor(&request, pipes.ask(&request)?.text, budget)?;
        let stdio = Some(time(case, whole, pipes, None, budget)?);
        let growth = ratio(stdio, Some(time(case, tenth, small_pipes, None, budget)?));
        let library = time(case, whole, &mut self.library, None, budget)?;
        let command_line =
            (case.source != Source::Own && request.method == "tools/call").then(|| {
                let mut link = CommandLine { site: whole, source: case.source };
                time(case, whole, &mut link, Some(&mut self.library), budget)
            });
        let (json, events) =
            (over_http(whole, address, Form::Json)?, over_http(whole, address, Form::Events)?);
        let command_line = command_line.transpose()?;
        Ok([Some(floor), Some(library), stdio, json, events, legacy, command_line, growth])
    }
}

fn ratio(top: Option<f64>, bottom: Option<f64>) -> Option<f64> {
    Some(top? / bottom?)
}

/// The median µs of `case` through `link`. It is prepared through `other`, if there is one.
fn time(
    case: &Case,
    site: &Site,
    link: &mut dyn Link,
    mut other: Option<&mut dyn Link>,
    budget: Budget,
) -> Result<f64> {
    let mut kept = None;
    budget.median(|| {
        let request = match (kept.take(), &mut other) {
            (Some(request), _) => request,
            (None, Some(other)) => (case.prepare)(site, *other)?,
            (None, None) => (case.prepare)(site, link)?,
        };
        let took = link.ask(&request)?.checked(case.expected);
        kept = Some(request).filter(|_| !case.is_spent);
        took
    })
}
