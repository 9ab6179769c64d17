//! Generating a site's notes, files, history, tables and prompts.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use toolweir::Client;

use super::{DATABASE, Prose, Script, Site, Source};

/// In one note and one file, each the last that a search comes to.
pub const RARE_WORD: &str = "quokka";
pub const LONG_FILE_LINES: usize = 200_000;

const WRITERS: usize = 100;
const FILES_PER_FOLDER: usize = 100;

pub fn generate(site: &Site) -> Result<()> {
    files(&site.folder.join("files"), site.size)?;
    history(&site.folder.join("repo"), site.count())?;
    tables(&site.folder.join(DATABASE), site.count(), site.size)?;
    prompts(&site.folder, site.count())?;
    notes(site)
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.parent().context("no folder")?)?;
    Ok(fs::write(path, text)?)
}

/// A tenth of them are in one folder.
fn files(root: &Path, count: usize) -> Result<()> {
    let mut prose = Prose::new(Script::Latin);
    for n in 0..count {
        let folder = match n % 10 {
            0 => "flat".into(),
            _ => format!("deep/{}/{}", n / FILES_PER_FOLDER / 30, n / FILES_PER_FOLDER),
        };
        write(&root.join(format!("{folder}/file_{n}.txt")), &prose.lines(16))?;
    }
    write(&root.join("small.txt"), &prose.lines(64))?;
    write(&root.join("flat/说明.txt"), "café")?;
    write(&root.join("long.txt"), &Prose::new(Script::Mixed).lines(LONG_FILE_LINES))?;
    write(&root.join("work/edited.txt"), &(prose.lines(4000) + "anchor\n"))?;
    write(&root.join("zebra.txt"), RARE_WORD)
}

/// Each commit adds a file, and every tenth also rewrites a line of `story.txt`.
fn history(root: &Path, commits: usize) -> Result<()> {
    fs::create_dir_all(root)?;
    let git = |arguments: &[&str]| {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(root);
        command
    };
    ensure!(git(&["init", "--quiet", "--initial-branch=main"]).status()?.success(), "git failed");
    let mut import = git(&["fast-import", "--quiet"]).stdin(Stdio::piped()).spawn()?;
    let mut script = BufWriter::new(import.stdin.take().context("no pipe")?);
    let mut prose = Prose::new(Script::Latin);
    let mut story = Vec::from_iter((0..300).map(|_| prose.lines(1)));
    let data = |text: &str| format!("data {}\n{text}\n", text.len());
    for n in 0..commits {
        let (time, message) = (1_700_000_000 + 60 * n, data(&format!("Change {n}")));
        writeln!(script, "commit refs/heads/main\ncommitter A <a@example.com> {time} +0000")?;
        let file = data(&prose.lines(30));
        write!(script, "{message}M 644 inline src/{}/{n}.txt\n{file}", n / FILES_PER_FOLDER)?;
        if n % 10 == 0 {
            story[n / 10 * 7 % 300] = prose.lines(1);
            write!(script, "M 644 inline story.txt\n{}", data(&story.concat()))?;
        }
    }
    drop(script.into_inner()?);
    ensure!(import.wait()?.success(), "git fast-import failed");
    ensure!(git(&["repack", "-adfq"]).status()?.success(), "git repack failed");
    ensure!(git(&["reset", "--quiet", "--hard"]).status()?.success(), "git reset failed");
    // An index that is no newer than its files makes every status read them, as in git.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    ensure!(git(&["update-index", "--refresh"]).status()?.success(), "git update-index failed");
    write(&root.join("new.txt"), "untracked\n")
}

fn tables(file: &Path, count: usize, rows: usize) -> Result<()> {
    let mut database = rusqlite::Connection::open(file)?;
    let filling = database.transaction()?;
    let columns = "id integer PRIMARY KEY, name text, note text, score real";
    for n in 0..count {
        filling.execute_batch(&format!("CREATE TABLE table_{n} ({columns})"))?;
    }
    let mut prose = Prose::new(Script::Mixed);
    for id in 0..rows as u32 {
        let row = (id, format!("row {id}"), prose.line(40), f64::from(id) / 8.0);
        filling.prepare_cached("INSERT INTO table_0 VALUES (?, ?, ?, ?)")?.execute(row)?;
    }
    Ok(filling.commit()?)
}

/// And a tenth as many skills.
fn prompts(folder: &Path, count: usize) -> Result<()> {
    let mut prose = Prose::new(Script::Latin);
    for n in 0..count {
        let arguments = format!("[{{name: text}}, {{name: tone, enum: [plain, formal, tone{n}]}}]");
        let (about, body) = (prose.line(50), prose.lines(12));
        let front = format!("---\ndescription: {about}\narguments: {arguments}\n---\n");
        let text = front + &body + "In a {{tone}} tone, review: {{text}}";
        write(&folder.join(format!("prompts/prompt_{n}.md")), &text)?;
        if n % 10 == 0 {
            let skill = folder.join(format!("skills/skill-{n}"));
            let text = format!("---\nname: skill-{n}\ndescription: {about}\n---\n{body}");
            write(&skill.join("SKILL.md"), &text)?;
            write(&skill.join("notes/more.md"), &body)?;
        }
    }
    Ok(())
}

fn notes(site: &Site) -> Result<()> {
    let runtime = Runtime::new()?;
    let client = Client::new(&site.server(&[Source::Notes], &runtime)?);
    let create = async |client: &Client, body: String| {
        let note = json!({ "title": "A note", "body": body, "tags": ["survey"] });
        ensure!(!client.call_tool("notes_create", note).await?.is_error, "no note was made");
        Ok(())
    };
    let share = site.size / WRITERS;
    runtime.block_on(async {
        create(&client, RARE_WORD.into()).await?;
        let writers = JoinSet::from_iter((0..WRITERS).map(|writer| {
            let mut prose = Prose::new([Script::Latin, Script::Mixed][writer % 2]);
            let client = client.clone();
            async move {
                for _ in 0..share {
                    create(&client, prose.lines(6)).await?;
                }
                Ok(())
            }
        }));
        writers.join_all().await.into_iter().collect()
    })
}
