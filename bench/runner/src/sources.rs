//! The binary's files and git sources, beside the programs that people use in their place.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::call::{client_info, modern};
use crate::process::{Launcher, Process};
use crate::results::median;
use crate::servers::{BINARY, run};
use crate::stdio::{self, Client, SETTLE, STARTS_PER_SAMPLE};

const PEER: &str = "@modelcontextprotocol/server-filesystem";
const PEER_VERSION: &str = "2026.8.31";
const PEER_FOLDER: &str = "bench/target/npm";

/// Times of a single call vary, so a sample is the median of this many.
const CALLS_PER_SAMPLE: usize = 5;
const LINE: &str = "A line of the file that both servers read, with \"quotes\" in it.\n";
const LINES: usize = 64;

/// One job, as a tool call and as a command.
pub struct Job {
    pub input: Input,
    pub tool: &'static str,
    pub arguments: fn() -> Value,
    pub command: &'static [&'static str],
    /// How many lines of the command's output a result stands for.
    pub lines: fn(&Value) -> usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Tree,
    Repo,
    Description,
}

const RARE: &str = "quintuple|palindrom[a-z]+";

pub const RARE_SEARCH: Job = Job {
    input: Input::Tree,
    tool: "files_search",
    arguments: || json!({ "pattern": RARE }),
    command: &["rg", "--hidden", "--line-number", RARE, "."],
    lines: |result| result["structuredContent"]["matches"].as_array().map_or(0, Vec::len),
};

pub const COMMON_SEARCH: Job =
    Job { arguments: || json!({ "pattern": "return" }), command: &[], ..RARE_SEARCH };

pub const LOG: Job = Job {
    input: Input::Repo,
    tool: "repo_log",
    arguments: || json!({ "limit": 1000 }),
    command: &["git", "log", "--format=%H %aN <%aE> %aI %s"],
    lines: |result| result["structuredContent"]["commits"].as_array().map_or(0, Vec::len),
};

pub const DIFF: Job = Job {
    input: Input::Repo,
    tool: "repo_diff",
    arguments: || json!({ "ref": "HEAD~50..HEAD" }),
    command: &["git", "diff", "HEAD~50..HEAD"],
    lines: |result| result["content"][0]["text"].as_str().map_or(0, |it| it.matches('\n').count()),
};

pub const BLAME: Job = Job {
    input: Input::Repo,
    tool: "repo_blame",
    arguments: || json!({ "path": "README.md" }),
    command: &["git", "blame", "README.md"],
    lines: |result| {
        let ranges = result["structuredContent"]["ranges"].as_array().into_iter().flatten();
        ranges.filter_map(|it| it["text"].as_str()).map(|it| it.lines().count()).sum()
    },
};

impl Job {
    fn run_command(&self, folder: &Path) -> Result<(f64, usize)> {
        let (program, arguments) = self.command.split_first().context("no command")?;
        let started = Instant::now();
        let output =
            Command::new(program).args(arguments).current_dir(folder).stdin(Stdio::null()).output();
        let (output, took) =
            (output.with_context(|| format!("cannot start {program}"))?, started.elapsed());
        ensure!(output.status.success(), "{program} failed, or found nothing");
        Ok((took.as_secs_f64() * 1e3, output.stdout.iter().filter(|byte| **byte == b'\n').count()))
    }

    pub fn command_ms(&self, launcher: Launcher, folder: &Path) -> Result<f64> {
        launcher
            .machine
            .on_every_core(|| median_of(CALLS_PER_SAMPLE, || Ok(self.run_command(folder)?.0)))
    }

    /// The time for as many pages as the command prints or, with no command, for the first. Each
    /// time is a fresh server's, which therefore has no more cached than a command.
    pub fn call_ms(&self, launcher: Launcher, folder: &Path) -> Result<f64> {
        let flag = if self.input == Input::Tree { "--files" } else { "--repo" };
        let launcher = Launcher { is_pinned: false, ..launcher };
        launcher.machine.on_every_core(|| {
            let printed = (!self.command.is_empty()).then(|| self.run_command(folder));
            let expected = printed.transpose()?.map(|(_, lines)| lines);
            median_of(CALLS_PER_SAMPLE, || {
                let (_process, mut client) = serve(launcher, flag, folder)?;
                client.ask("tools/list", &modern(json!({})))?;
                let (took, lines) = self.page_through(&mut client, expected.is_some())?;
                ensure!(
                    lines > 0 && expected.is_none_or(|it| it == lines),
                    "{lines} lines, not {expected:?}"
                );
                Ok(took.as_secs_f64() * 1e3)
            })
        })
    }

