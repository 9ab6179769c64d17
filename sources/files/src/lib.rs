//! A folder for a toolweir server: tools that list, read, search and change its files, and the
//! same files as resources.
//!
//! ```
//! # fn main() -> Result<(), toolweir::Error> {
//! let docs = toolweir_files::Folder::new("docs", "src").exclude(["*.bak"]).open()?;
//! let server = toolweir::Server::builder("desk", "1.0.0").items(docs.items()).build()?;
//! # Ok(())
//! # }
//! ```
//!
//! Other sources that read a folder build on [`View`], the one confined way into it.

mod folder;
mod hidden;
mod ignores;
mod listing;
mod mounts;
mod path;
mod resolve;
mod resources;
mod rights;
mod root;
mod secrets;
mod text;
mod tools;
mod view;
mod walk;
mod watch;

pub use folder::{Files, Folder};
pub use path::composed;
pub use resolve::Opened;
pub use rights::keep_rights;
pub use secrets::is_secret;
pub use text::{Kind, kind_of};
pub use tools::read::Excerpt;
pub use view::{View, Visit};
pub use walk::{Entry, Walk, WalkOptions};
