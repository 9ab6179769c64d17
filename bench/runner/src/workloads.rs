//! What is measured, and the target for each figure.

use anyhow::{Context, Result};

use crate::api::Program;
use crate::call::{self, Call};
use crate::http::{self, Form};
use crate::options::Options;
use crate::process::Launcher;
use crate::servers::{Role, Server};
use crate::sources::{self, Input, Job};
use crate::{commands, effects, sql, stdio};

pub fn all() -> impl Iterator<Item = &'static Workload> {
    WORKLOADS.iter().chain(sql::WORKLOADS.iter().flatten())
}

const WORKLOADS: &[Workload] = &[
    Workload {
        name: "echo",
        heading: "echo",
        about: "a short text, returned over HTTP",
        method: Method::Http(call::ECHO, Form::Modern),
        target: Target::Lead(2.0),
    },
    Workload {
        name: "order",
        heading: "order",
        about: "1.5 KB of nested arguments and a structured result, over HTTP",
        method: Method::Http(call::ORDER, Form::Modern),
        target: Target::Lead(2.5),
    },
    Workload {
        name: "list",
        heading: "list",
        about: "`tools/list` with 100 tools, over HTTP",
        method: Method::Http(call::LIST, Form::Modern),
        target: Target::Lead(5.0),
    },
    Workload {
        name: "blob",
        heading: "blob",
        about: "a result with 256 KiB of text, over HTTP",
        method: Method::Http(call::BLOB, Form::Modern),
        target: Target::Lead(1.5),
    },
    Workload {
        name: "stdio",
        heading: "stdio echo, 64 in flight",
        about: "echo over stdio, with 64 requests in flight",
        method: Method::StdioEcho { in_flight: 64 },
        target: Target::Lead(2.0),
    },
    Workload {
        name: "start",
        heading: "start, ms",
        about: "time from spawn to the first echo over stdio",
        method: Method::StartUp,
        target: Target::Lead(0.5),
    },
    Workload {
        name: "idle",
        heading: "idle MiB",
        about: "resident memory after one echo over stdio, without huge pages",
        method: Method::IdleMemory,
        target: Target::Lead(1.0),
    },
    Workload {
        name: "legacy-echo",
        heading: "legacy echo",
        about: "echo over HTTP in a 2025-11-25 session, for toolweir only",
        method: Method::Http(call::ECHO, Form::Legacy),
        target: Target::Overhead { baseline: "echo", at_most: 1.5 },
    },
    Workload {
        name: "guarded-echo",
        heading: "guarded echo",
        about: "echo with a token, a rule, rate limits and an audit log, for toolweir only",
        method: Method::Http(call::ECHO, Form::Guarded { callers: 1 }),
        target: Target::LeadOver { baseline: "echo", at_least: 1.5 },
    },
    Workload {
        name: "many-tokens",
        heading: "guarded echo, 1,000 tokens",
        about: "the same from 1,000 callers of 100 tenants",
        method: Method::Http(call::ECHO, Form::Guarded { callers: 1000 }),
        target: Target::LeadOver { baseline: "echo", at_least: 1.5 },
    },
    Workload {
        name: "guarded-order",
        heading: "guarded order",
        about: "order with a token, a rule, rate limits and an audit log, for toolweir only",
        method: Method::Http(call::ORDER, Form::Guarded { callers: 1 }),
        target: Target::LeadOver { baseline: "order", at_least: 2.0 },
    },
    Workload {
        name: "guarded-list",
        heading: "guarded list",
        about: "list with a token, a rule, rate limits and an audit log, for toolweir only",
        method: Method::Http(call::LIST, Form::Guarded { callers: 1 }),
        target: Target::LeadOver { baseline: "list", at_least: 4.0 },
    },
    Workload {
        name: "pgbench",
        heading: "pgbench",
        about: "µs that pass for each transaction of one insert",
        method: Method::Pgbench,
        target: Target::None,
    },
    Workload {
        name: "keyed-note",
        heading: "keyed note on PostgreSQL, µs that pass",
        about: "`notes_create` with a new idempotency key, from the binary on PostgreSQL",
        method: Method::KeyedNotes,
        target: Target::Overhead { baseline: "pgbench", at_most: 2.0 },
    },
    Workload {
        name: "rg",
        heading: "rg",
        about: "ms for `rg` to find a rare pattern in the tree",
        method: Method::Command(&sources::RARE_SEARCH),
        target: Target::None,
    },
    Workload {
        name: "search",
        heading: "search for a rare pattern, ms",
        about: "the same through `files_search`",
        method: Method::Tool(&sources::RARE_SEARCH),
        target: Target::Overhead { baseline: "rg", at_most: 1.25 },
    },
    Workload {
        name: "search-page",
        heading: "first page of a common pattern, ms",
        about: "one page of `files_search`, which must need no full scan",
        method: Method::Tool(&sources::COMMON_SEARCH),
        target: Target::Overhead { baseline: "rg", at_most: 0.1 },
    },
    Workload {
        name: "git-log",
        heading: "git log",
        about: "ms for `git` to list every commit",
        method: Method::Command(&sources::LOG),
        target: Target::None,
    },
    Workload {
        name: "log",
        heading: "the whole log, ms",
        about: "the same through `repo_log`",
        method: Method::Tool(&sources::LOG),
        target: Target::Overhead { baseline: "git-log", at_most: 1.5 },
    },
    Workload {
        name: "git-diff",
        heading: "git diff",
        about: "ms for `git` to compare HEAD~50 with HEAD",
        method: Method::Command(&sources::DIFF),
        target: Target::None,
    },
    Workload {
        name: "diff",
        heading: "a diff over 50 commits, ms",
        about: "the same through `repo_diff`",
        method: Method::Tool(&sources::DIFF),
        target: Target::Overhead { baseline: "git-diff", at_most: 1.5 },
    },
    Workload {
        name: "git-blame",
        heading: "git blame",
        about: "ms for `git` to blame README.md",
        method: Method::Command(&sources::BLAME),
        target: Target::None,
    },
    Workload {
        name: "blame",
        heading: "blame, ms",
        about: "the same through `repo_blame`",
        method: Method::Tool(&sources::BLAME),
        target: Target::Overhead { baseline: "git-blame", at_most: 1.5 },
    },
    Workload {
        name: "npm-read",
        heading: "npm read",
        about: "reading 4 KB from npm's filesystem server, over stdio",
        method: Method::PeerRead,
        target: Target::None,
    },
    Workload {
        name: "read",
        heading: "read a file of 4 KB",
        about: "the same from the binary, with its audit log",
        method: Method::Read,
        target: Target::Overhead { baseline: "npm-read", at_most: 0.2 },
    },
    Workload {
        name: "fastmcp-call",
        heading: "FastMCP call",
        about: "a call of an API through FastMCP, over stdio",
        method: Method::ApiCall(Program::FastMcp),
        target: Target::None,
    },
    Workload {
        name: "api-call",
        heading: "an API call with a reply of 1.6 KB",
        about: "the same from the binary, with its audit log",
        method: Method::ApiCall(Program::Toolweir),
        target: Target::Overhead { baseline: "fastmcp-call", at_most: 0.1 },
    },
    Workload {
        name: "fastmcp-ready",
        heading: "FastMCP ready",
        about: "ms from spawn until FastMCP has listed the tools of the description",
        method: Method::ApiReady(Program::FastMcp),
        target: Target::None,
    },
    Workload {
        name: "api-ready",
        heading: "from a large description to its tools, ms",
        about: "the same from the binary",
        method: Method::ApiReady(Program::Toolweir),
        target: Target::Overhead { baseline: "fastmcp-ready", at_most: 0.2 },
    },
    Workload {
        name: "spawn",
        heading: "spawn",
        about: "µs that pass to run `true` and collect its output, unconfined",
        method: Method::Spawn,
        target: Target::None,
    },
    Workload {
        name: "command",
        heading: "a sandboxed command, µs that pass",
        about: "the same as a call over stdio to the binary, with its audit log",
        method: Method::Sandboxed,
        target: Target::Overhead { baseline: "spawn", at_most: 2.0 },
    },
    Workload {
        name: "files-start",
        heading: "`serve --files` to its first read, ms",
        about: "time from the binary's spawn to its first read",
        method: Method::FilesStartUp,
        target: Target::LeadOver { baseline: "start", at_least: 0.2 },
    },
    Workload {
        name: "files-idle",
        heading: "`serve --files`, idle MiB",
        about: "resident memory after that read, without huge pages",
        method: Method::FilesIdleMemory,
        target: Target::AtMost(20.0),
    },
];