    fn page_through(&self, client: &mut Client, to_the_end: bool) -> Result<(Duration, usize)> {
        let mut params = modern(json!({ "name": self.tool, "arguments": (self.arguments)() }));
        let (mut took, mut lines) = (Duration::ZERO, 0);
        loop {
            let started = Instant::now();
            let (result, replied_at) = client.ask("tools/call", &params)?;
            (took, lines) = (took + (replied_at - started), lines + (self.lines)(&result));
            let in_note = || result["content"][1]["text"].as_str()?.split('"').nth(1);
            match result["structuredContent"]["next_cursor"].as_str().or_else(in_note) {
                Some(cursor) if to_the_end => params["arguments"]["cursor"] = cursor.into(),
                _ => return Ok((took, lines)),
            }
        }
    }
}

fn median_of(count: usize, take: impl FnMut() -> Result<f64>) -> Result<f64> {
    median(std::iter::repeat_with(take).take(count).collect::<Result<_>>()?).context("no samples")
}

fn serve(launcher: Launcher, flag: &str, path: &Path) -> Result<(Process, Client)> {
    let mut command = BINARY.command();
    command.args(["serve", flag]).arg(path);
    stdio::connect(launcher, command)
}

fn small_folder() -> Result<TempDir> {
    let folder = TempDir::new()?;
    std::fs::write(folder.path().join("file.txt"), LINE.repeat(LINES))?;
    Ok(folder)
}

fn read(path: &Path, tool: &str) -> Value {
    json!({ "name": tool, "arguments": { "path": path.join("file.txt") } })
}

fn read_once(client: &mut Client, params: &Value) -> Result<Instant> {
    let (result, replied_at) = client.ask("tools/call", params)?;
    ensure!(result["content"][0]["text"] == LINE.repeat(LINES), "not the file");
    Ok(replied_at)
}

fn cpu_per_read(
    process: &Process,
    client: &mut Client,
    params: &Value,
    duration: Duration,
) -> Result<f64> {
    process.cpu_per_call(duration, || read_once(client, params).map(drop))
}

pub fn read_cpu(launcher: Launcher, duration: Duration) -> Result<f64> {
    let folder = small_folder()?;
    let config = folder.path().join("toolweir.toml");
    std::fs::write(&config, "files.files.root = '.'\nlimits.rate = 'off'")?;
    let (process, mut client) = serve(launcher, "--config", &config)?;
    cpu_per_read(&process, &mut client, &modern(read(folder.path(), "files_read")), duration)
}

pub fn install_peer() -> Result<()> {
    install(PEER_FOLDER, &[format!("{PEER}@{PEER_VERSION}")])
}

pub fn install(folder: &str, packages: &[String]) -> Result<()> {
    let arguments = ["install", "--silent", "--ignore-scripts", "--prefix", folder];
    run(Command::new("npm").args(arguments).args(packages))
}

pub fn peer_read_cpu(launcher: Launcher, duration: Duration) -> Result<f64> {
    let (folder, mut command) = (small_folder()?, Command::new("node"));
    command.arg(format!("{PEER_FOLDER}/node_modules/{PEER}/dist/index.js"));
    command.arg(folder.path()).stderr(Stdio::null());
    let (process, mut client) = stdio::connect(launcher, command)?;
    let hello =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client_info() });
    client.ask("initialize", &hello)?;
    cpu_per_read(&process, &mut client, &read(folder.path(), "read_text_file"), duration)
}

pub fn start_up_ms(launcher: Launcher) -> Result<f64> {
    let folder = small_folder()?;
    let params = modern(read(folder.path(), "files_read"));
    median_of(STARTS_PER_SAMPLE, || {
        let (process, mut client) = serve(launcher, "--files", folder.path())?;
        Ok((read_once(&mut client, &params)? - process.spawned_at).as_secs_f64() * 1e3)
    })
}

pub fn idle_mib(launcher: Launcher) -> Result<f64> {
    let folder = small_folder()?;
    let (process, mut client) = serve(launcher, "--files", folder.path())?;
    read_once(&mut client, &modern(read(folder.path(), "files_read")))?;
    std::thread::sleep(SETTLE);
    process.resident_mib()
}
