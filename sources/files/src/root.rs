//! Where a source's folder is, for each tenant.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cap_fs_ext::{DirExt, MetadataExt};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata};
use cap_tempfile::TempFile;
use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::listing::{Listing, Listings};
use crate::resolve::look_up;

const TENANT: &str = "{tenant}";
pub(crate) const REPLACED: &str = "it has been replaced, so the server must be restarted";
/// Well within the 255 bytes that file systems allow a name.
const LONGEST_NAME: usize = 200;

pub(crate) struct Root {
    /// The root, or the folder that holds those of the tenants.
    base: PathBuf,
    /// The name with `{tenant}` in it, and the path below that.
    below: Option<(String, PathBuf)>,
    /// The identity that the base had at the start.
    first: (u64, u64),
    /// Where it must stay, without links, if it must.
    place: Option<PathBuf>,
    is_local: OnceLock<bool>,
    last: RwLock<Option<OpenBase>>,
    listings: Listings,
}

struct OpenBase {
    /// Its device and inode, which no other folder can take while it is open.
    identity: (u64, u64),
    folder: Arc<Dir>,
    path: PathBuf,
}

impl Root {
    pub fn new(written: &Path, stays: bool) -> Result<Self, String> {
        let problem = |problem: &dyn fmt::Display| format!("{}: {problem}", written.display());
        let path = std::path::absolute(written).map_err(|it| problem(&it))?;
        let is_variable = |name: &std::ffi::OsStr| name.to_string_lossy().contains(TENANT);
        let base: PathBuf = path.iter().take_while(|name| !is_variable(name)).collect();
        let mut rest = path.iter().skip(base.iter().count());
        let below = rest
            .next()
            .map(|name| (name.to_string_lossy().into_owned(), rest.collect::<PathBuf>()));
        if below
            .as_ref()
            .is_some_and(|(_, rest)| rest.iter().any(|it| it == ".." || is_variable(it)))
        {
            return Err(problem(&"{tenant} may stand in one name only, with no `..` after it"));
        }
        let first = Dir::open_ambient_dir(&base, ambient_authority())
            .and_then(|it| it.dir_metadata())
            .map_err(|error| format!("cannot open the folder {}: {error}", base.display()))?;
        Ok(Self {
            place: stays.then(|| base.canonicalize()).transpose().map_err(|it| problem(&it))?,
            base,
            below,
            first: identity(&first),
            is_local: OnceLock::new(),
            last: RwLock::default(),
            listings: Listings::default(),
        })
    }

    pub fn is_per_tenant(&self) -> bool {
        self.below.is_some()
    }

    pub fn is_local(&self) -> bool {
        *self.is_local.get_or_init(|| crate::mounts::is_local(&self.base))
    }

    /// What is in `folder`, which is at or below the root.
    pub fn listing(&self, folder: &Dir) -> io::Result<Arc<Listing>> {
        if self.is_local() { self.listings.of(folder) } else { Listing::read(folder).map(Arc::new) }
    }

    /// Whether another folder has taken the place of the first, and this process may not write it.
    pub fn has_lost_writing(&self) -> bool {
        let Ok((folder, _)) = self.current_base() else { return false };
        folder.dir_metadata().is_ok_and(|it| identity(&it) != self.first)
            && TempFile::new_anonymous(&folder)
                .is_err_and(|it| it.kind() == ErrorKind::PermissionDenied)
    }

    /// The root as it was written.
    pub fn base(&self) -> &Path {
        &self.base
    }

    /// The base, open, and its path without links. One `stat` tells whether the last one still
    /// holds, so that a link to the current release can be swapped.
    fn current_base(&self) -> io::Result<(Arc<Dir>, PathBuf)> {
        let now = cfg!(unix).then(|| self.base.metadata()).transpose()?;
        let now = now.map(|it| identity(&Metadata::from_just_metadata(it)));
        if let Some(last) = self.last.read().as_ref().filter(|it| Some(it.identity) == now) {
            return Ok((Arc::clone(&last.folder), last.path.clone()));
        }
        let path = self.base.canonicalize()?;
        if self.place.as_ref().is_some_and(|it| *it != path) {
            return Err(io::Error::other("a link now leads it elsewhere"));
        }
        let folder = Arc::new(Dir::open_ambient_dir(&path, ambient_authority())?);
        let identity = identity(&folder.dir_metadata()?);
        // A confined process has rights to the folder that was there, and not to its name.
        if identity != self.first
            && path.read_dir().is_err_and(|it| it.kind() == ErrorKind::PermissionDenied)
        {
            return Err(io::Error::other(REPLACED));
        }
        *self.last.write() =
            Some(OpenBase { identity, folder: Arc::clone(&folder), path: path.clone() });
        Ok((folder, path))
    }

    /// The folder, and its path without links. A tenant's may not exist yet, unless `create` is set.
    pub fn open(&self, tenant: &str, create: bool) -> io::Result<(Option<Arc<Dir>>, PathBuf)> {
        let (mut folder, path) = self.current_base()?;
        let Some((pattern, rest)) = &self.below else { return Ok((Some(folder), path)) };
        let name = pattern.replace(TENANT, &folder_name(tenant));
        let path = path.join(&name).join(rest).components().collect();
        for name in std::iter::once(name.as_ref()).chain(rest) {
            if create {
                create_folder(&folder, name.as_ref())?;
            }
            // Where case is ignored, another tenant's folder may answer to this name.
            match look_up(self, &folder, name)? {
                Some((found, _)) if found == name => {
                    folder = folder.open_dir_nofollow(name)?.into()
                }
                _ => return Ok((None, path)),
            }
        }
        Ok((Some(folder), path))
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let below = self.below.as_ref().map(|(name, rest)| self.base.join(name).join(rest));
        below.as_ref().unwrap_or(&self.base).display().fmt(f)
    }
}

pub(crate) fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// Creates a folder, unless there is something by that name.
pub(crate) fn create_folder(parent: &Dir, name: &Path) -> io::Result<()> {
    match parent.create_dir(name) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created,
    }
}

/// One plain name for each tenant, and never the same for two.
fn folder_name(tenant: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let mut name = utf8_percent_encode(tenant, ESCAPED).to_string();
    if name.starts_with('.') {
        name.replace_range(..1, "%2E");
    }
    if name.ends_with('.') {
        name.replace_range(name.len() - 1.., "%2E");
    }
    if name.len() <= LONGEST_NAME {
        return name;
    }
    let digest: String = Sha256::digest(tenant).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}~{digest}", &name[..LONGEST_NAME - 65])
}
