//! The files below a folder, in the order of their paths, from any point on.
//!
//! Each folder is opened from the one above it, and no link to a folder is followed.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use ignore::gitignore::Gitignore;
use toolweir::ToolError;

use crate::View;
use crate::hidden::{matches, patterns};
use crate::ignores::Ignores;
use crate::listing::{Child, Listing};
use crate::path::folded;
use crate::resolve::{Place, open};

/// Each level holds a descriptor.
const DEEPEST: usize = 200;
const LONGEST_GLOB: usize = 2048;

/// Which files a walk gives.
#[derive(Debug, Clone, Copy, Default)]
pub struct WalkOptions<'a> {
    /// A pattern as in `.gitignore` that they must match or, with `!` before it, must not.
    pub glob: Option<&'a str>,
    /// Whether to give those that ignore files name, too.
    pub ignored: bool,
    /// Only the paths from this one on.
    pub from: &'a str,
}

/// A file, or a link to one, that the caller may see.
pub struct Entry {
    /// Its path.
    pub path: String,
    /// If it is a link, the path of the file that it leads to.
    pub target: Option<String>,
    folder: Arc<Dir>,
    name: OsString,
}

impl Entry {
    /// Its size and times.
    pub fn metadata(&self) -> io::Result<cap_std::fs::Metadata> {
        self.folder.symlink_metadata(&self.name)
    }

    /// Opens it for reading.
    pub fn open(&self) -> io::Result<std::fs::File> {
        open(&self.folder, &self.name).map(cap_std::fs::File::into_std)
    }
}

/// An iterator over files. It ends early if the call is cancelled.
pub struct Walk<'v> {
    view: &'v View,
    /// The folders from the root down to the one being read.
    levels: Vec<Level>,
    /// The one file to give, if the walk's path is a file's.
    single: Option<Entry>,
    /// The path of the folder that it started in, with its slash.
    start: String,
    glob: Option<(Gitignore, bool)>,
    ignored: bool,
    from: String,
    /// The paths that could not be read, as far as the caller may know of them.
    pub unreadable: Vec<String>,
    /// The links that were passed over as they lead to no file, if they are to be noted.
    pub unfollowed: Option<Vec<String>>,
    dotted: bool,
    /// How the names in the folder that it started in must begin, once folded.
    typed: Option<String>,
    /// The folders that have been read, if they are to be noted.
    pub(crate) visited: Option<Vec<PathBuf>>,
}

struct Level {
    folder: Arc<Dir>,
    name: OsString,
    /// The folder's path with its slash, or nothing for the root.
    prefix: String,
    ignores: Ignores,
    listing: Arc<Listing>,
    /// The place in it of the next child to visit.
    next: usize,
}

impl View {
    /// The files at or below a caller's path. `None` if nothing is there, or it is hidden.
    pub fn walk(
        &self,
        path: &str,
        options: WalkOptions<'_>,
    ) -> Result<Option<Walk<'_>>, ToolError> {
        let glob =
            options.glob.map(str::trim).filter(|it| !it.is_empty()).map(compile).transpose()?;
        let Some(place) = self.locate(path)? else { return Ok(None) };
        let (levels, single, start, unreadable, unfollowed, visited) = Default::default();
        let (ignored, from) = (options.ignored, options.from.into());
        let mut walk = Walk {
            view: self,
            levels,
            single,
            start,
            glob,
            ignored,
            from,
            unreadable,
            unfollowed,
            dotted: true,
            typed: None,
            visited,
        };
        if !place.is_folder() {
            let Some(entry) = entry_at(&place) else { return Ok(None) };
            walk.single = Some(entry).filter(|it| it.path >= walk.from);
            return Ok(Some(walk));
        }
        let mut folders = place.folders.into_iter().peekable();
        while let Some((folder, name)) = folders.next() {
            if !walk.levels.is_empty() {
                walk.start += &format!("{}/", name.to_string_lossy());
            }
            let is_last = folders.peek().is_none();
            match walk.enter(folder, name, walk.start.clone(), is_last) {
                Err(_) if !self.rules_show(&walk.start) => return Ok(None),
                entered => entered.map_err(|it| self.failed(path, &it))?,
            }
        }
        Ok(Some(walk))
    }

    /// The same for a path that a tool was given, which must lead to something.
    pub(crate) fn walk_found(
        &self,
        path: &str,
        options: WalkOptions<'_>,
    ) -> Result<Walk<'_>, ToolError> {
        let mut walk = self.walk(path, options)?;
        if self.has_rules() && walk.as_ref().is_some_and(|it| !it.start.is_empty()) {
            // A folder whose files are all denied must look like one that is not there.
            let all = self.walk(path, WalkOptions { ignored: true, ..WalkOptions::default() })?;
            walk = walk.filter(|_| all.and_then(|mut it| it.next()).is_some());
        }
        walk.ok_or_else(|| self.missing(path))
    }
}

fn compile(glob: &str) -> Result<(Gitignore, bool), ToolError> {
    if glob.len() > LONGEST_GLOB {
        return Err(ToolError::new(format!("glob: over the limit of {LONGEST_GLOB} bytes.")));
    }
    let excluded = glob.strip_prefix('!');
    let compiled = patterns(&[excluded.unwrap_or(glob)]);
    Ok((compiled.map_err(|it| ToolError::new(format!("glob: {it}")))?, excluded.is_none()))
}

