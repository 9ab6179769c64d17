//! A command as its owner describes it.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use crate::{Network, Reserved};

/// A program to offer as a tool. Start from [`Command::new`], and set the fields to change.
#[derive(Clone)]
#[non_exhaustive]
pub struct Command {
    /// The tool's name, which is also the source of its scopes.
    pub name: String,
    /// What a model is told of it.
    pub description: Option<String>,
    /// The program and its arguments, in which `{name}` stands for a parameter.
    pub argv: Vec<Arg>,
    /// A JSON Schema for each parameter, which may also have `required`, `flag` and `allow_options`.
    pub params: BTreeMap<String, Value>,
    /// The parameter that is its standard input. Without one, that is empty.
    pub stdin: Option<String>,
    /// What its paths are relative to: the current folder.
    pub folder: PathBuf,
    /// Its working folder, if that is another.
    pub cwd: Option<PathBuf>,
    /// Its environment, besides `PATH`, `HOME`, `TMPDIR` and `LANG`.
    pub env: BTreeMap<String, String>,
    /// Time for one run: the server's limit for a call.
    pub timeout: Option<Duration>,
    /// Whether it runs as a task for clients that have them: if its `timeout` is above the server's.
    pub task: Option<bool>,
    /// Runs at once: 8.
    pub concurrency: NonZeroUsize,
    /// Bytes of output that are kept: the server's page.
    pub max_output: Option<usize>,
    /// Whether it runs in a sandbox: yes. If not, it is an effect.
    pub sandbox: bool,
    /// What it may read, besides its working folder and the system's.
    pub read_paths: Vec<PathBuf>,
    /// What it may change, besides a temporary folder. With any, it is an effect.
    pub write_paths: Vec<PathBuf>,
    /// What it may not read or change, even within those.
    pub hidden_paths: Vec<PathBuf>,
    /// What it may connect to: nothing. With more, it is an effect.
    pub network: Network,
    /// The server's own files.
    pub reserved: Reserved,
    /// Whether every tenant may run it.
    pub shared: bool,
}

/// An entry of [`Command::argv`].
#[derive(Debug, Clone)]
pub enum Arg {
    /// It is left out if its parameter is, and repeated for each item of a list.
    One(String),
    /// The same for several together, such as an option and its value.
    Group(Vec<String>),
}

impl From<&str> for Arg {
    fn from(text: &str) -> Self {
        Self::One(text.into())
    }
}

impl Command {
    /// The tool `name`, which runs `argv`.
    pub fn new(name: impl Into<String>, argv: impl IntoIterator<Item: Into<Arg>>) -> Self {
        Self {
            name: name.into(),
            description: None,
            argv: argv.into_iter().map(Into::into).collect(),
            params: BTreeMap::new(),
            stdin: None,
            folder: PathBuf::new(),
            cwd: None,
            env: BTreeMap::new(),
            timeout: None,
            task: None,
            concurrency: const { NonZeroUsize::new(8).unwrap() },
            max_output: None,
            sandbox: true,
            read_paths: Vec::new(),
            write_paths: Vec::new(),
            hidden_paths: Vec::new(),
            network: Network::None,
            reserved: Reserved::default(),
            shared: false,
        }
    }

    pub(crate) fn is_effect(&self) -> bool {
        !self.sandbox || !self.write_paths.is_empty() || self.network != Network::None
    }
}
