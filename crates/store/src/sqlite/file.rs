//! Opening the store's file: its permissions, its settings and its format.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use toolweir_core::private;

pub(super) type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// "weir", so that someone else's database is never taken for a store.
pub(super) const APPLICATION_ID: i32 = 0x7765_6972;

/// How long to wait for another process's transaction.
const PATIENCE: Duration = Duration::from_secs(10);

/// Step `n` takes a store from format `n` to format `n + 1`. A released step never changes.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE records (
        key     BLOB NOT NULL PRIMARY KEY,
        version INTEGER NOT NULL,
        expires INTEGER,
        value   BLOB NOT NULL
    ) STRICT;
    CREATE INDEX records_by_expiry ON records (expires) WHERE expires IS NOT NULL;
    -- The latest writes. A write's place here is its record's version.
    CREATE TABLE log (
        version INTEGER PRIMARY KEY,
        key     BLOB NOT NULL,
        deleted INTEGER NOT NULL
    ) STRICT;
"];

pub(super) fn open(path: &Path) -> Result<Connection> {
    create_private(path)?;
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // An absolute path cannot be mistaken for `:memory:` or a `file:` URI.
    let mut connection = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    connection.busy_timeout(PATIENCE)?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    // On macOS only this makes a sync reach the disk.
    connection.pragma_update(None, "fullfsync", true)?;
    // A confined server has no temporary folder.
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    connection.pragma_update(None, "journal_size_limit", 64 << 20)?;
    if format(&connection)? < MIGRATIONS.len() {
        use_wal(&connection)?;
        migrate(&mut connection)?;
    }
    Ok(connection)
}

/// SQLite gives its journal the permissions of the database, so that must be private from the start.
fn create_private(path: &Path) -> std::io::Result<()> {
    // Closing any descriptor of a file drops the process's locks on it, so no other thread may
    // get as far as locking the file before ours is closed.
    static CREATING: Mutex<()> = Mutex::new(());
    let _creating = CREATING.lock();
    private::create_folder_of(path)?;
    match private::file(OpenOptions::new().write(true).create_new(true)).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// The store's format version, which is 0 for an empty file.
fn format(connection: &Connection) -> Result<usize> {
    let (application, version, objects): (i32, u32, u32) = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    let known = MIGRATIONS.len();
    match (application, version as usize) {
        (0, 0) if objects == 0 => Ok(0),
        (APPLICATION_ID, version) if version <= known => Ok(version),
        (APPLICATION_ID, version) => Err(format!(
            "it has format {version}, from a newer toolweir; this one reads up to {known}"
        )
        .into()),
        _ => Err("it is a database, but not a toolweir store".into()),
    }
}

/// Changing the journal mode does not wait for other processes by itself.
fn use_wal(connection: &Connection) -> rusqlite::Result<()> {
    let started = Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && started.elapsed() < PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return result,
        }
    }
}

fn migrate(connection: &mut Connection) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have done it while this one waited for the lock.
    for step in &MIGRATIONS[format(&transaction)?..] {
        transaction.execute_batch(step)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}
