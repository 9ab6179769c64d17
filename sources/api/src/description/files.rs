//! A description in a file, with the files beside it that it refers to.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{Description, LARGEST, text};

/// The files that references have named so far. Each reference is rewritten to start with its
/// file's path from the folder, so that it means the same wherever it stands.
struct Folder {
    path: PathBuf,
    root_name: String,
    wanted: Vec<String>,
    room: usize,
}

impl Description {
    pub fn read(path: &Path) -> Result<Self, String> {
        let path = path.canonicalize().map_err(|error| error.to_string())?;
        let mut folder = Folder {
            path: path.parent().unwrap_or(&path).into(),
            root_name: path.file_name().unwrap_or_default().to_string_lossy().into(),
            wanted: Vec::new(),
            room: LARGEST,
        };
        let mut root = text::parse_root(&folder.bytes_of(&path)?)?;
        folder.rebase(&mut root, "");
        let mut description = Self { root, paths: vec![path], ..Self::default() };
        while let Some(name) = folder.wanted.pop() {
            if description.others.contains_key(&name) {
                continue;
            }
            let document = folder.locate(&name).and_then(|path| {
                let mut document = text::parse(&folder.bytes_of(&path)?)?;
                folder.rebase(&mut document, &name);
                description.paths.push(path);
                Ok(document)
            });
            description.others.insert(name, document);
        }
        Ok(description)
    }
}

impl Folder {
    fn locate(&self, name: &str) -> Result<PathBuf, String> {
        const OUTSIDE: &str = "it is outside the description's folder";
        if name.starts_with("../") || name.starts_with('/') {
            return Err(OUTSIDE.into());
        }
        let path = self.path.join(&*percent_decode_str(name).decode_utf8_lossy());
        let path = path.canonicalize().map_err(|error| error.to_string())?;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if !path.starts_with(&self.path) {
            Err(OUTSIDE.into())
        } else if ["json", "yaml", "yml"].iter().all(|it| extension != *it) {
            Err("it is no .json, .yaml or .yml file".into())
        } else {
            Ok(path)
        }
    }

    fn bytes_of(&mut self, path: &Path) -> Result<Vec<u8>, String> {
        let file = std::fs::metadata(path).map_err(|error| error.to_string())?;
        if !file.is_file() {
            return Err("it is no regular file".into());
        }
        let left = usize::try_from(file.len()).ok().and_then(|it| self.room.checked_sub(it));
        self.room = left.ok_or(format!("it is over the limit of {LARGEST} bytes"))?;
        std::fs::read(path).map_err(|error| error.to_string())
    }

    /// Rewrites the references in `node`, which is part of the file `name`.
    fn rebase(&mut self, node: &mut Value, name: &str) {
        match node {
            Value::Array(all) => all.iter_mut().for_each(|it| self.rebase(it, name)),
            Value::Object(all) => {
                for (key, member) in all {
                    match member {
                        Value::String(reference) if key == "$ref" => self.rewrite(reference, name),
                        _ => self.rebase(member, name),
                    }
                    let mapping = member.get_mut("mapping").filter(|_| key == "discriminator");
                    for target in mapping.and_then(Value::as_object_mut).into_iter().flatten() {
                        if let (_, Value::String(reference)) = target
                            && reference.contains(['#', '/'])
                        {
                            self.rewrite(reference, name);
                        }
                    }
                }
            }
            _ => {}
        }
    }

    fn rewrite(&mut self, reference: &mut String, within: &str) {
        let (file, fragment) = reference.split_at(reference.find('#').unwrap_or(reference.len()));
        if (file.is_empty() && within.is_empty()) || file.contains(':') || file.starts_with("//") {
            return;
        }
        let mut name = if file.is_empty() { within.into() } else { joined(within, file) };
        match name == self.root_name {
            true => name.clear(),
            false => self.wanted.push(name.clone()),
        }
        *reference = name + fragment;
    }
}

/// The path of `file`, as it is written in the file `within`.
fn joined(within: &str, file: &str) -> String {
    if file.starts_with('/') {
        return file.into();
    }
    let mut steps = Vec::from_iter(within.split('/'));
    steps.pop();
    for step in file.split(['/', '\\']) {
        match step {
            "" | "." => {}
            ".." if steps.last().is_some_and(|last| *last != "..") => drop(steps.pop()),
            _ => steps.push(step),
        }
    }
    steps.join("/")
}
