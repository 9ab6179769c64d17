//! From flags, config and environment to a server.

use std::path::PathBuf;
use std::sync::Arc;

use etcetera::BaseStrategy;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use toolweir::store::SqliteStore;
use toolweir::{Caller, Callers, Client, HttpService, Scopes, Server};
use toolweir_notes::Notes;

use crate::args::Sources;
use crate::config::Config;
use crate::{Failure, caller};

pub struct Setup {
    pub server: Server,
    pub caller: Caller,
    /// Made for every command, so that a config is either good or bad however it is used.
    pub http: HttpService,
    pub store: Arc<SqliteStore>,
    /// The names of the sources.
    pub sources: Vec<&'static str>,
}

impl Setup {
    pub fn new(sources: &Sources) -> Result<Self, Failure> {
        let config = sources.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let name = config.server.name.as_ref().map_or("toolweir", |name| name.0.trim());
        let store_path = match (config.store_path()?, &sources.state_dir) {
            (Some(path), _) => path,
            (None, Some(folder)) => folder.join("store.db"),
            (None, None) => state_folder(name)?.join("store.db"),
        };
        let store = Arc::new(SqliteStore::new(store_path));

        // Notes are the only source, so they are served whether or not they were named.
        let mut notes = Notes::new(store.clone());
        if let Some(bytes) = config.notes.as_ref().and_then(|table| table.max_note) {
            notes = notes.max_note(bytes.into());
        }
        let mut builder = Server::builder(name, env!("CARGO_PKG_VERSION"))
            .items(notes.items())
            .limits(config.limits())
            .legacy(config.server.legacy.unwrap_or(true))
            .store(store.clone());
        if let Some(instructions) = &config.server.instructions {
            builder = builder.instructions(&instructions.0);
        }
        let server = builder.build()?;
        let caller = caller::from_environment()?;
        warn_of_unknown_scopes(&caller, &[Notes::SOURCE]);
        let http = server.http(Callers::local_as(caller.clone()), &config.http_options())?;
        Ok(Self { server, caller, http, store, sources: vec![Notes::SOURCE] })
    }

    pub fn client(&self) -> Client {
        Client::new(&self.server).as_caller(self.caller.clone())
    }
}

fn warn_of_unknown_scopes(caller: &Caller, sources: &[&str]) {
    let Scopes::Only(scopes) = caller.scopes() else { return };
    let known: Vec<_> =
        sources.iter().flat_map(|it| [format!("{it}:read"), format!("{it}:write")]).collect();
    for scope in scopes.iter().filter(|scope| !known.contains(scope)) {
        tracing::warn!(
            "TOOLWEIR_SCOPES: {scope:?} allows nothing here; the scopes are {}",
            known.join(", ")
        );
    }
}

/// Each name has a folder of its own, whatever characters it holds.
fn state_folder(server_name: &str) -> Result<PathBuf, Failure> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    let folders = etcetera::choose_base_strategy().map_err(|_| {
        Failure::usage("there is no home folder to keep state in; pass --state-dir")
    })?;
    let base = folders.state_dir().unwrap_or_else(|| folders.data_dir());
    Ok(base.join("toolweir").join(utf8_percent_encode(server_name, ESCAPED).to_string()))
}
