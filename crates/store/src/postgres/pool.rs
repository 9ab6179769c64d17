//! The connections that statements run on, and the rules for when one has gone stale.
//!
//! Statements are unnamed and set nothing in the session, so a pooler may move them between server
//! connections. The driver also keeps the parameters of such statements out of its log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};
use toolweir_connect::postgres::Connector;

use super::PATIENCE;
use super::connect::{Connection, connect};
use super::failure::{Failure, within};

/// A connection that was alive this recently has not been through a restart.
const FRESH: Duration = Duration::from_millis(20);
/// A connection that was alive this recently has not been forgotten by a firewall.
const RECENT: Duration = Duration::from_secs(1);
/// How long an idle connection gets to show that it is alive.
const PING: Duration = Duration::from_secs(1);

type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

/// It has no limit of its own: each queue's lanes, and the sweeper, use one connection apiece.
pub(super) struct Pool {
    pub connector: Connector,
    /// Each with a time at which it was known to be alive, the latest last.
    idle: Mutex<Vec<(Connection, Instant)>>,
}

impl Pool {
    pub fn new(connector: Connector) -> Self {
        Self { connector, idle: Mutex::default() }
    }

    /// Runs a statement that is harmless to repeat, and repeats it if its connection breaks.
    pub async fn read(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, Failure> {
        within(PATIENCE, async {
            match self.run(self.take(RECENT).await?, sql, parameters).await {
                Err(Failure::Lost(_)) => self.run(self.connect().await?, sql, parameters).await,
                result => result,
            }
        })
        .await
    }

    /// Calls a procedure at most once. A connection that broke while idle looks just like one that
    /// broke after the call arrived, so any that may have is tested first.
    pub async fn call(&self, sql: &str, parameters: Parameters<'_>) -> Result<Row, Failure> {
        let call = async { self.run(self.take(FRESH).await?, sql, parameters).await };
        let row = within(PATIENCE, call).await?.pop();
        row.ok_or_else(|| Failure::Other("a procedure gave no result".into()))
    }

    async fn take(&self, trusted_for: Duration) -> Result<Connection, Failure> {
        let idle = self.idle.lock().pop();
        if let Some((connection, alive_at)) = idle {
            let is_trusted = alive_at.elapsed() < trusted_for && !connection.client.is_closed();
            if is_trusted || connection.ping(PING).await.is_ok() {
                return Ok(connection);
            }
            // The others have been idle for longer still.
            self.idle.lock().clear();
        }
        self.connect().await
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        connect(&self.connector, |_| ()).await
    }

    /// A connection that fails, or is abandoned, is closed, so that the next one starts afresh.
    async fn run(
        &self,
        connection: Connection,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, Failure> {
        // The answer may be read long after it came, so its own time would prove nothing.
        let asked = Instant::now();
        let rows = connection.client.query_typed(sql, parameters).await?;
        self.idle.lock().push((connection, asked));
        Ok(rows)
    }
}
