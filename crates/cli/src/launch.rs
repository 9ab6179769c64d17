//! How a host starts the server.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf, absolute};

use sha2::{Digest, Sha256};
use toolweir_commands::Helper;
use toolweir_core::private;

use crate::config::written::FROM_VARIABLE;
use crate::config::{Config, variables};
use crate::rights::Pin;
use crate::setup::{Purpose, Setup};
use crate::{Failure, args, caller};

/// Variables that are no secret, and may stand in a host's file.
const PLAIN: [&str; 2] = ["HOME", "PATH"];
const AUTHORITIES: [&str; 2] = ["SSL_CERT_DIR", "SSL_CERT_FILE"];

/// A command line that works from any folder and a bare environment, and holds no secret.
pub struct Launch {
    /// The name that the config gives the server.
    pub name: Option<String>,
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The rights that are pinned, each as a line for a person.
    pub rights: Vec<String>,
    /// The private file that the arguments name, and its text.
    variables: Option<(PathBuf, String)>,
}

impl Launch {
    /// Fails if the server would not start. Writes nothing.
    pub fn new(flags: &args::Sources, helper: Option<Helper>) -> Result<Self, Failure> {
        let setup =
            Setup::new(&args::Sources { pin: None, ..flags.clone() }, Purpose::List, helper)?;
        setup.sources.warn();
        let (config, rights) = (&setup.config, setup.rights()?);
        let (mut args, mut secrets) = source_args(&setup)?;
        let state = absolute(setup.state_folder()?)?;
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

        let variables = match needs_file {
            true => Some((
                variables_file(&state, &args, &setup.flags),
                variables::write(&secrets).map_err(Failure::Usage)?,
            )),
            false => None,
        };
        if let Some(file) = variables.as_ref().map(|(path, _)| path).or(flags.env_file.as_ref()) {
            args.extend(["--env-file".into(), text(&absolute(file)?)?]);
        }
        args.extend(["--pin".into(), Pin::of(&rights).to_string()]);
        let shown = rights.iter().filter(|it| it.is_reach()).map(ToString::to_string);
        let (name, rights) = (given_name(config), BTreeSet::from_iter(shown).into_iter().collect());
        Ok(Self { name, command: std::env::current_exe()?, args, env, rights, variables })
    }

    /// The name that the config gives the server.
    pub fn name(flags: &args::Sources) -> Result<Option<String>, Failure> {
        Ok(given_name(&Config::of(flags)?))
    }

    /// Writes the private file that the arguments name, if they need one, and gives its path.
    pub fn save_variables(&self) -> Result<Option<PathBuf>, Failure> {
        let Some((path, text)) = &self.variables else { return Ok(None) };
        let save = || {
            private::create_folder_of(path)?;
            // It is made for its owner only.
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(path).map(drop).map_err(std::io::Error::from)
        };
        save().map_err(|error| {
            Failure::Failed(format!("cannot write {}: {error}", path.display()))
        })?;
        Ok(Some(path.clone()))
    }
}

fn given_name(config: &Config) -> Option<String> {
    config.server.name.as_ref().map(|_| config.name().into())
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

/// Servers can share a state folder, so the name says whose it is, with no password behind it.
fn variables_file(state: &Path, args: &[String], flags: &args::Sources) -> PathBuf {
    let project = flags.config.is_none().then(std::env::current_dir).and_then(Result::ok);
    let whose = Sha256::digest(format!("{args:?} {project:?}"));
    state.join(format!(
        "host-{}.env",
        String::from_iter(whose[..6].iter().map(|it| format!("{it:02x}")))
    ))
}

fn text(path: &Path) -> Result<String, Failure> {
    let refusal = || {
        Failure::usage(format!("{} is not UTF-8, so no host's file can name it", path.display()))
    };
    path.to_str().map(String::from).ok_or_else(refusal)
}
