//! The config as plain values, to compare with another or with a pin.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Config, variables};
use crate::{Failure, args};

/// What a flag starts with when a variable holds its value.
pub const FROM_VARIABLE: &str = "env:";

pub struct Written {
    /// With each `${NAME}` as it stands.
    pub raw: Value,
    pub expanded: Value,
    /// Each key that reads a variable, with that variable.
    pub reads: BTreeSet<(String, String)>,
}

impl Config {
    pub fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().or_else(|| self.variables.get(name).cloned())
    }

    /// A variable that one of the files gives, whatever the environment says.
    pub fn variable_in_files(&self, name: &str) -> Option<&String> {
        self.variables.get(name)
    }

    /// `path` as the config means it.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.join(path)
    }

    /// The files that it was read from.
    pub fn own_files(&self) -> Vec<PathBuf> {
        let file = Some(self.file.clone()).filter(|it| !it.as_os_str().is_empty());
        [file, self.given_file.clone(), self.path(&self.server.env_file)]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.text == other.text && self.variables == other.variables
    }

    /// `flags`, with each `env:NAME` replaced by that variable.
    pub fn filled_in(&self, flags: &args::Sources) -> Result<args::Sources, Failure> {
        let filled = |value: Option<&str>| {
            let name = value.and_then(|it| it.strip_prefix(FROM_VARIABLE));
            let unset = |name| Failure::usage(variables::unset(name));
            name.map(|name| self.variable(name).ok_or_else(|| unset(name))).transpose()
        };
        let (mut flags, openapi) =
            (flags.clone(), flags.openapi.as_ref().and_then(|it| it.to_str()));
        flags.openapi = filled(openapi)?.map(PathBuf::from).or(flags.openapi);
        flags.sql = filled(flags.sql.as_deref())?.or(flags.sql);
        flags.base_url = filled(flags.base_url.as_deref())?.or(flags.base_url);
        Ok(flags)
    }

    pub fn written(&self) -> Written {
        // It has been parsed once already, and every TOML value has a form in JSON.
        let raw: Value = toml::from_str(&self.text).unwrap_or_default();
        let (mut expanded, mut reads) = (raw.clone(), BTreeSet::new());
        self.expand(&mut expanded, "", &mut reads);
        for (name, command) in raw["commands"].as_object().into_iter().flatten() {
            let entries = command["env"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let passed = entries.map(str::trim).filter(|it| variables::is_name(it));
            reads.extend(passed.map(|it| (format!("commands.{name}.env"), it.to_owned())));
        }
        Written { raw, expanded, reads }
    }

    fn expand(&self, value: &mut Value, key: &str, reads: &mut BTreeSet<(String, String)>) {
        match value {
            Value::String(text) => {
                let read = |name: &str| {
                    reads.insert((key.into(), name.into()));
                    self.variable(name)
                };
                // The config would have been refused, were this a string that is expanded.
                if let Ok(expanded) = variables::expand(text, read) {
                    *text = expanded;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|it| self.expand(it, key, reads)),
            Value::Object(table) => table.iter_mut().for_each(|(name, it)| {
                self.expand(it, format!("{key}.{name}").trim_start_matches('.'), reads);
            }),
            _ => {}
        }
    }
}
