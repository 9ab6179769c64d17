//! Opening a database so that its statements can reach nothing else.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode, InterruptHandle, OpenFlags};
use toolweir::store::SqliteStore;

use super::run::{Failure, fault};
use crate::driver::{Demands, Fault};

const OWN_FILE: &str = "that file is the server's own, and cannot be served";

pub(super) const CONFINED: &str = "if its folder or its mode has changed since the server started, restart that, or set `server.confine = false`";

/// Bytes in one value, stored or computed.
const LONGEST_VALUE: i32 = 64 << 20;

/// The same for a statement that runs in place, where one step must not take long.
const SHORT_VALUE: i32 = 4 << 10;

/// All that SQLite may allocate in this process, as one statement can hold thousands of values.
const HEAP: i64 = 1 << 30;

/// Steps between two looks at the clock.
const STEPS: i32 = 250;

/// These only describe, whatever their argument.
const DESCRIBING_PRAGMAS: &[&str] = &[
    "foreign_key_check",
    "foreign_key_list",
    "index_info",
    "index_list",
    "index_xinfo",
    "integrity_check",
    "quick_check",
    "table_info",
    "table_list",
    "table_xinfo",
];

/// These only read, as long as they have no argument.
const READABLE_PRAGMAS: &[&str] = &[
    "application_id",
    "collation_list",
    "compile_options",
    "data_version",
    "encoding",
    "foreign_keys",
    "freelist_count",
    "function_list",
    "module_list",
    "page_count",
    "page_size",
    "query_only",
    "schema_version",
    "user_version",
];

/// When a session's statement must stop.
pub(super) struct Watch {
    deadline: Mutex<Instant>,
    interrupters: Mutex<Vec<InterruptHandle>>,
}

impl Default for Watch {
    fn default() -> Self {
        Self { deadline: Mutex::new(Instant::now()), interrupters: Mutex::default() }
    }
}

impl Watch {
    pub fn allow_until(&self, deadline: Instant) {
        *self.deadline.lock() = deadline;
    }

    pub fn deadline(&self) -> Instant {
        *self.deadline.lock()
    }

    fn is_over(&self) -> bool {
        Instant::now() >= self.deadline()
    }

    /// The deadline stops a statement that has yet to start, and the interrupt one in a long step.
    pub fn stop(&self) {
        self.allow_until(Instant::now());
        self.interrupters.lock().iter().for_each(InterruptHandle::interrupt);
    }
}

pub(super) struct Handle {
    pub database: Connection,
    pub can_write: bool,
    watch: Arc<Watch>,
}

