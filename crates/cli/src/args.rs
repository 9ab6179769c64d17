//! The command line.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand};

use crate::commands::init::CONFIG_FILE;
use crate::commands::{audit, call, check, completions, explain, init, install, new};
use crate::rights::Pin;

/// A stateless, guarded and fast Model Context Protocol server.
#[derive(Parser)]
#[command(name = "toolweir", version)]
#[command(
    after_help = "Exit status: 0 success, 1 the call or check failed, 2 wrong usage or config."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Look at this folder, and write a toolweir.toml for it
    Init(init::Args),
    /// Add the server to a host's settings
    Install(install::Args),
    /// Serve over stdio, or over HTTP with --http
    Serve {
        /// Listen at this port or address, such as 8080 or 127.0.0.1:8080. The endpoint is /mcp
        #[arg(long, value_name = "ADDR", value_parser = address)]
        http: Option<SocketAddr>,
        #[command(flatten)]
        sources: Sources,
    },
    /// Take a short tour of the protocol, against a real server
    Demo,
    /// Show the tools, resources, templates and prompts
    List {
        /// Print them as JSON, with their schemas
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        sources: Sources,
    },
    /// Call a tool
    Call {
        #[command(flatten)]
        call: call::Options,
        #[command(flatten)]
        sources: Sources,
    },
    /// Check the config and each backend, and show each source's tools, rights and cost in tokens
    Check {
        #[command(flatten)]
        check: check::Args,
        #[command(flatten)]
        sources: Sources,
    },
    /// Show each guard's verdict on a call, without making it
    Explain {
        #[command(flatten)]
        question: explain::Args,
        #[command(flatten)]
        sources: Sources,
    },
    /// Show, follow or summarize the audit log
    Audit(audit::Args),
    /// Start a Rust server of your own
    New(new::Args),
    /// Print the JSON Schema of the config, for editors
    Schema,
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Print the manual page
    Man,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Sources")]
pub struct Sources {
    /// Read this TOML file. No file is ever read unless named here
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Keep state in this folder [default: one for each server name, in the user's state folder]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// Take the variables that the environment lacks from this file of NAME=value lines
    #[arg(long, value_name = "FILE")]
    pub env_file: Option<PathBuf>,
    /// Serve notes, which is also the default when no source is named
    #[arg(long)]
    pub notes: bool,
    /// Serve this folder's files, read-only
    #[arg(long, value_name = "DIR")]
    pub files: Option<PathBuf>,
    /// Serve this git repository, or this folder of one: its files and their history, read-only
    #[arg(long, value_name = "DIR")]
    pub repo: Option<PathBuf>,
    /// Serve this database, read-only: a SQLite file, a postgres:// or mysql:// URL, or env:NAME
    #[arg(long, value_name = "URL")]
    pub sql: Option<String>,
    /// Serve the operations of this OpenAPI description, a file or a URL, read-only
    #[arg(long, value_name = "FILE")]
    pub openapi: Option<PathBuf>,
    /// Send that API's requests here, with any path such as /api/v1 [default: its first server]
    #[arg(long, value_name = "URL", requires = "openapi")]
    pub base_url: Option<String>,
    /// Serve this folder's prompt files
    #[arg(long, value_name = "DIR")]
    pub prompts: Option<PathBuf>,
    /// Serve this folder's Agent Skills
    #[arg(long, value_name = "DIR")]
    pub skills: Option<PathBuf>,
    /// Refuse a config that grants more than this, which `install` writes
    #[arg(long, value_name = "DIGESTS")]
    pub pin: Option<Pin>,
}

impl Sources {
    /// Whether there is a config in the working folder that the user may take to be in force.
    pub fn pass_over_config(&self) -> bool {
        let Self { config, notes, files, repo, sql, openapi, prompts, skills, .. } = self;
        let names_path =
            [config, files, repo, openapi, prompts, skills].iter().any(|it| it.is_some());
        !names_path && !notes && sql.is_none() && Path::new(CONFIG_FILE).exists()
    }

    pub fn warn_of_unnamed_config(&self) {
        if self.pass_over_config() {
            tracing::warn!(
                "this is the notes server; for the {CONFIG_FILE} here, add --config {CONFIG_FILE}"
            );
        }
    }

    /// Whether they name anything that a reload would read again.
    pub fn can_change(&self) -> bool {
        self.config.is_some() || self.env_file.is_some() || self.openapi.is_some()
    }
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text);
    (port.parse().map(|port| (Ipv4Addr::LOCALHOST, port).into()))
        .or_else(|_| text.parse())
        .map_err(|_| "expected a port, or an IP address and a port, such as 127.0.0.1:8080")
}
