//! `toolweir new`

mod library;
mod name;
mod workspace;

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use library::Library;
use serde_json::json;

use crate::Failure;
use crate::print::{self, BOLD, inert};

macro_rules! template {
    ($file:literal) => {
        include_str!(concat!("../../templates/server/", $file))
    };
}

/// Two are stored under other names, as `cargo package` would act on a manifest or an ignore file.
const FILES: [(&str, &str); 9] = [
    (".gitignore", template!("gitignore")),
    ("Cargo.toml", template!("Cargo.toml.in")),
    ("README.md", template!("README.md")),
    ("rustfmt.toml", template!("rustfmt.toml")),
    ("src/bookmarks.rs", template!("src/bookmarks.rs")),
    ("src/http.rs", template!("src/http.rs")),
    ("src/main.rs", template!("src/main.rs")),
    ("src/server.rs", template!("src/server.rs")),
    ("src/tests.rs", template!("src/tests.rs")),
];

const OWN_WORKSPACE: &str =
    "\n# A workspace of its own, so that it builds inside any other.\n[workspace]\n";

#[derive(clap::Args)]
pub struct Args {
    /// Names the server, its package and its new folder
    #[arg(value_parser = name::parse)]
    name: String,
    /// Refuse clients of revisions before 2026-07-28, which most hosts still are
    #[arg(long)]
    no_legacy: bool,
    /// Print what was created as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    library: library::Flags,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let (name, legacy) = (&args.name, !args.no_legacy);
    let library = Library::choose(args.library)?;
    let folder = std::env::current_dir()?.join(name);
    let workspace = workspace::that_claims(&folder);
    let source = library.in_manifest();
    // The library comes last, as it alone could hold a placeholder.
    let fillings = [
        ("{{name}}", name.as_str()),
        ("{{rust_version}}", env!("CARGO_PKG_RUST_VERSION")),
        ("{{workspace}}", if workspace.is_some() { "" } else { OWN_WORKSPACE }),
        ("LEGACY_CLIENTS: bool = true", &format!("LEGACY_CLIENTS: bool = {legacy}")),
        ("{{library}}", &source),
    ];
    create(&folder, &fillings)?;

    if args.json {
        return Ok(print::json(&json!({
            "name": name,
            "folder": folder.to_string_lossy(),
            "files": FILES.map(|(file, _)| file),
            "library": library,
            "legacy": legacy,
            "workspace": workspace.map(Path::to_string_lossy),
        }))?);
    }
    let mut out = print::stdout();
    writeln!(out, "Created {BOLD}{name}{BOLD:#}, with the library from {}", inert(&source))?;
    if let Some(root) = workspace {
        writeln!(out, "It is a member of the workspace at {}", inert(&root.to_string_lossy()))?;
    }
    writeln!(out, "\n  cd {name}\n  cargo test\n  cargo run -- --http 127.0.0.1:8080\n")?;
    writeln!(out, "Its README.md says how to add a tool, and how to give the server to a host.")?;
    Ok(out.flush()?)
}

/// Makes the whole project, or leaves nothing.
fn create(folder: &Path, fillings: &[(&str, &str)]) -> Result<(), Failure> {
    let failure = |error: io::Error| match error.kind() {
        ErrorKind::AlreadyExists => {
            Failure::usage(format!("{} already exists; choose another name", folder.display()))
        }
        _ => Failure::Failed(format!("cannot create {}: {error}", folder.display())),
    };
    std::fs::create_dir(folder).map_err(failure)?;
    let write = |(file, template): (&str, &str)| {
        let text = fillings.iter().fold(template.to_owned(), |it, (from, to)| it.replace(from, to));
        std::fs::write(folder.join(file), text)
    };
    let written = std::fs::create_dir(folder.join("src"))
        .and_then(|()| FILES.into_iter().try_for_each(write));
    written.map_err(|error| {
        let _ = std::fs::remove_dir_all(folder);
        failure(error)
    })
}

/// One of cargo's files, if it is there and has this shape.
fn read_toml<T: serde::de::DeserializeOwned>(path: PathBuf) -> Option<T> {
    toml::from_str(&std::fs::read_to_string(path).ok()?).ok()
}
