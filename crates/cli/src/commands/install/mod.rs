//! `toolweir install`

mod entry;
mod file;
mod hosts;
mod json;
mod place;
mod report;
mod settings;
mod toml;

use std::io::Write;
use std::path::Path;

use entry::{Entry, Found};
use file::HostFile;
use hosts::{Host, Scope};
use place::Place;
use report::{Outcome, Report};
use serde_json::{Map, Value};
use settings::Settings;
use toolweir_commands::Helper;

use super::init::{CONFIG_FILE, shell_word};
use crate::launch::{Destination, Launch};
use crate::{Failure, args, print};

#[derive(clap::Args)]
pub struct Args {
    /// The program that is to start the server
    host: Host,
    /// Where it can be used [default: project, or user for claude-desktop]
    #[arg(long)]
    scope: Option<Scope>,
    /// What the host calls it [default: the config's server name, or else the project folder's]
    #[arg(long)]
    name: Option<String>,
    /// Take the entry out
    #[arg(long)]
    remove: bool,
    /// Print the entry in the host's format, and leave the host's file alone
    #[arg(long, conflicts_with_all = ["remove", "force"])]
    print: bool,
    /// Replace or remove an entry even if it is another program's or another project's
    #[arg(long)]
    force: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sources: args::Sources,
}

struct Install<'a> {
    args: &'a Args,
    place: Place,
}

pub fn run(args: Args, helper: Option<Helper>) -> Result<(), Failure> {
    let install = Install { place: Place::new(args.host, args.scope, &args.sources)?, args: &args };
    let report = if args.remove { install.remove()? } else { install.add(helper)? };
    match (args.json, args.print) {
        (true, _) => Ok(print::json(&report)?),
        (false, true) => Ok(()),
        (false, false) => Ok(report.show()?),
    }
}

