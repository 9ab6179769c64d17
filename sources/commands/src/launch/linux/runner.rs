//! A runner: it starts one command at a time, and kills whatever that leaves behind.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitStatus, Stdio};
use std::time::Instant;

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, wait};
use toolweir_sandbox::{Denial, Sandbox, real_path};

use super::children::{Alarm, kill_all};
use super::scratch::Scratch;
use super::wire::{self, Ready, RunnerOrders};
use crate::launch::{Ending, Exit, GRACE, cannot_start, disabled};
use crate::params::Words;
use crate::recipe::Recipe;

/// How many refusals of one run are remembered.
const MOST_DENIALS: usize = 16;

struct Runner {
    recipe: Recipe,
    scratch: Scratch,
    sandbox: Option<Sandbox>,
    server: UnixStream,
    alarm: Alarm,
}

pub(super) fn serve(orders: RunnerOrders, server: UnixStream, alarm: Alarm) -> io::Result<()> {
    rustix::thread::set_name(c"weir-runner")?;
    let RunnerOrders { recipe, scratch } = orders;
    let sandbox = recipe.rights.clone().map(|mut rights| {
        rights.write.insert(scratch.clone());
        Sandbox::new(rights).map_err(|cause| disabled(&cause))
    });
    let (sandbox, first) = (sandbox.transpose(), Scratch::new(scratch.clone())?);
    let ready: Ready = sandbox.as_ref().map(|_| scratch.clone()).map_err(Clone::clone);
    // The server may have gone at any point, which its socket's end then shows.
    let _ = (&server).write_all(&wire::line(&ready)?);
    let Ok(sandbox) = sandbox else { return Ok(()) };
    let mut runner = Runner { recipe, scratch: first, sandbox, server, alarm };
    while let Some((words, streams)) = wire::receive(&runner.server)? {
        let ending = match runner.start(&words, streams) {
            Ok(command) => runner.watch(command)?,
            Err(cause) => Ending::NotStarted(cause),
        };
        let is_fit = kill_all() && runner.scratch.renew().is_ok();
        let _ = (&runner.server).write_all(&wire::line(&(ending, is_fit))?);
        if !is_fit {
            break;
        }
    }
    Ok(())
}

impl Runner {
    fn start(&mut self, words: &Words, streams: Vec<OwnedFd>) -> Result<Pid, String> {
        let scratch =
            self.scratch.ready().map_err(|it| format!("cannot make a temporary folder: {it}"))?;
        let mut command = self.recipe.command(words, &scratch)?;
        let mut streams = streams.into_iter().map(Stdio::from);
        let mut next = || streams.next().unwrap_or_else(Stdio::null);
        command.stdout(next()).stderr(next()).stdin(next()).process_group(0);
        let program = command.get_program().to_owned();
        let child = match &mut self.sandbox {
            Some(sandbox) => sandbox.spawn(command, &real_path(program.as_ref())),
            None => command.spawn(),
        };
        child.map(|it| Pid::from_child(&it)).map_err(|error| cannot_start(&program, &error))
    }

    /// Waits until the command has ended, or has been told to and has had its time.
    fn watch(&self, command: Pid) -> io::Result<Ending> {
        let (mut denials, mut deadline) = (BTreeSet::<Denial>::new(), None);
        let exit = loop {
            let server = deadline.is_none().then(|| self.server.as_fd());
            let sandbox = self.sandbox.as_ref();
            let [is_stopped, is_asked] =
                self.alarm.wait([server, sandbox.map(AsFd::as_fd)], deadline)?;
            if let Some(denial) = sandbox.filter(|_| is_asked).and_then(Sandbox::answer)
                && (denials.len() < MOST_DENIALS || !matches!(denial, Denial::Change(_)))
            {
                denials.insert(denial);
            }
            let mut ended = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok()?);
            if let Some((_, status)) = ended.find(|(child, _)| *child == command) {
                break ExitStatus::from_raw(status.as_raw()).into();
            }
            if is_stopped {
                let _ = kill_process_group(command, Signal::TERM);
                deadline = Some(Instant::now() + GRACE);
            } else if deadline.is_some_and(|it| Instant::now() >= it) {
                break Exit::Signal(Signal::KILL.as_raw());
            }
        };
        Ok(Ending::Ended { exit, denials })
    }
}
