//! The processes between a server and its commands.
//!
//! ```text
//! server ── helper ─┬─ runner ── command ── ...
//!                   └─ runner
//! ```
//!
//! Confinement is inherited, so a confined server cannot start commands itself. It starts the
//! *helper* first, and gives it every recipe; from then on it can only choose one and fill in its
//! parameters. A *runner* has one recipe and one run at a time. Orphans come to the nearest of these
//! two, so each knows what to kill however a process has detached itself.

mod children;
mod helper;
mod link;
mod runner;
mod scratch;
mod wire;

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

pub(super) use link::Link;
use serde::Serialize;
use serde::de::DeserializeOwned;

const HELPER: &str = "toolweir-helper";
const RUNNER: &str = "toolweir-runner";

pub(super) fn enter() {
    let served = match std::env::args_os().next() {
        Some(role) if role == HELPER => play(helper::serve),
        Some(role) if role == RUNNER => play(runner::serve),
        _ => return,
    };
    if let Err(error) = &served {
        let _ = writeln!(io::stderr(), "a process that runs commands failed: {error}");
    }
    std::process::exit(served.is_err().into());
}

/// Starts this program again. Its orders are its standard input, and its socket its output.
fn start(role: &str, orders: &impl Serialize, socket: OwnedFd) -> io::Result<Child> {
    let orders = serde_json::to_vec(orders)?;
    // This is still the same program after its file has been replaced.
    let mut command = Command::new("/proc/self/exe");
    let loader = std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH");
    command.arg0(role).env_clear().envs(loader).env("MIMALLOC_ALLOW_THP", "0").current_dir("/");
    let mut child = command.stdin(Stdio::piped()).stdout(socket).spawn()?;
    // If it has died already, its socket will say so.
    let _ = child.stdin.take().map(|mut it| it.write_all(&orders));
    Ok(child)
}

fn play<T: DeserializeOwned>(
    role: fn(T, UnixStream, children::Alarm) -> io::Result<()>,
) -> io::Result<()> {
    // Neither the terminal nor a signal to the server's group reaches another session.
    rustix::process::setsid()?;
    // Kernels that lack this have no sandbox either.
    let _ = toolweir_sandbox::keep_descriptors_from_programs();
    let alarm = children::adopt_orphans()?;
    let orders = serde_json::from_reader(io::stdin().lock())?;
    role(orders, io::stdout().as_fd().try_clone_to_owned()?.into(), alarm)
}
