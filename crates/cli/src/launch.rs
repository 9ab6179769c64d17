//! How a host starts the server.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf, absolute};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use toolweir_commands::Helper;
use toolweir_core::private;

use crate::config::written::FROM_VARIABLE;
use crate::config::{Config, variables};
use crate::rights::{Pin, hex};
use crate::setup::{self, Purpose, Setup};
use crate::{Failure, args, caller};

/// Variables that are no secret, and may stand in a host's file.
const PLAIN: [&str; 2] = ["HOME", "PATH"];
/// The file in a state folder that names the project which it was first installed for.
const CLAIM: &str = "project";
const AUTHORITIES: [&str; 2] = ["SSL_CERT_DIR", "SSL_CERT_FILE"];

/// A command line that works from any folder and a bare environment, and holds no secret.
pub struct Launch {
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub state: PathBuf,
    /// The rights that are pinned, each as a line for a person.
    pub rights: Vec<String>,
    /// The private file that the arguments name, and its text.
    variables: Option<(PathBuf, String)>,
    claim: Option<String>,
}

/// What a launch is for.
pub struct Destination<'a> {
    /// The one project that it is for, if it is not for all.
    pub project: Option<&'a Path>,
    /// What tells its entry from every other, if it is to be written.
    pub entry: Option<String>,
}

impl Launch {
    /// Fails if the server would not start. Writes nothing.
    pub fn new(
        flags: &args::Sources,
        destination: Destination<'_>,
        helper: Option<Helper>,
    ) -> Result<Self, Failure> {
        let setup =
            Setup::new(&args::Sources { pin: None, ..flags.clone() }, Purpose::List, helper)?;
        setup.sources.warn();
        let (config, rights) = (&setup.config, setup.rights()?);
        let (mut args, mut secrets) = source_args(&setup)?;
        let (state, claim) = state_folder(&setup, destination.project)?;
        let claim = claim.filter(|_| destination.entry.is_some());
        args.extend(["--state-dir".into(), text(&state)?]);

        let mut names =
            BTreeSet::from_iter(config.written().reads.into_iter().map(|(_, name)| name));
        names.extend(setup.sources.commands.as_ref().map(|_| "PATH".into()));
        let goes_out = !setup.sources.apis().is_empty() || !setup.sources.databases.is_empty();
        let plain = (PLAIN.into_iter().filter(|it| names.contains(*it)))
            .chain(AUTHORITIES.into_iter().filter(|_| goes_out))
            .chain(caller::VARIABLES);
        let env: BTreeMap<_, _> =
            plain.filter_map(|it| Some((it.into(), std::env::var(it).ok()?))).collect();
        names.retain(|it| !env.contains_key(it));
        let only_here =
            |name: &String| config.variable(name).as_ref() != config.variable_in_files(name);
        let needs_file = !secrets.is_empty() || names.iter().any(only_here);
        // There is one such flag, so the new file must also stand in for any that was given.
        let copied = names.into_iter().filter(|it| only_here(it) || flags.env_file.is_some());
        secrets.extend(copied.filter_map(|name| Some((name.clone(), config.variable(&name)?))));

        let printed = || format!("{args:?} {:?}", std::env::current_dir().ok());
        let variables = match needs_file {
            true => Some((
                state.join(Self::variables_name(&destination.entry.unwrap_or_else(printed))),
                variables::write(&secrets).map_err(Failure::Usage)?,
            )),
            false => None,
        };
        if let Some(file) = variables.as_ref().map(|(path, _)| path).or(flags.env_file.as_ref()) {
            args.extend(["--env-file".into(), text(&absolute(file)?)?]);
        }
        args.extend(["--pin".into(), Pin::of(&rights).to_string()]);
        let shown = rights.iter().filter(|it| it.is_shown).map(ToString::to_string);
        let rights = BTreeSet::from_iter(shown).into_iter().collect();
        Ok(Self { command: lasting_program()?, args, env, state, rights, variables, claim })
    }

    /// The name of an entry's private file. Each has its own, as servers can share a state folder.
    pub fn variables_name(entry: &str) -> String {
        format!("host-{}.env", tag(entry))
    }

    /// The name that the config gives the server.
    pub fn name(flags: &args::Sources) -> Result<Option<String>, Failure> {
        let config = Config::of(flags)?;
        Ok(config.server.name.as_ref().map(|_| config.name().into()))
    }

    /// Writes the files that it needs, and gives the path of the private one, if there is one.
    pub fn save(&self) -> Result<Option<&Path>, Failure> {
        let running = std::env::current_exe()?;
        if running != self.command {
            put(&self.command, |new| std::fs::copy(&running, new.path()).map(drop))?;
        }
        if let Some(project) = &self.claim {
            put(&self.state.join(CLAIM), |new| new.write_all(project.as_bytes()))?;
        }
        let Some((path, text)) = &self.variables else { return Ok(None) };
        put(path, |new| new.write_all(text.as_bytes())).map(|()| Some(&**path))
    }
}

