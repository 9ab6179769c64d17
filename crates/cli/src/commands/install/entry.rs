//! One server in a host's settings.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};
use toolweir_sandbox::real_path;

use super::hosts::Host;
use crate::Failure;
use crate::launch::{Launch, text};

/// In a file that projects share, this variable says whose an entry is. The server does not read it.
const OWNER: &str = "TOOLWEIR_INSTALLED_FOR";

/// The entry that is to be written.
#[derive(Serialize)]
pub struct Entry {
    command: String,
    args: Vec<String>,
    env: BTreeMap<String, String>,
}

/// An entry that is there, as anyone may have written it.
#[derive(Clone, Copy)]
pub struct Found<'a>(pub &'a Value);

impl Entry {
    /// Fails if the host would not pass it on as it is.
    pub fn new(host: Host, launch: &Launch, owner: Option<&Path>) -> Result<Self, Failure> {
        let mut env = launch.env.clone();
        env.extend(owner.map(text).transpose()?.map(|it| (OWNER.into(), it)));
        let entry = Self { command: text(&launch.command)?, args: launch.args.clone(), env };
        let texts = || [&entry.command].into_iter().chain(&entry.args).chain(entry.env.values());
        if let Some(text) = texts().find(|it| host.expands(it)) {
            return Err(Failure::usage(format!(
                "{host} would take the `$` in {text} for a variable, and has no way to escape it; \
                 use a path without one"
            )));
        }
        Ok(entry)
    }

    /// Each value, with the keys that lead to it.
    pub fn fields(&self, host: Host) -> Vec<(Vec<&str>, Value)> {
        let transport = host.names_transport().then(|| (vec!["type"], json!("stdio")));
        let program = [(vec!["command"], json!(self.command)), (vec!["args"], json!(self.args))];
        let env = self.env.iter().map(|(name, value)| (vec!["env", name], json!(value)));
        transport.into_iter().chain(program).chain(env).collect()
    }

    /// The keys that `found` has besides these.
    pub fn others_in(&self, host: Host, Found(found): Found<'_>) -> Vec<String> {
        let ours = Vec::from_iter(self.fields(host).into_iter().map(|(keys, _)| keys.join(".")));
        let keys = |it: &Value| {
            Vec::from_iter(it.as_object().into_iter().flatten().map(|it| it.0.clone()))
        };
        let env = keys(&found["env"]).into_iter().map(|it| format!("env.{it}"));
        keys(found).into_iter().chain(env).filter(|it| it != "env" && !ours.contains(it)).collect()
    }
}

impl<'a> Found<'a> {
    /// Whether it starts this program, from wherever that was installed.
    pub fn is_toolweir(self) -> bool {
        let Some(command) = self.0["command"].as_str().map(Path::new) else { return false };
        command.file_name().is_some_and(|it| it == "toolweir" || it == "toolweir.exe")
            || std::env::current_exe().is_ok_and(|it| it == command)
    }

    pub fn owner(self) -> Option<&'a Path> {
        self.0["env"][OWNER].as_str().map(Path::new)
    }

    /// The argument after `flag`.
    pub fn value_of(self, flag: &str) -> Option<&'a str> {
        let args = self.0["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
        args.skip_while(|it| *it != flag).nth(1)
    }

    /// Whether it is toolweir's, and serves this config.
    pub fn serves(self, config: &Path) -> bool {
        let named = self.value_of("--config");
        self.is_toolweir() && named.is_some_and(|it| real_path(it.as_ref()) == real_path(config))
    }
}
