//! Applying an edited config to a running server: all of it, or none.

mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use toolweir::auth::Bearer;
use toolweir::store::Store;
use toolweir::{Caller, HttpService, Server, Tls};
use toolweir_commands::{Commands, Helper};
use toolweir_prompts::LiveEdits;
use watch::Stamps;
pub use watch::Watching;

use crate::config::Config;
use crate::rights::{Ceiling, Right};
use crate::setup::{self, Setup};
use crate::sources::{Kept, Own, Sources};
use crate::{Failure, args};

/// What the store, the logs and the listener were made from.
const FIXED: [&str; 9] = [
    "/audit",
    "/http",
    "/server/ca_file",
    "/server/confine",
    "/server/legacy",
    "/server/name",
    "/server/sealing_keys",
    "/store",
    "/telemetry",
];

/// The parts of an HTTP server that a reload changes.
pub struct Listening {
    pub service: HttpService,
    pub tls: Option<Tls>,
}

pub struct Reloader {
    flags: args::Sources,
    server: Server,
    caller: Caller,
    store: Arc<dyn Store>,
    own: Own,
    helper: Option<Helper>,
    ceiling: Ceiling,
    listening: Option<Listening>,
    config: Config,
    /// Shared, so that the exit can wind them up while a reload is stuck.
    sources: Arc<Mutex<Arc<Sources>>>,
    /// The last that there were. On stdio, theirs is the only helper that there will ever be.
    commands: Option<Commands>,
    live: Vec<LiveEdits>,
    /// The descriptions and certificates, as they were when they were read.
    inputs: Stamps,
}

impl Reloader {
    /// Takes the config and the sources from `setup`. With no listener, the server is on stdio.
    pub fn new(setup: &mut Setup, listening: Option<Listening>) -> Result<Self, Failure> {
        let at_start = (listening.is_none() && setup.flags.can_change()).then(|| setup.rights());
        let ceiling = Ceiling { pin: setup.flags.pin.clone(), at_start: at_start.transpose()? };
        let (config, mut sources) =
            (std::mem::take(&mut setup.config), std::mem::take(&mut setup.sources));
        let mut reloader = Self {
            flags: setup.flags.clone(),
            server: setup.server.clone(),
            caller: setup.caller.clone(),
            store: Arc::clone(&setup.store),
            own: setup.own.clone(),
            helper: setup.helper,
            commands: sources.commands.clone(),
            live: sources.follow(&setup.server)?,
            sources: Arc::new(Mutex::new(Arc::new(sources))),
            inputs: Stamps::default(),
            ceiling,
            listening,
            config,
        };
        reloader.inputs = Stamps::of(reloader.input_files());
        Ok(reloader)
    }

    fn sources(&self) -> Arc<Sources> {
        Arc::clone(&self.sources.lock())
    }

    fn input_files(&self) -> Vec<PathBuf> {
        let tls = self.config.tls_files().ok().flatten().filter(|_| self.listening.is_some());
        let certificates = tls.into_iter().flat_map(<[_; 2]>::from);
        self.sources()
            .apis()
            .iter()
            .flat_map(|it| it.files())
            .cloned()
            .chain(certificates)
            .collect()
    }

    /// Every file that a reload would read again.
    fn stamps(&self) -> Stamps {
        Stamps::of(self.config.own_files().into_iter().chain(self.input_files()))
    }

    /// With `is_asked`, it is done even if nothing seems to have changed, and descriptions are
    /// fetched again.
    ///
    /// Gives the cause of a failure, which is logged unless it is the `known` one.
    fn reload(&mut self, is_asked: bool, known: Option<&str>) -> Option<String> {
        match self.try_to_reload(is_asked).map_err(|it| it.to_string()) {
            Ok(true) => tracing::info!("reloaded"),
            Ok(false) => {}
            Err(cause) => {
                if known != Some(&cause) {
                    tracing::error!("not reloaded, and nothing has changed: {cause}");
                }
                return Some(cause);
            }
        }
        None
    }

