//! When to reload: on SIGHUP, or once an edited file has come to rest.
//!
//! Files are looked at rather than watched, which also sees a swapped link, as in a container's
//! mounted config, and works on any file system.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::Reloader;
use crate::Failure;
use crate::sources::Sources;

const PAUSE: Duration = Duration::from_millis(250);
/// How long files must stay the same, so that one which is being saved is not read halfway.
const REST: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LATEST_RETRY: Duration = Duration::from_secs(30);

/// What tells one version of each file from another.
#[derive(Default, PartialEq)]
pub(super) struct Stamps(BTreeMap<PathBuf, Option<Stamp>>);

#[derive(Clone, PartialEq)]
struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
    /// A copy can keep the time of its original, but not these.
    #[cfg(unix)]
    change: (u64, i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        let it = path.metadata().ok()?;
        Some(Self {
            length: it.len(),
            modified: it.modified().ok(),
            #[cfg(unix)]
            change: (it.ino(), it.ctime(), it.ctime_nsec()),
        })
    }
}

impl Stamps {
    pub fn of(files: impl IntoIterator<Item = PathBuf>) -> Self {
        Self::default().for_files(files)
    }

    /// These, where they have one of `files`, and new ones for the others.
    pub fn for_files(mut self, files: impl IntoIterator<Item = PathBuf>) -> Self {
        let stamp = |path: PathBuf| {
            self.0.remove_entry(&path).unwrap_or_else(|| (path.clone(), Stamp::of(&path)))
        };
        Self(files.into_iter().map(stamp).collect())
    }

    pub fn agree(&self, other: &Self, files: &[PathBuf]) -> bool {
        files.iter().all(|it| self.0.get(it) == other.0.get(it))
    }
}

/// Reloads for as long as it is kept.
pub struct Watching {
    sources: Arc<Mutex<Arc<Sources>>>,
    /// A reloader with nothing to watch, which still follows prompts and skills.
    _idle: Option<Reloader>,
    _signals: Arc<SyncSender<()>>,
}

impl Watching {
    /// This must be called on the runtime that serves.
    pub fn start(reloader: Reloader) -> Result<Self, Failure> {
        let (sender, signals) = sync_channel(1);
        let (sources, sender) = (Arc::clone(&reloader.sources), Arc::new(sender));
        #[cfg(unix)]
        pass_hangups_to(&sender)?;
        // A pipe can be read only once.
        if !reloader.flags.can_change()
            || !reloader.config.own_files().iter().all(|it| it.is_file())
        {
            return Ok(Self { sources, _idle: Some(reloader), _signals: sender });
        }
        let runtime = Handle::current();
        std::thread::Builder::new().name("reload".into()).spawn(move || {
            // Sources may tell their backends when they are dropped.
            let _inside = runtime.enter();
            watch(reloader, &signals);
        })?;
        Ok(Self { sources, _idle: None, _signals: sender })
    }

    /// Stops reloading, and winds up the sources that are being served.
    pub async fn finish(self) {
        let sources = Arc::clone(&self.sources.lock());
        drop(self);
        sources.finish().await;
    }
}

#[cfg(unix)]
fn pass_hangups_to(sender: &Arc<SyncSender<()>>) -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut hangups, sender) = (signal(SignalKind::hangup())?, Arc::downgrade(sender));
    tokio::spawn(async move {
        while let Some(sender) = hangups.recv().await.and_then(|()| sender.upgrade()) {
            // One that is waiting will read all that this one would.
            if let Err(std::sync::mpsc::TrySendError::Disconnected(())) = sender.try_send(()) {
                tracing::info!("there is no config file to reload");
            }
        }
    });
    Ok(())
}

/// An edit that was refused. It is tried again, as what it lacked may be a file that is not watched
/// yet, or a server that is down.
struct Refusal {
    cause: String,
    since: Instant,
    wait: Duration,
}

impl Refusal {
    fn new(cause: String) -> Self {
        Self { cause, since: Instant::now(), wait: FIRST_RETRY }
    }
}

fn watch(mut reloader: Reloader, signals: &Receiver<()>) {
    // The config may have been edited since it was read, so the first look counts as a change.
    let (mut tried, mut resting) = (Stamps::default(), None);
    let mut refusal = None::<Refusal>;
    loop {
        let is_asked = match signals.recv_timeout(if resting.is_some() { REST } else { PAUSE }) {
            Ok(()) => true,
            Err(RecvTimeoutError::Timeout) => false,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        let now = reloader.stamps();
        if is_asked || resting.take().is_some_and(|it| it == now) {
            refusal = reloader.reload(is_asked, None).map(Refusal::new);
            (tried, resting) = (now, None);
        } else if now != tried {
            resting = Some(now);
        } else if let Some(last) = refusal.take_if(|it| it.since.elapsed() >= it.wait) {
            let wait = (last.wait * 2).min(LATEST_RETRY);
            refusal = reloader
                .reload(false, Some(&last.cause))
                .map(|it| Refusal { wait, ..Refusal::new(it) });
        }
    }
}
