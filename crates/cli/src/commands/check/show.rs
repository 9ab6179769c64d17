//! The report as a table: a name, then what is said of it, then the details under their labels.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use toolweir_api::Census;
use toolweir_commands::{Checked, Reach};

use super::report::{Probe, Report, Source};
use crate::confinement::Confinement;
use crate::print::{self, BOLD, DIM, inert};

const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();
const CARE: Style = AnsiColor::Yellow.on_default();

const LABEL_WIDTH: usize = 7;
/// A longer name does not push every row aside.
const WIDEST_NAME: usize = 20;
/// On a terminal, how many of a list are shown, and how wide a line of them is.
const MOST_LISTED: usize = 12;
const LIST_WIDTH: usize = 72;

struct Table<W> {
    out: W,
    width: usize,
    is_terminal: bool,
}

pub fn report(report: &Report<'_>) -> io::Result<()> {
    let longest = report.sources.keys().map(String::len).max().unwrap_or_default();
    let (width, is_terminal) =
        (longest.clamp(LABEL_WIDTH, WIDEST_NAME), io::stdout().is_terminal());
    let table = &mut Table { out: print::stdout(), width, is_terminal };
    table.row("server", &report.server)?;
    for (name, place) in [("store", &report.store), ("audit", &report.audit)] {
        table.row(name, &place.path)?;
        table.details(BAD, "failed", &place.error)?;
    }
    if let Some(rights) = report.rights {
        table.confinement(rights)?;
    }
    for steps in report.issuers.chunk_by(|left, right| left.setting == right.setting) {
        table.row("issuer", &format!("[{}]", steps[0].setting))?;
        for Probe { ok, detail, .. } in steps {
            let (style, label) = if *ok { (GOOD, "ok") } else { (BAD, "failed") };
            table.details(style, label, [detail])?;
        }
    }
    for (name, source) in &report.sources {
        writeln!(table.out)?;
        table.source(name, source)?;
    }
    writeln!(table.out)?;
    table.row("tokens", &format!("about {} in all", report.tokens))?;
    let (style, result) = if report.ok { (GOOD, "ok") } else { (BAD, "failed") };
    let caveat = if report.offline { "; nothing remote was tried" } else { "" };
    writeln!(table.out, "{BOLD}{:width$}{BOLD:#} {style}{result}{style:#}{caveat}", "result")?;
    table.out.flush()
}

impl<W: Write> Table<W> {
    fn row(&mut self, name: &str, text: &str) -> io::Result<()> {
        writeln!(self.out, "{BOLD}{:1$}{BOLD:#} {2}", inert(name), self.width, inert(text))
    }

    /// Rows under the last name, the first of which has the label.
    fn details(
        &mut self,
        style: Style,
        mut label: &str,
        texts: impl IntoIterator<Item: AsRef<str>>,
    ) -> io::Result<()> {
        for text in texts {
            for line in inert(text.as_ref()).lines() {
                let (label, width) = (std::mem::take(&mut label), self.width);
                writeln!(self.out, "{:width$} {style}{label:LABEL_WIDTH$}{style:#} {line}", "")?;
            }
        }
        Ok(())
    }

    fn paths(&mut self, label: &str, paths: &[PathBuf]) -> io::Result<()> {
        self.details(DIM, label, paths.iter().map(|it| it.to_string_lossy()))
    }

    fn confinement(&mut self, rights: &Confinement) -> io::Result<()> {
        let Confinement { gap, read, write, network, .. } = rights;
        if let Some(gap) = gap {
            return self.row("rights", &format!("not confined: {gap}"));
        }
        let network = if *network {
            "uses the network, and reads the system's folders"
        } else {
            "no network"
        };
        self.row("rights", &format!("on stdio, confined: starts no program; {network}"))?;
        self.paths("reads", read)?;
        self.paths("writes", write)
    }

