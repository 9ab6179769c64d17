//! A fresh, pinned server process and the resources that it uses.

use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::time::ClockId;
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::machine::{Core, Machine, proc_mib};
use crate::servers::Server;

/// How long a server may keep the runner waiting.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Untimed load before each timed one.
pub const WARM_UP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Launcher<'a> {
    pub server: &'a Server,
    pub machine: &'a Machine,
    pub is_pinned: bool,
}

/// Killed when dropped.
pub struct Process {
    pub child: Child,
    pub spawned_at: Instant,
    _state: TempDir,
}

impl Launcher<'_> {
    pub fn spawn(self, configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<Process> {
        let mut command = self.server.command();
        configure(&mut command);
        self.spawn_command(command)
    }

    /// Starts any program in the server's place.
    pub fn spawn_command(self, mut command: Command) -> Result<Process> {
        let state = TempDir::new()?;
        command.env("XDG_STATE_HOME", state.path());

        // The child inherits this thread's core, so it is pinned before it sizes a thread pool,
        // and no wrapper program adds to its start-up time.
        let pin = |core: Core| if self.is_pinned { core.pin() } else { Ok(()) };
        pin(self.machine.server_core)?;
        let spawned_at = Instant::now();
        let process = command.spawn().map(|child| Process { child, spawned_at, _state: state });
        pin(self.machine.client_core)?;
        process.with_context(|| format!("cannot start {}", command.get_program().display()))
    }
}

impl Process {
    /// CPU µs that the process spends on each reply, while `load` runs and counts them.
    pub fn cpu_per_reply(&self, load: impl FnOnce() -> Result<u64>) -> Result<f64> {
        // Unlike a sum over /proc/PID/task, this clock includes threads that have exited.
        let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(self.child.id().try_into()?))?;
        let before = clock.now()?;
        let replies = load()?;
        let spent = Duration::from(clock.now()? - before);
        ensure!(replies > 0, "no replies");
        Ok(spent.as_secs_f64() * 1e6 / replies as f64)
    }

    /// The same for one `call` after another, once they have warmed up.
    pub fn cpu_per_call(
        &self,
        duration: Duration,
        mut call: impl FnMut() -> Result<()>,
    ) -> Result<f64> {
        let mut load = |duration| {
            let deadline = Instant::now() + duration;
            std::iter::from_fn(|| (Instant::now() < deadline).then(|| call().map(|()| 1))).sum()
        };
        load(WARM_UP)?;
        self.cpu_per_reply(|| load(duration))
    }

    pub fn resident_mib(&self) -> Result<f64> {
        // The counter in /proc/PID/status is only approximate.
        proc_mib(&format!("/proc/{}/smaps_rollup", self.child.id()), "Rss")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Neither can fail in a way that leaves anything more to do.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
