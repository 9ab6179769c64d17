//! One connection, and the flights that make up a call.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_postgres::types::Type;

use super::Place;
use super::handshake::{Canceller, Stream};
use super::role::Standing;
use super::types::{self, Form};
use super::wire::{Body, Wire, tag};
use crate::driver::{Connection, DRAIN, Fault, Job};
use crate::param::Param;
use crate::rows::{Column, Rows};

/// Bytes in any message but a row.
const LONGEST_MESSAGE: usize = 1 << 20;

/// What the lexer and the reading of values count on: each setting's name, how its value may
/// start, and what to set where it does not.
const SETTINGS: [(&str, &[&str], &str); 5] = [
    ("client_encoding", &["UTF8"], "SET LOCAL client_encoding = 'UTF8'"),
    ("standard_conforming_strings", &["on"], "SET LOCAL standard_conforming_strings = on"),
    ("DateStyle", &["ISO"], "SET LOCAL DateStyle = ISO"),
    ("bytea_output", &["hex"], "SET LOCAL bytea_output = hex"),
    ("extra_float_digits", &["1", "2", "3"], "SET LOCAL extra_float_digits = 3"),
];

pub(super) struct Session {
    pub standing: Standing,
    place: Arc<Place>,
    wire: Wire,
    canceller: Canceller,
    /// What each transaction must set. Behind a pooler, nothing can be set for longer.
    corrections: BTreeSet<String>,
    /// The role's own `statement_timeout` in milliseconds, which is never raised.
    longest_statement: u128,
    /// The types that are not built in.
    forms: HashMap<u32, Form>,
    is_in_transaction: bool,
}

/// A statement's result while it arrives.
#[derive(Default)]
struct Arriving {
    columns: Vec<(String, u32)>,
    /// Absent until each column's type is known.
    forms: Option<Vec<Form>>,
    /// The rows that came before that, and their bytes.
    held: Vec<Vec<u8>>,
    held_bytes: usize,
    has_more: bool,
}

fn correct(corrections: &mut BTreeSet<String>, name: &str, value: &str) {
    let wrong = SETTINGS
        .iter()
        .filter(|(it, fine, _)| *it == name && !fine.iter().any(|it| value.starts_with(it)));
    corrections.extend(wrong.map(|(.., correction)| correction.to_string()));
}

fn too_long() -> Fault {
    Fault::Refused(format!("The database's message is over the limit of {LONGEST_MESSAGE} bytes."))
}

impl Session {
    pub async fn start(
        place: Arc<Place>,
        stream: Stream,
        canceller: Canceller,
    ) -> Result<Self, Fault> {
        let (standing, corrections, forms, is_in_transaction) = Default::default();
        let (wire, longest_statement) = (Wire::new(stream), i32::MAX.unsigned_abs().into());
        let mut session = Self {
            standing,
            place,
            wire,
            canceller,
            corrections,
            longest_statement,
            forms,
            is_in_transaction,
        };
        let names = SETTINGS.map(|(name, ..)| name).into_iter().chain(["transaction_read_only"]);
        let names = Param::List(names.map(Param::from).collect());
        let sql = "SELECT name, current_setting(name) FROM unnest($1::text[]) name UNION ALL
            SELECT 'timeout', (extract(epoch FROM current_setting('statement_timeout')::interval) * 1000)::int8::text
            UNION ALL SELECT 'role', quote_ident(current_user) WHERE current_user <> session_user";
        for [name, value] in session.fetch(sql, &[names]).await? {
            match (&*name, &*value) {
                ("transaction_read_only", "on") if session.place.connector.url.needs_primary => {
                    return Err(Fault::Down("it is read-only".into()));
                }
                // `DISCARD ALL` goes back to the role that logged in, which may have more rights.
                ("role", _) => drop(session.corrections.insert(format!("SET LOCAL ROLE {value}"))),
                ("timeout", "0") => {}
                ("timeout", _) => {
                    session.longest_statement = value.parse().unwrap_or(longest_statement)
                }
                _ => correct(&mut session.corrections, &name, &value),
            }
        }
        let place = Arc::clone(&session.place);
        session.standing = Standing::of(&mut session, &place.demands).await?;
        Ok(session)
    }

