//! The sorted names in a folder. Those of large folders are kept, so that a page or a lookup need
//! not read the whole folder again.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, FileType, Metadata};
use parking_lot::Mutex;

/// A smaller folder is read in a fraction of a millisecond.
const LARGE: usize = 1000;
/// Each takes about 100 bytes.
const MOST_NAMES: usize = 500_000;
/// Within a tick of the file system's clock, a second change would leave the times as they are.
const SETTLED: Duration = Duration::from_secs(2);

pub(crate) struct Child {
    /// Its name, and a slash if it is a folder, so that these sort as whole paths do.
    pub key: String,
    pub name: OsString,
    pub kind: FileType,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub children: Vec<Child>,
    /// Keys that several names have, as those that are not UTF-8 can. No path could tell them
    /// apart, so they are not among the children.
    pub ambiguous: Vec<String>,
}

impl Listing {
    pub fn read(folder: &Dir) -> io::Result<Self> {
        let mut children = Vec::new();
        for entry in folder.entries()? {
            let entry = entry?;
            let (name, mut kind) = (entry.file_name(), entry.file_type()?);
            // Some file systems do not say what an entry is.
            if kind == FileType::unknown() {
                kind = entry.metadata().map_or(kind, |it| it.file_type());
            }
            let key = name.to_string_lossy().into_owned() + if kind.is_dir() { "/" } else { "" };
            children.push(Child { key, name, kind });
        }
        children.sort_unstable_by(|left, right| left.key.cmp(&right.key));
        let alike =
            children.chunk_by(|left, right| left.key == right.key).filter(|it| it.len() > 1);
        let ambiguous = Vec::from_iter(alike.map(|it| it[0].key.clone()));
        children.retain(|child| ambiguous.binary_search(&child.key).is_err());
        Ok(Self { children, ambiguous })
    }

    /// The place of the first child that is `path`, holds it, or comes after it.
    pub fn place_of(&self, path: &str) -> usize {
        let first = path.split_inclusive('/').next().unwrap_or_default();
        self.children.partition_point(|child| *child.key < *first)
    }

    /// Whether a child has just this name.
    pub fn has(&self, name: &str) -> bool {
        let is_at =
            |key: &str| self.children.get(self.place_of(key)).is_some_and(|it| it.name == name);
        is_at(name) || is_at(&format!("{name}/"))
    }
}

/// The listings that were used last, the newest first.
#[derive(Default)]
pub(crate) struct Listings(Mutex<VecDeque<(Stamp, Arc<Listing>)>>);

/// A folder at one moment.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    identity: (u64, u64),
    changed: SystemTime,
}

impl Stamp {
    /// By the inode's time of change, which no program can set back.
    #[cfg(unix)]
    fn of(folder: &Metadata) -> Option<Self> {
        use cap_std::fs::MetadataExt;
        let since =
            Duration::new(folder.ctime().try_into().ok()?, folder.ctime_nsec().try_into().ok()?);
        let changed = SystemTime::UNIX_EPOCH.checked_add(since)?;
        Some(Self { identity: crate::root::identity(folder), changed })
    }

    #[cfg(not(unix))]
    fn of(_: &Metadata) -> Option<Self> {
        None
    }
}

impl Listings {
    /// Only for a local disk: other file systems may not keep a folder's times.
    pub fn of(&self, folder: &Dir) -> io::Result<Arc<Listing>> {
        let (now, stamp) = (SystemTime::now(), Stamp::of(&folder.dir_metadata()?));
        let stamp = stamp.filter(|it| now.duration_since(it.changed).is_ok_and(|it| it >= SETTLED));
        if let Some(listing) = stamp.and_then(|it| self.find(it)) {
            return Ok(listing);
        }
        let listing = Arc::new(Listing::read(folder)?);
        if let Some(stamp) =
            stamp.filter(|_| (LARGE..=MOST_NAMES).contains(&listing.children.len()))
        {
            self.keep(stamp, Arc::clone(&listing));
        }
        Ok(listing)
    }

    fn find(&self, stamp: Stamp) -> Option<Arc<Listing>> {
        let mut kept = self.0.lock();
        let place = kept.iter().position(|(it, _)| *it == stamp)?;
        let found = kept.remove(place)?;
        kept.push_front(found.clone());
        Some(found.1)
    }

    fn keep(&self, stamp: Stamp, listing: Arc<Listing>) {
        let (mut kept, mut names) = (self.0.lock(), listing.children.len());
        let fits = |(other, listing): &(Stamp, Arc<Listing>)| {
            other.identity != stamp.identity && {
                names += listing.children.len();
                names <= MOST_NAMES
            }
        };
        let dropped: VecDeque<_>;
        (*kept, dropped) = std::mem::take(&mut *kept).into_iter().partition(fits);
        kept.push_front((stamp, listing));
        // Freeing so many names takes a while.
        drop((kept, dropped));
    }
}
