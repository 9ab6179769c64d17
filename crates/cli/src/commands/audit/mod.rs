//! `toolweir audit`

mod files;
mod filter;
mod follow;
mod lines;
mod record;
mod report;
mod summary;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use files::LogFile;
use filter::Filter;
use lines::Lines;
use report::Report;

use crate::print::inert;
use crate::{Failure, args, setup};

#[derive(clap::Args)]
pub struct Args {
    /// Go on showing records as they are written
    #[arg(short, long, conflicts_with_all = ["summary", "until"])]
    follow: bool,
    /// Show each tool's calls, errors and latency in place of the records
    #[arg(short, long)]
    summary: bool,
    /// Print each record's own line, or the summary as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which log")]
struct Place {
    /// That of the server with this config
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// That of the server with this state folder
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Take the config's variables from this file too
    #[arg(long, value_name = "FILE")]
    env_file: Option<PathBuf>,
    /// This file and its rotated ones, or - for standard input
    #[arg(long, value_name = "PATH", conflicts_with_all = ["config", "state_dir", "env_file"])]
    file: Option<PathBuf>,
}

impl Place {
    fn path(self) -> Result<PathBuf, Failure> {
        let Self { config, state_dir, env_file, file } = self;
        if let Some(file) = file {
            return Ok(file);
        }
        let flags = args::Sources { config, state_dir, env_file, ..Default::default() };
        if flags.state_dir.is_none() {
            flags.warn_of_unnamed_config();
        }
        setup::audit_file(&flags)?.ok_or_else(|| {
            Failure::usage(
                "this server writes its audit log to standard error; \
                 name the file that has that with --file, or pipe it to --file -",
            )
        })
    }
}

pub fn run(Args { follow, summary, json, filter, place }: Args) -> Result<(), Failure> {
    let path = place.path()?;
    let mut report = match summary {
        true => Report::summary(&filter, json),
        false => Report::records(&filter, json),
    };
    if follow {
        follow::exit_with_reader();
    }
    let is_stdin = path == Path::new("-");
    let is_stream = is_stdin || path.metadata().is_ok_and(|it| !it.is_file());
    if is_stream && follow && filter.last.is_some() {
        return Err(Failure::usage("a stream that is followed has no last records; drop --last"));
    }
    let read = match is_stream {
        true if is_stdin => read_stream(io::stdin().lock(), &filter, follow, &mut report),
        true => File::open(&path).and_then(|it| read_stream(it, &filter, follow, &mut report)),
        false => read_files(&path, &filter, follow, &mut report),
    };
    read.and_then(|()| report.finish()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::OutputClosed,
        _ => Failure::Failed(format!("{}: {error}", path.display())),
    })
}

fn read_files(path: &Path, filter: &Filter, follow: bool, report: &mut Report) -> io::Result<()> {
    let mut files = files::open_all(path)?;
    match (files.is_empty(), follow) {
        (true, true) if io::stderr().is_terminal() => {
            note(&format!("waiting for {}", path.display()))
        }
        (true, false) => {
            return Err(io::Error::other(
                "there is no audit log here. A server makes it at its first request; \
                 is this the --config or --state-dir that it was given?",
            ));
        }
        _ => {}
    }
    for file in files.iter_mut().rev().skip(1) {
        if filter.starts_after(file.modified()?) {
            file.skip_all()?;
        }
    }
    if let Some(last) = filter.last {
        skip_to_last(&mut files, last, filter)?;
    }
    if follow {
        return follow::run(path, files, report);
    }
    // More may have been written since they were counted.
    report.stop_after(filter.last);
    for mut file in files {
        file.read(report)?;
        file.end(report)?;
    }
    Ok(())
}

/// Passes over all but the last `count` records that match, by reading back from the end.
fn skip_to_last(files: &mut [LogFile], mut count: usize, filter: &Filter) -> io::Result<()> {
    for (age, file) in files.iter_mut().rev().enumerate() {
        match (age, count) {
            (1.., 0) => file.skip_all()?,
            _ => file.skip_to_last(&mut count, |line| filter.takes(line))?,
        }
    }
    Ok(())
}

fn read_stream(
    mut input: impl Read,
    filter: &Filter,
    follow: bool,
    report: &mut Report,
) -> io::Result<()> {
    let (mut lines, mut chunk) = (Lines::default(), vec![0; lines::CHUNK]);
    // A stream cannot be read backwards, so its last records are held until it ends.
    let mut held = VecDeque::<Vec<u8>>::new();
    let mut take = |report: &mut Report, line: &[u8]| match filter.last {
        Some(last) if filter.takes(line) => {
            held.push_back(line.to_vec());
            held.drain(..held.len().saturating_sub(last));
            Ok(())
        }
        _ => report.take(line),
    };
    loop {
        match input.read(&mut chunk) {
            Ok(0) => break,
            Ok(length) => lines.split(&chunk[..length], |line| take(report, line))?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        report.flush()?;
        if follow {
            report.tell_of_damage();
        }
    }
    take(report, &lines.take_rest())?;
    held.iter().try_for_each(|line| report.take(line))
}

fn note(message: &str) {
    let _ = writeln!(io::stderr(), "note: {}", inert(message));
}