fn entry_at(place: &Place) -> Option<Entry> {
    let (folder, name) = place.file()?;
    Some(Entry {
        path: place.path.clone(),
        target: None,
        folder: Arc::clone(folder),
        name: name.into(),
    })
}

impl Walk<'_> {
    /// Passes over each file and folder below its start whose name begins with a dot.
    #[must_use]
    pub fn without_dotted(self) -> Self {
        Self { dotted: false, ..self }
    }

    /// Keeps to the files and folders at its start whose names begin with `typed`, in any case.
    pub(crate) fn beginning_with(self, typed: &str) -> Self {
        Self { typed: Some(folded(typed)), ..self }
    }

    /// The path of the folder that it started in, with its slash.
    pub fn start(&self) -> &str {
        &self.start
    }

    /// Whether it is going through a folder, and not giving the one file that it began at.
    pub(crate) fn is_in_folder(&self) -> bool {
        !self.levels.is_empty()
    }

    /// Skips what is left below `folder`, a path with its slash.
    pub(crate) fn leave(&mut self, folder: &str) {
        self.levels.retain(|level| !level.prefix.starts_with(folder));
    }

    /// With `read` unset, the folder is only passed through, for the sake of its ignore files.
    fn enter(
        &mut self,
        folder: Arc<Dir>,
        name: OsString,
        prefix: String,
        read: bool,
    ) -> io::Result<()> {
        if self.levels.len() >= DEEPEST {
            return Err(io::Error::other(format!("it is over {DEEPEST} folders deep")));
        }
        let listing = if read { self.view.files.0.root.listing(&folder)? } else { Arc::default() };
        let has = |name: &str| match read {
            true => listing.has(name),
            false => folder.symlink_metadata(name).is_ok(),
        };
        let ignores = if self.ignored {
            Ignores::default()
        } else {
            Ignores::of(&folder, prefix.is_empty(), has)
        };
        let next = match self.from.strip_prefix(&prefix) {
            Some(from) => listing.place_of(from),
            None if prefix < self.from => listing.children.len(),
            None => 0,
        };
        let ambiguous = listing.ambiguous.iter().map(|key| format!("{prefix}{key}"));
        let is_ahead = |path: &String| *path >= self.from || self.from.starts_with(path);
        self.unreadable.extend(ambiguous.filter(|it| is_ahead(it) && self.view.shows(it)));
        self.levels.push(Level { folder, name, prefix, ignores, listing, next });
        if let Some(visited) = &mut self.visited {
            visited.push(self.levels.iter().skip(1).map(|level| &level.name).collect());
        }
        Ok(())
    }

    fn is_ignored(&self, path: &str, is_folder: bool) -> bool {
        let verdict = |level: &Level| {
            let verdict = level.ignores.verdict(&path[level.prefix.len()..], is_folder);
            verdict.or(level.ignores.is_repository.then_some(false))
        };
        self.levels.iter().rev().find_map(verdict).unwrap_or(false)
    }

    /// A glob is read both from the root and from where the walk began, as callers mean either.
    fn fits_glob(&self, path: &str) -> bool {
        self.glob.as_ref().is_none_or(|(glob, wanted)| {
            let start = self.start.len();
            *wanted
                == (matches(glob, path, false, start)
                    || (start > 0 && matches(glob, &path[start..], false, 0)))
        })
    }

    fn descend(&mut self, above: &Dir, name: OsString, prefix: String) {
        let inner = above.open_dir_nofollow(&name).map(Arc::new);
        let entered = inner.and_then(|inner| self.enter(inner, name, prefix.clone(), true));
        if entered.is_err_and(|it| it.kind() != io::ErrorKind::NotFound)
            && self.view.rules_show(&prefix)
        {
            self.unreadable.push(prefix);
        }
    }
}

impl Iterator for Walk<'_> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        while let Some(level) = self.levels.last_mut() {
            let Some(Child { key, name, kind }) = level.listing.children.get(level.next) else {
                self.levels.pop();
                self.view.check_cancellation().ok()?;
                continue;
            };
            level.next += 1;
            let is_typed =
                |typed: &String| level.prefix != self.start || folded(key).starts_with(typed);
            if (!self.dotted && key.starts_with('.')) || !self.typed.as_ref().is_none_or(is_typed) {
                continue;
            }
            let (path, name, kind) = ([level.prefix.as_str(), key].concat(), name.clone(), *kind);
            let folder = Arc::clone(&level.folder);
            let bare = path.trim_end_matches('/');
            if self.view.hides(bare, kind.is_dir(), false) || self.is_ignored(bare, kind.is_dir()) {
                continue;
            }
            if kind.is_dir() {
                self.descend(&folder, name, path);
            } else if kind.is_file() && self.fits_glob(&path) && self.view.rules_show(&path) {
                return Some(Entry { path, target: None, folder, name });
            } else if kind.is_symlink() && self.fits_glob(&path) {
                match self.view.locate(&path).ok().flatten().as_ref().and_then(entry_at) {
                    Some(file) => return Some(Entry { target: Some(file.path), path, ..file }),
                    None => self.unfollowed.iter_mut().for_each(|all| all.push(path.clone())),
                }
            }
        }
        self.single.take()
    }
}
