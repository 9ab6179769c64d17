//! Hearing of a process's children, and killing all that descends from them.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, set_child_subreaper, wait,
    waitpid,
};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

/// How long to go on with processes that do not die, such as those stuck on a network disk.
const PATIENCE: Duration = Duration::from_secs(3);

/// Rings when a child has ended or stopped.
pub(super) struct Alarm(UnixStream);

/// Makes this process the parent of every orphan below it. It then outlasts the signals that ask it
/// to end, as it must be there to clean up; closing its socket is what ends it.
pub(super) fn adopt_orphans() -> io::Result<Alarm> {
    set_child_subreaper(Some(getpid()))?;
    let (alarm, bell) = UnixStream::pair()?;
    for signal in [SIGCHLD, SIGHUP, SIGINT, SIGTERM] {
        signal_hook::low_level::pipe::register(signal, bell.try_clone()?)?;
    }
    Ok(Alarm(alarm))
}

impl Alarm {
    /// Waits until it rings, `until` comes or one of `others` is readable, and says which are.
    pub fn wait<const N: usize>(
        &self,
        others: [Option<BorrowedFd<'_>>; N],
        until: Option<Instant>,
    ) -> io::Result<[bool; N]> {
        let all = others.iter().flatten().copied().chain([self.0.as_fd()]);
        let mut polled = Vec::from_iter(all.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)));
        let left = until.map(|it| it.saturating_duration_since(Instant::now()));
        match poll(&mut polled, left.and_then(|it| Timespec::try_from(it).ok()).as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut ready = polled.iter().map(|it| !it.revents().is_empty());
        let others = others.map(|it| it.is_some() && ready.next() == Some(true));
        if ready.next() == Some(true) {
            let _rings = (&self.0).read(&mut [0; 256])?;
        }
        Ok(others)
    }
}

/// Kills every descendant, and says whether none is left.
pub(super) fn kill_all() -> bool {
    let has_none = || matches!(wait(WaitOptions::NOHANG), Err(Errno::CHILD));
    has_none() || kill_all_but(|_| false) && has_none()
}

/// The same, but for some children and theirs. A killed child's children become ours, so this goes
/// on until there are none.
pub(super) fn kill_all_but(is_spared: impl Fn(Pid) -> bool) -> bool {
    let (own, deadline) = (getpid(), Instant::now() + PATIENCE);
    while Instant::now() < deadline {
        let doomed = Vec::from_iter(children_of(own).filter(|(child, _)| !is_spared(*child)));
        if doomed.is_empty() {
            return true;
        }
        // A child keeps its number, and its group's, until it is waited for. A whole group dies at
        // once, however fast it forks.
        for (child, group) in &doomed {
            let _ = kill_process(*child, Signal::KILL);
            if *group != own {
                let _ = kill_process_group(*group, Signal::KILL);
            }
        }
        std::thread::sleep(Duration::from_micros(200));
        for (child, _) in doomed {
            let _ = waitpid(Some(child), WaitOptions::NOHANG);
        }
    }
    false
}

/// Each with its process group.
fn children_of(parent: Pid) -> impl Iterator<Item = (Pid, Pid)> {
    let pid = |text: &str| Pid::from_raw(text.parse().ok().filter(|it| *it > 1)?);
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let child = pid(entry.file_name().to_str()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // A process chooses its own name, which comes first and ends with this.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let mut fields = fields.split_whitespace().skip(1);
        (pid(fields.next()?)? == parent).then_some((child, pid(fields.next()?)?))
    })
}
