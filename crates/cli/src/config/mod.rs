//! The config file.

mod values;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use toolweir::{HttpOptions, Limits};
use values::{Size, Text, Time};

use crate::Failure;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: ServerTable,
    http: HttpTable,
    store: StoreTable,
    limits: LimitsTable,
    pub notes: Option<NotesTable>,
    /// What the file's paths are relative to.
    #[serde(skip)]
    folder: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerTable {
    pub name: Option<Text>,
    pub instructions: Option<Text>,
    pub legacy: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HttpTable {
    public_url: Option<Text>,
    allowed_hosts: Vec<Text>,
    allowed_origins: Vec<Text>,
    keep_alive: Option<Time>,
    idle_timeout: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StoreTable {
    url: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LimitsTable {
    request: Option<Size>,
    depth: Option<usize>,
    result: Option<Size>,
    page: Option<Size>,
    list: Option<usize>,
    schema: Option<Size>,
    timeout: Option<Time>,
    in_flight: Option<usize>,
    streams: Option<usize>,
    streams_per_caller: Option<usize>,
    subscribed_resources: Option<usize>,
    input_timeout: Option<Time>,
    input_rounds: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotesTable {
    pub max_note: Option<Size>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let fail =
            |cause: &dyn std::fmt::Display| Failure::usage(format!("{}: {cause}", path.display()));
        let bytes = std::fs::read(path).map_err(|error| fail(&error))?;
        let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            return Err(fail(&format_args!(
                "it is not valid {}; save it as UTF-8",
                encoding.name()
            )));
        }
        // A line end inside a multi-line string would otherwise depend on the editor.
        let config: Self =
            toml::from_str(&text.replace("\r\n", "\n")).map_err(|error| fail(&error))?;
        Ok(Self { folder: path.parent().unwrap_or(path).to_owned(), ..config })
    }

    pub fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        macro_rules! set {
            ($($field:ident)*) => {$(
                if let Some(value) = self.limits.$field {
                    limits.$field = value.into();
                }
            )*};
        }
        set!(request depth result page list schema timeout in_flight streams streams_per_caller);
        set!(subscribed_resources input_timeout input_rounds);
        limits
    }

    pub fn http_options(&self) -> HttpOptions {
        let strings = |texts: &[Text]| texts.iter().map(|text| text.0.clone()).collect();
        let defaults = HttpOptions::default();
        HttpOptions {
            public_url: self.http.public_url.as_ref().map(|url| url.0.clone()),
            allowed_hosts: strings(&self.http.allowed_hosts),
            allowed_origins: strings(&self.http.allowed_origins),
            keep_alive: self.http.keep_alive.map_or(defaults.keep_alive, Into::into),
            idle_timeout: self.http.idle_timeout.map_or(defaults.idle_timeout, Into::into),
        }
    }

    /// The SQLite file that `[store]` names, if it names one.
    pub fn store_path(&self) -> Result<Option<PathBuf>, Failure> {
        let Some(Text(url)) = &self.store.url else { return Ok(None) };
        let sqlite =
            url.trim().split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("sqlite"));
        match sqlite.map(|(_, path)| path.strip_prefix("//").unwrap_or(path)) {
            Some(path) if path.starts_with('~') => {
                Err(Failure::usage("store.url: write ${HOME} in place of ~"))
            }
            Some(path) if !path.is_empty() && path != ":memory:" => {
                Ok(Some(self.folder.join(path)))
            }
            // The URL is not quoted, as it may hold a password.
            _ => Err(Failure::usage("store.url must be sqlite:PATH, with the path of a file")),
        }
    }
}
