//! MySQL and MariaDB.

mod account;
mod catalog;
mod text;
mod traces;
mod url;
mod values;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Error, Params};
use tokio::time::timeout;
use traces::Traces;
use url::Url;

use crate::driver::{Catalog, Connection, DRAIN, Demands, Driver, Fault, Job, Need};
use crate::rows::Rows;

/// Tells one server from another behind the same address.
const SERVER: &str = "SELECT version(), concat(@@hostname, ':', @@port)";

/// The errors by which a server says that it is closing the connection.
const CLOSING: [u16; 4] = [1053, 1153, 1927, 4031];

const OFFSET: &str = "The database ignores the offset of a time. Give it in UTC, without one.";

pub(crate) struct Mysql {
    url: Arc<Url>,
    demands: Demands,
}

struct Session {
    url: Arc<Url>,
    connection: Conn,
    server: (String, String),
    objection: Option<String>,
    traces: Traces,
    /// How it is set up, if it has been since it was last reset.
    opened: Option<String>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Clean,
    InUse,
    Broken,
}

impl Mysql {
    /// `rest` is what follows the URL's `://`.
    pub fn new(rest: &str, demands: &Demands) -> Result<Self, String> {
        Ok(Self {
            url: Arc::new(Url::parse(rest, demands.ca_file.clone())?),
            demands: demands.clone(),
        })
    }
}

impl Driver for Mysql {
    fn address(&self) -> String {
        self.url.to_string()
    }

    fn need(&self) -> Need {
        Need::Server { tls_files: self.url.tls_files.clone() }
    }

    fn catalog(&self) -> &'static Catalog {
        &catalog::CATALOG
    }

    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, Fault>> {
        let connect = async {
            let mut connection = self.url.connect().await?;
            let server = connection.query_first(SERVER).await?.unwrap_or_default();
            let objection = match self.demands.free_form {
                true => account::objection(&mut connection, self.demands.is_per_tenant).await?,
                false => None,
            };
            let traces = Traces::load(&mut connection).await?;
            Ok(Session {
                traces,
                opened: None,
                url: Arc::clone(&self.url),
                connection,
                server,
                objection,
                state: State::Clean,
            })
        };
        Box::pin(async {
            match timeout(self.url.patience, connect).await {
                Ok(Ok(session)) => Ok(Box::new(session) as _),
                Ok(Err(error)) => Err(Fault::Down(fault(error).cause())),
                Err(_) => Err(Fault::Down(format!("no answer within {:?}", self.url.patience))),
            }
        })
    }
}

fn fault(error: Error) -> Fault {
    match error {
        Error::Server(it) if CLOSING.contains(&it.code) => Fault::Lost(it.message),
        Error::Server(it) if it.code == 1792 => {
            Fault::Refused(format!("This is read-only: {} (error {})", it.message, it.code))
        }
        Error::Server(it) => Fault::Sql(format!("{} (error {})", it.message, it.code), None),
        Error::Driver(DriverError::StmtParamsMismatch { required, supplied }) => {
            Fault::of_params(required.into(), supplied)
        }
        Error::Driver(
            it @ (DriverError::Params(_)
            | DriverError::MixedParams
            | DriverError::StmtParamsNumberExceedsLimit { .. }),
        ) => Fault::Refused(format!("Write each parameter as ?. {it}")),
        other => {
            let causes =
                std::iter::successors(Some(&other as &dyn std::error::Error), |it| it.source());
            Fault::Lost(causes.last().map(ToString::to_string).unwrap_or_default())
        }
    }
}

/// The driver says so in words alone.
fn is_too_large(error: &Error) -> bool {
    matches!(error, Error::Io(_)) && error.to_string().contains("max_allowed_packet")
}

impl Session {
    fn is_mariadb(&self) -> bool {
        self.server.0.contains("MariaDB")
    }

    /// A read-only transaction would not do, as a statement that commits it would be free to write.
    fn opening(&self, job: Job<'_>, rows: &Rows) -> String {
        let seconds = job.backstop().as_secs() + 1;
        let time = match self.is_mariadb() {
            true => format!("max_statement_time = {seconds}"),
            false => format!("max_execution_time = {}", (seconds * 1000).min(u32::MAX.into())),
        };
        let common = format!("SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, {time}");
        match job.write {
            true => common + "; START TRANSACTION",
            false => format!(
                "{common}, sql_select_limit = {}; SET SESSION TRANSACTION READ ONLY",
                rows.room.rows + 1
            ),
        }
    }

    async fn open(&mut self, opening: String, is_traceless: bool) -> Result<(), Error> {
        if is_traceless && self.opened.as_ref() == Some(&opening) {
            return Ok(());
        }
        if self.opened.take().is_some() {
            self.connection.reset().await?;
        }
        self.connection.query_drop(&opening).await?;
        self.opened = Some(opening);
        Ok(())
    }

    fn noted(&mut self, error: Error) -> Fault {
        let fault = fault(error);
        if matches!(fault, Fault::Lost(_)) {
            self.state = State::Broken;
        }
        fault
    }

    /// Rolls back, and clears variables, locks, settings and statements.
    async fn reset(&mut self) {
        if self.state == State::InUse && matches!(self.connection.reset().await, Ok(true)) {
            (self.state, self.opened) = (State::Clean, None);
        }
    }