    /// Runs a query of the source's own. A null is empty.
    pub async fn fetch<const N: usize>(
        &mut self,
        sql: &str,
        values: &[Param],
    ) -> Result<Vec<[String; N]>, Fault> {
        let mut rows = Vec::new();
        self.wire.queue(sql, values, false, 0)?;
        self.exchange(sql, |tag, body| {
            if tag == tag::ROW {
                let mut values = body
                    .values()
                    .map(|it| String::from_utf8_lossy(it.unwrap_or_default()).into_owned());
                rows.push(std::array::from_fn(|_| values.next().unwrap_or_default()));
            }
        })
        .await?;
        Ok(rows)
    }

    /// Sends what is queued, and gives `hear` each message of the answer.
    async fn exchange(
        &mut self,
        sql: &str,
        mut hear: impl FnMut(u8, Body<'_>) + Send,
    ) -> Result<(), Fault> {
        self.wire.send().await?;
        let mut result = Ok(());
        while self.wire.is_busy {
            let (tag, body) = self.wire.next(LONGEST_MESSAGE).await?;
            match (tag, body.ok_or_else(too_long)?) {
                (tag::ERROR, body) => {
                    let fault = body.error(sql);
                    result = Err(self.unless_fatal(fault)?);
                }
                (tag::SETTING, mut body) => {
                    correct(&mut self.corrections, &body.text(), &body.text())
                }
                (tag, body) => hear(tag, body),
            }
        }
        result
    }

    fn unless_fatal(&mut self, fault: Fault) -> Result<Fault, Fault> {
        self.wire.is_broken |= matches!(fault, Fault::Lost(_));
        if self.wire.is_broken { Err(fault) } else { Ok(fault) }
    }

    /// The types of a statement's parameters.
    async fn describe(&mut self, sql: &str) -> Result<Vec<u32>, Fault> {
        let mut types = Vec::new();
        self.wire.queue_description(sql)?;
        self.exchange(sql, |tag, mut body| {
            if tag == tag::PARAMETERS {
                types = (0..body.u16()).map(|_| body.u32()).collect();
            }
        })
        .await?;
        Ok(types)
    }

    /// A list is an array, except where the statement wants JSON or text.
    async fn with_json_lists(&mut self, job: Job<'_>) -> Result<Vec<Param>, Fault> {
        let (types, mut values) = (self.describe(job.sql).await?, job.values.to_vec());
        for (value, oid) in values.iter_mut().zip(types) {
            if matches!(value, Param::List(_))
                && matches!(Type::from_oid(oid), Some(Type::JSON | Type::JSONB | Type::TEXT))
            {
                *value = Param::Text(value.text().into_owned());
            }
        }
        Ok(values)
    }

    /// Queues the start of a transaction, and says how many statements that took.
    fn begin(&mut self, job: Job<'_>) -> Result<usize, Fault> {
        let time = format!(
            "SET LOCAL statement_timeout = {}",
            job.backstop().as_millis().min(self.longest_statement)
        );
        self.wire.command(if job.write { "BEGIN" } else { "BEGIN READ ONLY" })?;
        self.wire.command(&time)?;
        self.corrections.iter().try_for_each(|it| self.wire.command(it))?;
        let tenant = self.place.demands.tenant_setting.as_deref().zip(job.tenant);
        if let Some((setting, tenant)) = tenant {
            self.wire.queue(
                "SELECT pg_catalog.set_config($1, $2, true)",
                &[setting.into(), tenant.into()],
                false,
                0,
            )?;
        }
        Ok(2 + self.corrections.len() + usize::from(tenant.is_some()))
    }

    /// Queues its end. Locks, prepared statements and the like would outlast a rollback.
    fn queue_end(&mut self, commit: bool) -> Result<(), Fault> {
        self.wire.command(if commit { "COMMIT" } else { "ROLLBACK" })?;
        self.wire.command("DISCARD ALL")
    }

    async fn finish(&mut self, commit: bool) -> Result<(), Fault> {
        self.queue_end(commit)?;
        let mut has_ended = false;
        let result = self.exchange("", |tag, _| has_ended |= tag == tag::DONE).await;
        self.is_in_transaction = result.is_err();
        // A rollback cannot fail, as closing the connection is one too.
        match result {
            Err(fault) if commit && !has_ended && self.wire.is_busy => {
                Err(Fault::Lost(fault.cause()).of_commit())
            }
            Err(fault) if commit && !has_ended => Err(fault),
            _ => Ok(()),
        }
    }

    async fn execute(&mut self, job: Job<'_>, rows: &mut Rows) -> Result<(), Fault> {
        let converted = match job.values.iter().any(|it| matches!(it, Param::List(_))) {
            true => Some(self.with_json_lists(job).await?),
            false => None,
        };
        let before = self.begin(job)?;
        let limit = if job.write { 0 } else { i32::try_from(rows.room.rows + 1).unwrap_or(0) };
        self.wire.queue(job.sql, converted.as_deref().unwrap_or(job.values), true, limit)?;
        if !job.write {
            self.queue_end(false)?;
        }
        self.is_in_transaction = true;
        self.wire.send().await?;
        let mut arriving = Arriving::default();
        let received = self.receive(job, before, rows, &mut arriving).await;
        if received.is_err() && !self.wire.is_busy {
            self.finish(false).await?;
        }
        received?;
        if arriving.forms.is_none() {
            self.look_types_up(&arriving.columns, job.write).await?;
            arriving.start(rows, &self.forms, true);
            std::mem::take(&mut arriving.held)
                .iter()
                .try_for_each(|row| arriving.add(rows, Body(row)))?;
            rows.truncated |= arriving.has_more;
        }
        Ok(())
    }

    /// Takes the answer to a flight, whose own statement follows `before` others.
    async fn receive(
        &mut self,
        job: Job<'_>,
        before: usize,
        rows: &mut Rows,
        arriving: &mut Arriving,
    ) -> Result<(), Fault> {
        let (mut bound, mut result, mut give_up) = (0, Ok(()), None);
        while self.wire.is_busy {
            let next = self.wire.next(rows.room.result.max(LONGEST_MESSAGE));
            let (tag, body) = match give_up {
                Some(time) => match timeout_at(time, next).await {
                    Ok(Ok(message)) => message,
                    _ => return Ok(()),
                },
                None => next.await?,
            };
            match (tag, body) {
                (tag::ROW, None) if job.write || rows.count + arriving.held.len() == 0 => {
                    return Err(rows.too_large());
                }
                (tag::ROW, None) => {
                    (arriving.has_more, rows.truncated) = (true, arriving.forms.is_some());
                    return Ok(());
                }
                (_, None) => return Err(too_long()),
                (tag::BOUND, _) => bound += 1,
                (tag::SETTING, Some(mut body)) => {
                    correct(&mut self.corrections, &body.text(), &body.text())
                }
                (tag::ERROR, Some(body)) => {
                    let fault = body.error(job.sql);
                    result = Err(self.unless_fatal(fault)?);
                }
                _ if bound != before + 1 => {}
                (tag::COLUMNS, Some(body)) => {
                    arriving.columns = body.columns();
                    arriving.start(rows, &self.forms, false);
                }
                (tag::ROW, Some(body)) => {
                    arriving.add(rows, body)?;
                    if give_up.is_none() && !job.write && (rows.truncated || arriving.has_more) {
                        give_up = Some(Instant::now() + DRAIN);
                    }
                }
                (tag::DONE, Some(mut body)) if job.write => {
                    rows.affected = Some(
                        body.text().rsplit(' ').next().and_then(|it| it.parse().ok()).unwrap_or(0),
                    );
                }
                _ => {}
            }
            // A stream that never pauses would never let the timer fire.
            if give_up.is_some_and(|time| self.wire.is_busy && Instant::now() > time) {
                return Ok(());
            }
        }
        self.is_in_transaction = job.write || result.is_err();
        // What went wrong past the end of the page is no part of the result.
        if give_up.is_some() { Ok(()) } else { result }
    }

    async fn look_types_up(&mut self, columns: &[(String, u32)], write: bool) -> Result<(), Fault> {
        if columns.is_empty() {
            return Ok(());
        }
        let oids =
            [Param::List(columns.iter().map(|(_, oid)| Param::Integer((*oid).into())).collect())];
        let found = match self.is_in_transaction && !write {
            // This connection is still in the middle of the rows that were left out.
            true => Box::pin(Place::log_in(&self.place)).await?.fetch(types::LOOKUP, &oids).await?,
            false => self.fetch(types::LOOKUP, &oids).await?,
        };
        self.forms.extend(found.into_iter().filter_map(Form::found));
        Ok(())
    }
}

impl Arriving {
    /// Sets the columns, if their types are known or never will be.
    fn start(&mut self, rows: &mut Rows, known: &HashMap<u32, Form>, must: bool) {
        let form = |oid: &u32| {
            Form::built_in(*oid)
                .or_else(|| known.get(oid).cloned())
                .or_else(|| must.then(Form::unknown))
        };
        self.forms = self.columns.iter().map(|(_, oid)| form(oid)).collect();
        let Some(forms) = &self.forms else { return };
        let column = |((name, _), form): ((String, u32), &Form)| Column {
            name,
            type_name: form.name.clone(),
            is_binary: form.is_binary(),
        };
        rows.set_columns(self.columns.drain(..).zip(forms).map(column).collect());
    }