impl Install<'_> {
    fn add(&self, helper: Option<Helper>) -> Result<Report, Failure> {
        let Args { host, name, sources, .. } = self.args;
        if let Some(name) = name {
            host.check_name(name).map_err(|it| Failure::usage(format!("--name {name:?}: {it}")))?;
        }
        refuse_unnamed_config(sources)?;
        let name = name
            .clone()
            .map_or_else(|| Launch::name(sources).map(|it| self.default_name(it)), Ok)?;
        let destination = Destination {
            project: (self.place.scope != Scope::User).then_some(&self.place.here),
            entry: (!self.args.print).then(|| self.place.identity(&name)),
        };
        let launch = Launch::new(sources, destination, helper)?;
        let entry = Entry::new(*host, &launch, self.place.owner())?;
        let report = match self.args.print {
            true => self.print(&name, &entry, &launch)?,
            false => self.write(&name, &entry, &launch)?,
        };
        let state = Some(launch.state.display().to_string());
        Ok(Report { entry: Some(entry), state, rights: launch.rights, ..report })
    }

    fn print(&self, name: &str, entry: &Entry, launch: &Launch) -> Result<Report, Failure> {
        let mut settings = self.parse("")?;
        settings.put(name, entry).map_err(Failure::Failed)?;
        save(launch)?;
        if !self.args.json {
            writeln!(std::io::stdout(), "{}", settings.changed().unwrap_or_default().trim_end())?;
        }
        Ok(self.report(name, Outcome::Printed))
    }

    fn write(&self, name: &str, entry: &Entry, launch: &Launch) -> Result<Report, Failure> {
        let (host, file) = (self.args.host, self.read()?);
        let mut settings = self.parse(file.text())?;
        let servers = settings.servers();
        let mut report = match servers.get(name).map(Found) {
            None => self.report(name, Outcome::Added),
            Some(found) if self.place.owns(found) => {
                Report { kept: entry.others_in(host, found), ..self.report(name, Outcome::Updated) }
            }
            // What was approved for the other server is not for this one.
            Some(_) if self.args.force => {
                settings.remove(name);
                self.report(name, Outcome::Replaced)
            }
            Some(found) => {
                return Err(self.taken(
                    name,
                    found,
                    "pass another --name, or --force to replace it",
                ));
            }
        };
        settings.put(name, entry).map_err(|it| self.untouched(it))?;
        save(launch)?;
        match settings.changed() {
            Some(text) => file.replace(&text).map_err(|it| self.untouched(it))?,
            None => report.outcome = Outcome::Unchanged,
        }
        let old = servers.get(name).map(Found);
        if let Some(old) =
            old.filter(|it| !launch.args.iter().any(|new| it.value_of("--env-file") == Some(new)))
        {
            self.remove_variables(name, old);
        }
        let notes = self.notes(name, &settings, &servers);
        Ok(Report { notes, next: Some(host.next_step(self.place.scope)), ..report })
    }

    fn notes(
        &self,
        name: &str,
        settings: &Settings<'_>,
        servers: &Map<String, Value>,
    ) -> Vec<String> {
        let (host, config) = (self.args.host, self.args.sources.config.as_deref());
        let unread =
            settings.objection().map(|it| format!("{host} cannot read the file as it is: {it}"));
        let twins = (servers.iter())
            .filter(|(other, it)| {
                *other != name && config.is_some_and(|config| Found(it).serves(config))
            })
            .map(|(other, _)| {
                format!("{other} serves this config too; --remove --name takes it out")
            });
        let private = (self.place.scope == Scope::Project).then(|| {
            "the entry has this machine's paths and your pin, so keep it out of version control"
                .into()
        });
        unread.into_iter().chain(twins).chain(private).collect()
    }

    fn remove(&self) -> Result<Report, Failure> {
        let file = self.read()?;
        let mut settings = self.parse(file.text())?;
        let servers = settings.servers();
        let name = self.args.name.clone().map_or_else(|| self.name_to_remove(&servers), Ok)?;
        let Some(found) = servers.get(&name).map(Found) else {
            return Ok(self.report(&name, Outcome::Absent));
        };
        let is_named = self.args.name.is_some() && found.is_toolweir();
        if !(self.place.covers(found) || is_named || self.args.force) {
            return Err(self.taken(&name, found, "pass --force to remove it all the same"));
        }
        settings.remove(&name);
        file.replace(&settings.changed().unwrap_or_default()).map_err(|it| self.untouched(it))?;
        self.remove_variables(&name, found);
        Ok(self.report(&name, Outcome::Removed))
    }

    /// Removes the private file that was written for an entry, but never one of the user's own.
    fn remove_variables(&self, name: &str, found: Found<'_>) {
        let ours = Launch::variables_name(&self.place.identity(name));
        let file = found.value_of("--env-file").filter(|it| Path::new(it).ends_with(&ours));
        if let Some((file, Err(error))) = file.map(|it| (it, std::fs::remove_file(it))) {
            tracing::warn!("cannot remove {}: {error}", print::inert(file));
        }
    }

    /// The config may be broken or gone, so the entries themselves must say which one is meant.
    fn name_to_remove(&self, servers: &Map<String, Value>) -> Result<String, Failure> {
        let sources = &self.args.sources;
        let default = self.default_name(Launch::name(sources).ok().flatten());
        let is_meant = |it: Found<'_>| {
            self.place.covers(it) && sources.config.as_ref().is_none_or(|config| it.serves(config))
        };
        let meant = servers.iter().filter(|(_, it)| is_meant(Found(it))).map(|(name, _)| &**name);
        let meant = Vec::from_iter(meant);
        let is_other_s = || servers.get(&default).is_some_and(|it| self.place.covers(Found(it)));
        match meant[..] {
            [only] => Ok(only.into()),
            [] if is_other_s() => Err(self.untouched(format!(
                "{default} does not serve that config; pass --name to remove it all the same"
            ))),
            _ if meant.is_empty() || meant.contains(&&*default) => Ok(default),
            _ => Err(Failure::usage(format!("pass --name to say which: {}", meant.join(", ")))),
        }
    }

    fn default_name(&self, in_config: Option<String>) -> String {
        self.args.host.name_from(&in_config.unwrap_or_else(|| self.place.project_name()))
    }

    fn read(&self) -> Result<HostFile, Failure> {
        let Place { scope, file, here, .. } = &self.place;
        HostFile::read(file, (*scope == Scope::Project).then_some(here))
            .map_err(|it| self.untouched(it))
    }

    fn parse<'a>(&'a self, text: &'a str) -> Result<Settings<'a>, Failure> {
        Settings::parse(self.args.host, text, &self.place.keys).map_err(|it| self.untouched(it))
    }

    fn taken(&self, name: &str, found: Found<'_>, advice: &str) -> Failure {
        let whose = match found.owner() {
            _ if !found.is_toolweir() => "is not toolweir's".into(),
            Some(owner) => format!("was installed for {}", owner.display()),
            None => "may be another project's".into(),
        };
        self.untouched(format!("the entry {name} {whose}; {advice}"))
    }

    fn untouched(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::Failed(format!("{} was not changed: {cause}", self.place.file.display()))
    }

    fn report(&self, name: &str, outcome: Outcome) -> Report {
        let (host, scope, name) = (self.args.host, self.place.scope, name.into());
        let (entry, state, kept, rights, notes, next) = Default::default();
        let file = self.place.file.display().to_string();
        Report { host, scope, file, name, outcome, entry, state, kept, rights, notes, next }
    }
}

/// Serving notes would surprise, and reading the file would let a cloned project choose the rights.
fn refuse_unnamed_config(flags: &args::Sources) -> Result<(), Failure> {
    if !flags.pass_over_config() {
        return Ok(());
    }
    let typed = std::env::args_os().skip(1).map(|it| shell_word(&it.to_string_lossy()));
    let typed = Vec::from_iter(typed).join(" ");
    Err(Failure::usage(format!(
        "there is a {CONFIG_FILE} here, but a config is read only when it is named. To serve it:\n  \
         toolweir {typed} --config {CONFIG_FILE}\nTo serve notes instead:\n  toolweir {typed} --notes"
    )))
}

fn save(launch: &Launch) -> Result<(), Failure> {
    if let Some(path) = launch.save()? {
        let path = print::inert(&path.display().to_string());
        writeln!(
            std::io::stderr(),
            "The server's variables are in {path}, which only you can read."
        )?;
    }
    Ok(())
}
