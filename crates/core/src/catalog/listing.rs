//! One list of the catalog: sorted, indexed, and serialized ahead of time.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;
use toolweir_protocol::Entries;
use toolweir_protocol::json::to_line;

use crate::Caller;
use crate::access::Access;
use crate::policy::Viewer;

/// A compiled item, with what its list shows of it.
pub(crate) struct Entry<T> {
    pub access: Arc<Access>,
    pub item: T,
    json: Vec<u8>,
}

impl<T> Entry<T> {
    pub fn new(info: &impl Serialize, access: Arc<Access>, item: T) -> Self {
        // Escaped now, so that its length is the same within a listing.
        let json = to_line(serde_json::to_vec(info).expect("list entries serialize"));
        Self { access, item, json }
    }

    /// Its name, address or template.
    pub fn key(&self) -> &str {
        &self.access.key
    }

    pub fn json(&self) -> &[u8] {
        &self.json
    }
}

/// Entries by key, while a catalog is being put together.
pub(crate) type Draft<T> = BTreeMap<Arc<str>, Arc<Entry<T>>>;

pub(crate) struct Listing<T> {
    entries: Vec<Arc<Entry<T>>>,
    index: HashMap<Arc<str>, usize>,
    /// Every entry's JSON, each followed by a comma, so that a page is a slice of this.
    json: Entries,
    /// Where each entry starts in `json`, and then where the last one ends.
    starts: Vec<usize>,
    /// One entry's access for each set of callers that entries are shown to.
    audiences: Vec<Arc<Access>>,
}

/// How much a page may hold.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub entries: usize,
    pub bytes: usize,
}

/// Some of a listing's entries.
pub(crate) struct Slice<'a> {
    /// Their JSON, joined by commas.
    pub json: Entries,
    pub count: usize,
    /// The key of the last one, if the caller may see more after it.
    pub more_after: Option<&'a str>,
}

/// A page that is filled an entry at a time.
pub(crate) struct Filling<'a> {
    room: Room,
    json: Vec<u8>,
    count: usize,
    /// The key of the newest entry.
    pub last: Option<&'a str>,
    is_full: bool,
}

impl<'a> Filling<'a> {
    pub fn new(room: Room) -> Self {
        Self { room, json: Vec::new(), count: 0, last: None, is_full: false }
    }

    /// Adds an entry, or says that it belongs on the next page. One entry always fits.
    pub fn add(&mut self, key: &'a str, json: &[u8]) -> bool {
        self.is_full = self.count == self.room.entries
            || (self.count > 0 && self.json.len() + json.len() > self.room.bytes);
        if !self.is_full {
            self.json.extend(self.last.map(|_| b','));
            self.json.extend_from_slice(json);
            (self.count, self.last) = (self.count + 1, Some(key));
        }
        !self.is_full
    }

    pub fn finish(self) -> Slice<'a> {
        let more_after = self.last.filter(|_| self.is_full);
        Slice { json: Entries::new(self.json), count: self.count, more_after }
    }
}

impl<T> Listing<T> {
    pub fn new(draft: Draft<T>) -> Self {
        let entries: Vec<_> = draft.into_values().collect();
        let (mut json, mut starts) = (Vec::new(), vec![0]);
        for entry in &entries {
            json.extend_from_slice(&entry.json);
            json.push(b',');
            starts.push(json.len());
        }
        let audiences: BTreeMap<_, _> =
            entries.iter().map(|it| (it.access.audience(), &it.access)).collect();
        Self {
            index: entries
                .iter()
                .enumerate()
                .map(|(at, it)| (Arc::clone(&it.access.key), at))
                .collect(),
            audiences: audiences.into_values().cloned().collect(),
            json: Entries::new(json),
            starts,
            entries,
        }
    }

    pub fn draft(&self) -> Draft<T> {
        self.entries
            .iter()
            .map(|entry| (Arc::clone(&entry.access.key), Arc::clone(entry)))
            .collect()
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Entry<T>> {
        self.index.get(key).map(|at| &*self.entries[*at])
    }

    /// By its place in [`Self::iter`].
    pub fn at(&self, place: usize) -> &Entry<T> {
        &self.entries[place]
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry<T>> + Clone {
        self.entries.iter().map(|entry| &**entry)
    }

    /// The entries whose keys sort after `key`.
    pub fn after(&self, key: &str) -> impl Iterator<Item = &Entry<T>> + use<'_, T> {
        let first = self.entries.partition_point(|it| it.key() <= key);
        self.entries[first..].iter().map(Arc::as_ref)
    }

    pub fn accesses(&self) -> impl Iterator<Item = &Access> + Clone {
        self.iter().map(|entry| &*entry.access)
    }

    pub fn json(&self) -> &[u8] {
        &self.json
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether the two look the same to every client.
    pub fn shows_same(&self, other: &Self) -> bool {
        let accesses = |it| Self::accesses(it).map(Access::audience);
        self.json == other.json && accesses(self).eq(accesses(other))
    }

    /// The entries after the key `after` that `caller` may see. One entry always fits.
    pub fn slice(&self, caller: &Caller, after: Option<&str>, room: Room) -> Slice<'_> {
        let first = after.map_or(0, |key| self.entries.partition_point(|it| it.key() <= key));
        let mut viewer = Viewer::new(caller);
        // A rule on names can give each entry an audience of its own, and a page must not ask all.
        let are_many = self.audiences.len() > room.entries;
        if are_many || !self.audiences.iter().all(|access| viewer.sees(access)) {
            return self.filtered(caller, first, room);
        }
        let (start, ends) = (self.starts[first], &self.starts[first + 1..]);
        let fitting = ends.partition_point(|end| end - start <= room.bytes);
        let count = fitting.clamp(1, room.entries).min(ends.len());
        let Some(last) = count.checked_sub(1) else {
            return Slice { json: Entries::default(), count, more_after: None };
        };
        let more_after = (count < ends.len()).then(|| self.entries[first + last].key());
        Slice { json: self.json.slice(start..ends[last] - 1), count, more_after }
    }

    fn filtered(&self, caller: &Caller, first: usize, room: Room) -> Slice<'_> {
        let (mut page, mut viewer) = (Filling::new(room), Viewer::new(caller));
        for entry in self.entries[first..].iter().filter(|entry| viewer.sees(&entry.access)) {
            if !page.add(entry.key(), &entry.json) {
                break;
            }
        }
        page.finish()
    }
}
