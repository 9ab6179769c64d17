//! The tables that name sources.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use toolweir_files::Folder;

use super::Config;
use super::values::{Size, Text, Texts};
use crate::Failure;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NotesTable {
    /// The size of one note, as JSON. Default: `"1MiB"`.
    pub max_note: Option<Size>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FilesTable {
    /// The folder, from the config's own. With `{tenant}` in it, each tenant has one.
    root: Text,
    /// Add the git tools. Default: `false`.
    #[serde(default)]
    git: bool,
    /// Add the tools that write and edit. Default: `false`.
    #[serde(default)]
    write: bool,
    /// Every tenant sees the same of it. Default: `false`.
    #[serde(default)]
    shared: bool,
    /// More to hide, in patterns as in .gitignore.
    exclude: Option<Texts>,
    /// Patterns to serve although they look like secrets.
    reveal: Option<Texts>,
    /// The encoding of text that has no byte order mark. Default: `"utf-8"`.
    encoding: Option<Text>,
}

/// A folder of prompts or of skills.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DirTable {
    /// The folder, from the config's own.
    dir: Text,
    /// Every tenant sees the same of it. Default: `false`.
    #[serde(default)]
    shared: bool,
}

impl Config {
    /// Each with whether its history is served too.
    pub fn file_folders(&self) -> Result<Vec<(Folder, bool)>, Failure> {
        let patterns = |written: &Option<Texts>| written.clone().map(|it| it.0).unwrap_or_default();
        let folder = |(name, table): (&String, &FilesTable)| {
            let root = self.folder_path(&format!("files.{name}.root"), &table.root)?;
            let folder = (Folder::new(name, root).write(table.write).shared(table.shared))
                .exclude(patterns(&table.exclude))
                .reveal(patterns(&table.reveal));
            Ok((table.encoding.iter().fold(folder, |it, label| it.encoding(&label.0)), table.git))
        };
        self.files.iter().map(folder).collect()
    }

    pub fn prompt_folders(&self) -> Result<Vec<Folder>, Failure> {
        self.dir_folders("prompts", &self.prompts)
    }

    pub fn skill_folders(&self) -> Result<Vec<Folder>, Failure> {
        self.dir_folders("skills", &self.skills)
    }

    fn dir_folders(
        &self,
        kind: &str,
        tables: &BTreeMap<String, DirTable>,
    ) -> Result<Vec<Folder>, Failure> {
        let folder = |(name, table): (&String, &DirTable)| {
            let root = self.folder_path(&format!("{kind}.{name}.dir"), &table.dir)?;
            Ok(Folder::new(name, root).shared(table.shared))
        };
        tables.iter().map(folder).collect()
    }

    pub(super) fn folder_path(&self, key: &str, Text(written): &Text) -> Result<PathBuf, Failure> {
        let problem = match written.trim() {
            // As a variable that is set to nothing would give.
            "" => r#"is empty; write "." for the config's own folder"#,
            path if path.starts_with('~') => "starts with ~; write ${HOME} in its place",
            _ => return Ok(self.folder.join(written)),
        };
        Err(self.wrong(format!("{key} {problem}")))
    }
}
