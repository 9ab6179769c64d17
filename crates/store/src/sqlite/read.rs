//! The store's queries.

use rusqlite::{Connection, OptionalExtension, Result};
use tokio_util::sync::CancellationToken;
use toolweir_core::store::{Record, Scan, Scanned, Version};

use super::now;

pub(super) fn get(connection: &Connection, key: String) -> Result<Option<Record>> {
    let found = connection
        .prepare_cached(
            "SELECT version, value FROM records WHERE key = ? AND (expires IS NULL OR expires > ?)",
        )?
        .query_row((key.as_bytes(), now()), |row| Ok((row.get(0)?, row.get(1)?)))
        .optional()?;
    Ok(found.map(|(version, value)| Record { key, value, version: Version(version) }))
}

pub(super) fn scan(
    connection: &Connection,
    scan: &Scan,
    abandoned: &CancellationToken,
) -> Result<Scanned> {
    let mut statement = connection.prepare_cached(&format!(
        "SELECT key, version, value FROM records
         WHERE key >= ? AND key < ? AND (expires IS NULL OR expires > ?) ORDER BY key {}",
        if scan.reverse { "DESC" } else { "ASC" }
    ))?;
    let (from, to) = scan.range();
    let mut rows = statement.query((from, to, now()))?;
    let mut collector = scan.collector();
    while let Some(row) = rows.next()? {
        let key = String::from_utf8_lossy(row.get_ref(0)?.as_blob()?);
        let (version, value) = (Version(row.get(1)?), row.get_ref(2)?.as_blob()?);
        if !collector.offer(&key, value, version) || abandoned.is_cancelled() {
            break;
        }
    }
    Ok(collector.finish())
}
