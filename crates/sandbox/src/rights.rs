//! What a process may reach, and the grants that this comes to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Reserved;

/// Where the system keeps its programs, their libraries and their settings.
pub const SYSTEM_FOLDERS: [&str; 11] = [
    "/bin",
    "/etc",
    "/gnu/store",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/opt",
    "/sbin",
    "/snap",
    "/usr",
];

/// What a process may reach. Each path is absolute, has no links in it, and includes all below it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights {
    /// What it may read and run.
    pub read: BTreeSet<PathBuf>,
    /// What it may also change.
    pub write: BTreeSet<PathBuf>,
    /// What it may connect to.
    pub network: Network,
    /// The exceptions to `read` and `write`.
    pub reserved: Reserved,
}

/// The sockets that a process may open.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    /// None, but for connected pairs.
    #[default]
    None,
    /// IPv4 and IPv6.
    Ip,
    /// Unix sockets too, which lead to the machine's own services.
    All,
}

/// Something that a sandbox was seen to refuse. Landlock does not tell of its own refusals.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Denial {
    /// A socket for IPv4 or IPv6.
    Ip,
    /// A Unix socket.
    UnixSocket,
    /// A change to the mode, owner or times of the file that is shown so.
    Change(String),
}

/// What is granted of a path and all below it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grant {
    /// Listing folders.
    List,
    /// That, and reading and running files.
    Read,
    /// Creating, changing and removing.
    Write,
}

/// Rights with no exceptions, as Landlock has none: a folder that holds a reserved path gives way
/// to its other entries, as they are now.
#[derive(Debug, Default)]
pub struct Grants {
    /// Each path with what is granted of it.
    pub paths: Vec<(PathBuf, Grant)>,
    /// The folders that gave way.
    pub split: BTreeSet<PathBuf>,
}

impl Rights {
    /// Whether `path`, which has no links in it, may be read.
    pub fn may_read(&self, path: &Path) -> bool {
        self.read.iter().chain(&self.write).any(|root| path.starts_with(root))
            && self.reserved.covering(path, Grant::Read).is_none()
    }

    /// Whether it may be changed.
    pub fn may_write(&self, path: &Path) -> bool {
        self.write.iter().any(|root| path.starts_with(root))
            && self.reserved.covering(path, Grant::Write).is_none()
            && self.reserved.within(path, Grant::Write).next().is_none()
    }

    /// The grants that give these rights to what exists now.
    pub fn grants(&self) -> Grants {
        let mut grants = Grants::default();
        for root in self.read.union(&self.write) {
            self.grant(root.clone(), Grant::Read, &mut grants);
        }
        for root in &self.write {
            self.grant(root.clone(), Grant::Write, &mut grants);
        }
        grants
    }

    fn grant(&self, path: PathBuf, grant: Grant, grants: &mut Grants) {
        if self.reserved.covering(&path, grant).is_some() {
            return;
        }
        if self.reserved.within(&path, grant).next().is_none() {
            return grants.paths.push((path, grant));
        }
        for entry in path.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                self.grant(entry.path(), grant, grants);
            }
        }
        grants.paths.extend((grant == Grant::Read).then(|| (path.clone(), Grant::List)));
        grants.split.insert(path);
    }
}