    fn add(&mut self, rows: &mut Rows, row: Body<'_>) -> Result<(), Fault> {
        if let Some(forms) = &self.forms {
            return rows.push(
                row.values().zip(forms),
                |(value, _)| value.map_or(0, |it| it.len() / 2),
                |out, (value, form)| form.write(out, value),
            );
        }
        self.has_more |= self.held.len() > rows.room.rows || self.held_bytes > rows.room.page;
        if !self.has_more {
            self.held_bytes += row.0.len();
            self.held.push(row.0.to_vec());
        }
        Ok(())
    }
}

impl Connection for Session {
    fn objection(&self) -> Option<&str> {
        self.standing.objection.as_deref()
    }

    fn prepare<'a>(&'a mut self, sql: &'a str, _write: bool) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(async { self.describe(sql).await.map(drop) })
    }

    fn run<'a>(&'a mut self, job: Job<'a>, rows: &'a mut Rows) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(self.execute(job, rows))
    }

    fn end(&mut self, commit: bool) -> BoxFuture<'_, Result<(), Fault>> {
        Box::pin(self.finish(commit))
    }

    fn is_clean(&self) -> bool {
        !self.wire.is_busy && !self.wire.is_broken && !self.is_in_transaction
    }

    /// A request to cancel is lost if it comes before the statement starts, so it is repeated.
    fn stop(mut self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            while self.wire.is_busy && !self.wire.is_broken {
                if let Err(cause) = self.canceller.cancel(&self.place.connector).await {
                    return tracing::warn!("cannot cancel a statement: {cause}");
                }
                let drain = async {
                    while self.wire.is_busy {
                        // Closing the connection stops a server that is in the middle of a huge row.
                        self.wire.is_broken =
                            !matches!(self.wire.next(LONGEST_MESSAGE).await, Ok((_, Some(_))));
                        self.wire.is_busy &= !self.wire.is_broken;
                    }
                };
                let _ = timeout(Duration::from_millis(250), drain).await;
            }
        })
    }
}
