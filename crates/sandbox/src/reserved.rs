//! The paths that stay out of reach, whatever is granted around them.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Grant;

/// Paths that no grant includes. They need not exist yet.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reserved(Vec<Reservation>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Reservation {
    path: PathBuf,
    kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Kind {
    Hidden,
    HiddenWithNamesakes,
    ReadOnly,
}

impl Reserved {
    /// Keeps a file or a folder from being read or changed.
    pub fn hide(&mut self, path: &Path) {
        self.reserve(path, Kind::Hidden);
    }

    /// The same for a file and those named after it, such as `store.db-wal` and `audit.jsonl.1`.
    pub fn hide_with_namesakes(&mut self, path: &Path) {
        self.reserve(path, Kind::HiddenWithNamesakes);
    }

    /// Keeps a file or a folder from being changed.
    pub fn freeze(&mut self, path: &Path) {
        self.reserve(path, Kind::ReadOnly);
    }

    fn reserve(&mut self, path: &Path, kind: Kind) {
        self.add(real_path(path), kind);
        self.freeze_links(&std::path::absolute(path).unwrap_or_default());
    }

    /// Whoever could replace a link on the way could put their own file in its place.
    fn freeze_links(&mut self, path: &Path) {
        for link in path.ancestors() {
            if let (Ok(target), Some(parent), Some(name)) =
                (link.read_link(), link.parent(), link.file_name())
                && self.add(real_path(parent).join(name), Kind::ReadOnly)
            {
                self.freeze_links(&parent.join(target));
            }
        }
    }

    fn add(&mut self, path: PathBuf, kind: Kind) -> bool {
        let reservation = Reservation { path, kind };
        let is_new = !self.0.contains(&reservation);
        self.0.extend(is_new.then_some(reservation));
        is_new
    }

    /// The reserved path that `path`, which has no links in it, is or lies in.
    pub fn covering(&self, path: &Path, grant: Grant) -> Option<&Path> {
        self.against(grant).find(|it| it.covers(path)).map(|it| &*it.path)
    }

    /// The reserved paths that `folder` holds.
    pub fn within(&self, folder: &Path, grant: Grant) -> impl Iterator<Item = &Path> {
        self.against(grant).map(|it| &*it.path).filter(move |it| it.starts_with(folder))
    }

    /// Whether this keeps from `grant` all that `other` does.
    pub fn includes(&self, other: &Self, grant: Grant) -> bool {
        other.against(grant).all(|it| self.covering(&it.path, grant).is_some())
    }

    fn against(&self, grant: Grant) -> impl Iterator<Item = &Reservation> {
        self.0.iter().filter(move |it| grant == Grant::Write || it.kind != Kind::ReadOnly)
    }
}

impl Reservation {
    fn covers(&self, path: &Path) -> bool {
        let [path, own] = [path, &self.path].map(|it| it.as_os_str().as_encoded_bytes());
        match path.strip_prefix(own).map(<[u8]>::first) {
            Some(None) => true,
            Some(Some(b'.' | b'-' | b'~')) if self.kind == Kind::HiddenWithNamesakes => true,
            Some(Some(next)) => std::path::is_separator((*next).into()) || own.ends_with(b"/"),
            None => false,
        }
    }
}

/// `path`, absolute and without links as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let real = |above: &Path| Some((above.canonicalize().ok()?, path.strip_prefix(above).ok()?));
    let Some((mut real, missing)) = path.ancestors().find_map(real) else { return path };
    for name in missing.components() {
        match name {
            Component::ParentDir => drop(real.pop()),
            name => real.push(name),
        }
    }
    real
}
