//! Listing a folder, with enough of each file to tell that it has changed.

use std::io::Read;
use std::time::{Duration, SystemTime};

use cap_fs_ext::MetadataExt;
use toolweir_files::{Entry, Files, View, WalkOptions};

use crate::problem::Fault;

const MAX_FILES: usize = 50_000;
/// The coarsest clock of a common file system.
const TICK: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Listed {
    pub path: String,
    pub size: u64,
    modified: Option<SystemTime>,
    inode: u64,
    /// When anything of it last changed, which no tool can set back.
    changed: Option<(i64, i64)>,
}

#[derive(Default, PartialEq, Eq)]
pub(crate) struct Listing {
    /// In the order of their paths.
    pub files: Vec<Listed>,
    /// The paths that could not be listed, each with the cause.
    pub gaps: Vec<(String, String)>,
}

impl Listed {
    fn of(path: String, entry: &Entry) -> Option<Self> {
        let metadata = entry.metadata().ok()?;
        #[cfg(unix)]
        let changed = {
            use cap_fs_ext::OsMetadataExt;
            Some((metadata.ctime(), metadata.ctime_nsec()))
        };
        #[cfg(not(unix))]
        let changed = None;
        let modified = metadata.modified().ok().map(|it| it.into_std());
        Some(Self { path, size: metadata.len(), modified, inode: metadata.ino(), changed })
    }

    /// Whether it could be written again now and keep its times.
    pub fn is_fresh(&self, now: SystemTime) -> bool {
        self.modified.is_none_or(|it| now - TICK < it && it < now + TICK)
    }

    /// Its bytes, or `None` if it is gone or is a private key.
    pub fn read(&self, view: &View) -> Result<Option<Vec<u8>>, Fault> {
        let unreadable =
            |cause: &dyn std::fmt::Display| Fault::whole(format!("cannot read it: {cause}"));
        let Some(opened) = view.open_file(&self.path).map_err(|it| unreadable(&it))? else {
            return Ok(None);
        };
        // The limits went by its listed size. If it has grown since, the next listing will say so.
        let mut bytes = Vec::new();
        opened.file.take(self.size).read_to_end(&mut bytes).map_err(|it| unreadable(&it))?;
        Ok(Some(bytes).filter(|it| !view.withholds(&opened.path, it)))
    }
}

impl Listing {
    /// Leaves out what ignore files name, and names that start with a dot.
    pub fn of(files: &Files) -> Self {
        let mut listing = Self::default();
        // Asked first, as a view that cannot be opened is logged each time.
        let view = files.root().read_dir().map_err(|error| match error.kind() {
            std::io::ErrorKind::PermissionDenied => {
                format!("{error}; if it has been replaced, restart the server")
            }
            _ => error.to_string(),
        });
        match view.and_then(|_| files.view().map_err(|it| it.to_string())) {
            Ok(view) => {
                // A Kubernetes volume links to its folders. Links within those are not followed,
                // so there can be no cycle.
                for link in listing.add(&view, "") {
                    for inner in listing.add(&view, &link) {
                        listing
                            .gaps
                            .push((inner, "this link in a linked folder leads to no file".into()));
                    }
                }
            }
            Err(cause) => listing.gaps.push((String::new(), format!("cannot open it: {cause}"))),
        }
        if listing.files.len() > MAX_FILES {
            let cause = format!("nothing is served, as it has more than {MAX_FILES} files");
            return Self { files: Vec::new(), gaps: vec![(String::new(), cause)] };
        }
        listing.files.sort_by(|left, right| left.path.cmp(&right.path));
        listing
    }

    /// Adds the files below `folder`, and gives the links there that lead to no file.
    fn add(&mut self, view: &View, folder: &str) -> Vec<String> {
        let Ok(Some(walk)) = view.walk(folder, WalkOptions::default()) else {
            let cause = "this leads out of the folder, or to nothing that can be read";
            self.gaps.push((folder.into(), cause.into()));
            return Vec::new();
        };
        let mut walk = walk.without_dotted();
        walk.unfollowed = Some(Vec::new());
        let start = walk.start().len();
        let linked = |path: &str| match folder {
            "" => path.to_owned(),
            _ => format!("{folder}/{}", &path[start..]),
        };
        let room = (MAX_FILES + 1).saturating_sub(self.files.len());
        self.files
            .extend(walk.by_ref().filter_map(|it| Listed::of(linked(&it.path), &it)).take(room));
        let unreadable = walk.unreadable.iter();
        self.gaps.extend(unreadable.map(|it| (linked(it), "cannot read this folder".into())));
        walk.unfollowed.iter().flatten().map(|it| linked(it)).collect()
    }
}

/// A path's folder, with its slash, and its name.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |at| at + 1))
}

/// The folders that a path is in, each with its slash, from the root down.
pub(crate) fn folders_of(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    [""].into_iter().chain(path.match_indices('/').map(|(at, _)| &path[..=at]))
}
