//! From a command's paths, as they are written, to its rights.

use std::path::{Component, Path, PathBuf};

use toolweir_sandbox::{Grant, Rights, real_path};

use crate::Command;

pub(crate) struct Paths {
    pub cwd: PathBuf,
    /// `None` if it has no sandbox.
    pub rights: Option<Rights>,
    /// The folders that it may write, which are created when they are missing.
    pub outputs: Vec<PathBuf>,
}

impl Paths {
    pub fn of(command: &Command) -> Result<Self, String> {
        let folder = real_path(&Path::new(".").join(&command.folder));
        let cwd = command.cwd.iter().map(|it| place(&folder, "cwd", it)).next().transpose()?;
        let cwd = cwd.unwrap_or_else(|| folder.clone());
        if !command.sandbox {
            return Ok(Self { cwd, rights: None, outputs: Vec::new() });
        }
        let (network, reserved) = (command.network, command.reserved.clone());
        let mut rights = Rights { network, reserved, ..Rights::default() };
        for hidden in &command.hidden_paths {
            refuse_pattern(&folder, "hidden_paths", hidden)?;
            // Whichever of the two was meant, it must not be left open.
            [&folder, &cwd].iter().for_each(|it| rights.reserved.hide(&it.join(hidden)));
        }
        let granted = |key, written: &PathBuf, grant| {
            let path = place(&folder, key, written)?;
            let kernel = ["/proc", "/sys"].map(Path::new).into_iter();
            let mut kernel = kernel.filter(|it| it.starts_with(&path) || path.starts_with(it));
            let kernel = kernel.next().filter(|_| grant == Grant::Write);
            match rights.reserved.covering(&path, grant).or(kernel) {
                Some(reserved) => Err(format!(
                    "{key}: {} overlaps {}, which no command may {}",
                    written.display(),
                    reserved.display(),
                    if grant == Grant::Write { "change" } else { "read" },
                )),
                None => Ok(path),
            }
        };
        command.cwd.iter().try_for_each(|it| granted("cwd", it, Grant::Read).map(drop))?;
        let read = command.read_paths.iter().map(|it| granted("read_paths", it, Grant::Read));
        let read = read.chain([Ok(cwd.clone())]).collect::<Result<_, _>>()?;
        let write = command.write_paths.iter().map(|it| granted("write_paths", it, Grant::Write));
        let write: Vec<_> = write.collect::<Result<_, _>>()?;
        let outputs = write.iter().zip(&command.write_paths);
        let outputs = outputs.filter(|(path, written)| is_folder(path, written));
        let outputs = outputs.map(|(path, _)| path.clone()).collect();
        let rights = Rights { read, write: write.into_iter().collect(), ..rights };
        Ok(Self { cwd, rights: Some(rights), outputs })
    }
}

/// A link in a project was made by whoever wrote the project, so it must not widen a grant.
fn place(folder: &Path, key: &str, written: &Path) -> Result<PathBuf, String> {
    refuse_pattern(folder, key, written)?;
    let path = real_path(&folder.join(written));
    let is_step_out = |it: &Component<'_>| matches!(it, Component::CurDir | Component::ParentDir);
    let start =
        real_path(&folder.join(PathBuf::from_iter(written.components().take_while(is_step_out))));
    if written.is_relative() && !path.starts_with(start) {
        let (written, path) = (written.display(), path.display());
        return Err(format!("{key}: {written} leads out to {path}; write that, if it is meant"));
    }
    Ok(path)
}

fn refuse_pattern(folder: &Path, key: &str, written: &Path) -> Result<(), String> {
    match written.to_string_lossy().contains(['*', '?', '[']) && !folder.join(written).exists() {
        true => Err(format!(
            "{key}: {} is a pattern; name each file, or their folder",
            written.display()
        )),
        false => Ok(()),
    }
}

fn is_folder(path: &Path, written: &Path) -> bool {
    let has_slash = written.as_os_str().as_encoded_bytes().ends_with(b"/");
    let has_dot = path.file_name().is_some_and(|it| it.as_encoded_bytes().contains(&b'.'));
    path.metadata().map_or(has_slash || !has_dot, |it| it.is_dir())
}
