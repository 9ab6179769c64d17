//! A bounded look through a project's files.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use toolweir_files::{Entry, Folder, View, WalkOptions};

use super::holds_home;

const DEEPEST: usize = 5;
const MOST_FILES: usize = 30_000;
/// So that one folder of data does not use up the search.
const MOST_IN_A_FOLDER: usize = 5_000;
/// How much is read in all, to look for API descriptions.
const MOST_BYTES: u64 = 64 << 20;

/// What these hold is other people's, or is built, or is made up for tests.
const PASSED_OVER: &str = ".* __fixtures__ __tests__ build dist fixtures node_modules target \
                           test testdata tests third_party vendor venv";
/// The folders with a dot in which hosts keep prompts and skills.
const HOSTS_FOLDERS: [&str; 4] = [".agents", ".claude", ".cursor", ".github"];

/// Its paths are relative to the project, with `/` between names, and the shallowest come first.
#[derive(Default)]
pub struct Survey {
    pub files: Vec<String>,
    pub databases: Vec<String>,
    pub descriptions: Vec<String>,
    /// Whether a limit cut it short.
    pub is_partial: bool,
    bytes_read: u64,
}

impl Survey {
    pub fn of(folder: &Path) -> Result<Self, String> {
        let mut survey = Self::default();
        // The files at the top come first, so that no limit hides them.
        let (view, start) = view_of(folder, 0)?;
        walk(&view, &start, "")?.take(MOST_FILES).for_each(|it| survey.add(&it, &start));
        // What is deeper in a home folder is not one project's.
        if !holds_home(folder) {
            survey.add_folders(&view_of(folder, DEEPEST)?.0, &start)?;
        }
        for paths in [&mut survey.databases, &mut survey.descriptions] {
            paths.sort_by_key(|it| it.matches('/').count());
        }
        Ok(survey)
    }

    pub fn has_folder(&self, path: &str) -> bool {
        self.files.iter().any(|it| it.strip_prefix(path).is_some_and(|it| it.starts_with('/')))
    }

    fn add_folders(&mut self, view: &View, start: &str) -> Result<(), String> {
        let (mut entries, mut folder, mut count) = (walk(view, start, "")?, String::new(), 0);
        for _ in 0..MOST_FILES {
            let Some(entry) = entries.next() else { return Ok(()) };
            let path = entry.path.strip_prefix(start).unwrap_or_default();
            let Some((top, _)) = path.split_once('/') else { continue };
            if top != folder {
                (folder, count) = (top.into(), 0);
            }
            self.add(&entry, start);
            count += 1;
            if count == MOST_IN_A_FOLDER {
                // `0` is the character after `/`.
                (entries, self.is_partial) =
                    (walk(view, start, &format!("{start}{folder}0"))?, true);
            }
        }
        self.is_partial = true;
        Ok(())
    }

    fn add(&mut self, entry: &Entry, start: &str) {
        let path = entry.path.strip_prefix(start).unwrap_or_default();
        // A config could not name the last two, and a link's file is found by its own name.
        if entry.target.is_some() || path.contains('\u{fffd}') || path.contains("{tenant}") {
            return;
        }
        let size = entry.metadata().map_or(0, |it| it.len());
        let extension = path.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
        if is_database(entry, size) {
            self.databases.push(path.into());
        } else if ["json", "yaml", "yml"].contains(&&*extension) {
            if self.bytes_read.saturating_add(size) > MOST_BYTES {
                self.is_partial = true;
            } else {
                self.bytes_read += size;
                self.descriptions.extend(is_description(&head(entry, size)).then(|| path.into()));
            }
        }
        self.files.push(path.into());
    }
}

/// The top of the work tree that holds `folder`. A repository of dotfiles is not around a project.
pub fn work_tree(folder: &Path) -> Option<&Path> {
    let top = folder.ancestors().find(|it| it.join(".git").exists());
    top.filter(|top| *top == folder || !holds_home(top))
}

/// A view down to `depth` folders below `folder`, and that one's path in it. It starts at the top of
/// the work tree, for the sake of the ignore files there.
fn view_of(folder: &Path, depth: usize) -> Result<(View, String), String> {
    let root = work_tree(folder).unwrap_or(folder);
    let below = folder.strip_prefix(root).map(PathBuf::from).unwrap_or_default();
    let start = String::from_iter(below.iter().map(|it| format!("{}/", it.to_string_lossy())));
    let here = "/*".repeat(below.iter().count());
    let patterns = (PASSED_OVER.split(' ').map(|it| format!("{here}/**/{it}/")))
        .chain(HOSTS_FOLDERS.map(|it| format!("!{here}/{it}/")))
        .chain([format!("{here}{}/", "/*".repeat(depth + 1))]);
    let files =
        Folder::new("project", root).exclude(patterns).open().map_err(|it| it.to_string())?;
    Ok((files.view().map_err(|it| it.to_string())?, start))
}

fn walk<'v>(
    view: &'v View,
    start: &str,
    from: &str,
) -> Result<impl Iterator<Item = Entry> + use<'v>, String> {
    let walk = view.walk(start, WalkOptions { from, ..WalkOptions::default() });
    Ok(walk.map_err(|it| it.to_string())?.into_iter().flatten())
}

fn head(entry: &Entry, length: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    // A file that cannot be read is of no use as a source.
    let _ = entry.open().and_then(|it| it.take(length).read_to_end(&mut bytes));
    bytes
}

fn is_database(entry: &Entry, size: u64) -> bool {
    const HEADER: &[u8] = b"SQLite format 3\0";
    const SMALLEST_PAGE: u64 = 512;
    size > 0 && size.is_multiple_of(SMALLEST_PAGE) && head(entry, HEADER.len() as u64) == HEADER
}

/// The keys may be anywhere, as generators sort them.
fn is_description(bytes: &[u8]) -> bool {
    static KEYS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        let keys = [r#"(openapi|swagger)["']? *: *["']?[23]\.[0-9]"#, r#"paths["']? *:"#];
        keys.iter().flat_map(|key| Regex::new(&format!(r#"(?m)(^|["']){key}"#))).collect()
    });
    let text = encoding_rs::UTF_8.decode(bytes).0;
    (text.contains("openapi") || text.contains("swagger"))
        && KEYS.iter().all(|it| it.is_match(&text))
}
