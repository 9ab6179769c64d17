//! The time of a whole call to a sandboxed command, beside a bare spawn of the same program.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tempfile::TempDir;

use crate::call::modern;
use crate::process::{Launcher, WARM_UP};
use crate::results::median;
use crate::servers::BINARY;
use crate::stdio;

/// It does nothing, so that only its start and its end are timed.
const PROGRAM: &str = "/usr/bin/true";

pub fn spawn_us(launcher: Launcher, duration: Duration) -> Result<f64> {
    launcher.machine.on_every_core(|| {
        median_us(duration, || {
            // A large environment, such as cargo's, would slow it down.
            ensure!(Command::new(PROGRAM).env_clear().output()?.status.success(), "it failed");
            Ok(Instant::now())
        })
    })
}

/// The config is in the working folder, as in a project.
pub fn call_us(launcher: Launcher, duration: Duration) -> Result<f64> {
    let (launcher, folder) = (Launcher { is_pinned: false, ..launcher }, TempDir::new()?);
    let config = folder.path().join("toolweir.toml");
    std::fs::write(&config, format!("commands.run.argv = ['{PROGRAM}']\nlimits.rate = 'off'"))?;
    let mut command = BINARY.command();
    command.args(["serve", "--config"]).arg(config);
    launcher.machine.on_every_core(|| {
        let (_process, mut client) = stdio::connect(launcher, command)?;
        let params = modern(json!({ "name": "run", "arguments": {} }));
        median_us(duration, || {
            let (result, replied_at) = client.ask("tools/call", &params)?;
            ensure!(result["structuredContent"]["exit_code"] == 0, "it failed: {result}");
            Ok(replied_at)
        })
    })
}

/// `run` gives the time at which it had its answer.
fn median_us(duration: Duration, mut run: impl FnMut() -> Result<Instant>) -> Result<f64> {
    let mut times = |duration| {
        let deadline = Instant::now() + duration;
        let starts = std::iter::repeat_with(Instant::now).take_while(|now| *now < deadline);
        starts.map(|started| Ok((run()? - started).as_secs_f64() * 1e6)).collect::<Result<Vec<_>>>()
    };
    times(WARM_UP)?;
    median(times(duration)?).context("no runs")
}
