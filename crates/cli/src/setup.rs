//! From flags, config and environment to a server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use etcetera::BaseStrategy;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use toolweir::auth::Bearer;
use toolweir::store::{Batch, Store};
use toolweir::{AuditLog, Builder, Caller, Callers, Client, ListKind, Scopes, Server, Tls};
use toolweir_commands::{Commands, Helper};

use crate::config::{Config, Stored};
use crate::confinement::{Confinement, Places};
use crate::http::{Http, is_loopback};
use crate::rights::{Ceiling, Right};
use crate::sources::{Kept, Own, Sources};
use crate::telemetry::Telemetry;
use crate::{Failure, args, caller};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What a server is set up for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Http(SocketAddr),
    Stdio,
    Call,
    Check {
        /// Whether it must try nothing that is remote.
        offline: bool,
    },
    List,
}

pub struct Setup {
    pub server: Server,
    /// The local user: the caller everywhere but over HTTP with `[auth]`.
    pub caller: Caller,
    pub http: Http,
    pub store: Arc<dyn Store>,
    /// Where the store is, without any password.
    pub store_name: String,
    pub audit: AuditLog,
    pub telemetry: Telemetry,
    pub sources: Sources,
    /// What the process may reach, if it was to be confined.
    pub confinement: Option<Confinement>,
    pub config: Config,
    pub flags: args::Sources,
    pub own: Own,
    pub helper: Option<Helper>,
}

impl Setup {
    /// This may confine the process, so it must not have other threads yet.
    pub fn new(
        flags: &args::Sources,
        purpose: Purpose,
        helper: Option<Helper>,
    ) -> Result<Self, Failure> {
        flags.warn_of_unnamed_config();
        let config = Config::of(flags)?;
        let (filled, ceiling) =
            (config.filled_in(flags)?, Ceiling { pin: flags.pin.clone(), at_start: None });
        ceiling.check(|| Right::in_config(&filled, &config))?;
        let state = || state_folder(flags, &config);
        let in_state_folder = |file: &str| state().map(|folder| folder.join(file));
        let is_local = !matches!(purpose, Purpose::Http(address) if !is_loopback(address));
        let Stored { store, name: store_name, file: store_file } =
            config.store(|| in_state_folder("store.db"))?;
        let (audit, audit_file) = config.audit_log(|| match is_local {
            // A user with no home folder needs none once the config has named its store.
            true => Ok(in_state_folder("audit.jsonl").ok()),
            false => Ok(None),
        })?;
        let files = [store_file.clone(), audit_file.clone()].into_iter().flatten();
        let own = Own {
            config: flags.config.clone(),
            files: files.chain(config.secret_files()).collect(),
            // Other servers' state is no less private.
            folders: [flags.state_dir.clone(), state_folders().ok()]
                .into_iter()
                .flatten()
                .collect(),
        };
        if purpose == (Purpose::Check { offline: true }) {
            config.expect_local_specs(filled.openapi.as_deref())?;
        }
        let sources = Sources::open(&filled, &config, &store, &own, helper, Kept::default())
            .map_err(|it| config.locate(it))?;
        ceiling.check(|| Right::in_sources(&sources))?;
        if matches!(purpose, Purpose::Check { .. }) {
            let tls = config.tls_files()?.map(|(cert, key)| Tls::from_files(cert, key));
            tls.transpose().map_err(|it| config.locate_in("http", it))?;
        }
        if purpose != Purpose::List {
            sources.commands.iter().try_for_each(Commands::start)?;
        }
        let reloaded = if purpose == Purpose::Stdio { config.own_files() } else { Vec::new() };
        let places = Places { state: state().ok(), store: store_file, audit: audit_file, reloaded };
        let confinement = matches!(purpose, Purpose::Stdio | Purpose::Call | Purpose::Check { .. })
            .then(|| Confinement::enter(&config, &sources, &places, purpose));
        let telemetry = Telemetry::new(&config, config.name(), VERSION)?;
        let builder = (definition(&config, &sources).rules(config.rules()?))
            .legacy(config.server.legacy.unwrap_or(true))
            .store(Arc::clone(&store))
            .sealing_keys(config.sealing_keys()?)
            .audit(audit.clone());
        let builder = if flags.can_change() { builder.reloadable() } else { builder };
        let server = telemetry.watch(builder).build().map_err(|it| config.locate(it))?;

        let caller = caller::from_environment()?;
        let callers = callers(&config, &sources, &caller)?;
        if caller.tenant().is_some() || callers.have_tenants() {
            server.expect_tenants().map_err(|it| config.locate(it))?;
        }
        let http =
            Http::new(&config, &server, callers).map_err(|it| config.locate_in("http", it))?;
        Ok(Self {
            server,
            caller,
            http,
            store,
            store_name,
            audit,
            telemetry,
            sources,
            confinement,
            config,
            flags: flags.clone(),
            own,
            helper,
        })
    }

