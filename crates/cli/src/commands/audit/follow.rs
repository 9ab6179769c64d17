//! Reading on as the log grows, is rotated and is truncated.

use std::io::Result;
use std::path::Path;
use std::time::{Duration, Instant};

use super::files::{Found, LogFile, open_all};
use super::note;
use super::report::Report;

/// Polling works on every file system, and a record already waits half of this to be written.
const PAUSE: Duration = Duration::from_millis(100);
/// How long a file that has lost its name is still read, for a writer that had it open.
const LINGER: Duration = Duration::from_secs(2);

struct Followed {
    file: LogFile,
    /// When it was last written to, once it is no longer among the log's files.
    nameless: Option<Instant>,
}

/// `files` are in order, the oldest first. All stay open, as a write can land in one just renamed.
pub fn run(path: &Path, files: Vec<LogFile>, report: &mut Report) -> Result<()> {
    let mut all = Vec::from_iter(files.into_iter().map(Followed::new));
    loop {
        let mut index = 0;
        while let Some(Followed { file, nameless }) = all.get_mut(index) {
            match file.read(report)? {
                Found::Truncated => {
                    start_over(&mut all, index, path, report)?;
                    continue;
                }
                Found::More => *nameless = nameless.map(|_| Instant::now()),
                Found::Nothing => {}
            }
            index += 1;
        }
        for mut left in all.extract_if(.., |it| it.nameless.is_some_and(|it| it.elapsed() > LINGER))
        {
            left.file.end(report)?;
        }
        report.flush()?;
        report.tell_of_damage();
        let is_current = all.last().is_some_and(|it| it.nameless.is_none() && it.file.is_at(path));
        if is_current || !add_new(&mut all, path)? {
            std::thread::sleep(PAUSE);
        }
    }
}

impl Followed {
    fn new(file: LogFile) -> Self {
        Self { file, nameless: None }
    }
}

/// Catches up with any number of rotations, and says whether there are new files to read.
fn add_new(all: &mut Vec<Followed>, path: &Path) -> Result<bool> {
    let mut named = open_all(path)?;
    let was_named = all.iter().any(|it| it.nameless.is_none());
    for Followed { file, nameless } in all.iter_mut() {
        let is_named = named.extract_if(.., |it| it.is(file)).count() > 0;
        *nameless = (!is_named).then(|| nameless.unwrap_or_else(Instant::now));
    }
    if was_named
        && all.iter().all(|it| it.nameless.is_some())
        && named.iter().any(|it| !it.is_at(path))
    {
        note("the log is rotated faster than it is read here, so records may have been missed");
    }
    let any = !named.is_empty();
    all.extend(named.into_iter().map(Followed::new));
    Ok(any)
}

/// Before it truncates a file, `logrotate` makes a copy, which may have lines that are still unread.
fn start_over(
    all: &mut Vec<Followed>,
    index: usize,
    path: &Path,
    report: &mut Report,
) -> Result<()> {
    let mut new = open_all(path)?;
    new.retain(|file| !all.iter().any(|it| it.file.is(file)));
    let truncated = &mut all[index].file;
    let copy = new.iter_mut().position(|it| it.take_over(truncated));
    truncated.rewind(report)?;
    if let Some(copy) = copy {
        all.insert(index, Followed::new(new.remove(copy)));
    }
    add_new(all, path).map(drop)
}

/// Ends this process once nothing reads its output. Only the next record would show that otherwise.
pub fn exit_with_reader() {
    #[cfg(unix)]
    std::thread::spawn(|| {
        use rustix::event::{PollFd, PollFlags, poll};

        let stdout = std::io::stdout();
        let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
        let _ = rustix::io::retry_on_intr(|| poll(&mut watched, None));
        if watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP) {
            std::process::exit(0);
        }
    });
}
