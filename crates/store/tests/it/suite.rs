use std::sync::Arc;

use proptest::prelude::*;
use toolweir_core::store::{Batch, Event, MemoryStore, Scan, Store, Verdict};
use toolweir_store::SqliteStore;

use crate::{BRIEF, next};

macro_rules! on_every_store {
    ($($test:ident,)*) => {
        mod memory {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                super::$test(super::Arc::new(super::MemoryStore::default())).await;
            })*
        }
        mod sqlite {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(super::Arc::new(super::SqliteStore::new(folder.path().join("store.db")))).await;
            })*
        }
    };
}

on_every_store! {
    a_batch_is_all_or_nothing,
    a_version_is_never_used_again,
    concurrent_increments_are_not_lost,
    an_expired_record_is_absent_everywhere,
    a_scan_stops_at_its_limits_and_says_so,
    a_watch_hears_its_prefix_from_now_on,
    a_watcher_that_falls_behind_is_told,
}

async fn apply(store: &Arc<dyn Store>, batch: Batch) {
    assert_eq!(store.commit(batch).await.unwrap(), Verdict::Applied);
}

async fn keys(store: &dyn Store, scan: Scan) -> (Vec<String>, bool) {
    let found = store.scan(scan).await.unwrap();
    (found.records.into_iter().map(|record| record.key).collect(), found.more)
}

async fn a_batch_is_all_or_nothing(store: Arc<dyn Store>) {
    apply(&store, Batch::new().expect("a", None).put("a", "1")).await;
    let refused = Batch::new().expect("b", None).expect("a", None).put("b", "2").delete("a");
    assert_eq!(store.commit(refused).await.unwrap(), Verdict::Conflict);
    assert_eq!(store.get("a".into()).await.unwrap().unwrap().value, b"1");
    apply(&store, Batch::new().put("c", "3")).await;
    let found = store.get_all(vec!["c".into(), "b".into(), "a".into()]).await.unwrap();
    assert_eq!(found.iter().map(|record| &*record.key).collect::<Vec<_>>(), ["c", "a"]);
}

async fn a_version_is_never_used_again(store: Arc<dyn Store>) {
    apply(&store, Batch::new().put("a", "same")).await;
    let first = store.get("a".into()).await.unwrap().unwrap().version;
    apply(&store, Batch::new().delete("a")).await;
    apply(&store, Batch::new().put("a", "same")).await;
    let stale = Batch::new().expect("a", Some(first)).delete("a");
    assert_eq!(store.commit(stale).await.unwrap(), Verdict::Conflict);
}

pub async fn increment(store: Arc<dyn Store>) {
    loop {
        let old = store.get("count".into()).await.unwrap();
        let count = old.as_ref().map_or(0, |record| record.value[0]) + 1;
        let batch =
            Batch::new().expect("count", old.map(|record| record.version)).put("count", [count]);
        if store.commit(batch).await.unwrap() == Verdict::Applied {
            return;
        }
    }
}

async fn concurrent_increments_are_not_lost(store: Arc<dyn Store>) {
    tokio::task::JoinSet::from_iter((0..40).map(|_| increment(store.clone()))).join_all().await;
    assert_eq!(store.get("count".into()).await.unwrap().unwrap().value, [40]);
}

async fn an_expired_record_is_absent_everywhere(store: Arc<dyn Store>) {
    apply(&store, Batch::new().put_for("brief", "", BRIEF).put_for("long", "", BRIEF * 100_000))
        .await;
    tokio::time::sleep(BRIEF * 2).await;
    assert_eq!(store.get("brief".into()).await.unwrap(), None);
    assert_eq!(keys(&*store, Scan::new("", 10)).await, (vec!["long".into()], false));
    apply(&store, Batch::new().expect("brief", None).put("brief", "again")).await;
}

async fn a_scan_stops_at_its_limits_and_says_so(store: Arc<dyn Store>) {
    apply(&store, Batch::new().put("k1", "red fox").put("k2", "red hen").put("k3", "fox, red"))
        .await;
    let names = |names: &[&str]| names.iter().map(ToString::to_string).collect::<Vec<_>>();
    assert_eq!(keys(&*store, Scan::new("k", 2)).await, (names(&["k1", "k2"]), true));
    assert_eq!(keys(&*store, Scan::new("k", 3)).await, (names(&["k1", "k2", "k3"]), false));
    assert_eq!(
        keys(&*store, Scan { max_bytes: 1, ..Scan::new("k", 3) }).await,
        (names(&["k1"]), true)
    );
    let both = Scan { containing: names(&["fox", "red"]), ..Scan::new("k", 3) };
    assert_eq!(keys(&*store, both).await, (names(&["k1", "k3"]), false));
}

async fn a_watch_hears_its_prefix_from_now_on(store: Arc<dyn Store>) {
    let _other = store.watch(String::new()).await.unwrap();
    apply(&store, Batch::new().put("w/before", "")).await;
    let mut watch = store.watch("w/".into()).await.unwrap();
    apply(
        &store,
        Batch::new().put("x/elsewhere", "").delete("w/never").put("w/a", "").delete("w/before"),
    )
    .await;
    assert_eq!(next(&mut watch).await, Event::Put("w/a".into()));
    assert_eq!(next(&mut watch).await, Event::Deleted("w/before".into()));
}

async fn a_watcher_that_falls_behind_is_told(store: Arc<dyn Store>) {
    let mut watch = store.watch(String::new()).await.unwrap();
    apply(&store, (0..12_000).fold(Batch::new(), |batch, n| batch.put(n.to_string(), ""))).await;
    assert_eq!(next(&mut watch).await, Event::Missed);
}

proptest! {
    #![proptest_config(toolweir_testkit::seeded(24))]

    #[test]
    fn scans_agree_with_a_sorted_list(
        stored in prop::collection::btree_set("[a/\\x00é\u{10FFFF}]{0,3}", 0..30),
        queries in prop::collection::vec(("[a/é]{0,2}", prop::option::of("[a/\\x00é]{0,3}"), any::<bool>()), 10),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let stores: [Arc<dyn Store>; 2] = [Arc::new(MemoryStore::default()), Arc::new(SqliteStore::new(folder.path().join("s")))];
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            for store in stores {
                apply(&store, stored.iter().fold(Batch::new(), |batch, key| batch.put(key, ""))).await;
                for (prefix, after, reverse) in queries.clone() {
                    let is_past = |key: &&String| after.as_ref().is_none_or(|it| if reverse { *key < it } else { *key > it });
                    let mut expected: Vec<_> = stored.iter().filter(|key| key.starts_with(&prefix)).filter(is_past).cloned().collect();
                    if reverse {
                        expected.reverse();
                    }
                    assert_eq!(keys(&*store, Scan { after, reverse, ..Scan::new(prefix, 100) }).await, (expected, false));
                }
            }
        });
    }
}