    fn try_to_reload(&mut self, is_asked: bool) -> Result<bool, Failure> {
        let (config, inputs) = (Config::of(&self.flags)?, Stamps::of(self.input_files()));
        if !is_asked && config.says_the_same_as(&self.config) && inputs == self.inputs {
            return Ok(false);
        }
        // An empty config is valid, but far more often one that is about to be written.
        if config.text.trim().is_empty() && !self.config.text.trim().is_empty() {
            return Err(Failure::usage("the config is empty"));
        }
        let (old, new) = (self.config.written().expanded, config.written().expanded);
        let differs = |key: &str| old.pointer(key) != new.pointer(key);
        if let Some(key) = FIXED.into_iter().find(|key| differs(key) && !is_blank(&old, &new, key))
        {
            return Err(needs_restart(&format!("a change to `{}`", key[1..].replace('/', "."))));
        }
        let flags = config.filled_in(&self.flags)?;
        self.ceiling.check(|| Right::in_config(&flags, &config))?;

        let earlier_flags = self.config.filled_in(&self.flags)?;
        let mut kept = Kept { commands: self.commands.clone(), ..Kept::default() };
        let sources = self.sources();
        if flags.sql == earlier_flags.sql && old.get("auth").is_some() == new.get("auth").is_some()
        {
            let is_same = |name: &str| !differs(&format!("/sql/{name}"));
            kept.databases
                .extend(sources.databases.iter().filter(|it| is_same(it.name())).cloned());
        }
        let names_same_api =
            (&flags.openapi, &flags.base_url) == (&earlier_flags.openapi, &earlier_flags.base_url);
        if !is_asked && names_same_api && !differs("/limits") {
            let is_same = |it: &&toolweir_api::Service| {
                !differs(&format!("/api/{}", it.name())) && inputs.agree(&self.inputs, it.files())
            };
            kept.apis.extend(sources.apis().iter().filter(is_same).cloned());
        }
        let own = self.own.with_files_of(&config);
        let sources = Sources::open(&flags, &config, &self.store, &own, self.helper, kept)
            .map_err(|it| config.locate(it))?;
        self.ceiling.check(|| Right::in_sources(&sources))?;
        self.serve(config, sources, differs("/auth"))?;
        self.inputs = inputs.for_files(self.input_files());
        Ok(true)
    }

    fn serve(
        &mut self,
        config: Config,
        mut sources: Sources,
        has_new_auth: bool,
    ) -> Result<(), Failure> {
        let callers = setup::callers(&config, &sources, &self.caller)?;
        let has_tenants =
            |config: &Config| config.bearer().map(|it| it.as_ref().map(Bearer::has_tenants));
        if has_tenants(&config)? != has_tenants(&self.config)? {
            return Err(needs_restart(
                "a change in whether callers need a token, or have tenants,",
            ));
        }
        let definition = setup::definition(&config, &sources).rules(config.rules()?);
        let items = self.server.reload(definition).map_err(|it| config.locate(it))?;
        let service = self.listening.as_ref().map(|it| &it.service).filter(|_| has_new_auth);
        let callers = service
            .map(|it| it.reload(callers))
            .transpose()
            .map_err(|it| config.locate_in("http", it))?;
        let tls = self.listening.as_ref().and_then(|it| it.tls.as_ref()).zip(config.tls_files()?);
        let tls = tls
            .map(|(tls, (cert, key))| Tls::from_files(cert, key).map(|it| (tls, it)))
            .transpose()?;
        if let Some(commands) = &sources.commands {
            let has_helper =
                self.commands.as_ref().is_some_and(|it| commands.share_helper_with(it));
            if self.listening.is_none() && !has_helper {
                return Err(needs_restart(
                    "on stdio, a change to a command's variables, or to the files that are kept from it,",
                ));
            }
            commands.start()?;
        }

        // Nothing can fail from here on.
        self.live.drain(..).for_each(LiveEdits::stop);
        callers.into_iter().for_each(|it| it.apply());
        items.apply();
        tls.inspect(|(tls, renewed)| tls.renew(renewed));
        sources.warn();
        self.live = sources.follow(&self.server).unwrap_or_else(|failure| {
            tracing::error!("edits to prompts and skills are not followed: {failure}");
            Vec::new()
        });
        if sources.commands.is_some() || self.listening.is_some() {
            self.commands = sources.commands.clone();
        }
        self.config = config;
        // The old ones may wait for a helper as they go, which must not hold the lock.
        let old = std::mem::replace(&mut *self.sources.lock(), Arc::new(sources));
        drop(old);
        Ok(())
    }
}

/// Whether neither has more at `key` than an empty table.
fn is_blank(old: &Value, new: &Value, key: &str) -> bool {
    [old, new]
        .iter()
        .filter_map(|it| it.pointer(key))
        .all(|it| it.as_object().is_some_and(|it| it.is_empty()))
}

fn needs_restart(what: &str) -> Failure {
    Failure::usage(format!("{what} takes effect only at the start; restart the server"))
}
