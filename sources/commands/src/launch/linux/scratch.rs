//! Clearing a temporary folder, whatever a command has done to it.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Removes all that is in `folder`. Nothing may be running in it.
pub(super) fn empty(folder: &Path) -> io::Result<()> {
    let remove_entries = || {
        fs::read_dir(folder)?.try_for_each(|entry| match entry?.path() {
            path if fs::remove_dir(&path).is_ok() => Ok(()),
            path if path.symlink_metadata()?.is_dir() => fs::remove_dir_all(path),
            path => fs::remove_file(path),
        })
    };
    remove_entries().or_else(|_| unlock(folder).and_then(|()| remove_entries()))
}

/// Some tools, such as Go's, leave folders that cannot be written.
pub(super) fn unlock(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    let folders =
        fs::read_dir(folder)?.flatten().filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
    folders.into_iter().try_for_each(|it| unlock(&it.path()))
}
