//! A folder of generated data, and the sources that serve it.

mod data;
mod prose;
mod upstream;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
pub use data::{LONG_FILE_LINES, RARE_WORD};
pub use prose::{Prose, Script};
use tokio::runtime::Runtime;
use toolweir::store::{SqliteStore, Store};
use toolweir::{AuditLog, Item, Limits, Rate, Server};
use toolweir_api::{Api, Spec};
use toolweir_commands::{Command, Commands, Helper};
use toolweir_files::Folder;
use toolweir_git::Repo;
use toolweir_notes::Notes;
use toolweir_prompts::{Prompts, Skills};
use toolweir_sql::Database;

use crate::own;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Source {
    /// See [`own`].
    Own,
    Notes,
    Files,
    Repo,
    Sql,
    Api,
    Commands,
    Prompts,
}

impl Source {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

pub struct Site {
    pub folder: PathBuf,
    /// Its notes, files and rows.
    pub size: usize,
    pub helper: Option<Helper>,
}

/// It counts, but never trips.
const RATE: u32 = 10_000_000;
const DESCRIPTION: &str = "api.json";
const DATABASE: &str = "shop.db";
const PRINT: [&str; 3] = ["seq", "1", "{lines}"];

impl Site {
    /// Fills `folder` unless that has been done, and starts the API that it describes.
    pub fn prepare(folder: PathBuf, size: usize, helper: Option<Helper>) -> Result<Self> {
        let site = Self { folder, size, helper };
        if !site.folder.exists() {
            data::generate(&site)?;
        }
        std::fs::write(site.folder.join(DESCRIPTION), upstream::start(site.size / 100)?)?;
        Ok(site)
    }

    /// Its tools, prompts, tables, commits and streams.
    pub fn count(&self) -> usize {
        self.size / 20
    }

    pub fn state(&self) -> PathBuf {
        self.folder.join("state")
    }

    /// The binary's config for `source`, if the binary has it. [`Self::server`] sets up the same.
    pub fn config(&self, source: Source) -> Result<Option<PathBuf>> {
        let table = match source {
            Source::Own => return Ok(None),
            Source::Notes => "[notes]".into(),
            Source::Files => "files.files = { root = 'files', write = true }".into(),
            Source::Repo => "files.repo = { root = 'repo', git = true }".into(),
            Source::Sql => format!("sql.sql.url = '{DATABASE}'"),
            Source::Api => {
                format!("api.api = {{ spec = '{DESCRIPTION}', mode = 'search', write = true }}")
            }
            Source::Commands => format!(
                "[commands.print]\nargv = {PRINT:?}\ncwd = 'repo'\nparams.lines.type = 'integer'"
            ),
            Source::Prompts => {
                "prompts.prompts.dir = 'prompts'\nskills.skills.dir = 'skills'".into()
            }
        };
        let path = self.folder.join(format!("{}.toml", source.name()));
        std::fs::write(&path, format!("limits.rate = '{RATE}/s'\n{table}"))?;
        Ok(Some(path))
    }

    /// With an audit log and a store, as the binary has.
    pub fn server(&self, sources: &[Source], runtime: &Runtime) -> Result<Server> {
        let store: Arc<dyn Store> = Arc::new(SqliteStore::new(self.state().join("store.db")));
        let mut limits = Limits::default();
        limits.rate = Some(Rate::per_second(RATE));
        let mut builder = Server::builder("survey", "1.0.0");
        for source in sources {
            builder = builder.items(self.items(*source, &store, &limits, runtime)?);
        }
        if sources.contains(&Source::Own) {
            builder = builder.rules(own::rules());
        }
        let audit = AuditLog::file(self.state().join("audit.jsonl"));
        Ok(builder.store(store).limits(limits).audit(audit).build()?)
    }

    fn items(
        &self,
        source: Source,
        store: &Arc<dyn Store>,
        limits: &Limits,
        runtime: &Runtime,
    ) -> Result<Vec<Item>> {
        let folder = |name: &str| Folder::new(name, self.folder.join(name));
        Ok(match source {
            Source::Own => own::items(self.count()),
            Source::Notes => Notes::new(Arc::clone(store)).items(),
            Source::Files => folder("files").write(true).open()?.items(),
            Source::Repo => Repo::new(folder("repo").open()?)?.items(),
            Source::Sql => Database::new("sql", DATABASE).relative_to(&self.folder).open()?.items(),
            Source::Api => {
                let mut api = Api::new("api");
                api.spec = Some(Spec::File(self.folder.join(DESCRIPTION)));
                (api.mode, api.write) = (Some(toolweir_api::Mode::Search), true);
                runtime.block_on(api.load(limits))?.items()
            }
            Source::Commands => {
                let mut print = Command::new("print", PRINT);
                print.folder = self.folder.join("repo");
                print.params.insert("lines".into(), serde_json::json!({ "type": "integer" }));
                Commands::new([print], self.helper, limits)?.items()
            }
            Source::Prompts => {
                let prompts = Prompts::load([folder("prompts")], &[], limits)?.items();
                let skills = Skills::load([folder("skills")], &[], limits)?.items();
                prompts.into_iter().chain(skills).collect()
            }
        })
    }
}
