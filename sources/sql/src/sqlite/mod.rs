//! SQLite, in this process.
//!
//! A statement runs on a thread that may block. Handing it over costs more than a lookup by key,
//! so a read that was quick before is first tried in place, within tight bounds.

mod catalog;
mod file;
mod maths;
mod run;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use file::{Handle, Watch};
pub use file::{has_rollback_journal, keep_temporary_files_in};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use crate::driver::{Catalog, Connection, Demands, Driver, Fault, Job, Need};
use crate::rows::Rows;

/// The longest that a read may hold up the thread that called it.
const BRIEF: Duration = Duration::from_millis(1);

/// SQLite looks at the clock only in loops, so a long statement could run on unchecked.
const SHORT_STATEMENT: usize = 1024;

/// How many statements are remembered as quick.
const REMEMBERED: usize = 1024;

pub(crate) struct Sqlite(Arc<Place>);

struct Place {
    path: PathBuf,
    /// Where it must stay, without links, if it must.
    real: Option<PathBuf>,
    demands: Demands,
    hasher: RandomState,
    quick: Mutex<HashSet<u64>>,
}

struct Session {
    place: Arc<Place>,
    watch: Arc<Watch>,
    /// Absent while a thread has them.
    handles: Option<Handles>,
    thread: Option<JoinHandle<()>>,
    /// The file that the handles are for.
    file: Option<(u64, u64)>,
}

/// Reads have a handle of their own, which cannot write.
#[derive(Default)]
struct Handles {
    reader: Option<Handle>,
    writer: Option<Handle>,
}

impl Sqlite {
    pub fn new(path: &str, demands: &Demands) -> Result<Self, String> {
        match path {
            "" | ":memory:" => return Err("a SQLite URL needs the path of a file".into()),
            _ if path.starts_with('~') => return Err("write ${HOME} in place of ~".into()),
            _ if path.split_once('?').is_some_and(|(_, query)| query.contains('=')) => {
                return Err("a SQLite URL takes no parameters".into());
            }
            _ => {}
        }
        let path = std::path::absolute(demands.folder.join(path)).map_err(|it| it.to_string())?;
        file::refuse_own(&path, &demands.protected)?;
        let real = demands.stays.then(|| path.canonicalize().unwrap_or_else(|_| path.clone()));
        let (hasher, quick) = Default::default();
        Ok(Self(Arc::new(Place { path, real, demands: demands.clone(), hasher, quick })))
    }
}

impl Place {
    fn has_moved(&self) -> bool {
        self.real.as_ref().is_some_and(|real| self.path.canonicalize().is_ok_and(|it| it != *real))
    }
}

impl Driver for Sqlite {
    fn address(&self) -> String {
        format!("sqlite:{}", self.0.path.display())
    }

    fn need(&self) -> Need {
        let Place { path, demands, .. } = &*self.0;
        Need::File { path: path.clone(), writes: demands.writes }
    }

    fn catalog(&self) -> &'static Catalog {
        &catalog::CATALOG
    }

    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, Fault>> {
        Box::pin(async {
            let (place, handles) = (Arc::clone(&self.0), Some(Handles::default()));
            let file = file::identity(&place.path);
            let mut session = Session { place, watch: Arc::default(), handles, thread: None, file };
            let deadline = Instant::now() + crate::driver::PATIENCE;
            session.on_thread(false, deadline, |_| Ok(())).await?;
            Ok(Box::new(session) as _)
        })
    }
}

