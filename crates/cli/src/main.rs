//! The `toolweir` command.

mod args;
mod caller;
mod commands;
mod config;
mod confinement;
#[cfg(target_os = "linux")]
mod courier;
mod failure;
mod http;
mod launch;
mod print;
mod reload;
mod rights;
mod setup;
mod sources;
mod telemetry;

use std::process::ExitCode;

use args::{Cli, Command};
use clap::{CommandFactory, FromArgMatches};
use failure::Failure;
use setup::{Purpose, Setup};
use tokio::runtime::Builder;
use toolweir_commands::Helper;
use tracing::level_filters::LevelFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    courier::enter();
    let helper = Helper::enter();
    let matches = Cli::command().get_matches();
    let as_json = matches
        .subcommand()
        .is_some_and(|(_, it)| it.try_get_one("json").is_ok_and(|it| it == Some(&true)));
    let Cli { command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    run(command, helper).map_or_else(|failure| failure.report(as_json), |()| ExitCode::SUCCESS)
}

fn run(command: Command, helper: Option<Helper>) -> Result<(), Failure> {
    start_log()?;
    match command {
        Command::Init(args) => commands::init::run(args),
        Command::Install(args) => commands::install::run(args, helper),
        Command::Audit(args) => commands::audit::run(args),
        Command::New(args) => commands::new::run(args),
        Command::Schema => commands::schema::run(),
        Command::Completions(args) => commands::completions::run(args),
        Command::Man => commands::completions::man(),
        Command::Demo => commands::demo::run(),
        Command::Serve { sources, http } => {
            let purpose = http.map_or(Purpose::Stdio, Purpose::Http);
            let setup = with_warnings(Setup::new(&sources, purpose, helper)?);
            // One client gains less from more threads than it loses by waking them.
            let runtime = if http.is_some() {
                Builder::new_multi_thread()
            } else {
                Builder::new_current_thread()
            };
            on(runtime, setup, async |it| commands::serve::run(it, http).await)
        }
        Command::List { sources, json } => {
            let setup = with_warnings(Setup::new(&sources, Purpose::List, helper)?);
            on(Builder::new_current_thread(), setup, async |it| commands::list::run(it, json).await)
        }
        Command::Call { sources, call } => on(
            Builder::new_current_thread(),
            Setup::new(&sources, Purpose::Call, helper)?,
            async |it| commands::call::run(it, call).await,
        ),
        Command::Explain { sources, question } => on(
            Builder::new_current_thread(),
            Setup::new(&sources, Purpose::List, helper)?,
            async |it| commands::explain::run(it, question).await,
        ),
        Command::Check { sources, check } => {
            // Schemas and rules need no step of their own: a server with a bad one does not build.
            let setup = Setup::new(&sources, Purpose::Check { offline: check.offline }, helper)?;
            on(Builder::new_current_thread(), setup, async |it| {
                commands::check::run(it, &sources, check).await
            })
        }
    }
}

fn with_warnings(setup: Setup) -> Setup {
    setup.sources.warn();
    if let Some(gap) = setup.confinement.as_ref().and_then(|it| it.gap.as_ref()) {
        tracing::debug!("the server is not wholly confined: {gap}");
    }
    setup
}

fn on(
    mut runtime: Builder,
    mut setup: Setup,
    command: impl AsyncFnOnce(&mut Setup) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let runtime = runtime.enable_all().build()?;
    let result = runtime.block_on(command(&mut setup));
    runtime.block_on(setup.finish());
    // Effects have been waited for. A read that is stuck on a lock must not hold the exit up.
    runtime.shutdown_background();
    result
}

/// The log goes to standard error, as standard output may belong to the protocol.
fn start_log() -> Result<(), Failure> {
    let level = match caller::variable("TOOLWEIR_LOG")?.filter(|level| !level.is_empty()) {
        Some(level) => {
            level.parse().map_err(|error| Failure::usage(format!("TOOLWEIR_LOG: {error}")))?
        }
        None => LevelFilter::INFO,
    };
    let log = tracing_subscriber::fmt().with_max_level(level).with_target(false);
    log.with_writer(std::io::stderr).log_internal_errors(false).init();
    Ok(())
}
