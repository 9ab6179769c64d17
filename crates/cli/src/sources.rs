//! The sources that flags and config name.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use toolweir::store::Store;
use toolweir::{Builder, Item, Server};
use toolweir_api::{Api, Service};
use toolweir_commands::{Commands, Helper, Reserved};
use toolweir_files::{Files, Folder};
use toolweir_git::Repo;
use toolweir_notes::Notes;
use toolweir_prompts::{LiveEdits, Problem, Prompts, Skills};
use toolweir_sandbox::real_path;
use toolweir_sql::{Database, Need, Sql};

use crate::config::{self, Config};
use crate::confinement::is_pattern;
use crate::{Failure, args};

/// The server's own files and folders, which no source may show.
#[derive(Clone)]
pub struct Own {
    pub config: Option<PathBuf>,
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
}

/// Sources that are already open, and whose settings are the same.
#[derive(Default)]
pub struct Kept {
    pub databases: Vec<Sql>,
    pub apis: Vec<Service>,
    /// The last commands, whatever their settings.
    pub commands: Option<Commands>,
}

#[derive(Default)]
pub struct Sources {
    pub names: BTreeSet<String>,
    pub databases: Vec<Sql>,
    pub commands: Option<Commands>,
    pub folders: Vec<Files>,
    pub repos: Vec<Repo>,
    /// The folders of prompts and skills.
    pub live_folders: Vec<PathBuf>,
    notes: Option<Notes>,
    apis: Vec<Service>,
    prompts: Option<Prompts>,
    skills: Option<Skills>,
}

impl Sources {
    pub fn open(
        flags: &args::Sources,
        config: &Config,
        store: &Arc<dyn Store>,
        own: &Own,
        helper: Option<Helper>,
        kept: Kept,
    ) -> Result<Self, Failure> {
        let flagged = |name, root: &Option<PathBuf>| root.as_ref().map(|it| Folder::new(name, it));
        let prompts = Vec::from_iter(
            flagged("prompts", &flags.prompts).into_iter().chain(config.prompt_folders()?),
        );
        let skills = Vec::from_iter(
            flagged("skills", &flags.skills).into_iter().chain(config.skill_folders()?),
        );
        let folders =
            [(flagged("files", &flags.files), false), (flagged("repo", &flags.repo), true)];
        let folders = folders.into_iter().filter_map(|(folder, git)| Some((folder?, git)));

        let (mut sources, is_pinned) = (Self::default(), flags.pin.is_some());
        for api in apis(flags, config, &kept.apis)? {
            sources.add_name(api.name())?;
            sources.apis.push(api);
        }
        for database in config.databases(flags.sql.as_deref())? {
            let database = own
                .all_files()
                .fold(database, Database::protect_file)
                .stay_in_place(is_pinned)
                .open()?;
            sources.add_name(database.name())?;
            let open = kept.databases.iter().find(|it| it.name() == database.name());
            sources.databases.push(open.cloned().unwrap_or(database));
        }
        sources.live_folders = prompts.iter().chain(&skills).map(|it| it.root().into()).collect();
        // A prompt that is written would be served at once, as instructions. A description says
        // where a credential is sent.
        let frozen =
            sources.live_folders.iter().chain(sources.apis.iter().flat_map(Service::files));
        let frozen = Vec::from_iter(frozen.cloned());
        let limits = config.limits.limits();
        let commands = config.commands(|| own.reserved(&frozen))?;
        if !commands.is_empty() {
            commands.iter().try_for_each(|it| sources.add_name(&it.name))?;
            sources.commands =
                Some(Commands::after(kept.commands.as_ref(), commands, helper, &limits)?);
        }
        // Reading a database as a file would go around its source, and drop this process's locks on it.
        let databases = sources.sqlite_files().flat_map(|it| [real_path(&it), it]);
        let databases = Vec::from_iter(databases);
        let guarded = |folder| {
            databases
                .iter()
                .fold(own.hidden_from(folder), Folder::protect_file)
                .stay_in_place(is_pinned)
        };
        for (folder, git) in folders.chain(config.file_folders()?) {
            let files = frozen.iter().fold(guarded(folder), Folder::read_only).open()?;
            sources.add_name(files.name())?;
            match git {
                true => sources.repos.push(Repo::new(files)?),
                false => sources.folders.push(files),
            }
        }
        prompts.iter().chain(&skills).try_for_each(|it| sources.add_name(it.name()))?;
        if flags.notes || config.notes.is_some() || sources.names.is_empty() {
            sources.add_name(Notes::SOURCE)?;
            let max_note = config.notes.as_ref().and_then(|table| table.max_note).map(usize::from);
            sources.notes =
                Some(max_note.into_iter().fold(Notes::new(Arc::clone(store)), Notes::max_note));
        }
        let hidden = |folders: Vec<Folder>| folders.into_iter().map(guarded);
        if !prompts.is_empty() {
            sources.prompts = Some(Prompts::load(hidden(prompts), &sources.items(), &limits)?);
        }
        if !skills.is_empty() {
            sources.skills = Some(Skills::load(hidden(skills), &[], &limits)?);
        }
        Ok(sources)
    }