    /// All that the config and the flags grant.
    pub fn rights(&self) -> Result<Vec<Right>, Failure> {
        let written = Right::in_config(&self.config.filled_in(&self.flags)?, &self.config);
        Ok([written, Right::in_sources(&self.sources)].concat())
    }

    pub fn state_folder(&self) -> Result<PathBuf, Failure> {
        state_folder(&self.flags, &self.config)
    }

    /// Writes to the store, and says what went wrong if it could not.
    pub async fn probe_store(&self) -> Result<(), String> {
        let probe = Batch::new().put("check", []).delete("check");
        self.store.commit(probe).await.map(drop).map_err(|error| error.to_string())
    }

    pub fn client(&self) -> Client {
        Client::new(&self.server).as_caller(self.caller.clone())
    }

    /// A client for a command's own look at the definitions, which no rule hides or counts and no
    /// record tells of. It must call nothing.
    pub fn inspector(&self) -> Result<Client, Failure> {
        self.inspect(definition(&self.config, &self.sources))
    }

    /// As `tool` is listed, or null. No other item is compiled for it.
    pub async fn input_schema(&self, tool: &str) -> Result<Value, Failure> {
        let items = self.sources.items().into_iter();
        let named = items.filter(|it| it.listed_as() == (ListKind::Tools, tool));
        let inspector = self.inspect(Server::builder(self.config.name(), VERSION).items(named))?;
        Ok(inspector.tools().await?.pop().map(|it| it.input_schema).unwrap_or_default())
    }

    fn inspect(&self, builder: Builder<Server>) -> Result<Client, Failure> {
        let mut limits = self.server.limits().clone();
        limits.rate = None;
        Ok(Client::new(&builder.store(Arc::clone(&self.store)).limits(limits).build()?))
    }

    /// Writes out what is still to be recorded.
    pub async fn finish(&self) {
        tokio::join!(self.server.flush_audit(), self.telemetry.flush());
        self.sources.finish().await;
    }
}

/// Where a server with these flags writes its audit log on stdio, or `None` for standard error.
pub fn audit_file(flags: &args::Sources) -> Result<Option<PathBuf>, Failure> {
    let config = Config::of(flags)?;
    Ok(config.audit_log(|| Ok(Some(state_folder(flags, &config)?.join("audit.jsonl"))))?.1)
}

/// All that a reload replaces, but for the rules.
pub fn definition(config: &Config, sources: &Sources) -> Builder<Server> {
    let builder =
        sources.add_to(Server::builder(config.name(), VERSION)).limits(config.limits.limits());
    config.server.instructions.iter().fold(builder, |builder, it| builder.instructions(&it.0))
}

/// Who calls over HTTP. `local` is the local user.
pub fn callers(config: &Config, sources: &Sources, local: &Caller) -> Result<Callers, Failure> {
    let bearer = config.bearer()?;
    warn_of_unknown_scopes(caller::SCOPES, local.scopes(), sources, None);
    for key in bearer.iter().flat_map(|it| &it.keys) {
        let setting = format!("auth.keys.{}", key.name);
        warn_of_unknown_scopes(&setting, &key.scopes, sources, bearer.as_ref());
    }
    let callers = bearer.map_or_else(|| Callers::local_as(local.clone()), Callers::bearer);
    if local.tenant().is_some() || callers.have_tenants() {
        sources
            .databases
            .iter()
            .try_for_each(|it| it.expect_tenants())
            .map_err(|it| config.locate(it))?;
    }
    Ok(callers)
}

fn warn_of_unknown_scopes(
    setting: &str,
    scopes: &Scopes,
    sources: &Sources,
    auth: Option<&Bearer>,
) {
    let Scopes::Only(scopes) = scopes else { return };
    let known: Vec<_> =
        sources.names.iter().flat_map(|it| [Scopes::read(it), Scopes::write(it)]).collect();
    let grants_another = |scope: &String| {
        auth.is_some_and(|it| {
            it.implies.contains_key(scope) || it.scope_names.values().any(|it| it == scope)
        })
    };
    for scope in scopes.iter().filter(|scope| !known.contains(scope) && !grants_another(scope)) {
        tracing::warn!(
            "{setting}: {scope:?} allows nothing here; the scopes are {}",
            known.join(", ")
        );
    }
}

/// Each name has a folder of its own, whatever characters it holds.
fn state_folder(flags: &args::Sources, config: &Config) -> Result<PathBuf, Failure> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    let own = utf8_percent_encode(config.name(), ESCAPED).to_string();
    flags.state_dir.clone().map_or_else(|| Ok(state_folders()?.join(own)), Ok)
}

pub fn state_folders() -> Result<PathBuf, Failure> {
    let folders = etcetera::choose_base_strategy().map_err(|_| {
        Failure::usage("there is no home folder to keep state in; pass --state-dir")
    })?;
    Ok(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("toolweir"))
}