impl Session {
    /// Runs `work` with the reader or the writer, which is opened if it is not yet.
    async fn on_thread<T: Send + 'static>(
        &mut self,
        write: bool,
        deadline: Instant,
        work: impl FnOnce(&Handle) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let lost = || Fault::Lost("its thread failed".into());
        let mut handles = self.handles.take().ok_or_else(lost)?;
        let (place, watch) = (Arc::clone(&self.place), Arc::clone(&self.watch));
        let (sender, receiver) = tokio::sync::oneshot::channel();
        watch.allow_until(deadline);
        self.thread = Some(tokio::task::spawn_blocking(move || {
            let slot = if write { &mut handles.writer } else { &mut handles.reader };
            let result = match slot {
                Some(handle) => work(handle),
                None if place.has_moved() => {
                    Err(Fault::Down("a link now leads it elsewhere".into()))
                }
                None => Handle::open(&place.path, write, &place.demands, watch)
                    .and_then(|it| work(slot.insert(it))),
            };
            // If no one waits any more, closing the handles rolls back what is open.
            drop(sender.send((handles, result)));
        }));
        let (handles, result) = receiver.await.map_err(|_| lost())?;
        (self.handles, self.thread) = (Some(handles), None);
        result
    }

    /// Whether a read succeeded within the bounds. If not, it has left nothing behind.
    fn try_in_place(&self, job: Job<'_>, rows: &mut Rows) -> bool {
        let Some(reader) = self.handles.as_ref().and_then(|it| it.reader.as_ref()) else {
            return false;
        };
        self.watch.allow_until(Instant::now() + BRIEF);
        let is_done =
            reader.with_short_values(|| run::statement(reader, job.sql, job.values, rows)).is_ok();
        if !is_done {
            *rows = Rows::new(rows.room);
        }
        is_done
    }
}

impl Connection for Session {
    fn prepare<'a>(&'a mut self, sql: &'a str, write: bool) -> BoxFuture<'a, Result<(), Fault>> {
        let (sql, deadline) = (sql.to_owned(), Instant::now() + crate::driver::PATIENCE);
        Box::pin(self.on_thread(write, deadline, move |handle| {
            handle.patiently(|| run::prepare(handle, &sql).map(drop))
        }))
    }

    fn run<'a>(&'a mut self, job: Job<'a>, rows: &'a mut Rows) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(async move {
            // The file may have been replaced, as by a restore or a fresh export.
            let found = file::identity(&self.place.path);
            if std::mem::replace(&mut self.file, found) != found {
                self.handles = self.handles.as_ref().map(|_| Handles::default());
            }
            let key = self.place.hasher.hash_one(job.sql);
            if !job.write && self.place.quick.lock().contains(&key) {
                if self.try_in_place(job, rows) {
                    return Ok(());
                }
                self.place.quick.lock().remove(&key);
            }
            let (sql, values, room, write) =
                (job.sql.to_owned(), job.values.to_vec(), rows.room, job.write);
            let work = move |handle: &Handle| {
                let started = Instant::now();
                let run = if write { run::write } else { run::read };
                Ok((run(handle, &sql, &values, room)?, started.elapsed()))
            };
            let took;
            (*rows, took) = self.on_thread(write, Instant::now() + job.backstop(), work).await?;
            if !write && took < BRIEF / 2 && job.sql.len() <= SHORT_STATEMENT {
                let mut quick = self.place.quick.lock();
                if quick.len() >= REMEMBERED {
                    quick.clear();
                }
                quick.insert(key);
            }
            Ok(())
        })
    }

    fn end(&mut self, commit: bool) -> BoxFuture<'_, Result<(), Fault>> {
        Box::pin(
            self.on_thread(true, self.watch.deadline(), move |handle| run::end(handle, commit)),
        )
    }

    fn is_clean(&self) -> bool {
        self.handles
            .as_ref()
            .is_some_and(|it| it.writer.as_ref().is_none_or(|it| it.database.is_autocommit()))
    }

    fn is_embedded(&self) -> bool {
        true
    }

    fn stop(self: Box<Self>) -> BoxFuture<'static, ()> {
        self.watch.stop();
        let Self { handles, thread, .. } = *self;
        Box::pin(async move {
            let _ = thread.unwrap_or_else(|| tokio::task::spawn_blocking(|| drop(handles))).await;
        })
    }
}
