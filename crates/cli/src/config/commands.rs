//! The `[commands.NAME]` tables.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use toolweir_commands::{Arg, Command, Network, Reserved};
use toolweir_sandbox::real_path;

use super::Config;
use super::values::{Parameter, Size, Text, Texts, Time, schemas};
use super::variables;
use crate::Failure;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with argv")]
pub struct CommandTable {
    /// The program and its arguments, with `{name}` for a parameter. An inner list is left out or
    /// repeated together.
    argv: Vec<Entry>,
    /// What a model is told about it. By default, the program's name.
    description: Option<Text>,
    /// A JSON Schema for each parameter.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Parameter>")]
    params: BTreeMap<String, Value>,
    /// The parameter that is its input, as in "{text}".
    stdin: Option<String>,
    /// Its working folder. By default, the config's.
    cwd: Option<Text>,
    /// More variables: a list of NAME, which passes the server's on, or NAME=value; or a table.
    env: Option<Environment>,
    /// The time for one run. By default, `limits.timeout`.
    timeout: Option<Time>,
    /// Run as a task for clients that have them. It is on if `timeout` is above `limits.timeout`.
    task: Option<bool>,
    /// Runs at once. Default: `8`.
    concurrency: Option<NonZeroUsize>,
    /// How much of its output is kept. By default, `limits.page`.
    max_output: Option<Size>,
    /// Run in the sandbox. Without it, the command is an effect. Default: `true`.
    sandbox: Option<bool>,
    /// What it may read, besides its working folder and the system's.
    read_paths: Option<Texts>,
    /// What it may change, which makes it an effect.
    write_paths: Option<Texts>,
    /// What is left out of those.
    hidden_paths: Option<Texts>,
    /// "ip", or true for Unix sockets too. Either makes it an effect. Default: `false`.
    network: Option<Sockets>,
    /// Every tenant may run it. Default: `false`.
    #[serde(default)]
    shared: bool,
}

/// A string is a group of one.
type Entry = Texts;

#[derive(Deserialize)]
#[serde(try_from = "NamesOrValues")]
struct Environment {
    variables: BTreeMap<String, String>,
    /// Whether the config itself gives any value.
    has_values: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of NAME or NAME=value, or a table of strings")]
enum NamesOrValues {
    Names(Vec<String>),
    Values(BTreeMap<String, String>),
}

impl TryFrom<NamesOrValues> for Environment {
    type Error = String;

    /// A name that is not set here is not set there either.
    fn try_from(written: NamesOrValues) -> Result<Self, String> {
        let set =
            |name: &str, value: &str| Ok((name.trim().into(), Text::try_from(value.to_owned())?.0));
        let entry = |entry: &String| match entry.split_once('=') {
            Some((name, value)) => Some(set(name, value)),
            None if !variables::is_name(entry.trim()) => {
                Some(Err("expected a variable's whole name, or NAME=value".to_owned()))
            }
            None => variables::get(entry.trim()).map(|value| Ok((entry.trim().into(), value))),
        };
        let has_values = !matches!(&written, NamesOrValues::Names(all) if !all.iter().any(|it| it.contains('=')));
        match written {
            NamesOrValues::Names(entries) => {
                entries.iter().filter_map(entry).collect::<Result<_, _>>()
            }
            NamesOrValues::Values(table) => {
                table.iter().map(|(name, value)| set(name, value)).collect()
            }
        }
        .map(|variables| Self { variables, has_values })
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Sockets(Network);

impl TryFrom<Value> for Sockets {
    type Error = &'static str;

    fn try_from(written: Value) -> Result<Self, Self::Error> {
        Ok(Self(match written {
            Value::Bool(false) => Network::None,
            Value::Bool(true) => Network::All,
            Value::String(word) if word.trim().eq_ignore_ascii_case("ip") => Network::Ip,
            _ => return Err(r#"expected false, "ip", or true for Unix sockets too"#),
        }))
    }
}

schemas! {
    Environment: {
        "type": ["array", "object"],
        "items": { "type": "string" },
        "additionalProperties": { "type": "string" },
    },
    Sockets: { "enum": [false, "ip", true] }
}

impl Config {
    /// `reserved` gives the paths that none of them may reach, besides this file.
    pub fn commands(&self, reserved: impl Fn() -> Reserved) -> Result<Vec<Command>, Failure> {
        let command = |(name, table): (&String, _)| {
            let mut command = self.command(name, table, reserved())?;
            let is_named = |it: &PathBuf| real_path(&self.folder.join(it)) == real_path(&self.file);
            // Tools that go through a whole project, such as git, go wrong on a file they cannot read.
            match self.may_hold_secrets() && !command.read_paths.iter().any(is_named) {
                true => command.reserved.hide_with_namesakes(&self.file),
                false => command.reserved.freeze(&self.file),
            }
            Ok(command)
        };
        self.commands.iter().map(command).collect()
    }

    fn may_hold_secrets(&self) -> bool {
        self.auth.is_some()
            || !self.api.is_empty()
            || !self.sql.is_empty()
            || self.names_store()
            || self.server.sealing_keys.is_some()
            || self.commands.values().flat_map(|it| &it.env).any(|it| it.has_values)
    }

    fn command(
        &self,
        name: &str,
        table: &CommandTable,
        reserved: Reserved,
    ) -> Result<Command, Failure> {
        let path = |key: &str, written: &String| {
            self.folder_path(&format!("commands.{name}.{key}"), &Text(written.clone()))?;
            Ok::<_, Failure>(PathBuf::from(written))
        };
        let paths = |key, written: &Option<Texts>| {
            written.iter().flat_map(|it| &it.0).map(|it| path(key, it)).collect::<Result<_, _>>()
        };
        let arg = |Texts(group): &Entry| match &group[..] {
            [one] => Arg::One(one.clone()),
            _ => Arg::Group(group.clone()),
        };
        let mut command = Command::new(name, table.argv.iter().map(arg));
        command.description = table.description.clone().map(|it| it.0);
        command.params = table.params.clone();
        command.stdin = table.stdin.as_ref().map(|it| it.trim().trim_matches(['{', '}']).into());
        command.folder = self.folder.clone();
        command.cwd = table.cwd.as_ref().map(|it| path("cwd", &it.0)).transpose()?;
        command.env = table.env.as_ref().map(|it| it.variables.clone()).unwrap_or_default();
        command.timeout = table.timeout.map(Into::into);
        command.concurrency = table.concurrency.unwrap_or(command.concurrency);
        command.max_output = table.max_output.map(Into::into);
        command.sandbox = table.sandbox.unwrap_or(command.sandbox);
        command.read_paths = paths("read_paths", &table.read_paths)?;
        command.write_paths = paths("write_paths", &table.write_paths)?;
        command.hidden_paths = paths("hidden_paths", &table.hidden_paths)?;
        command.network = table.network.as_ref().map_or(command.network, |it| it.0);
        (command.task, command.shared, command.reserved) = (table.task, table.shared, reserved);
        Ok(command)
    }
}
