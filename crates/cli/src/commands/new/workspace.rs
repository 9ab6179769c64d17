//! The Cargo workspace around a new project.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use serde::Deserialize;

use super::read_toml;

#[derive(Deserialize)]
struct Manifest {
    workspace: Workspace,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Workspace {
    members: Vec<PathBuf>,
    exclude: Vec<PathBuf>,
}

/// The root of the workspace whose `members` take in `folder`, as `crates/*` may. Such a project
/// cannot be a workspace itself: cargo would then refuse the one around it.
pub fn that_claims(folder: &Path) -> Option<&Path> {
    let (root, Manifest { workspace }) = (folder.ancestors().skip(1))
        .find_map(|root| Some((root, read_toml(root.join("Cargo.toml"))?)))?;
    let is_excluded = workspace.exclude.iter().any(|it| folder.starts_with(root.join(it)));
    let base = PathBuf::from(Pattern::escape(root.to_str()?));
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let takes_in = |member: &PathBuf| {
        // Without any `./`, or a slash at its end.
        let pattern: PathBuf = base.join(member).components().collect();
        let fits = |it: Pattern| it.matches_path_with(folder, options);
        root.join(member) == folder
            || (!is_excluded && Pattern::new(&pattern.to_string_lossy()).is_ok_and(fits))
    };
    workspace.members.iter().any(takes_in).then_some(root)
}
