//! The config file.

mod api;
mod auth;
mod commands;
mod file;
mod limits;
mod mistakes;
mod policy;
mod schema;
mod sources;
mod sql;
mod values;
pub mod variables;
pub mod written;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use api::ApiTable;
pub use api::spec;
use auth::AuthTable;
use limits::LimitsTable;
pub use mistakes::Mistake;
use mistakes::Outline;
use policy::RuleTable;
pub use schema::json_schema;
use schemars::JsonSchema;
use serde::Deserialize;
use sources::{DirTable, FilesTable, NotesTable};
use toml::Spanned;
use toolweir::auth::Bearer;
use toolweir::store::{PostgresStore, SqliteStore, Store};
use toolweir::{AuditLog, HttpOptions, Rule, SealingKey};
use values::{Size, Text, Texts, Time};
use variables::Variables;

use crate::{Failure, args};

/// The config of a toolweir server. Paths are relative to its file, and `${NAME}` in a string reads
/// the environment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "toolweir.toml")]
pub struct Config {
    /// The server as a whole.
    pub server: ServerTable,
    /// Serving over HTTP, with `serve --http`.
    http: HttpTable,
    /// Who may call over HTTP. Without it, every caller is the local user.
    auth: Option<AuthTable>,
    /// Where notes, idempotency keys and tasks are kept.
    store: StoreTable,
    /// Bounds on what requests may cost.
    pub limits: LimitsTable,
    /// Rules that restrict calls, each under a `[[policy]]` header.
    #[schemars(with = "Vec<RuleTable>")]
    policy: Vec<Spanned<RuleTable>>,
    /// The audit log.
    audit: AuditTable,
    /// Metrics. Traces follow the `OTEL_*` variables.
    telemetry: TelemetryTable,
    /// Serves notes, which is also the default when there is no other source.
    pub notes: Option<NotesTable>,
    /// HTTP APIs, each as `[api.NAME]`.
    api: BTreeMap<String, ApiTable>,
    /// Programs to run, each as `[commands.NAME]`, which is the tool NAME.
    commands: BTreeMap<String, commands::CommandTable>,
    /// Folders and git repositories, each as `[files.NAME]`.
    files: BTreeMap<String, FilesTable>,
    /// Databases, each as `[sql.NAME]`.
    sql: BTreeMap<String, sql::SqlTable>,
    /// Folders of prompt files, each as `[prompts.NAME]`.
    prompts: BTreeMap<String, DirTable>,
    /// Folders of Agent Skills, each as `[skills.NAME]`.
    skills: BTreeMap<String, DirTable>,
    #[serde(skip)]
    file: PathBuf,
    /// What the file's paths are relative to.
    #[serde(skip)]
    folder: PathBuf,
    /// Where each rule is, as `file:line`.
    #[serde(skip)]
    rule_places: Vec<String>,
    /// The file's text, before any variable is read.
    #[serde(skip)]
    pub text: String,
    /// What `--env-file` and `server.env_file` give.
    #[serde(skip)]
    variables: Variables,
    #[serde(skip)]
    given_file: Option<PathBuf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServerTable {
    /// The name that clients see. Each name has its own state folder. Default: `"toolweir"`.
    pub name: Option<Text>,
    /// What a model is told about using the server.
    pub instructions: Option<Text>,
    /// Serve clients that open with `initialize`. Default: `true`.
    pub legacy: Option<bool>,
    /// On stdio, give up the rights that the config does not need. Default: `true`.
    pub confine: Option<bool>,
    /// A PEM file of more authorities, for issuers, APIs and verified databases.
    ca_file: Option<Text>,
    /// Secrets of 32 characters or more: the first seals, and any opens. "stored" is the key in the
    /// store. Default: `"stored"`.
    sealing_keys: Option<Texts>,
    /// A file of NAME=value lines, for the variables that the environment lacks.
    env_file: Option<Text>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct HttpTable {
    /// The URL that clients use, such as "https://mcp.example.com/mcp".
    public_url: Option<Text>,
    /// More values for the Host header, besides loopback and that of `public_url`.
    allowed_hosts: Vec<Text>,
    /// The origins of pages that may call, besides those on loopback.
    allowed_origins: Vec<Text>,
    /// The time between comments on a silent stream. Default: `"15s"`.
    keep_alive: Option<Time>,
    /// How long a connection may be idle, or not read. Default: `"75s"`.
    idle_timeout: Option<Time>,
    /// How long to go on serving once told to stop. Default: `"0s"`.
    drain: Option<Time>,
    /// A PEM file with the certificate and its chain, to serve HTTPS.
    tls_cert: Option<Text>,
    /// A PEM file with that certificate's unencrypted key.
    tls_key: Option<Text>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct StoreTable {
    /// "sqlite:PATH" or a postgres:// URL. By default, store.db in the state folder.
    url: Option<Text>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct AuditTable {
    /// A file, or "stderr". By default, audit.jsonl in the state folder.
    path: Option<Text>,
    /// The size at which the file is renamed, and a new one begun. Default: `"64MiB"`.
    max_size: Option<Size>,
    /// How many renamed files are kept. Default: `10`.
    keep: Option<NonZeroU32>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct TelemetryTable {
    /// Where to serve Prometheus metrics, such as "127.0.0.1:9464".
    metrics: Option<Text>,
}

/// A store, and where it is.
pub struct Stored {
    pub store: Arc<dyn Store>,
    /// It holds no password.
    pub name: String,
    pub file: Option<PathBuf>,
}

impl Config {
    /// The config that the flags name, or an empty one.
    pub fn of(flags: &args::Sources) -> Result<Self, Failure> {
        let given = flags.env_file.as_deref().map(file::variables).transpose();
        let given = given.map_err(Failure::Usage)?.unwrap_or_default();
        let config = flags.config.as_deref().map(|path| Self::read(path, &given)).transpose()?;
        let config = config.unwrap_or(Self { variables: given, ..Self::default() });
        Ok(Self { given_file: flags.env_file.clone(), ..config })
    }

    fn read(path: &Path, given: &Variables) -> Result<Self, Failure> {
        let folder = path.parent().unwrap_or(path);
        let (config, text, variables): (Self, _, _) = file::read(path, folder, given)?;
        let place = |rule: &Spanned<_>| file::rule_place(path, &text, rule.span().start);
        let rule_places = config.policy.iter().map(place).collect();
        let config = Self {
            file: path.to_owned(),
            folder: folder.to_owned(),
            rule_places,
            text,
            variables,
            ..config
        };
        if config.name().is_empty() {
            return Err(config.wrong("server.name is empty"));
        }
        for doubt in config.outline().doubtful_paths(folder) {
            tracing::warn!("{}", Failure::from(doubt));
        }
        Ok(config)
    }

    fn outline(&self) -> Outline<'_> {
        Outline::new(&self.file, &self.text, &self.variables)
    }

    pub fn name(&self) -> &str {
        self.server.name.as_ref().map_or("toolweir", |name| name.0.trim())
    }

    /// The files that it reads secrets and trust from.
    pub fn secret_files(&self) -> impl Iterator<Item = PathBuf> {
        self.named_files().chain(self.given_file.clone())
    }

    /// Those of them that it names itself.
    pub fn named_files(&self) -> impl Iterator<Item = PathBuf> {
        let Self { server, http, .. } = self;
        let named = [&server.env_file, &server.ca_file, &http.tls_cert, &http.tls_key];
        named.into_iter().filter_map(|it| self.path(it))
    }

    fn path(&self, written: &Option<Text>) -> Option<PathBuf> {
        written.as_ref().map(|path| self.folder.join(&path.0))
    }

    /// The authorities to trust in outbound TLS, besides the system's.
    pub fn ca_file(&self) -> Option<PathBuf> {
        self.path(&self.server.ca_file)
    }

    pub fn bearer(&self) -> Result<Option<Bearer>, Failure> {
        let bearer = self.auth.as_ref().map(|auth| auth.settings(self.ca_file()));
        bearer.transpose().map_err(|it| self.locate(it))
    }

    /// The certificate and its key.
    pub fn tls_files(&self) -> Result<Option<(PathBuf, PathBuf)>, Failure> {
        match (self.path(&self.http.tls_cert), self.path(&self.http.tls_key)) {
            (Some(_), None) | (None, Some(_)) => {
                Err(self.wrong("http: tls_cert and tls_key go together"))
            }
            (cert, key) => Ok(cert.zip(key)),
        }
    }

    pub fn names_store(&self) -> bool {
        self.store.url.is_some()
    }

    pub fn has_remote_store(&self) -> bool {
        self.store(|| Ok(PathBuf::new())).is_ok_and(|it| it.file.is_none())
    }

    pub fn has_issuer(&self) -> bool {
        self.auth.as_ref().is_some_and(AuthTable::has_issuer)
    }

    pub fn rules(&self) -> Result<Vec<Rule>, Failure> {
        let tables = self.policy.iter().zip(&self.rule_places);
        tables
            .map(|(table, place)| table.get_ref().rule(place.clone()).map_err(|it| self.wrong(it)))
            .collect()
    }

    pub fn sealing_keys(&self) -> Result<Vec<SealingKey>, Failure> {
        let key = |written: &String| match written.trim() {
            "stored" => Ok(SealingKey::stored()),
            secret => SealingKey::from_secret(secret)
                .map_err(|it| self.wrong(format!("server.sealing_keys: {it}"))),
        };
        self.server
            .sealing_keys
            .as_ref()
            .map_or(Ok(vec![SealingKey::stored()]), |it| it.0.iter().map(key).collect())
    }

    /// The audit log and its file. Unless the config says where, it is the file that `default` gives, or else
    /// standard error.
    pub fn audit_log(
        &self,
        default: impl FnOnce() -> Result<Option<PathBuf>, Failure>,
    ) -> Result<(AuditLog, Option<PathBuf>), Failure> {
        let AuditTable { path, max_size, keep } = &self.audit;
        let path = match path.as_ref().map(|it| it.0.trim()) {
            None => default()?,
            Some(word) if word.eq_ignore_ascii_case("stderr") => None,
            Some(word)
                if word.is_empty()
                    || word.starts_with('~')
                    || word.eq_ignore_ascii_case("stdout") =>
            {
                return Err(self
                    .wrong(r#"audit.path must be "stderr" or a file's path, with ${HOME} for ~"#));
            }
            Some(path) => Some(self.folder.join(path)),
        };
        let max_bytes = max_size.map_or(AuditLog::MAX_BYTES, |it| usize::from(it) as u64);
        let keep = keep.map_or(AuditLog::KEEP, NonZeroU32::get);
        let rotating = |path| AuditLog::rotating(path, max_bytes, keep);
        Ok((path.as_ref().map_or_else(AuditLog::stderr, rotating), path))
    }

    /// Where to serve metrics, if anywhere.
    pub fn metrics_address(&self) -> Result<Option<SocketAddr>, Failure> {
        let address = self.telemetry.metrics.as_ref().map(|it| crate::args::address(it.0.trim()));
        address.transpose().map_err(|problem| self.wrong(format!("telemetry.metrics: {problem}")))
    }

    pub fn http_options(&self) -> HttpOptions {
        let defaults = HttpOptions::default();
        HttpOptions {
            public_url: self.http.public_url.as_ref().map(|url| url.0.clone()),
            allowed_hosts: Text::strings(&self.http.allowed_hosts),
            allowed_origins: Text::strings(&self.http.allowed_origins),
            keep_alive: self.http.keep_alive.map_or(defaults.keep_alive, Into::into),
            idle_timeout: self.http.idle_timeout.map_or(defaults.idle_timeout, Into::into),
            drain: self.http.drain.map_or(defaults.drain, Into::into),
        }
    }

    /// The store: the one that `[store]` names, or else SQLite at `default`.
    pub fn store(
        &self,
        default: impl FnOnce() -> Result<PathBuf, Failure>,
    ) -> Result<Stored, Failure> {
        let url = self.store.url.as_ref().map(|it| it.0.trim());
        let parts = url.map(|it| it.split_once(':').unwrap_or_default());
        let parts = parts
            .map(|(scheme, rest)| (scheme.to_lowercase(), rest.strip_prefix("//").unwrap_or(rest)));
        let path = match parts.as_ref().map(|(scheme, rest)| (scheme.as_str(), *rest)) {
            None => default()?,
            Some(("sqlite", path)) if path.starts_with('~') => {
                return Err(self.wrong("store.url: write ${HOME} in place of ~"));
            }
            Some(("sqlite", path)) if !path.is_empty() && path != ":memory:" => {
                self.folder.join(path)
            }
            Some(("postgres" | "postgresql", _)) => {
                let store = PostgresStore::new(url.unwrap_or_default()).and_then(|store| {
                    // Other modes check no certificate, and an authority would make them start to.
                    match self.ca_file().filter(|_| store.verifies_server()) {
                        Some(authorities) => store.with_ca_file(authorities),
                        None => Ok(store),
                    }
                });
                let store = store.map_err(|problem| self.wrong(format!("store.url: {problem}")))?;
                let name = store.to_string();
                return Ok(Stored { store: Arc::new(store), name, file: None });
            }
            // The URL is not quoted, as it may hold a password.
            _ => {
                return Err(self.wrong(
                    "store.url must be sqlite:PATH, with the path of a file, or a postgres:// URL",
                ));
            }
        };
        let (store, name) = (Arc::new(SqliteStore::new(&path)), path.display().to_string());
        Ok(Stored { store, name, file: Some(path) })
    }
}
