//! The thread that writes: it commits in groups, and removes expired records while idle.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};
use tokio::sync::oneshot;
use toolweir_core::Rate;
use toolweir_core::store::{Batch, Verdict, Version, Write};

use super::follower::Follower;
use super::{now, read};

/// The most batches in one transaction, so that other processes get their turn.
const GROUP: usize = 256;
/// How many writes the log remembers. A watcher that falls further behind is told so.
const LOG_LENGTH: i64 = 10_000;
/// The most expired records that one idle transaction removes.
const SWEEP_STEP: usize = 1000;
/// The pause between such steps, in which other processes can write.
const SWEEP_PAUSE: Duration = Duration::from_millis(50);
/// How long after a write the writer counts as idle.
const IDLE: Duration = Duration::from_secs(1);
/// How long an idle writer may sleep, since other processes also leave records that expire.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

enum Work {
    Commit(Batch),
    /// Reading and counting happen under the write lock, so there is never a conflict to retry.
    Throttle(String, Rate),
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Applied,
    Conflict,
    Wait(Duration),
}

type Job = (Work, oneshot::Sender<Result<Outcome, String>>);

pub(super) struct Writer(mpsc::Sender<Job>);

impl Writer {
    pub fn start(connection: Connection, follower: Follower) -> std::io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let thread = std::thread::Builder::new().name("store-writer".into());
        thread.spawn(move || run(connection, &queue, &follower))?;
        Ok(Self(jobs))
    }

    pub async fn commit(&self, batch: Batch) -> Result<Verdict, String> {
        match self.submit(Work::Commit(batch)).await? {
            Outcome::Applied => Ok(Verdict::Applied),
            _ => Ok(Verdict::Conflict),
        }
    }

    pub async fn throttle(&self, key: String, rate: Rate) -> Result<Option<Duration>, String> {
        match self.submit(Work::Throttle(key, rate)).await? {
            Outcome::Wait(time) => Ok(Some(time)),
            _ => Ok(None),
        }
    }

    async fn submit(&self, work: Work) -> Result<Outcome, String> {
        const GONE: &str = "its writer has stopped";
        let (sender, outcome) = oneshot::channel();
        self.0.send((work, sender)).map_err(|_| GONE)?;
        outcome.await.map_err(|_| GONE)?
    }
}

fn run(mut connection: Connection, queue: &mpsc::Receiver<Job>, follower: &Follower) {
    let mut sleep = IDLE;
    loop {
        let first = match queue.recv_timeout(sleep) {
            Ok(first) => first,
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                sleep = sweep(&connection).unwrap_or_else(|error| {
                    tracing::warn!("cannot remove the store's expired records: {error}");
                    LONGEST_SLEEP
                });
                continue;
            }
        };
        let group = std::iter::once(first).chain(queue.try_iter()).take(GROUP);
        // Work whose sender gave up before its turn is not worth starting.
        let (work, senders): (Vec<_>, Vec<_>) =
            group.filter(|(_, sender)| !sender.is_closed()).unzip();
        let outcomes = commit(&mut connection, &work).map_err(|it| it.to_string());
        for (index, sender) in senders.into_iter().enumerate() {
            let _ = sender.send(outcomes.as_ref().map(|all| all[index]).map_err(Clone::clone));
        }
        follower.nudge();
        sleep = IDLE;
    }
}

/// Removes some expired records, and says when to look again. With none, it takes no write lock.
fn sweep(connection: &Connection) -> rusqlite::Result<Duration> {
    let first: Option<i64> = connection
        .prepare_cached("SELECT min(expires) FROM records WHERE expires IS NOT NULL")?
        .query_row([], |row| row.get(0))?;
    let now = now();
    Ok(match first {
        None => LONGEST_SLEEP,
        Some(at) if at > now => Duration::from_millis(at.abs_diff(now)).clamp(IDLE, LONGEST_SLEEP),
        Some(_) if remove_expired(connection, now, SWEEP_STEP)? == SWEEP_STEP => SWEEP_PAUSE,
        Some(_) => IDLE,
    })
}

fn remove_expired(connection: &Connection, now: i64, limit: usize) -> rusqlite::Result<usize> {
    connection
        .prepare_cached(
            "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires <= ? LIMIT ?)",
        )?
        .execute((now, limit as i64))
}

fn commit(connection: &mut Connection, group: &[Work]) -> rusqlite::Result<Vec<Outcome>> {
    // A rate's count is not worth a wait for the disk. The next sync takes it along.
    let is_durable = group.iter().any(|work| matches!(work, Work::Commit(_)));
    connection.pragma_update(None, "synchronous", if is_durable { "FULL" } else { "NORMAL" })?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let now = now();
    let mut writes = 0;
    let mut apply = |batch: &Batch| {
        writes += batch.writes.len();
        apply(&transaction, batch, now)
    };
    let outcomes = group.iter().map(|work| match work {
        Work::Commit(batch) => apply(batch),
        Work::Throttle(key, rate) => {
            match Write::counting(key, read::get(&transaction, key.clone())?.as_ref(), *rate) {
                Ok(count) => apply(&Batch { conditions: Vec::new(), writes: vec![count] }),
                Err(time) => Ok(Outcome::Wait(time)),
            }
        }
    });
    let outcomes = outcomes.collect::<rusqlite::Result<Vec<_>>>()?;
    if outcomes.contains(&Outcome::Applied) {
        // Each transaction clears more than it could add, so a writer that is never idle keeps up.
        remove_expired(&transaction, now, writes + 64)?;
        transaction
            .prepare_cached("DELETE FROM log WHERE version <= (SELECT max(version) FROM log) - ?")?
            .execute([LOG_LENGTH])?;
    }
    transaction.commit()?;
    Ok(outcomes)
}

fn apply(transaction: &Transaction<'_>, batch: &Batch, now: i64) -> rusqlite::Result<Outcome> {
    for (key, expected) in &batch.conditions {
        let version = transaction
            .prepare_cached(
                "SELECT version FROM records WHERE key = ? AND (expires IS NULL OR expires > ?)",
            )?
            .query_row((key.as_bytes(), now), |row| row.get(0))
            .optional()?;
        if version.map(Version) != *expected {
            return Ok(Outcome::Conflict);
        }
    }
    let log = |key: &str, deleted: bool| {
        transaction
            .prepare_cached("INSERT INTO log (key, deleted) VALUES (?, ?)")?
            .insert((key.as_bytes(), deleted))
    };
    for write in &batch.writes {
        match write {
            Write::Put { key, value, lifetime } => {
                let expires =
                    lifetime.and_then(|it| now.checked_add(it.as_millis().try_into().ok()?));
                transaction
                    .prepare_cached("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)")?
                    .execute((key.as_bytes(), log(key, false)?, expires, value))?;
            }
            Write::Delete { key } => {
                let mut delete = transaction.prepare_cached("DELETE FROM records WHERE key = ?")?;
                if delete.execute([key.as_bytes()])? > 0 {
                    log(key, true)?;
                }
            }
        }
    }
    Ok(Outcome::Applied)
}
