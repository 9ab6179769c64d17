//! Folders of prompt files, and folders of Agent Skills, for a toolweir server.
//!
//! Both are read when they are loaded and served from memory. A broken file is left out, and is
//! among the [problems](Prompts::problems).
//!
//! ```
//! use toolweir::{Limits, Server};
//! use toolweir_prompts::{Folder, Prompts};
//!
//! # fn main() -> Result<(), toolweir::Error> {
//! # let dir = tempfile::tempdir()?;
//! let prompts = Prompts::load([Folder::new("team", dir.path())], &[], &Limits::default())?;
//! prompts.problems().iter().for_each(|problem| eprintln!("{problem}"));
//! let server = Server::builder("desk", "1.0.0").items(prompts.items()).changing_prompts().build()?;
//! let _live = prompts.follow(&server)?;
//! # Ok(())
//! # }
//! ```

mod collection;
mod document;
mod follow;
mod problem;
mod prompt;
mod scan;
mod skill;
mod yaml;

use collection::Collection;
pub use follow::LiveEdits;
pub use problem::Problem;
use toolweir::{Error, Item, Limits, Server};
pub use toolweir_files::Folder;

/// Folders of prompt files: one prompt a file, named by its stem.
pub struct Prompts(Collection<prompt::PromptFile>);

/// Folders of Agent Skills: one skill for each `SKILL.md`.
pub struct Skills(Collection<skill::SkillFolder>);

macro_rules! sources {
    ($($source:ident needs $declaration:literal,)*) => {$(
        impl $source {
            /// Reads each folder as a source. Load all of a server's together, and give its `other`
            /// items and its `limits`, so that a file which it could not take is a problem here
            /// and not an error there. Of two files with one name, the earlier folder's is served.
            ///
            /// It fails only if a folder cannot be opened.
            pub fn load(
                folders: impl IntoIterator<Item = Folder>,
                other: &[Item],
                limits: &Limits,
            ) -> Result<Self, Error> {
                Collection::load(folders, other, limits).map(Self)
            }

            /// What to add to a server.
            pub fn items(&self) -> Vec<Item> {
                self.0.items()
            }

            /// What is not served, and why.
            pub fn problems(&self) -> &[Problem] {
                &self.0.problems
            }

            /// Applies edits to a server that has these [items](Self::items), until the result is
            /// dropped. Problems that come up meanwhile are logged.
            ///
            #[doc = concat!("The server must have been built with `", $declaration, "()`.")]
            pub fn follow(self, server: &Server) -> Result<LiveEdits, Error> {
                follow::start(self.0, server)
            }
        }
    )*};
}

sources! {
    Prompts needs "changing_prompts",
    Skills needs "changing_skills",
}

#[cfg(doctest)]
#[doc = include_str!("../docs/prompts.md")]
struct ManualExamples;
