//! All that is fixed about how a command is started.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use toolweir_sandbox::{Grant, Rights, real_path};

use crate::Command;
use crate::params::Words;
use crate::paths::Paths;
use crate::template::Template;

const BARE_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// These name the run's temporary folder.
const SCRATCH: &[&str] =
    if cfg!(windows) { &["TEMP", "TMP", "USERPROFILE"] } else { &["HOME", "TMPDIR"] };

/// Without these, few programs start on Windows.
const PASSED: &[&str] = if cfg!(windows) { &["PATHEXT", "SystemRoot"] } else { &[] };

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub template: Template,
    pub cwd: PathBuf,
    /// `None` if it has no sandbox.
    pub rights: Option<Rights>,
    /// The write paths that are created as folders when they are missing.
    pub outputs: Vec<PathBuf>,
    env: BTreeMap<String, OsString>,
}

impl Recipe {
    pub fn new(command: &Command, template: Template) -> Result<Self, String> {
        let is_wrong = |(name, value): &(&String, &String)| {
            name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
        };
        if let Some((name, _)) = command.env.iter().find(is_wrong) {
            return Err(format!("env: {name:?} cannot be set"));
        }
        let passed = PASSED.iter().filter_map(|name| Some((*name, std::env::var_os(name)?)));
        let env = [("PATH", search_path()), ("LANG", "C.UTF-8".into())].into_iter().chain(passed);
        let env = env.chain(command.env.iter().map(|(name, value)| (&**name, value.into())));
        let env = env.map(|(name, value)| (name.into(), value)).collect();
        let Paths { cwd, rights, outputs } = Paths::of(command)?;
        Ok(Self { template, cwd, rights, outputs, env })
    }

    /// The program's file. It is looked for on each run, as it may be one that is being built.
    pub fn program(&self) -> Result<PathBuf, String> {
        if !self.cwd.is_dir() {
            return Err(format!("its cwd, {}, is not a folder", self.cwd.display()));
        }
        let name = &self.template.program;
        let folders = self.env.get("PATH").into_iter().flat_map(std::env::split_paths);
        let folders = std::env::join_paths(folders.map(|it| self.cwd.join(it))).ok();
        which::which_in(name, folders, &self.cwd).map_err(|_| match self.cwd.join(name).is_file() {
            true if name.contains(std::path::is_separator) => format!("{name} is not executable"),
            _ if name.contains(' ') => {
                format!("the program {name:?} was not found; each argument is an entry of argv")
            }
            _ => format!("the program {name} was not found; give its path, or set PATH in `env`"),
        })
    }

    /// Whether this can run in place of `other`: it is the same, but may have more that is reserved.
    pub fn stands_for(&self, other: &Self) -> bool {
        // A reload compares every pair, so most must be told apart without the copy below.
        if self.template != other.template {
            return false;
        }
        let mut other = other.clone();
        if let (Some(ours), Some(theirs)) = (&self.rights, &mut other.rights) {
            let keeps = |grant| ours.reserved.includes(&theirs.reserved, grant);
            if keeps(Grant::Read) && (ours.write.is_empty() || keeps(Grant::Write)) {
                theirs.reserved = ours.reserved.clone();
            }
        }
        *self == other
    }

    pub fn sets(&self, variable: &str) -> bool {
        self.env.contains_key(variable)
    }

    /// The process for one run, whose temporary folder is `scratch`.
    pub fn command(&self, words: &Words, scratch: &Path) -> Result<process::Command, String> {
        let mut command = process::Command::new(self.program()?);
        command.args(self.template.fill(words, &self.cwd)?).current_dir(&self.cwd);
        command.env_clear().envs(SCRATCH.iter().map(|name| (name, scratch))).envs(&self.env);
        // Only what exists can be granted.
        for folder in self.outputs.iter().filter(|it| !it.exists() && real_path(it) == **it) {
            // Were it new, make would take it for a target that is up to date.
            let age = |()| File::open(folder)?.set_modified(UNIX_EPOCH);
            std::fs::create_dir_all(folder)
                .and_then(age)
                .map_err(|error| format!("cannot create {}: {error}", folder.display()))?;
        }
        Ok(command)
    }
}

/// A relative folder would let the project that is worked on supply the program.
fn search_path() -> OsString {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(std::env::split_paths(&path).filter(|it| it.is_absolute()));
    path.ok().filter(|it| !it.is_empty()).unwrap_or_else(|| BARE_PATH.into())
}
