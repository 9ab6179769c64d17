//! Durable implementations of toolweir's `Store`.

mod sqlite;

pub use sqlite::SqliteStore;
