//! The command line.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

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
        call: CallArgs,
        #[command(flatten)]
        sources: Sources,
    },
    /// Check the config, the store and the schemas, and show what the lists cost in tokens
    Check {
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        sources: Sources,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Sources")]
pub struct Sources {
    /// Read this TOML file. No file is ever read unless named here
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Keep state in this folder [default: one for each server name, in the user's state folder]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// Serve notes, which is also the default when no source is named
    #[arg(long)]
    pub notes: bool,
    /// Serve this folder's files, read-only
    #[arg(long, value_name = "DIR")]
    pub files: Option<PathBuf>,
    /// Serve this git repository, or this folder of one: its files and their history, read-only
    #[arg(long, value_name = "DIR")]
    pub repo: Option<PathBuf>,
    /// Serve this database, read-only: a SQLite file, or a postgres:// or mysql:// URL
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
}

#[derive(Args)]
pub struct CallArgs {
    /// The tool's name
    pub tool: String,
    /// Arguments. Each value is read as the type that the tool wants; repeat a name for a list
    #[arg(value_name = "NAME=VALUE", value_parser = pair)]
    pub pairs: Vec<(String, String)>,
    /// Arguments as a JSON object, or - to read one from standard input. NAME=VALUE adds to it
    #[arg(long, value_name = "JSON")]
    pub args: Option<String>,
    /// Print the whole MCP result as JSON
    #[arg(long)]
    pub json: bool,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text);
    (port.parse().map(|port| (Ipv4Addr::LOCALHOST, port).into()))
        .or_else(|_| text.parse())
        .map_err(|_| "expected a port, or an IP address and a port, such as 127.0.0.1:8080")
}
