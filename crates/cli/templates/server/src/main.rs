//! Starts the server: its command line, its store and its audit log.

mod bookmarks;
mod http;
mod server;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use etcetera::BaseStrategy;
use toolweir::AuditLog;
use toolweir::store::SqliteStore;

type Failure = Box<dyn std::error::Error>;

#[derive(Parser)]
#[command(version, about)]
struct Options {
    /// Serve HTTP at this address, such as 127.0.0.1:8080, instead of stdio
    #[arg(long, value_name = "ADDR")]
    http: Option<SocketAddr>,
    /// Keep the store and the audit log here [default: in the user's state folder]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    access: http::Access,
}

#[tokio::main]
async fn main() -> ExitCode {
    // On stdio, standard output belongs to the protocol: log with `tracing`, never `println!`.
    let log = tracing_subscriber::fmt().with_target(false);
    log.with_writer(std::io::stderr).init();
    match run(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> Result<(), Failure> {
    let state = options.state_dir.map_or_else(state_folder, Ok)?;
    // Processes on one machine can share this file. For replicas, see the README.
    let store = SqliteStore::new(state.join("store.db"));
    let server = server::builder(Arc::new(store))
        .audit(AuditLog::file(state.join("audit.jsonl")))
        .build()?;
    match options.http {
        Some(address) => http::serve(&server, address, options.access).await,
        None => Ok(server.serve_stdio().await?),
    }
}

fn state_folder() -> Result<PathBuf, Failure> {
    let folders = etcetera::choose_base_strategy()
        .map_err(|_| "there is no home folder to keep state in; pass --state-dir")?;
    let folder = folders.state_dir().unwrap_or_else(|| folders.data_dir());
    Ok(folder.join(server::NAME))
}
