//! `toolweir init`

mod runners;
mod sources;
mod survey;
mod table;

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use sources::{MOST_OF_A_KIND, Project};
use survey::Survey;
use table::Table;
use toolweir_sandbox::real_path;

use crate::Failure;
use crate::print::{self, BOLD, inert};

pub const CONFIG_FILE: &str = "toolweir.toml";

/// In bytes. The state folder is named after it, with up to three for each.
const LONGEST_NAME: usize = 80;

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder [default: this one]
    dir: Option<PathBuf>,
    /// Print the config, and do not write it
    #[arg(long)]
    print: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    file: String,
    written: bool,
    name: String,
    sources: Vec<Table>,
    notes: Vec<String>,
    config: String,
    next: [String; 2],
}

pub fn run(args: Args) -> Result<(), Failure> {
    let dir = args.dir.as_deref().unwrap_or(".".as_ref());
    let folder = dir.canonicalize().and_then(|it| it.read_dir().map(|_| it));
    let folder = folder.map_err(|it| Failure::usage(format!("{}: {it}", dir.display())))?;
    let file = args.dir.iter().fold(CONFIG_FILE.into(), |name: PathBuf, dir| dir.join(name));
    // Creating the file is what decides. This only saves the search.
    if !args.print && file.symlink_metadata().is_ok() {
        return Err(not_written(&file, &ErrorKind::AlreadyExists.into()));
    }
    let survey = Survey::of(&folder).map_err(Failure::Failed)?;
    let (name, sources) =
        (name_of(&folder), tables(&Project { folder: &folder, survey: &survey })?);
    let config = render(&name, &sources);
    if !args.print {
        create(&file, &config).map_err(|it| not_written(&file, &it))?;
    }
    // A host's project is the folder that `install` runs in.
    let enter = args.dir.as_ref().filter(|_| real_path(".".as_ref()) != folder);
    let enter =
        enter.map(|it| format!("cd {} && ", shell_word(&it.to_string_lossy()))).unwrap_or_default();
    let next = [
        format!("{enter}toolweir check --config {CONFIG_FILE}"),
        format!("toolweir install claude-code --config {CONFIG_FILE}"),
    ];
    let (file, notes) = (file.display().to_string(), notes(&survey));
    let report = Report { file, written: !args.print, name, sources, notes, config, next };
    Ok(match (args.json, args.print) {
        (true, _) => print::json(&report),
        (false, true) => io::stdout().write_all(report.config.as_bytes()),
        (false, false) => show(&report),
    }?)
}

/// Whether a folder is the user's home, or above it, and so is no one project's.
pub fn holds_home(folder: &Path) -> bool {
    std::env::home_dir().is_some_and(|home| real_path(&home).starts_with(real_path(folder)))
}

/// `text` as one word of a command that a person may copy.
pub fn shell_word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.into(), Into::into)
}

fn name_of(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let name = name[..name.floor_char_boundary(LONGEST_NAME)].trim();
    if name.is_empty() { "toolweir" } else { name }.into()
}

fn tables(project: &Project<'_>) -> io::Result<Vec<Table>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut tables = vec![project.files()];
    tables.extend(runtime.block_on(project.databases()));
    tables.extend(runtime.block_on(project.apis()));
    tables.extend(project.prompts().into_iter().chain(project.skills()));
    // A command can read all of its folder.
    let is_home = holds_home(project.folder).then_some("it could read your whole home folder");
    tables.extend(runners::tables(project.folder).into_iter().map(|it| it.unless(is_home)));
    Ok(tables)
}

fn notes(survey: &Survey) -> Vec<String> {
    let kinds = [(&survey.databases, "databases"), (&survey.descriptions, "API descriptions")];
    let many =
        kinds.into_iter().filter(|(paths, _)| paths.len() > MOST_OF_A_KIND).map(|(paths, kind)| {
            format!("there are {} {kind}; only those nearest the top have tables", paths.len())
        });
    let partial =
        survey.is_partial.then(|| "the folder is large, so not all of it was searched".into());
    many.chain(partial).collect()
}

fn render(name: &str, tables: &[Table]) -> String {
    let head = format!(
        "# What toolweir serves for this project. Paths are relative to this file.\n\
         # After a change, run `toolweir check --config {CONFIG_FILE}`.\n\n\
         [server]\nname = {}\n",
        table::string(name)
    );
    let is_empty = tables.iter().all(|it| it.obstacle.is_some());
    let notes = is_empty.then(|| "# While no source is on, the server serves notes.\n".into());
    Vec::from_iter([head].into_iter().chain(tables.iter().map(Table::render)).chain(notes))
        .join("\n")
}

/// It fails if anything has that name, even a link to nothing.
fn create(path: &Path, text: &str) -> io::Result<()> {
    let mut file = std::fs::File::create_new(path)?;
    // Half a config would stand in the way of the next try.
    file.write_all(text.as_bytes()).inspect_err(|_| drop(std::fs::remove_file(path)))
}

fn not_written(file: &Path, error: &io::Error) -> Failure {
    Failure::Failed(match error.kind() {
        ErrorKind::AlreadyExists => {
            format!("{} is there already; --print shows what a new one would hold", file.display())
        }
        _ => format!("cannot write {}: {error}", file.display()),
    })
}

fn show(report: &Report) -> io::Result<()> {
    let out = &mut print::stdout();
    let width = report.sources.iter().map(|it| it.name.len()).fold(7, usize::max);
    let mut row =
        |label: &str, text: &str| writeln!(out, "{BOLD}{label:width$}{BOLD:#} {}", inert(text));
    row("wrote", &format!("{}, for the server {}", report.file, report.name))?;
    for Table { name, found, obstacle, .. } in &report.sources {
        row(name, found)?;
        obstacle.iter().try_for_each(|it| row("", &format!("off: {it}")))?;
    }
    report.notes.iter().try_for_each(|it| row("note", it))?;
    let [check, install] = &report.next;
    row("next", check)?;
    row("", install)?;
    row("", "(or claude-desktop, cursor, vscode, codex, gemini)")?;
    out.flush()
}
