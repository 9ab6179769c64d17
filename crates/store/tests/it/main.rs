//! One suite for every store, and what only a file can show.

mod file;
mod suite;

use std::time::Duration;

use toolweir_core::store::{Event, Watch};

async fn next(watch: &mut Watch) -> Event {
    tokio::time::timeout(toolweir_testkit::PATIENCE, watch.next()).await.unwrap().unwrap()
}

const BRIEF: Duration = Duration::from_millis(50);
