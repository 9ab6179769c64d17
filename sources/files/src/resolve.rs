//! From a caller's path to a place on disk.
//!
//! A path is followed one name at a time, each from the open folder before it, and the system
//! follows no link. So nothing that is swapped meanwhile can lead out of the root, or to another
//! file than the one that policy was shown.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, OpenOptions};
use toolweir::ToolError;

use crate::View;
use crate::path::{composed, to_text};
use crate::root::Root;

const MOST_LINKS: usize = 40;
/// Up to this size, a file is read in a few microseconds.
const SMALL: u64 = 64 << 10;

/// Where a path leads.
#[derive(Default)]
pub(crate) struct Place {
    /// The path without links, as the disk spells it.
    pub path: String,
    /// The other paths that were followed to get there.
    pub aliases: Vec<String>,
    /// The folders on the way that exist, from the root down, each with its name.
    pub folders: Vec<(Arc<Dir>, OsString)>,
    /// The names below the last of those. None for a folder, and one for a file.
    pub rest: Vec<OsString>,
    /// Set if something other than a folder is there.
    pub metadata: Option<Metadata>,
    /// The folders that hold the links that were followed.
    pub link_folders: Vec<PathBuf>,
}

pub(crate) enum Obstacle {
    Outside,
    Io(io::Error),
}

impl From<io::Error> for Obstacle {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// A regular file, open for reading.
pub struct Opened {
    /// Its path without links.
    pub path: String,
    /// The file.
    pub file: std::fs::File,
    /// Its size in bytes.
    pub size: u64,
}

impl Place {
    pub fn is_folder(&self) -> bool {
        self.rest.is_empty()
    }

    /// The folder and the name of the regular file that is here, if one is.
    pub fn file(&self) -> Option<(&Arc<Dir>, &OsStr)> {
        self.metadata.as_ref().filter(|it| it.is_file())?;
        Some((&self.folders.last()?.0, self.rest.first()?))
    }

    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        self.aliases.iter().chain([&self.path]).map(String::as_str)
    }

    /// The path of the last folder that exists.
    pub fn folder_path(&self) -> PathBuf {
        self.folders.iter().skip(1).map(|(_, name)| name).collect()
    }

    fn spelled_with<'a>(&self, rest: impl Iterator<Item = &'a OsString>) -> String {
        let mut path = self.folder_path();
        path.extend(rest);
        to_text(&path)
    }
}

impl View {
    /// Opens the file at a caller's path. `None` if it is not there, or is hidden.
    pub fn open_file(&self, path: &str) -> Result<Option<Opened>, ToolError> {
        // Such a name may take a search of its folder.
        if !path.is_ascii() {
            self.take_time()?;
        }
        let Some(place) = self.locate(path)? else { return Ok(None) };
        let Some((folder, name)) = place.file() else { return Ok(None) };
        if place.metadata.as_ref().is_some_and(|it| it.len() > SMALL) {
            self.take_time()?;
        }
        let opened = open_regular(folder, name).map_err(|it| self.failed(&place.path, &it))?;
        Ok(opened.map(|(file, metadata)| Opened { path: place.path, file, size: metadata.len() }))
    }

    /// Where a caller's path leads, whether or not anything is there. `None` if that is hidden.
    pub(crate) fn locate(&self, written: &str) -> Result<Option<Place>, ToolError> {
        let path = self.normalize(written)?;
        let mut place = Place::default();
        let followed = self.follow(&path, &mut place);
        // Rules are about files. A folder shows through the files in it.
        let is_folder = followed.is_ok() && place.is_folder();
        let shows =
            |path: &str| if is_folder { !self.hides(path, true, true) } else { self.shows(path) };
        match followed {
            Ok(()) => Ok(Some(place).filter(|it| it.spellings().all(shows))),
            Err(_) if !shows(&path) || !place.aliases.iter().all(|it| shows(it)) => Ok(None),
            Err(Obstacle::Outside) => Err(self.outside()),
            Err(Obstacle::Io(error)) => Err(self.failed(&path, &error)),
        }
    }