/// Replaces a file whole. The new one starts as its owner's alone.
fn put(
    path: &Path,
    fill: impl FnOnce(&mut NamedTempFile) -> std::io::Result<()>,
) -> Result<(), Failure> {
    let save = || {
        private::create_folder_of(path)?;
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        fill(&mut file)?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(std::io::Error::from)
    };
    save().map_err(|error| Failure::Failed(format!("cannot write {}: {error}", path.display())))
}

/// This program, or the place for a copy of it if it is in a cache, which may be cleared any day.
fn lasting_program() -> Result<PathBuf, Failure> {
    let running = std::env::current_exe()?;
    let is_within = |names: &[&str]| {
        running.iter().any(|it| names.iter().any(|name| it.eq_ignore_ascii_case(name)))
    };
    let is_cached = is_within(&["_npx", "archive-v0", "dlx"])
        || is_within(&["pipx"]) && is_within(&[".cache", "cache", "caches"]);
    let name = running.file_name().filter(|_| is_cached);
    name.map_or(Ok(running.clone()), |name| Ok(setup::state_folders()?.join(".bin").join(name)))
}

/// Servers with one name share a folder, and so do those with none. That would show one project
/// the notes of another. Also gives the project that is to be put down as the folder's.
fn state_folder(
    setup: &Setup,
    project: Option<&Path>,
) -> Result<(PathBuf, Option<String>), Failure> {
    let usual = absolute(setup.state_folder()?)?;
    let Some(project) = project.filter(|_| setup.flags.state_dir.is_none()) else {
        return Ok((usual, None));
    };
    let (project, is_named) = (text(project)?, setup.config.server.name.is_some());
    let is_taken = match std::fs::read_to_string(usual.join(CLAIM)) {
        _ if !is_named => setup.sources.has_notes(),
        // One that is gone has most likely been moved here.
        first => first.is_ok_and(|it| it != project && Path::new(&it).exists()),
    };
    // No server's own folder has a dot in its name.
    let own = usual.with_extension(tag(&project));
    Ok(if is_taken || is_named && own.exists() {
        (own, None)
    } else {
        (usual, is_named.then_some(project))
    })
}

fn tag(text: &str) -> String {
    hex(&Sha256::digest(text)[..8])
}

/// The arguments that name the sources, and the variables that stand for any secrets in them.
fn source_args(setup: &Setup) -> Result<(Vec<String>, variables::Variables), Failure> {
    let args::Sources {
        config, files, repo, prompts, skills, notes, sql, openapi, base_url, ..
    } = setup.config.filled_in(&setup.flags)?;
    let (mut args, mut secrets) = (vec!["serve".to_owned()], variables::Variables::new());
    let is_url = |it: &PathBuf| it.to_string_lossy().contains("://");
    let (spec_url, spec_file) = (openapi.clone().filter(is_url), openapi.filter(|it| !is_url(it)));
    let paths = [
        ("config", config),
        ("files", files),
        ("repo", repo),
        ("prompts", prompts),
        ("skills", skills),
        ("openapi", spec_file),
    ];
    for (flag, path) in paths.into_iter().filter_map(|(flag, path)| Some((flag, path?))) {
        args.extend([format!("--{flag}"), text(&absolute(path)?)?]);
    }
    // A SQLite file's address has its whole path.
    let address = setup
        .sources
        .databases
        .first()
        .map(|it| it.address())
        .filter(|it| it.starts_with("sqlite:"));
    if let (Some(_), Some(address)) = (&sql, address) {
        args.extend(["--sql".into(), address.into()]);
    }
    let spec_url = spec_url.as_deref().map(text).transpose()?;
    for (flag, url) in
        [("sql", sql.filter(|_| address.is_none())), ("openapi", spec_url), ("base-url", base_url)]
    {
        let Some(mut url) = url else { continue };
        if url.contains(['@', '?', '=']) {
            let name = format!("TOOLWEIR_{}", flag.to_uppercase().replace('-', "_"));
            secrets.insert(
                name.clone(),
                std::mem::replace(&mut url, format!("{FROM_VARIABLE}{name}")),
            );
        }
        args.extend([format!("--{flag}"), url]);
    }
    args.extend(notes.then(|| "--notes".into()));
    Ok((args, secrets))
}

pub fn text(path: &Path) -> Result<String, Failure> {
    let refusal = || {
        Failure::usage(format!("{} is not UTF-8, so no host's file can name it", path.display()))
    };
    path.to_str().map(String::from).ok_or_else(refusal)
}