pub struct Workload {
    /// As given to `--only`.
    pub name: &'static str,
    pub heading: &'static str,
    pub about: &'static str,
    pub method: Method,
    pub target: Target,
}

pub enum Method {
    Sql(sql::Case),
    Http(Call, Form),
    StdioEcho { in_flight: u64 },
    StartUp,
    IdleMemory,
    KeyedNotes,
    Pgbench,
    Tool(&'static Job),
    Command(&'static Job),
    Read,
    PeerRead,
    ApiCall(Program),
    ApiReady(Program),
    Spawn,
    Sandboxed,
    FilesStartUp,
    FilesIdleMemory,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// A peer's figure is at least this many times the subject's.
    Lead(f64),
    /// The same, of a peer's figure for another workload.
    LeadOver { baseline: &'static str, at_least: f64 },
    /// It is only there to be compared with.
    None,
    /// The subject's figure is at most this.
    AtMost(f64),
    /// The subject's figure is at most this many times its own for another workload.
    Overhead { baseline: &'static str, at_most: f64 },
}

impl Workload {
    pub fn applies_to(&self, server: &Server) -> bool {
        matches!(self.target, Target::Lead(_)) || server.role == Role::Subject
    }

    /// Whether `other` has to run for this workload's ratio to be known.
    pub fn needs(&self, other: &Self) -> bool {
        self.name == other.name
            || matches!(self.target, Target::Overhead { baseline, .. } | Target::LeadOver { baseline, .. } if baseline == other.name)
    }

    pub fn needs_binary(&self) -> bool {
        use Method::{FilesIdleMemory, FilesStartUp, KeyedNotes, Read, Sandboxed, Tool};
        matches!(
            self.method,
            KeyedNotes | Tool(_) | Read | Sandboxed | FilesStartUp | FilesIdleMemory
        ) || self.sql().is_some()
            || self.needs_fastmcp()
    }

    pub fn needs_fastmcp(&self) -> bool {
        matches!(self.method, Method::ApiCall(_) | Method::ApiReady(_))
    }

    pub fn needs_npm(&self) -> bool {
        matches!(self.method, Method::PeerRead)
    }

    pub fn sql(&self) -> Option<&sql::Case> {
        if let Method::Sql(case) = &self.method { Some(case) } else { None }
    }

    /// The folder that it works on, which the command line must name.
    pub fn input(&self) -> Option<Input> {
        match self.method {
            Method::Tool(job) | Method::Command(job) => Some(job.input),
            Method::ApiReady(_) => Some(Input::Description),
            _ => None,
        }
    }

    /// Takes one sample, in CPU µs per request unless the heading names a unit.
    pub fn measure(&self, launcher: Launcher, options: &Options) -> Result<f64> {
        let duration = options.duration();
        let folder = |job: &Job| options.folder(job.input).context("no folder was given");
        match &self.method {
            Method::Http(call, form) => http::cpu_per_request(launcher, call, *form, duration),
            Method::StdioEcho { in_flight } => {
                stdio::cpu_per_request(launcher, *in_flight, duration)
            }
            Method::Sql(case) => case.measure(launcher, duration),
            Method::StartUp => stdio::start_up_ms(launcher),
            Method::IdleMemory => stdio::idle_mib(launcher),
            Method::KeyedNotes => effects::keyed_notes(launcher, duration),
            Method::Pgbench => effects::pgbench(launcher, duration),
            Method::Tool(job) => job.call_ms(launcher, folder(job)?),
            Method::Command(job) => job.command_ms(launcher, folder(job)?),
            Method::Read => sources::read_cpu(launcher, duration),
            Method::PeerRead => sources::peer_read_cpu(launcher, duration),
            Method::ApiCall(program) => program.call_cpu(launcher, duration),
            Method::ApiReady(program) => program
                .ready_ms(launcher, options.folder(Input::Description).context("no description")?),
            Method::Spawn => commands::spawn_us(launcher, duration),
            Method::Sandboxed => commands::call_us(launcher, duration),
            Method::FilesStartUp => sources::start_up_ms(launcher),
            Method::FilesIdleMemory => sources::idle_mib(launcher),
        }
    }
}
