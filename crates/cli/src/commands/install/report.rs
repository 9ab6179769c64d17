//! What `install` did, for a person or a program.

use std::io::Write;

use serde::Serialize;

use super::entry::Entry;
use super::hosts::{Host, Scope};
use crate::print::{self, BOLD, inert};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Added,
    Updated,
    Replaced,
    Unchanged,
    Removed,
    Absent,
    Printed,
}

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub scope: Scope,
    pub file: String,
    pub name: String,
    pub outcome: Outcome,
    pub entry: Option<Entry>,
    /// The server's state folder.
    pub state: Option<String>,
    /// The keys that someone else gave the entry.
    pub kept: Vec<String>,
    pub rights: Vec<String>,
    pub notes: Vec<String>,
    pub next: Option<&'static str>,
}

impl Report {
    pub fn show(&self) -> std::io::Result<()> {
        let Self { host, name, .. } = self;
        let (label, what) = match self.outcome {
            Outcome::Added | Outcome::Printed => ("added", format!("{name} to {host}")),
            Outcome::Updated => ("updated", format!("{name} in {host}")),
            Outcome::Replaced => {
                ("updated", format!("{name} in {host}, in place of another server"))
            }
            Outcome::Unchanged => ("found", format!("{name} up to date in {host}")),
            Outcome::Removed => ("removed", format!("{name} from {host}")),
            Outcome::Absent => ("found", format!("no {name} to remove from {host}")),
        };
        let whose = match self.scope {
            Scope::Project | Scope::Local => "this project",
            Scope::User => "all projects",
        };
        let out = &mut print::stdout();
        let mut rows = |label: &str, lines: &[String]| {
            lines.iter().zip(0..).try_for_each(|(line, at)| {
                writeln!(
                    out,
                    "{BOLD}{:7}{BOLD:#} {}",
                    if at == 0 { label } else { "" },
                    inert(line)
                )
            })
        };
        rows(label, &[format!("{what}, for {whose}")])?;
        rows("file", std::slice::from_ref(&self.file))?;
        rows("state", self.state.as_slice())?;
        rows("kept", (!self.kept.is_empty()).then(|| self.kept.join(", ")).as_slice())?;
        rows("pinned", &self.rights)?;
        rows("note", &self.notes)?;
        rows("next", self.next.map(String::from).as_slice())?;
        out.flush()
    }
}