    /// Says whether the whole result was read.
    async fn stream(
        &mut self,
        job: Job<'_>,
        rows: &mut Rows,
    ) -> Result<Result<bool, Fault>, Error> {
        let params = Params::from(Vec::from_iter(job.values.iter().map(values::bound)));
        let sql = text::for_driver(job.sql, job.values);
        let is_mariadb = self.is_mariadb();
        let mut result = self.connection.exec_iter(&*sql, params).await?;
        let columns = result.columns().unwrap_or_default();
        rows.set_columns(columns.iter().map(values::column).collect());
        let columns = Vec::from_iter(columns.iter().map(|it| (it, values::type_name(it))));
        let has_unmarked_bits = !is_mariadb && columns.iter().any(|(_, kind)| *kind == "bit");
        let mut returned = 0;
        while (job.write || !rows.truncated)
            && let Some(row) = result.next().await?
        {
            let cells = (0..row.len()).filter_map(|at| row.as_ref(at)).zip(&columns);
            if has_unmarked_bits
                && let Some((_, (column, _))) = cells.clone().find(|(value, (column, kind))| {
                    *kind == "bit" && values::is_ambiguous(value, column)
                })
            {
                let name = column.name_str();
                return Ok(Err(Fault::Refused(format!(
                    "MySQL does not say how it sent the bits of {name}. Add `+ 0` to that expression."
                ))));
            }
            if let Err(fault) = rows.push(
                cells,
                |(value, _)| values::size(value),
                |out, (value, (column, kind))| values::write(out, value, column, kind),
            ) {
                return Ok(Err(fault));
            }
            returned += 1;
        }
        if !job.write {
            return Ok(Ok(matches!(timeout(DRAIN, result.drop_result()).await, Ok(Ok(())))));
        }
        result.drop_result().await?;
        rows.affected =
            Some(if columns.is_empty() { self.connection.affected_rows() } else { returned });
        rows.last_insert_id = self.connection.last_insert_id().filter(|id| *id > 0);
        Ok(Ok(true))
    }

    async fn execute(&mut self, job: Job<'_>, rows: &mut Rows) -> Result<(), Fault> {
        self.state = State::InUse;
        let opening = self.opening(job, rows);
        let is_traceless = !job.write && self.traces.are_absent_from(job.sql);
        self.open(opening, is_traceless).await.map_err(|it| self.noted(it))?;
        let (result, is_read_whole) = match self.stream(job, rows).await {
            Ok(Ok(is_read_whole))
                if self.connection.get_warnings() > 0
                    && job.values.iter().any(text::has_offset) =>
            {
                (Err(Fault::Refused(OFFSET.into())), is_read_whole)
            }
            Ok(Ok(is_read_whole)) => (Ok(()), is_read_whole),
            Ok(Err(fault)) => (Err(fault), false),
            Err(error) if is_too_large(&error) && !job.write => (rows.leave_out(), false),
            Err(error) => (Err(self.noted(error)), true),
        };
        match result {
            Ok(()) if job.write => Ok(()),
            Err(fault) if job.write => match self.finish(false).await {
                Ok(()) => Err(fault),
                Err(doubt) => Err(Fault::Uncertain(format!(
                    "{}. {}",
                    fault.cause().trim_end_matches('.'),
                    doubt.cause()
                ))),
            },
            Ok(()) if is_read_whole && is_traceless => {
                self.state = State::Clean;
                Ok(())
            }
            result if is_read_whole => {
                self.reset().await;
                result
            }
            result => result,
        }
    }

    async fn finish(&mut self, commit: bool) -> Result<(), Fault> {
        let ended = self.connection.query_drop(if commit { "COMMIT" } else { "ROLLBACK" }).await;
        let ended = ended.map_err(|it| self.noted(it));
        // The only warning of a rollback is that a table has no transactions.
        let is_undone = ended.is_ok() && self.connection.get_warnings() == 0;
        self.reset().await;
        match commit {
            true => ended.map_err(Fault::of_commit),
            false if is_undone => Ok(()),
            false => Err(Fault::Uncertain(
                "The change had to be rolled back, and may not have been.".into(),
            )),
        }
    }

    async fn kill(&self) -> Result<(), Error> {
        let mut other = self.url.connect().await?;
        // On another server, the number would be that of someone else's connection.
        if other.query_first(SERVER).await?.as_ref() == Some(&self.server) {
            // It fails if the connection has ended by itself.
            let _ = other.query_drop(format!("KILL CONNECTION {}", self.connection.id())).await;
        }
        other.disconnect().await
    }
}

impl Connection for Session {
    fn objection(&self) -> Option<&str> {
        self.objection.as_deref()
    }

    fn prepare<'a>(&'a mut self, sql: &'a str, _write: bool) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(async move {
            self.state = State::InUse;
            let prepared = self
                .connection
                .prep(&*text::for_driver(sql, &[]))
                .await
                .map(drop)
                .map_err(|it| self.noted(it));
            self.reset().await;
            prepared
        })
    }

    fn run<'a>(&'a mut self, job: Job<'a>, rows: &'a mut Rows) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(self.execute(job, rows))
    }

    fn end(&mut self, commit: bool) -> BoxFuture<'_, Result<(), Fault>> {
        Box::pin(self.finish(commit))
    }

    fn is_clean(&self) -> bool {
        self.state == State::Clean
    }

    fn stop(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            if self.state == State::InUse
                && let Err(error) = self.kill().await
            {
                tracing::warn!("cannot stop a statement: {}", fault(error).cause());
            }
        })
    }
}
