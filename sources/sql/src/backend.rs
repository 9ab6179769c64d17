//! Running a statement for a caller: the one road to a database.

use std::sync::Arc;
use std::time::{Duration, Instant};

use toolweir::ToolError;

use crate::binding::Bound;
use crate::dialect::Dialect;
use crate::driver::{Fault, Job};
use crate::lexer;
use crate::param::Param;
use crate::places::{Places, no_tenant};
use crate::pool::{Lease, Pool};
use crate::rows::{Room, Rows};
use crate::visit::Visit;

/// Bytes of a database's message, which can quote a value of any size.
const LONGEST_MESSAGE: usize = 2000;

pub(crate) struct Backend {
    pub name: String,
    pub places: Places,
    pub max_rows: usize,
    pub is_per_tenant: bool,
    pub has_tenant_setting: bool,
}

/// Who wrote a statement, which decides who may run it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    Caller,
    Owner { suits_tenants: bool },
}

impl Backend {
    pub fn dialect(&self) -> Dialect {
        self.places.dialect
    }

    /// The room on one page of a tool's result.
    pub fn room(&self, visit: &Visit) -> Room {
        Room { rows: self.max_rows, page: visit.page, result: visit.result }
    }

    pub async fn read(
        &self,
        visit: &Visit,
        author: Author,
        sql: &str,
        values: &[Param],
        room: Room,
    ) -> Result<Rows, ToolError> {
        let read = async {
            let pool = self.pool(visit, author)?;
            Ok(start(&pool, author, job(visit, sql, values, false), room).await?.1)
        };
        read.await.map_err(|fault| self.error(fault, sql))
    }

    /// What the database says of a caller's statement that is not to be run, if it is malformed.
    pub async fn complaint(&self, visit: &Visit, sql: &str) -> Option<String> {
        let pool = self.pool(visit, Author::Caller).ok()?;
        let mut lease = lease(&pool, Author::Caller, false).await.ok()?;
        match lease.prepare(sql, false).await {
            Err(fault @ Fault::Sql(..)) => {
                Some(self.explain(fault, sql)).filter(|it| it.contains("syntax"))
            }
            _ => None,
        }
    }

    /// Runs a declared write in a transaction.
    pub async fn write(
        &self,
        visit: &Visit,
        bound: &Bound,
        values: &[Param],
        max_affected: Option<u64>,
    ) -> Result<Rows, ToolError> {
        let (author, sql) = (bound.author(), &*bound.statement.text);
        let pool = self.pool(visit, author).map_err(|fault| self.error(fault, sql))?;
        let job = job(visit, sql, values, true);
        let write = async {
            // Stopping before the deadline leaves time to say that nothing was committed.
            let time = job.deadline.saturating_duration_since(Instant::now());
            let time = time - (time / 10).min(Duration::from_millis(250));
            let (mut lease, rows) = tokio::select! {
                biased;
                () = visit.cancellation.cancelled() => Err(self.stopped("as its call was cancelled")),
                started = start(&pool, author, job, self.room(visit)) => started,
                () = tokio::time::sleep(time) => Err(self.stopped("at its time limit")),
            }?;
            let affected = rows.affected.unwrap_or_default();
            let exceeded = max_affected.filter(|most| affected > *most);
            lease.end(exceeded.is_none()).await?;
            exceeded.map_or(Ok(rows), |most| {
                Err(Fault::Refused(format!("That would affect {affected} rows, over the limit of {most}, so nothing was changed.")))
            })
        };
        write.await.map_err(|fault| match fault {
            Fault::Sql(..) | Fault::Refused(_) if bound.statement.may_commit => {
                ToolError::new(self.explain(fault, sql))
            }
            fault => self.error(fault, sql),
        })
    }

    fn stopped(&self, when: &str) -> Fault {
        let message = format!("The statement was stopped {when}.");
        match self.dialect() {
            // Some of its tables cannot roll back, and only the connection could have told.
            Dialect::Mysql => Fault::Uncertain(message),
            Dialect::Sqlite | Dialect::Postgres => {
                Fault::Refused(message + " Nothing was changed.")
            }
        }
    }

    /// A server that expects tenants refuses at its start what this refuses at a call.
    fn pool(&self, visit: &Visit, author: Author) -> Result<Arc<Pool>, Fault> {
        let suits_tenants = self.is_per_tenant || author == Author::Owner { suits_tenants: true };
        match visit.caller.tenant() {
            Some(_) if !suits_tenants => Err(Fault::Refused(
                "This does not keep tenants apart, so it is not served to them.".into(),
            )),
            None if self.has_tenant_setting => Err(no_tenant()),
            tenant => self.places.pool(tenant),
        }
    }

    pub fn explain(&self, fault: Fault, sql: &str) -> String {
        let name = &self.name;
        match fault {
            Fault::Sql(mut message, offset) => {
                if message.len() > LONGEST_MESSAGE {
                    message.replace_range(message.floor_char_boundary(LONGEST_MESSAGE).., "…");
                }
                let (first, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
                let position = offset.map(|it| format!(", {}", lexer::position(sql, it)));
                format!("{first}{}{rest}", position.unwrap_or_default())
            }
            Fault::Refused(message) | Fault::Uncertain(message) => message,
            Fault::Down(cause) => format!("The database of {name} is unavailable: {cause}"),
            Fault::Lost(cause) => {
                format!("The connection to the database of {name} was lost: {cause}")
            }
        }
    }

    fn error(&self, fault: Fault, sql: &str) -> ToolError {
        match fault {
            Fault::Sql(..) | Fault::Refused(_) => {
                ToolError::new(self.explain(fault, sql)).without_effect()
            }
            Fault::Down(_) | Fault::Lost(_) => {
                ToolError::unavailable(self.explain(fault, sql)).without_effect()
            }
            Fault::Uncertain(message) => ToolError::unavailable(message),
        }
    }
}

fn job<'a>(visit: &'a Visit, sql: &'a str, values: &'a [Param], write: bool) -> Job<'a> {
    Job {
        sql,
        values,
        write,
        tenant: visit.caller.tenant(),
        deadline: visit.cancellation.deadline(),
    }
}

async fn lease(pool: &Arc<Pool>, author: Author, must_be_new: bool) -> Result<Lease<'_>, Fault> {
    let mut lease = pool.lease(must_be_new).await?;
    let Some(objection) = lease.objection().filter(|_| author == Author::Caller) else {
        return Ok(lease);
    };
    let refusal = Fault::Refused(objection.into());
    // The next call looks at the role afresh.
    lease.expire();
    Err(refusal)
}

/// An idle connection may have died unseen. Nothing is committed here, so one more try is safe.
async fn start<'a>(
    pool: &'a Arc<Pool>,
    author: Author,
    job: Job<'_>,
    room: Room,
) -> Result<(Lease<'a>, Rows), Fault> {
    let mut must_be_new = false;
    loop {
        let (mut lease, mut rows) = (lease(pool, author, must_be_new).await?, Rows::new(room));
        match lease.run(job, &mut rows).await {
            Ok(()) => return Ok((lease, rows)),
            Err(Fault::Lost(_)) if !lease.is_new => must_be_new = true,
            Err(fault) => return Err(fault),
        }
    }
}
