//! Putting a file's new contents in place, whole or not at all.

use std::fs::TryLockError;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, OpenOptions};
use cap_tempfile::TempFile;

use crate::resolve::{Place, open};
use crate::root::create_folder;
use crate::watch::Fingerprint;
use crate::{View, keep_rights};

/// The folder that a file is to be in. While this lives, no other server changes a file there.
pub(super) struct Locked {
    folder: Arc<Dir>,
    /// `None` where a folder cannot be opened as a file.
    handle: Option<std::fs::File>,
}

impl Locked {
    /// Creates the folders above `place` that are missing, and locks the last.
    pub fn above(view: &View, place: &Place) -> io::Result<Self> {
        let mut folder = Arc::clone(&place.folders.last().ok_or(io::ErrorKind::NotFound)?.0);
        for name in place.rest.iter().rev().skip(1).rev() {
            create_folder(&folder, name.as_ref())?;
            folder = Arc::new(folder.open_dir_nofollow(name)?);
        }
        let handle = open(&folder, ".".as_ref()).ok().map(File::into_std);
        while let Some(Err(TryLockError::WouldBlock)) = handle.as_ref().map(std::fs::File::try_lock)
        {
            let pause = Duration::from_millis(1);
            if view.deadline().is_some_and(|it| it < Instant::now() + 100 * pause) {
                return Err(io::Error::other("another program has locked its folder"));
            }
            std::thread::sleep(pause);
        }
        Ok(Self { folder, handle })
    }

    /// Writes the file at `place`, unless another program has changed it since it was found there.
    pub fn save(&self, place: &Place, contents: &[u8]) -> io::Result<()> {
        let name = place.rest.last().ok_or(io::ErrorKind::IsADirectory)?;
        let mut temporary = TempFile::new(&self.folder)?;
        if place.metadata.is_some() {
            let (new, old) = (temporary.as_file().try_clone()?, open(&self.folder, name)?);
            keep_rights(&new.into_std(), &old.into_std())?;
        }
        temporary.write_all(contents)?;
        temporary.as_file().sync_all()?;
        let now = self.folder.symlink_metadata(name).ok();
        if now.as_ref().map(Fingerprint::of) != place.metadata.as_ref().map(Fingerprint::of) {
            return Err(io::Error::other("another program has just changed it; read it again"));
        }
        temporary.replace(name)?;
        // The file is in place whatever this says, and some file systems cannot sync a folder.
        let _ = self.handle.as_ref().map(std::fs::File::sync_all);
        Ok(())
    }
}

/// Replacing a file takes no right to it, but its permissions say what its owner wants.
pub(super) fn may_write(place: &Place) -> bool {
    let mut options = OpenOptions::new();
    options.write(true).follow(FollowSymlinks::No).nonblock(true);
    let opened = place.file().map(|(folder, name)| folder.open_with(name, &options));
    let is_denied = matches!(opened, Some(Err(it)) if it.kind() == io::ErrorKind::PermissionDenied);
    !is_denied && place.metadata.as_ref().is_some_and(|it| !it.permissions().readonly())
}