    fn source(&mut self, name: &str, source: &Source) -> io::Result<()> {
        self.row(name, &format!("{}; about {} tokens", offers(source), source.tokens))?;
        for (style, label, effect) in [(DIM, "tools", false), (CARE, "effects", true)] {
            let tools = source.tool_list.iter().filter(|it| it.effect == effect);
            let names = self.bounded(tools.map(|it| it.name.clone()));
            self.details(style, label, self.packed(names))?;
        }
        source.command.iter().try_for_each(|it| self.program(it))?;
        self.details(DIM, "reads", &source.rights.reads)?;
        self.details(DIM, "writes", &source.rights.writes)?;
        for Reach { except, missing, .. } in source.command.iter().flat_map(|it| &it.sandbox) {
            self.paths("but not", except)?;
            self.paths("missing", missing)?;
        }
        self.details(DIM, "reaches", &source.rights.reaches)?;
        source.api.iter().try_for_each(|it| self.operations(it))?;
        if source.needs_tenant {
            let advice = "no database was checked; name a tenant with TOOLWEIR_TENANT";
            self.details(CARE, "note", [advice])?;
        }
        for it in source.databases.iter().flatten() {
            let prepared = (it.statements > 0).then(|| count(it.statements, "statement"));
            let found = prepared.map_or(" answers".into(), |it| format!("; {it} prepared"));
            match it.errors.is_empty() {
                true => self.details(GOOD, "ok", [it.database.clone() + &found]),
                false => self.details(BAD, "failed", [&it.database].into_iter().chain(&it.errors)),
            }?;
        }
        for probe in source.probes.iter().filter(|it| it.ok) {
            self.details(GOOD, "ok", [probe.line()])?;
        }
        source.errors().iter().try_for_each(|it| self.details(BAD, "failed", [it]))
    }

    fn program(&mut self, Checked { program, cwd, sandbox, .. }: &Checked) -> io::Result<()> {
        let runs = program.iter().map(|it| format!("{} in {}", it.display(), cwd.display()));
        let how = match sandbox {
            Some(_) => "in a sandbox, with the system's folders and a temporary one",
            None => "with no sandbox",
        };
        self.details(DIM, "runs", runs.flat_map(|it| [it, how.into()]))
    }

    fn operations(&mut self, census: &Census) -> io::Result<()> {
        let Census { operations, served, excluded, skipped, needing_write, .. } = census;
        let mut counts = format!("{served} of {operations} operations");
        counts.extend(
            (*needing_write > 0).then(|| format!(", {needing_write} only with write = true")),
        );
        counts.extend((*excluded > 0).then(|| format!("; {excluded} excluded")));
        self.details(DIM, "serves", [counts])?;
        let skipped =
            skipped.iter().map(|it| format!("{} ({}): {}", it.operation, it.route, it.reason));
        self.details(CARE, "skipped", self.bounded(skipped))
    }

    fn bounded(&self, all: impl Iterator<Item = String>) -> Vec<String> {
        let mut all = Vec::from_iter(all);
        if self.is_terminal && all.len() > MOST_LISTED {
            let left_out = all.drain(MOST_LISTED..).len();
            all.push(format!("and {left_out} more, which --json gives"));
        }
        all
    }

    /// Parts the names by commas, in lines that fit a terminal.
    fn packed(&self, names: Vec<String>) -> Vec<String> {
        let mut lines = Vec::<String>::new();
        for name in names {
            match lines.last_mut() {
                Some(line) if !self.is_terminal || line.len() + name.len() < LIST_WIDTH => {
                    *line += &format!(", {name}");
                }
                full => {
                    full.into_iter().for_each(|it| it.push(','));
                    lines.push(name);
                }
            }
        }
        lines
    }
}

fn offers(Source { tools, templates, prompts, skills, .. }: &Source) -> String {
    let all = [(tools, "tool"), (templates, "template"), (prompts, "prompt"), (skills, "skill")];
    let counts = Vec::from_iter(all.iter().filter(|it| *it.0 > 0).map(|it| count(*it.0, it.1)));
    if counts.is_empty() { "nothing".into() } else { counts.join(", ") }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
