//! What the source needs of each kind of database.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;

use crate::param::Param;
use crate::rows::Rows;

/// How long a database gets to accept a connection, or to stop a statement.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

/// How long the rest of a result may take once the page is full. After that, it is cheaper to stop
/// the statement and connect again.
pub(crate) const DRAIN: Duration = Duration::from_millis(50);

/// What every connection of a source must be fit for.
#[derive(Clone)]
pub(crate) struct Demands {
    pub free_form: bool,
    pub writes: bool,
    pub is_per_tenant: bool,
    pub tenant_setting: Option<String>,
    pub folder: PathBuf,
    pub ca_file: Option<PathBuf>,
    pub protected: Vec<PathBuf>,
    pub stays: bool,
}

/// One statement to run.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub sql: &'a str,
    pub values: &'a [Param],
    pub write: bool,
    pub tenant: Option<&'a str>,
    pub deadline: Instant,
}

impl Job<'_> {
    /// The time limit to give the database, for when this process cannot stop the statement. It
    /// is the later one, since MySQL's can pass a statement that it cut short for a success.
    pub fn backstop(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now()) + Duration::from_secs(1)
    }
}

/// Why a statement gave no result. Only [`Self::Uncertain`] can have changed anything.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The database's message, and the byte of the statement that it points to.
    Sql(String, Option<usize>),
    /// In the source's own words, for the caller.
    Refused(String),
    /// No connection could be made.
    Down(String),
    /// The connection broke.
    Lost(String),
    Uncertain(String),
}

impl Fault {
    pub fn of_params(needed: usize, given: usize) -> Self {
        Self::Refused(format!("The statement has {needed} parameters, but params has {given}."))
    }

    /// Its text alone, to put in another.
    pub fn cause(self) -> String {
        let (Self::Sql(text, _)
        | Self::Refused(text)
        | Self::Down(text)
        | Self::Lost(text)
        | Self::Uncertain(text)) = self;
        text
    }

    /// The same failure, of a commit: if the connection broke, it may have been made.
    pub fn of_commit(self) -> Self {
        match self {
            Self::Lost(cause) => {
                Self::Uncertain(format!("The connection was lost during the commit: {cause}."))
            }
            other => other,
        }
    }
}

/// What a database needs of the machine, for a server that confines itself.
#[derive(Debug, Clone)]
pub enum Need {
    /// A SQLite file, in whose path `{tenant}` may stand.
    File {
        /// Where it is.
        path: PathBuf,
        /// Whether any declared tool changes it.
        writes: bool,
    },
    /// The network.
    Server {
        /// The certificates and keys that are read for a connection.
        tls_files: Vec<PathBuf>,
    },
}

/// One database, which it does not touch until it is asked to connect.
pub(crate) trait Driver: Send + Sync {
    /// Where it is and as whom it is used, without any password.
    fn address(&self) -> String;

    fn need(&self) -> Need;

    fn catalog(&self) -> &'static Catalog;

    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, Fault>>;
}

pub(crate) trait Connection: Send {
    /// Why its role must not run free-form SQL, and what to do about that.
    fn objection(&self) -> Option<&str> {
        None
    }

    /// Has the database check a statement. Nothing is run.
    fn prepare<'a>(&'a mut self, sql: &'a str, write: bool) -> BoxFuture<'a, Result<(), Fault>>;

    /// Runs a statement in a transaction. Only that of a write which succeeded is left open.
    fn run<'a>(&'a mut self, job: Job<'a>, rows: &'a mut Rows) -> BoxFuture<'a, Result<(), Fault>>;

    /// Commits a write, or rolls it back.
    fn end(&mut self, commit: bool) -> BoxFuture<'_, Result<(), Fault>>;

    /// Whether it is sound, and nothing of a call is left on it.
    fn is_clean(&self) -> bool;

    /// Whether its statements take this process's own threads, so that it cannot be given up on.
    fn is_embedded(&self) -> bool {
        false
    }

    /// Stops whatever it is doing inside the database, and closes it.
    fn stop(self: Box<Self>) -> BoxFuture<'static, ()>;
}

/// The queries that describe a database. Every value in their rows is text or null.
pub(crate) struct Catalog {
    /// Each table's schema, name and kind, which is null for an ordinary table.
    pub tables: &'static str,
    /// The schema, table and name of each column, in order, where `:search` is in `schema.table`.
    pub column_names: &'static str,
    /// For `:schema` and `:table`: each column's name, type, `not null`, default and comment.
    pub columns: &'static str,
    /// For the same: the name of a part of the description, and a line of it.
    pub facts: &'static str,
}
