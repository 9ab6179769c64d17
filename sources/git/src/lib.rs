//! A folder of a git repository for a toolweir server: the folder's own tools, reading at a ref,
//! and log, show, diff, blame and status. Nothing is written, and no program is run.
//!
//! ```no_run
//! # fn main() -> Result<(), toolweir::Error> {
//! let files = toolweir_files::Folder::new("repo", ".").open()?;
//! let repo = toolweir_git::Repo::new(files)?;
//! let server = toolweir::Server::builder("desk", "1.0.0").items(repo.items()).build()?;
//! # Ok(())
//! # }
//! ```

mod change;
mod database;
mod description;
mod folder;
mod lines;
mod locate;
mod patch;
mod paths;
mod paused;
mod renames;
mod revision;
mod similarity;
mod tools;
mod trace;
mod tree;
mod walk;
mod work_tree;

use std::path::PathBuf;
use std::sync::Arc;

use locate::Location;
use paused::Paused;
use toolweir::{Error, Item, ToolError};
use toolweir_files::Files;

type Result<T, E = ToolError> = std::result::Result<T, E>;

/// A folder and its history. The repository is opened afresh for each call.
#[derive(Clone)]
pub struct Repo {
    files: Files,
    paused: Arc<Paused>,
}

impl Repo {
    /// Adds history to `files`. Unless each tenant has its own folder, this checks that the folder
    /// is in a repository that can be read.
    pub fn new(files: Files) -> Result<Self, Error> {
        if !files.is_per_tenant() {
            let problem = |it: String| Error::Setting(format!("{}: {it}", files.name()));
            let view = files.view().map_err(|it| problem(it.to_string()))?;
            Location::around(view.root())
                .and_then(|location| location.objects())
                .map_err(|it| problem(format!("{}: {it}", view.root().display())))?;
        }
        Ok(Self { files, paused: Arc::default() })
    }

    /// Its folder.
    pub fn files(&self) -> &Files {
        &self.files
    }

    /// The folders that it reads: its own, the top of its work tree, and the repository's.
    pub fn folders(&self) -> Vec<PathBuf> {
        let around = Location::around(self.files.root()).into_iter();
        let around = around.flat_map(|it| [it.top, it.git_dir, it.common_dir]);
        around.chain([self.files.root().into()]).collect()
    }

    /// The folder's items and the tools for its history, to add to a server.
    pub fn items(&self) -> Vec<Item> {
        tools::all(self)
    }
}
