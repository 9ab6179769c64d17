//! The thread that writes, committing batches in groups.

use std::sync::mpsc;

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};
use tokio::sync::oneshot;
use toolweir_core::store::{Batch, Verdict, Version, Write};

use super::follower::Follower;
use super::now;

/// The most batches in one transaction, so that other processes get their turn.
const GROUP: usize = 256;
/// How many writes the log remembers. A watcher that falls further behind is told so.
const LOG_LENGTH: i64 = 10_000;

type Job = (Batch, oneshot::Sender<Result<Verdict, String>>);

pub(super) struct Writer(mpsc::Sender<Job>);

impl Writer {
    pub fn start(mut connection: Connection, follower: Follower) -> std::io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        std::thread::Builder::new().name("store-writer".into()).spawn(move || {
            while let Ok(first) = queue.recv() {
                let group = std::iter::once(first).chain(queue.try_iter()).take(GROUP);
                // A batch whose sender gave up before its turn is not worth starting.
                let (batches, senders): (Vec<_>, Vec<_>) =
                    group.filter(|(_, sender)| !sender.is_closed()).unzip();
                let verdicts = commit(&mut connection, &batches).map_err(|it| it.to_string());
                for (index, sender) in senders.into_iter().enumerate() {
                    let _ =
                        sender.send(verdicts.as_ref().map(|all| all[index]).map_err(Clone::clone));
                }
                follower.nudge();
            }
        })?;
        Ok(Self(jobs))
    }

    pub async fn commit(&self, batch: Batch) -> Result<Verdict, String> {
        const GONE: &str = "its writer has stopped";
        let (sender, verdict) = oneshot::channel();
        self.0.send((batch, sender)).map_err(|_| GONE)?;
        verdict.await.map_err(|_| GONE)?
    }
}

fn commit(connection: &mut Connection, batches: &[Batch]) -> rusqlite::Result<Vec<Verdict>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let now = now();
    let verdicts = batches.iter().map(|batch| apply(&transaction, batch, now));
    let verdicts = verdicts.collect::<rusqlite::Result<Vec<_>>>()?;
    if verdicts.contains(&Verdict::Applied) {
        // Each transaction clears more than it could add, so neither table needs a sweeper.
        let writes: usize = batches.iter().map(|batch| batch.writes.len()).sum();
        transaction
            .prepare_cached(
                "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires <= ? LIMIT ?)",
            )?
            .execute((now, writes as i64 + 64))?;
        transaction
            .prepare_cached("DELETE FROM log WHERE version <= (SELECT max(version) FROM log) - ?")?
            .execute([LOG_LENGTH])?;
    }
    transaction.commit()?;
    Ok(verdicts)
}

fn apply(transaction: &Transaction<'_>, batch: &Batch, now: i64) -> rusqlite::Result<Verdict> {
    for (key, expected) in &batch.conditions {
        let version = transaction
            .prepare_cached(
                "SELECT version FROM records WHERE key = ? AND (expires IS NULL OR expires > ?)",
            )?
            .query_row((key.as_bytes(), now), |row| row.get(0))
            .optional()?;
        if version.map(Version) != *expected {
            return Ok(Verdict::Conflict);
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
    Ok(Verdict::Applied)
}
