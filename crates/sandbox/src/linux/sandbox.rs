//! Starting programs inside a sandbox.
//!
//! Landlock, seccomp and capabilities all belong to a thread, and pass to what it starts. So one
//! thread takes on what never changes, and each program is started by a short-lived thread of that
//! one's, which adds a ruleset. Nothing has to run between `fork` and `exec`.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use landlock::{ABI, RulesetCreated};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::{filter, referee, ruleset, system};
use crate::{Denial, Grant, Network, Rights};

/// The first version that can keep a file from being truncated.
const OLDEST: ABI = ABI::V3;

/// A folder that changed this recently could change again within the same tick of its clock.
const TICK: Duration = Duration::from_millis(50);

type Job = (Command, RulesetCreated);

/// Starts programs that have only some [`Rights`], besides reading the system's folders.
///
/// Some of their calls wait for [`answer`](Self::answer), which is due whenever the sandbox's
/// descriptor is readable. It is meant for a process of its own, which it makes undumpable.
pub struct Sandbox {
    rights: Rights,
    listener: OwnedFd,
    jobs: Sender<Job>,
    started: Receiver<io::Result<Child>>,
    last: Option<Built>,
}

/// A ruleset, and what it was built from. It holds for as long as none of that changes.
struct Built {
    ruleset: RulesetCreated,
    program: PathBuf,
    roots: Vec<(PathBuf, Option<Identity>)>,
    split: Vec<(PathBuf, Option<SystemTime>)>,
}

type Identity = (u64, u64);

impl Sandbox {
    /// Says why the kernel is too old, or has no Landlock.
    pub fn probe() -> Result<(), String> {
        ruleset::build(&Default::default(), OLDEST).map(drop)
    }

    /// Fails, with the reason, where the rights cannot be enforced.
    pub fn new(mut rights: Rights) -> Result<Self, String> {
        Self::probe()?;
        system::add_to(&mut rights);
        // For a moment a program shares its sandbox with one of our threads, and must not trace it.
        set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(|it| it.to_string())?;
        let ((jobs, waiting), (results, started)) = (channel(), channel());
        let (network, (report, ready)) = (rights.network, channel());
        let launcher = move || {
            let listener = confine_thread(network);
            if listener.is_ok() & report.send(listener).is_ok() {
                launch(waiting, results);
            }
        };
        std::thread::Builder::new().spawn(launcher).map_err(|it| it.to_string())?;
        let listener = ready.recv().map_err(|it| it.to_string())??;
        Ok(Self { rights, listener, jobs, started, last: None })
    }

    /// Starts `command`. The file `program`, which has no links in it, is granted as well.
    pub fn spawn(&mut self, command: Command, program: &Path) -> io::Result<Child> {
        let built = match self.last.take().filter(|it| it.program == program && it.holds()) {
            Some(last) => last,
            None => Built::new(&self.rights, program).map_err(io::Error::other)?,
        };
        let ruleset = self.last.insert(built).ruleset.try_clone()?;
        self.jobs.send((command, ruleset)).map_err(|it| io::Error::other(it.to_string()))?;
        self.started.recv().map_err(io::Error::other)?
    }

    /// Answers one call that waits, and says so if it was refused.
    pub fn answer(&self) -> Option<Denial> {
        referee::answer(self.listener.as_fd(), &self.rights)
    }
}

impl AsFd for Sandbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

fn confine_thread(network: Network) -> Result<OwnedFd, String> {
    // Root in a container needs these for a project that another user owns.
    let for_files = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    let dropped = capabilities(None).and_then(|mut sets| {
        sets.effective &= for_files;
        sets.permitted &= for_files;
        sets.inheritable = CapabilitySet::empty();
        set_capabilities(None, sets)
    });
    dropped.map_err(|error| format!("cannot drop capabilities: {error}"))?;
    filter::confine_thread(network)
}

/// Each thread is started before its job comes, so that no call waits for that.
fn launch(jobs: Receiver<Job>, results: Sender<io::Result<Child>>) {
    let mut channels = Some((jobs, results));
    while let Some((jobs, results)) = channels.take() {
        let launch_one = move || {
            let (mut command, ruleset) = jobs.recv().ok()?;
            let enforced = ruleset::enforce(ruleset).map_err(io::Error::other);
            results.send(enforced.and_then(|()| command.spawn())).ok()?;
            Some((jobs, results))
        };
        channels =
            std::thread::Builder::new().spawn(launch_one).ok().and_then(|it| it.join().ok()?);
    }
}

impl Built {
    fn new(rights: &Rights, program: &Path) -> Result<Self, String> {
        let started = SystemTime::now();
        let roots = rights.read.union(&rights.write).map(|it| &**it).chain([program]);
        let roots = roots.map(|it| (it.into(), identity(it))).collect();
        let mut grants = rights.grants();
        if rights.reserved.covering(program, Grant::Read).is_none() && program.is_file() {
            grants.paths.push((program.into(), Grant::Read));
        }
        let ruleset = ruleset::build(&grants, OLDEST)?;
        let settled = |folder: PathBuf| {
            let time = changed(&folder).map(|it| if it + TICK < started { it } else { UNIX_EPOCH });
            (folder, time)
        };
        let split = grants.split.into_iter().map(settled).collect();
        Ok(Self { ruleset, program: program.into(), roots, split })
    }

    fn holds(&self) -> bool {
        self.roots.iter().all(|(root, was)| identity(root) == *was)
            && self.split.iter().all(|(folder, was)| changed(folder) == *was)
    }
}

fn identity(path: &Path) -> Option<Identity> {
    path.symlink_metadata().ok().map(|it| (it.dev(), it.ino()))
}

/// The latest time at which its entries can have changed. Some file systems keep whole seconds.
fn changed(folder: &Path) -> Option<SystemTime> {
    let metadata = folder.symlink_metadata().ok()?;
    let fraction = match metadata.ctime_nsec().unsigned_abs() {
        0 => Duration::from_secs(2),
        nanoseconds => Duration::from_nanos(nanoseconds),
    };
    UNIX_EPOCH.checked_add(Duration::from_secs(metadata.ctime().unsigned_abs()) + fraction)
}