    fn add_name(&mut self, name: &str) -> Result<(), Failure> {
        match self.names.insert(name.into()) {
            true => Ok(()),
            false => Err(Failure::usage(format!(
                "two sources are named {name:?}, and would share their scopes; rename one"
            ))),
        }
    }

    pub fn items(&self) -> Vec<Item> {
        (self.notes.clone().into_iter().flat_map(Notes::items))
            .chain(self.databases.iter().flat_map(Sql::items))
            .chain(self.folders.iter().flat_map(Files::items))
            .chain(self.repos.iter().flat_map(Repo::items))
            .chain(self.apis.iter().flat_map(Service::items))
            .chain(self.commands.iter().flat_map(Commands::items))
            .chain(self.prompts.iter().flat_map(Prompts::items))
            .chain(self.skills.iter().flat_map(Skills::items))
            .collect()
    }

    pub fn add_to(&self, builder: Builder<Server>) -> Builder<Server> {
        let builder = self.prompts.iter().fold(builder, |it, _| it.changing_prompts());
        self.skills.iter().fold(builder, |it, _| it.changing_skills()).items(self.items())
    }

    fn sqlite_files(&self) -> impl Iterator<Item = PathBuf> {
        self.databases.iter().flat_map(Sql::needs).filter_map(|need| match need {
            Need::File { path, .. } => Some(path).filter(|it| !is_pattern(it)),
            Need::Server { .. } => None,
        })
    }

    pub fn has_notes(&self) -> bool {
        self.notes.is_some()
    }

    pub fn apis(&self) -> &[Service] {
        &self.apis
    }

    /// The files that are not served, and why.
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        let prompts = self.prompts.iter().flat_map(Prompts::problems);
        prompts.chain(self.skills.iter().flat_map(Skills::problems))
    }

    /// Logs what will not be served as the config means it.
    pub fn warn(&self) {
        self.problems().for_each(|problem| tracing::warn!("{problem}"));
        for (name, problem) in self.commands.iter().flat_map(|it| it.problems()) {
            tracing::warn!("{name}: {problem}");
        }
        for missing in self.sqlite_files().filter(|it| !it.exists()) {
            tracing::warn!("there is no database at {}", missing.display());
        }
        for api in &self.apis {
            let (name, census) = (api.name(), api.census());
            if census.base_url.is_none() {
                tracing::warn!("{name}: {}", crate::commands::check::NO_BASE_URL);
            }
            if !census.skipped.is_empty() {
                let (skipped, all) = (census.skipped.len(), census.operations);
                tracing::warn!(
                    "{name}: skipped {skipped} of {all} operations; `toolweir check` says why"
                );
            }
        }
    }

    /// Waits for what the backends are still doing, before the exit.
    pub async fn finish(&self) {
        for database in &self.databases {
            database.settle().await;
        }
        self.commands.iter().for_each(Commands::stop);
    }

    /// Applies edits to `server` for as long as the result is kept.
    pub fn follow(&mut self, server: &Server) -> Result<Vec<LiveEdits>, Failure> {
        let prompts = self.prompts.take().map(|it| it.follow(server));
        let skills = self.skills.take().map(|it| it.follow(server));
        Ok(prompts.into_iter().chain(skills).collect::<Result<_, _>>()?)
    }
}

fn apis(flags: &args::Sources, config: &Config, kept: &[Service]) -> Result<Vec<Service>, Failure> {
    let flagged = flags.openapi.as_ref().map(|written| {
        let mut api = Api::new("api");
        api.spec = Some(config::spec(written, "".as_ref()));
        (api.base_url, api.ca_file) = (flags.base_url.clone(), config.ca_file());
        api
    });
    let load = |api: Api| {
        if let Some(open) = kept.iter().find(|it| it.name() == api.name) {
            return Ok(open.clone());
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(runtime.block_on(api.load(&config.limits.limits()))?)
    };
    flagged.into_iter().chain(config.apis()?).map(load).collect()
}

impl Own {
    /// The same, with the files that `config` takes secrets from.
    pub fn with_files_of(&self, config: &Config) -> Self {
        let new = config.secret_files().filter(|it| !self.files.contains(it));
        Self { files: self.files.iter().cloned().chain(new).collect(), ..self.clone() }
    }

    fn all_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.config.iter().chain(&self.files)
    }

    fn reserved(&self, frozen: &[PathBuf]) -> Reserved {
        let mut reserved = Reserved::default();
        self.files.iter().for_each(|it| reserved.hide_with_namesakes(it));
        self.folders.iter().for_each(|it| reserved.hide(it));
        frozen.iter().for_each(|it| reserved.freeze(it));
        reserved
    }

    fn hidden_from(&self, folder: Folder) -> Folder {
        let folder = self.all_files().fold(folder, Folder::protect_file);
        self.folders.iter().fold(folder, Folder::protect_folder)
    }
}
