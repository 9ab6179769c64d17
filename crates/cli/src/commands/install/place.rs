//! Where an entry goes, and which entries there are this project's.

use std::path::{Path, PathBuf};

use toolweir_files::Folder;
use toolweir_git::Repo;
use toolweir_sandbox::real_path;

use super::entry::Found;
use super::hosts::{Host, Scope};
use crate::commands::init::holds_home;
use crate::{Failure, args, launch};

pub struct Place {
    pub scope: Scope,
    pub file: PathBuf,
    /// The keys that lead to the servers.
    pub keys: Vec<String>,
    /// The working folder.
    pub here: PathBuf,
    /// The config's folder, or else the first file or folder that a flag names.
    subject: Option<PathBuf>,
}

impl Place {
    pub fn new(host: Host, scope: Option<Scope>, flags: &args::Sources) -> Result<Self, Failure> {
        let here = std::env::current_dir()?;
        let mut keys = vec![host.key().to_owned()];
        // In the home folder, a project's file may be the one for all projects.
        let is_user_s = |file: &Path| {
            holds_home(&here) && host.user_file().is_ok_and(|it| real_path(&it) == real_path(file))
        };
        let (scope, file) = match (scope, host.project_file().map(|it| here.join(it))) {
            (Some(Scope::Local), _) if host == Host::ClaudeCode => {
                keys.splice(..0, ["projects".into(), claude_project(&here)?]);
                (Scope::Local, host.user_file()?)
            }
            (Some(Scope::Local), _) => {
                return Err(Failure::usage("only claude-code has a local scope"));
            }
            (Some(Scope::Project), None) => {
                return Err(Failure::usage(format!("{host} has only a user scope")));
            }
            (Some(Scope::Project) | None, Some(file)) if !is_user_s(&file) => {
                (Scope::Project, file)
            }
            _ => (Scope::User, host.user_file()?),
        };
        Ok(Self { scope, file, keys, here, subject: subject(flags) })
    }

    /// What tells this project's entries from the others', where they share a file.
    pub fn owner(&self) -> Option<&Path> {
        (self.scope != Scope::Project).then(|| self.subject.as_deref().unwrap_or(&self.here))
    }

    /// What tells the entry `name` here from every other on this machine.
    pub fn identity(&self, name: &str) -> String {
        serde_json::json!([self.file.to_string_lossy(), self.keys, name]).to_string()
    }

    /// Whether the entry is toolweir's, for the same project.
    pub fn owns(&self, found: Found<'_>) -> bool {
        found.is_toolweir() && self.owner().is_none_or(|it| found.owner() == Some(it))
    }

    /// The same, but where no flag names a source, any within this project will do.
    pub fn covers(&self, found: Found<'_>) -> bool {
        let is_within = self.subject.is_none() && found.owner().is_some_and(|it| self.holds(it));
        self.owns(found) || (found.is_toolweir() && is_within)
    }

    /// That of the working folder, unless what is served to all projects is elsewhere.
    pub fn project_name(&self) -> String {
        let elsewhere =
            self.subject.as_ref().filter(|it| self.scope == Scope::User && !self.holds(it));
        elsewhere.unwrap_or(&self.here).file_name().unwrap_or_default().to_string_lossy().into()
    }

    fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.here) && !holds_home(&self.here)
    }
}

fn subject(flags: &args::Sources) -> Option<PathBuf> {
    let config = flags.config.as_ref().map(|it| Path::new(".").join(it.parent().unwrap_or(it)));
    let folders = [&config, &flags.repo, &flags.files, &flags.prompts, &flags.skills];
    // These may be URLs, with passwords in them.
    let sql = flags.sql.as_ref().map(|it| it.strip_prefix("sqlite:").unwrap_or(it).into());
    let files = [&flags.openapi, &sql].into_iter().flatten().filter(|it| it.is_file());
    folders.into_iter().flatten().chain(files).next().map(|it| plain(real_path(it)))
}

/// Claude Code knows a project by its repository's main work tree, or else by the working folder.
fn claude_project(here: &Path) -> Result<String, Failure> {
    let main_work_tree = |top: &Path| {
        let folders = Folder::new("repo", top).open().and_then(Repo::new).ok()?.folders();
        Some(plain(folders.iter().find(|it| it.ends_with(".git"))?.parent()?.into()))
    };
    let top = here.ancestors().find(|it| it.join(".git").exists());
    let project = top.map_or(here.into(), |top| main_work_tree(top).unwrap_or(top.into()));
    Ok(launch::text(&project)?.replace(std::path::MAIN_SEPARATOR, "/"))
}

/// Windows spells a resolved path with a prefix that the working folder lacks.
fn plain(path: PathBuf) -> PathBuf {
    let rest = path.to_str().and_then(|it| it.strip_prefix(r"\\?\")).map(PathBuf::from);
    rest.filter(|it| it.is_absolute()).unwrap_or(path)
}