    /// Fills `place` in, as far as it gets.
    pub(crate) fn follow(&self, path: &str, place: &mut Place) -> Result<(), Obstacle> {
        let mut ahead: Vec<OsString> = Path::new(path).iter().rev().map(Into::into).collect();
        place.folders.extend(self.folder.clone().map(|root| (root, OsString::new())));
        while let Some((folder, _)) = place.folders.last()
            && let Some(name) = ahead.pop()
        {
            if name == ".." {
                place
                    .folders
                    .pop()
                    .filter(|_| !place.folders.is_empty())
                    .ok_or(Obstacle::Outside)?;
                continue;
            }
            match look_up(&self.files.0.root, folder, &name)? {
                Some((name, found)) if found.is_symlink() => {
                    let target = folder.read_link_contents(&name)?;
                    place
                        .aliases
                        .push(place.spelled_with([&name].into_iter().chain(ahead.iter().rev())));
                    place.link_folders.push(place.folder_path());
                    if place.aliases.len() > MOST_LINKS {
                        return Err(io::Error::other("too many levels of symbolic links").into());
                    }
                    let below_root = self.below_root(&target);
                    if below_root.is_some() {
                        place.folders.truncate(1);
                    }
                    for component in below_root.unwrap_or(&target).components().rev() {
                        match component {
                            Component::RootDir | Component::Prefix(_) => {
                                return Err(Obstacle::Outside);
                            }
                            Component::CurDir => {}
                            name => ahead.push(name.as_os_str().into()),
                        }
                    }
                }
                Some((name, found)) if found.is_dir() => {
                    let inner = Arc::new(folder.open_dir_nofollow(&name)?);
                    place.folders.push((inner, name));
                }
                found => {
                    let (name, found) = found.map_or((name, None), |(name, it)| (name, Some(it)));
                    place.metadata = found.filter(|_| ahead.is_empty());
                    ahead.push(name);
                    break;
                }
            }
        }
        // Only a link can have put that there, and below what is missing it could mean anything.
        if ahead.iter().any(|name| name == "..") {
            return Err(Obstacle::Outside);
        }
        place.rest = ahead.into_iter().rev().collect();
        place.path = place.spelled_with(place.rest.iter());
        Ok(())
    }
}

/// What `name` stands for in a folder, with its name as the disk spells it.
///
/// A name that is not there stands for the one entry that reads the same. And a file system that
/// ignores case or accents answers to many spellings, while rules must be shown only one.
pub(crate) fn look_up(
    root: &Root,
    folder: &Dir,
    name: &OsStr,
) -> io::Result<Option<(OsString, Metadata)>> {
    let stat = |name: &OsStr| match folder.symlink_metadata(name) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename) => {
            Ok(None)
        }
        found => found.map(Some),
    };
    let (found, text) = (stat(name)?, name.to_string_lossy());
    let is_only_spelling = cfg!(unix) && text.is_ascii() && {
        let other_case = match text.bytes().any(|it| it.is_ascii_lowercase()) {
            true => text.to_ascii_uppercase(),
            false => text.to_ascii_lowercase(),
        };
        found.is_none() || other_case == text || stat(other_case.as_ref())?.is_none()
    };
    let is_listed = |name| root.listing(folder).is_ok_and(|it| it.has(name));
    if is_only_spelling || (found.is_some() && name.to_str().is_some_and(is_listed)) {
        return Ok(found.map(|it| (name.into(), it)));
    }
    let plain = |name: &OsStr| {
        let name = composed(&name.to_string_lossy()).into_owned();
        if found.is_some() { name.to_lowercase() } else { name }
    };
    let (wanted, mut alike) = (plain(name), Vec::new());
    for entry in folder.entries()? {
        let other = entry?.file_name();
        if other == name {
            return Ok(found.map(|it| (other, it)));
        }
        alike.extend((plain(&other) == wanted).then_some(other));
    }
    match (alike.pop().filter(|_| alike.is_empty()), found) {
        (Some(name), _) => Ok(stat(&name)?.map(|it| (name, it))),
        (None, None) => Ok(None),
        // Such as a short name on Windows, which rules would not know.
        (None, Some(_)) => Err(io::Error::other("spell the name as it is listed")),
    }
}

/// Opens a name in a folder. It follows no link, and does not wait if a pipe has taken the name.
pub(crate) fn open(folder: &Dir, name: &OsStr) -> io::Result<cap_std::fs::File> {
    folder.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))
}

pub(crate) fn open_regular(
    folder: &Dir,
    name: &OsStr,
) -> io::Result<Option<(std::fs::File, Metadata)>> {
    let file = match open(folder, name) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let metadata = file.metadata()?;
    Ok(metadata.is_file().then(|| (file.into_std(), metadata)))
}
