//! Where a new project takes the library from.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use serde::{Deserialize, Serialize};

use super::read_toml;
use crate::Failure;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
#[command(next_help_heading = "The library (by default, from where this program came)")]
#[command(group = clap::ArgGroup::new("reference").requires("git").conflicts_with("path"))]
pub struct Flags {
    /// Take it from this checkout of toolweir
    #[arg(long, value_name = "DIR", conflicts_with = "git")]
    path: Option<PathBuf>,
    /// Take it from this git repository
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// With --git: at this commit
    #[arg(long, group = "reference", value_parser = NonEmptyStringValueParser::new())]
    rev: Option<String>,
    /// With --git: on this branch
    #[arg(long, group = "reference", value_parser = NonEmptyStringValueParser::new())]
    branch: Option<String>,
    /// With --git: at this tag
    #[arg(long, group = "reference", value_parser = NonEmptyStringValueParser::new())]
    tag: Option<String>,
}

/// The keys of a Cargo dependency that give its source.
#[derive(Serialize)]
pub struct Library(#[serde(serialize_with = "as_map")] Vec<(&'static str, String)>);

fn as_map<S: serde::Serializer>(keys: &[(&str, String)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(keys.iter().map(|(key, value)| (key, value)))
}

impl Library {
    pub fn choose(flags: Flags) -> Result<Self, Failure> {
        match flags {
            Flags { path: Some(folder), .. } => Self::in_checkout(&folder),
            Flags { git: Some(url), rev, branch, tag, .. } => {
                let references = [("rev", rev), ("branch", branch), ("tag", tag)];
                Self::in_git(&url, references.into_iter().find_map(|(key, it)| Some((key, it?))))
            }
            _ => Self::of_this_program(),
        }
    }

    /// Such as `git = "…", rev = "…"`.
    pub fn in_manifest(&self) -> String {
        // JSON's escapes are TOML's too, but it leaves DEL as it is.
        let quoted = |text: &str| serde_json::json!(text).to_string().replace('\x7f', "\\u007f");
        let keys = self.0.iter().map(|(key, value)| format!("{key} = {}", quoted(value)));
        keys.collect::<Vec<_>>().join(", ")
    }

    /// The template is written for the library that this program was built with.
    fn of_this_program() -> Result<Self, Failure> {
        let at = |url, commit: &str| Self::in_git(url, Some(("rev", commit.to_owned())));
        // A release names its repository, as its build folder means nothing on another machine.
        if let (Some(url), Some(commit)) =
            (option_env!("TOOLWEIR_RELEASE_GIT"), option_env!("TOOLWEIR_RELEASE_REV"))
            && !url.is_empty()
        {
            return at(url, commit);
        }
        let installed = installed_from().unwrap_or_default();
        // Not the folder that cargo built it in, which is in a cache that cargo empties.
        if let Some((url, commit)) =
            installed.strip_prefix("git+").and_then(|it| it.split_once('#'))
        {
            return at(url.split_once('?').map_or(url, |(url, _branch)| url), commit);
        }
        if installed.starts_with("registry+") {
            return Ok(Self(vec![("version", VERSION.to_owned())]));
        }
        let beside = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("toolweir");
        Self::in_checkout(&beside).map_err(|_| {
            Failure::usage(
                "the source that this program was built from is not here, so say where the library \
                 is: --path DIR for a checkout of toolweir, or --git URL for its repository",
            )
        })
    }

    fn in_checkout(given: &Path) -> Result<Self, Failure> {
        let places = [given.join("crates").join("toolweir"), given.to_owned()];
        let folder = places.into_iter().find(|it| holds_the_library(it)).ok_or_else(|| {
            Failure::usage(format!(
                "--path: {} is neither a checkout of toolweir nor its folder crates/toolweir",
                given.display()
            ))
        })?;
        // A relative path stays so, and cargo reads it from the project, which is one folder down.
        let parts = folder.components().filter(|part| *part != Component::CurDir);
        let path = Path::new("..").join(parts.collect::<PathBuf>()).into_os_string().into_string();
        let path = path.map_err(|_| Failure::usage("--path: cargo needs a path that is UTF-8"))?;
        Ok(Self(vec![("path", path)]))
    }

    fn in_git(url: &str, reference: Option<(&'static str, String)>) -> Result<Self, Failure> {
        let is_scheme = |it: &str| matches!(it, "https" | "http" | "ssh" | "git" | "file");
        let (_, rest) = (url.split_once("://"))
            .filter(|(scheme, rest)| is_scheme(scheme) && !rest.is_empty())
            .ok_or_else(|| {
                Failure::usage(
                    "--git: cargo needs a whole URL, such as https://HOST/PATH, \
                     ssh://git@HOST/PATH or file:///PATH",
                )
            })?;
        let user = rest.split('/').next().and_then(|authority| authority.rsplit_once('@'));
        if user.is_some_and(|(user, _host)| user.contains(':')) {
            return Err(Failure::usage(
                "the library's URL holds a password, which would be written to Cargo.toml; pass \
                 --git URL without it, and let a git credential helper supply it",
            ));
        }
        Ok(Self([("git", url.to_owned())].into_iter().chain(reference).collect()))
    }
}

fn holds_the_library(folder: &Path) -> bool {
    let manifest = read_toml::<toml::Table>(folder.join("Cargo.toml"));
    manifest.as_ref().and_then(|it| it.get("package")?.get("name")?.as_str()) == Some("toolweir")
}

/// The source that `cargo install` recorded for this program, such as `git+URL#COMMIT`.
fn installed_from() -> Option<String> {
    #[derive(Deserialize)]
    struct Installed {
        v1: BTreeMap<String, Vec<String>>,
    }
    let program = std::env::current_exe().ok()?;
    let Installed { v1 } = read_toml(program.parent()?.with_file_name(".crates.toml"))?;
    let package = format!("{} {VERSION} (", env!("CARGO_PKG_NAME"));
    v1.keys().find_map(|it| Some(it.strip_prefix(&package)?.strip_suffix(')')?.to_owned()))
}
