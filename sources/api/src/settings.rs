//! What an operator says of an API. These types may hold secrets, so none is `Debug`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::Binding;

/// An API to serve. Start from [`Api::new`], set the fields to change, and [`load`](Api::load) it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Api {
    /// The source's name, which starts each tool's.
    pub name: String,
    /// Its OpenAPI description.
    pub spec: Option<Spec>,
    /// Operations that no description has, by name.
    pub endpoints: BTreeMap<String, Endpoint>,
    /// Where requests go, in place of the description's first server.
    pub base_url: Option<String>,
    /// The credential for callers whose tenant has none of its own.
    pub auth: Auth,
    /// Each tenant's own credential.
    pub tenants: BTreeMap<String, Auth>,
    /// Headers for every request, which are no secret.
    pub headers: BTreeMap<String, String>,
    /// Parameters that come from the caller's credential, by name. With `header:` or `query:` in
    /// front, one is sent with every request.
    pub bind: BTreeMap<String, Binding>,
    /// Whether operations that change things are served.
    pub write: bool,
    /// Whether every tenant may see the same of it.
    pub shared: bool,
    /// If there are any, only the operations that one of these picks are served. Each is an
    /// operation, `tag:NAME`, `/path` or `METHOD /path`, where `*` stands for any text.
    pub include: Vec<String>,
    /// The operations that these pick are not served.
    pub exclude: Vec<String>,
    /// The operations that these pick change nothing, whatever their method.
    pub reads: Vec<String>,
    /// How operations are offered. By default, that depends on their number.
    pub mode: Option<Mode>,
    /// The header in which every operation takes an idempotency key.
    pub idempotency_header: Option<String>,
    /// How many times a request that is safe to repeat is sent again: 2.
    pub retries: u32,
    /// Requests in flight: 64.
    pub concurrency: usize,
    /// The bytes of a reply that are read, once decompressed: 16 MiB.
    pub max_reply: usize,
    /// Another time limit for its calls than the server's.
    pub timeout: Option<Duration>,
    /// Authorities to trust besides the system's.
    pub ca_file: Option<PathBuf>,
}

impl Api {
    /// The source `name`, read-only and with no operations yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            spec: None,
            endpoints: BTreeMap::new(),
            base_url: None,
            auth: Auth::default(),
            tenants: BTreeMap::new(),
            headers: BTreeMap::new(),
            bind: BTreeMap::new(),
            write: false,
            shared: false,
            include: Vec::new(),
            exclude: Vec::new(),
            reads: Vec::new(),
            mode: None,
            idempotency_header: None,
            retries: 2,
            concurrency: 64,
            max_reply: 16 << 20,
            timeout: None,
            ca_file: None,
        }
    }
}

/// Where a description is.
#[derive(Clone)]
pub enum Spec {
    /// In a file, which may refer to others in and below its folder.
    File(PathBuf),
    /// At a URL. What it refers to is not fetched.
    Url(String),
}

/// How operations are offered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// One tool for each. This is the default up to 40.
    Tools,
    /// Tools that search, describe, read and write.
    Search,
}

/// How the server signs in to an API. At most one of `bearer`, `basic` and `oauth` may be set.
#[derive(Clone, Default)]
pub struct Auth {
    /// A bearer token.
    pub bearer: Option<String>,
    /// A user name and a password.
    pub basic: Option<Basic>,
    /// OAuth client credentials.
    pub oauth: Option<OAuth>,
    /// Keys that are sent as headers, by name.
    pub header: BTreeMap<String, String>,
    /// Keys that are sent in the query, by name.
    pub query: BTreeMap<String, String>,
}

/// HTTP basic authentication.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Basic {
    pub username: String,
    pub password: String,
}

/// The OAuth client credentials grant.
#[derive(Clone, Default)]
pub struct OAuth {
    /// Where tokens come from.
    pub token_url: String,
    /// The client's id.
    pub client_id: String,
    /// Its secret.
    pub client_secret: String,
    /// The scopes to ask for.
    pub scopes: Vec<String>,
    /// Further fields of the token request, such as `audience`.
    pub params: BTreeMap<String, String>,
    /// Sends the id and the secret as fields, and not by basic authentication.
    pub secret_in_body: bool,
}

/// One operation, declared without a description.
#[derive(Clone, Default)]
pub struct Endpoint {
    /// Its method.
    pub method: String,
    /// Its path below the base URL, with `{name}` for each parameter there.
    pub path: String,
    /// What it does.
    pub description: String,
    /// A JSON Schema for each parameter. It may also have `in`, `style` and `explode`. A parameter
    /// is required unless it has a `default`, which is then sent, or `required` is false.
    pub params: BTreeMap<String, serde_json::Map<String, Value>>,
    /// The JSON Schema of its body, if it takes one.
    pub body: Option<Value>,
    /// That body's media type, if it is not JSON.
    pub content_type: Option<String>,
}
