//! The helper: it starts runners, and cleans up after any that dies and after the server.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tempfile::TempDir;
use toolweir_sandbox::real_path;

use super::children::{Alarm, kill_all, kill_all_but};
use super::wire::{self, HelperOrders, Ready, RunnerOrders};
use super::{RUNNER, scratch, start};
use crate::launch::temporary_folder;

/// Each with its temporary folder.
type Runners = HashMap<Pid, TempDir>;

pub(super) fn serve(orders: HelperOrders, server: UnixStream, alarm: Alarm) -> io::Result<()> {
    rustix::thread::set_name(c"weir-helper")?;
    let mut runners = Runners::new();
    let mut serve = || loop {
        let [is_asked] = alarm.wait([Some(server.as_fd())], None)?;
        bury(&mut runners);
        if !is_asked {
            continue;
        }
        let Some((index, sockets)) = wire::receive(&server)? else { return Ok(()) };
        for socket in sockets {
            match start_runner(&orders, index, &socket) {
                Ok((runner, folder)) => drop(runners.insert(runner, folder)),
                Err(cause) => drop(wire::send(socket, &wire::line(&Ready::Err(cause))?, &[])),
            }
        }
    };
    let served = serve();
    kill_all();
    runners.into_values().for_each(remove);
    served
}

fn start_runner(
    orders: &HelperOrders,
    index: usize,
    socket: &OwnedFd,
) -> Result<(Pid, TempDir), String> {
    let recipe = orders.recipes.get(index).ok_or("there is no such command")?.clone();
    let folder = temporary_folder(&orders.temporary)?;
    let orders = RunnerOrders { recipe, scratch: real_path(folder.path()) };
    let runner = socket.try_clone().and_then(|socket| start(RUNNER, &orders, socket));
    let runner = runner.map_err(|error| format!("cannot start its runner: {error}"))?;
    Ok((Pid::from_child(&runner), folder))
}

/// A runner that has been stopped could not stop its command, so it is treated as dead.
fn bury(runners: &mut Runners) {
    let mut folders = Vec::new();
    while let Ok(Some((child, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
        if status.stopped() {
            let _ = kill_process(child, Signal::KILL);
        }
        folders.extend(runners.remove(&child));
    }
    if !folders.is_empty() {
        kill_all_but(|child| runners.contains_key(&child));
        folders.into_iter().for_each(remove);
    }
}

fn remove(folder: TempDir) {
    let _ = scratch::empty(folder.path());
}
