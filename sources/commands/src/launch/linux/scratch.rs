//! The temporary folders of runs, and clearing them whatever a command has done to them.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

const PRIVATE: u32 = 0o700;

/// An empty folder for the next run, within the one that its runner's sandbox grants.
pub(super) struct Scratch {
    base: PathBuf,
    runs: u64,
}

impl Scratch {
    pub fn new(base: PathBuf) -> io::Result<Self> {
        let scratch = Self { base, runs: 0 };
        scratch.create().map(|()| scratch)
    }

    /// It is made again if the system has removed it for being idle.
    pub fn ready(&self) -> io::Result<PathBuf> {
        if !self.path().exists() {
            self.create()?;
        }
        Ok(self.path())
    }

    fn path(&self) -> PathBuf {
        self.base.join(self.runs.to_string())
    }

    /// Puts another in its place. Most runs never use theirs, and a new name costs no disk block.
    pub fn renew(&mut self) -> io::Result<()> {
        let (used, count) =
            (self.path(), |it: &Path| fs::read_dir(it).map(|it| it.take(2).count()).ok());
        let is_as_made =
            |it: fs::Metadata| it.is_dir() && it.permissions().mode() & 0o7777 == PRIVATE;
        self.runs += 1;
        if used.symlink_metadata().is_ok_and(is_as_made)
            && (count(&used), count(&self.base)) == (Some(0), Some(1))
        {
            return fs::rename(used, self.path());
        }
        empty(&self.base).and_then(|()| self.create())
    }

    fn create(&self) -> io::Result<()> {
        DirBuilder::new().mode(PRIVATE).create(self.path())
    }
}

/// Removes all that is in `folder`. Nothing may be running in it.
pub(super) fn empty(folder: &Path) -> io::Result<()> {
    let remove_entries = || {
        fs::read_dir(folder)?.try_for_each(|entry| match entry?.path() {
            path if path.symlink_metadata()?.is_dir() => fs::remove_dir_all(path),
            path => fs::remove_file(path),
        })
    };
    remove_entries().or_else(|_| unlock(folder).and_then(|()| remove_entries()))
}

/// Some tools, such as Go's, leave folders that cannot be written.
fn unlock(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(PRIVATE))?;
    let folders =
        fs::read_dir(folder)?.flatten().filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
    folders.into_iter().try_for_each(|it| unlock(&it.path()))
}
