//! How a host starts the server.

use std::collections::BTreeMap;
use std::path::{PathBuf, absolute};

use toolweir_commands::Helper;

use crate::config::Config;
use crate::{Failure, args};

/// A command line that works from any folder and a bare environment, and holds no secret.
pub struct Launch {
    /// The name that the config gives the server.
    pub name: Option<String>,
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The rights that are pinned, each as a line for a person.
    pub rights: Vec<String>,
}

impl Launch {
    /// Fails if the server would not start. Writes nothing.
    pub fn new(flags: &args::Sources, _helper: Option<Helper>) -> Result<Self, Failure> {
        let mut args = vec!["serve".to_owned()];
        for (flag, path) in [("--config", &flags.config), ("--repo", &flags.repo)] {
            if let Some(path) = path {
                args.extend([flag.into(), absolute(path)?.display().to_string()]);
            }
        }
        let (name, command) = (Self::name(flags)?, std::env::current_exe()?);
        Ok(Self { name, command, args, env: BTreeMap::new(), rights: Vec::new() })
    }

    /// The name that the config gives the server.
    pub fn name(flags: &args::Sources) -> Result<Option<String>, Failure> {
        Ok(Config::of(flags)?.server.name.map(|it| it.0))
    }

    /// Writes the private file that the arguments name, if they need one, and gives its path.
    pub fn save_variables(&self) -> Result<Option<PathBuf>, Failure> {
        Ok(None)
    }
}
