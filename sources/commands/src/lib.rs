//! Programs as tools for a toolweir server: a fixed program, typed parameters, no shell, and on
//! Linux a sandbox.
//!
//! ```no_run
//! use serde_json::json;
//! use toolweir_commands::{Command, Commands, Helper};
//!
//! fn main() -> Result<(), toolweir::Error> {
//!     let helper = Helper::enter();
//!     let mut count = Command::new("count", ["wc", "-l", "{file}"]);
//!     count.params.insert("file".into(), json!({ "type": "string" }));
//!     let commands = Commands::new([count], helper, &toolweir::Limits::default())?;
//!     let server = toolweir::Server::builder("desk", "1.0.0").items(commands.items()).build()?;
//!     Ok(())
//! }
//! ```

mod advice;
mod capture;
mod launch;
mod params;
mod paths;
mod recipe;
mod run;
mod settings;
mod source;
mod template;
mod tool;

pub use launch::Helper;
pub use settings::{Arg, Command};
pub use source::{Checked, Commands, Reach};
pub use toolweir_sandbox::{Network, Reserved};