impl Handle {
    /// A file that is missing is never created.
    pub fn open(
        path: &Path,
        can_write: bool,
        demands: &Demands,
        watch: Arc<Watch>,
    ) -> Result<Self, Fault> {
        // A tenant is not told where files are kept.
        let shown =
            if demands.is_per_tenant { "its file".into() } else { path.display().to_string() };
        let down = |cause: String| Fault::Down(format!("{shown}: {cause}"));
        if !path.metadata().map_err(|it| down(it.to_string()))?.is_file() {
            return Err(down("it is not a file".into()));
        }
        refuse_own(path, &demands.protected).map_err(Fault::Down)?;
        let access = if can_write {
            OpenFlags::SQLITE_OPEN_READ_WRITE
        } else {
            OpenFlags::SQLITE_OPEN_READ_ONLY
        };
        let database = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX);
        let mut handle = Self {
            database: database.map_err(|_| down(format!("it cannot be opened; {CONFINED}")))?,
            can_write,
            watch,
        };
        handle.confine(demands.free_form).map_err(|it| down(it.to_string()))?;
        let id = handle.patiently(|| {
            Ok(handle.database.pragma_query_value(None, "application_id", |row| row.get(0))?)
        });
        match id {
            Ok(SqliteStore::APPLICATION_ID) => Err(Fault::Down(OWN_FILE.into())),
            Ok(_) => Ok(handle),
            Err(Fault::Sql(cause, _)) => Err(down(cause)),
            Err(other) => Err(other),
        }
    }

    fn confine(&mut self, free_form: bool) -> rusqlite::Result<()> {
        let (database, watch, can_write) =
            (&mut self.database, Arc::clone(&self.watch), self.can_write);
        // SQLite's own waiting cannot be interrupted.
        database.busy_timeout(Duration::ZERO)?;
        database.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        database.set_limit(Limit::SQLITE_LIMIT_LENGTH, LONGEST_VALUE)?;
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        // Otherwise a misspelled "name" is taken for a string.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        database.pragma_update(None, "query_only", !can_write)?;
        if free_form {
            database.pragma_update(None, "hard_heap_limit", HEAP)?;
        }
        super::maths::register(database)?;
        watch.interrupters.lock().push(database.get_interrupt_handle());
        database.progress_handler(STEPS, Some(move || watch.is_over()))?;
        database.authorizer(Some(move |it: AuthContext<'_>| {
            match is_allowed(it.action, can_write) {
                true => Authorization::Allow,
                false => Authorization::Deny,
            }
        }))
    }

    /// Repeats `work` while another process has the database locked, and there is time.
    pub fn patiently<T>(&self, mut work: impl FnMut() -> Result<T, Failure>) -> Result<T, Fault> {
        let mut pause = Duration::from_micros(250);
        loop {
            match work() {
                Err(Failure::Sqlite(error))
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && !self.watch.is_over() =>
                {
                    std::thread::sleep(pause);
                    pause = (pause * 2).min(Duration::from_millis(20));
                }
                result => return result.map_err(|it| fault(it, self.can_write)),
            }
        }
    }

    pub fn with_short_values<T>(
        &self,
        work: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.database.set_limit(Limit::SQLITE_LIMIT_LENGTH, SHORT_VALUE)?;
        let result = work();
        self.database.set_limit(Limit::SQLITE_LIMIT_LENGTH, LONGEST_VALUE)?;
        result
    }
}

fn is_allowed(action: AuthAction<'_>, can_write: bool) -> bool {
    let is_among =
        |names: &[&str], name: &str| names.iter().any(|it| it.eq_ignore_ascii_case(name));
    match action {
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Recursive => true,
        // Virtual tables prepare these even to be read. A reader's file and flags refuse them.
        AuthAction::Insert { .. } | AuthAction::Update { .. } | AuthAction::Delete { .. } => true,
        AuthAction::Function { function_name } => {
            !is_among(&["load_extension", "fts3_tokenizer"], function_name)
        }
        AuthAction::Pragma { pragma_name, pragma_value } => {
            is_among(DESCRIBING_PRAGMAS, pragma_name)
                || pragma_value.is_none() && is_among(READABLE_PRAGMAS, pragma_name)
        }
        AuthAction::Transaction { .. } => can_write,
        _ => false,
    }
}

/// A store is also known by its contents, under any name. This covers one that is still empty.
pub(super) fn refuse_own(path: &Path, own: &[PathBuf]) -> Result<(), String> {
    let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let path = real(path);
    if own.iter().any(|it| real(it) == path) { Err(OWN_FILE.into()) } else { Ok(()) }
}

/// Whether a SQLite file is there, and is not in WAL mode, in which even reading makes files beside it.
///
/// This must not be asked while it is open, as
/// closing any descriptor of a file drops the process's locks on it.
pub fn has_rollback_journal(path: &Path) -> bool {
    const READ_VERSION: usize = 19;
    let mut header = [0; READ_VERSION + 1];
    path.is_file()
        && std::fs::File::open(path).and_then(|mut it| it.read_exact(&mut header)).is_ok()
        && header[READ_VERSION] == 1
}

/// Has SQLite keep the files that large sorts need in `folder`. It holds for the whole process, so
/// call it before any database is open.
pub fn keep_temporary_files_in(folder: &Path) -> Result<(), String> {
    let folder = folder.to_str().ok_or("its name is not UTF-8")?;
    let set = |it: Connection| it.pragma_update(None, "temp_store_directory", folder);
    Connection::open_in_memory().and_then(set).map_err(|error| error.to_string())
}

#[cfg(unix)]
pub(super) fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|it| (it.dev(), it.ino()))
}

/// A file that is open cannot be replaced there.
#[cfg(not(unix))]
pub(super) fn identity(_: &Path) -> Option<(u64, u64)> {
    None
}
