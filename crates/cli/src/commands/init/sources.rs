//! The tables for what a survey found. Each source is opened as the server would open it, so that
//! one which would fail `check` is written commented out.

use std::collections::BTreeSet;
use std::path::{MAIN_SEPARATOR, Path};

use toolweir::Limits;
use toolweir_api::{Api, Census, Spec};
use toolweir_files::Folder;
use toolweir_git::Repo;
use toolweir_prompts::{Problem, Prompts, Skills};
use toolweir_sql::Database;

use super::holds_home;
use super::survey::{Survey, work_tree};
use super::table::Table;

/// The most databases that get a table, and the most APIs.
pub const MOST_OF_A_KIND: usize = 3;

const DOCS: [&str; 4] = ["docs", "doc", "documentation", "manual"];
const PROMPTS: [&str; 4] = ["prompts", ".github/prompts", ".claude/commands", ".cursor/commands"];
const SKILLS: [&str; 4] = ["skills", ".agents/skills", ".claude/skills", ".github/skills"];

pub struct Project<'a> {
    /// Absolute, and without links.
    pub folder: &'a Path,
    pub survey: &'a Survey,
}

impl Project<'_> {
    /// One table, as a repository's tools reach its docs too.
    pub fn files(&self) -> Table {
        let folder = self.folder;
        let is_home = holds_home(folder).then_some("it would serve your whole home folder");
        if work_tree(folder).is_some() {
            let about = "The project's files and their history, without secrets such as .env.";
            let table = Table::new("files", "repo", "a git repository", about).path("root", ".");
            let table = match Folder::new("repo", folder).open().and_then(Repo::new) {
                Ok(_) => table.toml("git = true"),
                Err(error) => table.toml(&format!("# git = true  # Off: {}.", self.cause(&error))),
            };
            return table.unless(is_home);
        }
        match DOCS.into_iter().find(|it| self.survey.has_folder(it)) {
            Some(docs) => {
                let about = r#"The project's documents. With root = ".", it serves all the files."#;
                Table::new("files", "docs", &format!("documents in {docs}"), about)
                    .path("root", docs)
            }
            None => {
                let about = "The project's files, without secrets such as .env.";
                Table::new("files", "files", "this folder", about).path("root", ".").unless(is_home)
            }
        }
    }

    pub async fn databases(&self) -> Vec<Table> {
        let mut tables = Vec::new();
        for path in self.survey.databases.iter().take(MOST_OF_A_KIND) {
            let url = format!("sqlite:{path}");
            let obstacle = match Database::new("sql", &url).relative_to(self.folder).open() {
                Ok(it) => it.check(None).await.into_iter().flat_map(|it| it.errors).next(),
                Err(error) => Some(error.to_string()),
            };
            let about = "A SQLite database: its schema, and queries that only read.";
            let (name, found) = (numbered("sql", &tables), format!("a SQLite database, {path}"));
            let table = Table::new("sql", &name, &found, about).text("url", &url);
            tables.push(table.unless(obstacle.map(|it| self.cause(&it))));
        }
        tables
    }

    pub async fn apis(&self) -> Vec<Table> {
        let (mut tables, mut seen) = (Vec::new(), BTreeSet::new());
        // A description is often kept as both JSON and YAML.
        let paths = self.survey.descriptions.iter();
        for path in
            paths.filter(|it| seen.insert(Path::new(it).with_extension(""))).take(MOST_OF_A_KIND)
        {
            let name = numbered("api", &tables);
            let mut api = Api::new(&name);
            api.spec = Some(Spec::File(self.folder.join(path)));
            let census = api.load(&Limits::default()).await.map(|it| it.census().clone());
            let base_url = census.as_ref().ok().and_then(|it| it.base_url.as_deref());
            let about = "An HTTP API: the operations that only read.";
            let to = base_url.map(|it| format!(", for {it}")).unwrap_or_default();
            let table =
                Table::new("api", &name, &format!("an OpenAPI description, {path}{to}"), about)
                    .path("spec", path)
                    .text("base_url", base_url.unwrap_or("http://localhost:8080"))
                    .toml(r#"# auth = { bearer = "${API_TOKEN}" }"#);
            tables.push(match &census {
                Ok(census) => table.unless(api_obstacle(census)),
                Err(error) => table.unless(Some(self.cause(error))),
            });
        }
        tables
    }

    pub fn prompts(&self) -> Vec<Table> {
        self.collections("prompts", &PROMPTS, "Prompts, one for each file.", |folders| {
            Prompts::load(folders, &[], &Limits::default())
                .map(|it| (it.items().len(), it.problems().into()))
        })
    }

    pub fn skills(&self) -> Vec<Table> {
        self.collections("skills", &SKILLS, "Agent Skills.", |folders| {
            Skills::load(folders, &[], &Limits::default())
                .map(|it| (it.items().len(), it.problems().into()))
        })
    }

    /// Each folder is loaded with those before it, as their names may clash.
    fn collections(
        &self,
        kind: &'static str,
        paths: &[&str],
        about: &'static str,
        load: impl Fn(Vec<Folder>) -> Result<(usize, Vec<Problem>), toolweir::Error>,
    ) -> Vec<Table> {
        let (mut tables, mut folders, mut served) = (Vec::new(), Vec::new(), 0);
        for path in paths.iter().filter(|it| self.survey.has_folder(it)) {
            let name = path.trim_start_matches('.').replace('/', "-");
            let tried = [&folders[..], &[Folder::new(&name, self.folder.join(path))]].concat();
            let table =
                Table::new(kind, &name, &format!("{kind} in {path}"), about).path("dir", path);
            match load(tried.clone()).map(|(count, problems)| (count, problems.into_iter().next()))
            {
                Ok((count, None)) if count == served => {}
                Ok((count, None)) => {
                    (folders, served) = (tried, count);
                    tables.push(table);
                }
                Ok((_, Some(problem))) => tables.push(table.unless(Some(self.cause(&problem)))),
                Err(error) => tables.push(table.unless(Some(self.cause(&error)))),
            }
        }
        tables
    }

    /// An error on one line, without this machine's path, for a file that is committed.
    fn cause(&self, error: &impl ToString) -> String {
        let (folder, error) = (self.folder.display().to_string(), error.to_string());
        let cause = error.replace(&format!("{folder}{MAIN_SEPARATOR}"), "");
        let cause = cause.replace(&format!("{folder}: "), "").replace(char::is_control, " ");
        cause.trim_end_matches('.').into()
    }
}

fn api_obstacle(census: &Census) -> Option<&'static str> {
    match census {
        Census { base_url: None, .. } => {
            Some("its description names no host; set base_url to where it runs")
        }
        Census { served: 0, .. } => Some("none of its operations can be served"),
        _ if census.served == census.needing_write => Some("all its operations need write = true"),
        _ => None,
    }
}

fn numbered(name: &str, earlier: &[Table]) -> String {
    if earlier.is_empty() { name.into() } else { format!("{name}{}", earlier.len() + 1) }
}
