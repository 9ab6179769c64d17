//! Reading a host's file, and replacing it whole or not at all.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use toolweir_files::keep_rights;
use toolweir_sandbox::real_path;

/// Claude Code keeps its history in the same file.
const LARGEST: u64 = 128 << 20;
const MOST_LINKS: usize = 40;

pub struct HostFile {
    /// Without links, so that replacing the file keeps them.
    path: PathBuf,
    /// `None` if it is not there.
    text: Option<String>,
    is_private: bool,
}

impl HostFile {
    /// A file of a `project` must be within that, as whoever wrote the project made its links.
    pub fn read(path: &Path, project: Option<&Path>) -> io::Result<Self> {
        let path = followed(path)?;
        let is_inside = |project| {
            path.strip_prefix(real_path(project)).is_ok_and(|it| !it.iter().any(|it| it == ".git"))
        };
        if !project.is_none_or(is_inside) {
            return Err(io::Error::other(format!(
                "a link leads out of the project's files, to {}; remove it, or use --print",
                path.display()
            )));
        }
        Ok(Self { text: text_of(&path)?, path, is_private: project.is_none() })
    }

    pub fn text(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    pub fn replace(&self, text: &str) -> io::Result<()> {
        let folder = self.path.parent().ok_or(ErrorKind::IsADirectory)?;
        std::fs::create_dir_all(folder)?;
        let mut temporary = self.temporary_in(folder)?;
        if self.text.is_some() {
            // Replacing a file takes no right to it, but its permissions say what its owner wants.
            if self.path.metadata()?.permissions().readonly() {
                return Err(io::Error::other("it is read-only; change that, or use --print"));
            }
            keep_rights(temporary.as_file(), &File::options().write(true).open(&self.path)?)?;
        }
        temporary.write_all(text.as_bytes())?;
        temporary.as_file().sync_all()?;
        // Installs take turns from here. Not every system can open, lock or sync a folder.
        let folder = File::open(folder).inspect(|it| drop(it.lock()));
        if text_of(&self.path)? != self.text {
            return Err(io::Error::other("another program has just changed it; try again"));
        }
        temporary.persist(&self.path)?;
        let _ = folder.and_then(|it| it.sync_all());
        Ok(())
    }

    /// Only a new file in a project is for more than its owner.
    fn temporary_in(&self, folder: &Path) -> io::Result<tempfile::NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        if self.text.is_none() && !self.is_private {
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        }
        builder.prefix(".toolweir-").tempfile_in(folder)
    }
}

/// Where a path leads, even through a link to what is not there yet.
fn followed(path: &Path) -> io::Result<PathBuf> {
    let mut path = real_path(path);
    for _ in 0..MOST_LINKS {
        let through = |link: &Path| {
            let mut target = link.parent()?.join(link.read_link().ok()?);
            target.extend(path.strip_prefix(link).ok()?);
            Some(real_path(&target))
        };
        match path.ancestors().find_map(through) {
            Some(next) => path = next,
            None => return Ok(path),
        }
    }
    Err(io::Error::other("its links go round in a circle"))
}

fn text_of(path: &Path) -> io::Result<Option<String>> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Ok(it) if !it.is_file() => return Err(io::Error::other("it is not a file")),
        other => other?,
    };
    let mut bytes = Vec::new();
    if File::open(path)?.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 > LARGEST {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", LARGEST >> 20)));
    }
    String::from_utf8(bytes)
        .map(Some)
        .map_err(|_| io::Error::other("it is not UTF-8; save it as that"))
}
