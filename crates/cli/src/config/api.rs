//! The `[api.NAME]` tables.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use toolweir_api::{Api, Auth, Basic, Binding, Endpoint, Mode, OAuth, Spec};

use super::Config;
use super::values::{Parameter, Size, Text, Texts, Time};
use crate::Failure;

type Named = BTreeMap<String, Text>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ApiTable {
    /// Its OpenAPI description: a file, or a URL that is fetched at the start.
    spec: Option<Text>,
    /// Where requests go, with any path. By default, the description's first server.
    base_url: Option<Text>,
    /// Operations that no description has, each of which is the tool SOURCE_NAME.
    endpoints: BTreeMap<String, EndpointTable>,
    /// How the server signs in to it.
    auth: AuthTable,
    /// Each tenant's own `auth`.
    tenants: BTreeMap<String, TenantTable>,
    /// Headers for every request. Secret ones go in `auth.header`.
    headers: Named,
    /// Parameters that come from the caller: "tenant", "subject" or "claims.NAME".
    #[schemars(with = "Named")]
    bind: BTreeMap<String, BoundTo>,
    /// Serve the operations that change things too. Default: `false`.
    write: bool,
    /// Every tenant sees the same of it. Default: `false`.
    shared: bool,
    /// Serve only these: operations, "tag:NAME", "/path" or "METHOD /path", with `*` for any text.
    include: Option<Texts>,
    /// Operations to leave out, written as in `include`.
    exclude: Option<Texts>,
    /// Operations that change nothing whatever their method, written as in `include`.
    reads: Option<Texts>,
    /// A tool for each operation, or tools that search them. By default, "tools" up to 40.
    #[schemars(with = "Option<String>", extend("enum" = ["tools", "search"]))]
    mode: Option<Mode>,
    /// The header in which every operation takes an idempotency key.
    idempotency_header: Option<Text>,
    /// How often a request that is safe to repeat is sent again. Default: `2`.
    retries: Option<u32>,
    /// Requests in flight. Default: `64`.
    concurrency: Option<usize>,
    /// The most that is read of a reply, once decompressed. Default: `"16MiB"`.
    max_reply: Option<Size>,
    /// The time for one call. By default, `limits.timeout`.
    timeout: Option<Time>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct BoundTo(Binding);

impl TryFrom<String> for BoundTo {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table with bearer, basic, header, query or oauth"
)]
struct AuthTable {
    /// A bearer token.
    bearer: Option<Text>,
    /// A user name and a password.
    basic: Option<BasicTable>,
    /// OAuth client credentials.
    oauth: Option<OAuthTable>,
    /// Keys that are sent as headers, by name.
    header: Named,
    /// Keys that are sent in the query, by name.
    query: Named,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with username and password")]
struct BasicTable {
    /// The user name.
    username: Text,
    /// The password. Default: `""`.
    password: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with token_url, client_id and client_secret")]
struct OAuthTable {
    /// Where tokens come from. It must be https, unless it is on loopback.
    token_url: Text,
    /// The client's id.
    client_id: Text,
    /// The client's secret.
    client_secret: Text,
    /// The scopes to ask for.
    scopes: Option<Texts>,
    /// More fields for the token request, such as `audience`.
    #[serde(default)]
    params: Named,
    /// Send the id and the secret as fields, and not by basic authentication. Default: `false`.
    #[serde(default)]
    secret_in_body: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with auth")]
struct TenantTable {
    /// How the server signs in for this tenant.
    auth: AuthTable,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with path")]
struct EndpointTable {
    /// Its method. By default GET, or POST if it has a `body`.
    method: Option<Text>,
    /// Its path below the base URL, with `{name}` for a parameter.
    path: Text,
    /// What a model is told about it.
    description: Option<Text>,
    /// A JSON Schema for each parameter, which may also have `in`, `style` and `explode`.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Parameter>")]
    params: BTreeMap<String, Map<String, Value>>,
    /// The JSON Schema of its body.
    body: Option<Map<String, Value>>,
    /// The media type of its body. Default: `"application/json"`.
    content_type: Option<Text>,
}

/// A description's place, as a flag or a key gives it.
pub fn spec(written: &Path, folder: &Path) -> Spec {
    match written.to_str().map(str::trim).filter(|it| it.contains("://")) {
        Some(url) => Spec::Url(url.into()),
        None => Spec::File(folder.join(written)),
    }
}

impl Config {
    pub fn apis(&self) -> Result<Vec<Api>, Failure> {
        self.api.iter().map(|(name, table)| self.api(name, table)).collect()
    }

    /// Refuses a description that would have to be fetched, for a check that must ask no one.
    pub fn expect_local_specs(&self, flag: Option<&Path>) -> Result<(), Failure> {
        const PROBLEM: &str = "is a URL, which --offline cannot fetch; save it to a file";
        let is_url = |written: &Path| matches!(spec(written, &self.folder), Spec::Url(_));
        let is_fetched = |it: &ApiTable| it.spec.as_ref().is_some_and(|it| is_url(it.0.as_ref()));
        match self.api.iter().find(|(_, table)| is_fetched(table)) {
            Some((name, _)) => Err(self.wrong(format!("api.{name}.spec {PROBLEM}"))),
            None if flag.is_some_and(is_url) => Err(Failure::usage(format!("--openapi {PROBLEM}"))),
            None => Ok(()),
        }
    }

    fn api(&self, name: &str, table: &ApiTable) -> Result<Api, Failure> {
        let mut api = Api::new(name);
        if let Some(written) = &table.spec {
            self.folder_path(&format!("api.{name}.spec"), written)?;
            api.spec = Some(spec(written.0.as_ref(), &self.folder));
        }
        if table.include.as_ref().is_some_and(|it| it.0.is_empty()) {
            return Err(self.wrong(format!(
                "api.{name}.include is empty; leave it out to serve every operation"
            )));
        }
        api.base_url = text(&table.base_url);
        api.endpoints = each(&table.endpoints, EndpointTable::endpoint);
        api.auth = table.auth.auth();
        api.tenants = each(&table.tenants, |it| it.auth.auth());
        api.headers = each(&table.headers, |it| it.0.clone());
        api.bind = each(&table.bind, |it| it.0.clone());
        (api.write, api.shared, api.mode) = (table.write, table.shared, table.mode);
        [api.include, api.exclude, api.reads] =
            [&table.include, &table.exclude, &table.reads].map(texts);
        api.idempotency_header = text(&table.idempotency_header);
        api.retries = table.retries.unwrap_or(api.retries);
        api.concurrency = table.concurrency.unwrap_or(api.concurrency);
        api.max_reply = table.max_reply.map_or(api.max_reply, Into::into);
        api.timeout = table.timeout.map(Into::into);
        api.ca_file = self.ca_file();
        Ok(api)
    }
}

impl AuthTable {
    fn auth(&self) -> Auth {
        let basic = |it: &BasicTable| Basic {
            username: it.username.0.clone(),
            password: text(&it.password).unwrap_or_default(),
        };
        let oauth = |it: &OAuthTable| OAuth {
            token_url: it.token_url.0.clone(),
            client_id: it.client_id.0.clone(),
            client_secret: it.client_secret.0.clone(),
            scopes: texts(&it.scopes),
            params: each(&it.params, |it| it.0.clone()),
            secret_in_body: it.secret_in_body,
        };
        Auth {
            bearer: text(&self.bearer),
            basic: self.basic.as_ref().map(basic),
            oauth: self.oauth.as_ref().map(oauth),
            header: each(&self.header, |it| it.0.clone()),
            query: each(&self.query, |it| it.0.clone()),
        }
    }
}

impl EndpointTable {
    fn endpoint(&self) -> Endpoint {
        Endpoint {
            method: text(&self.method)
                .unwrap_or(if self.body.is_some() { "POST" } else { "GET" }.into()),
            path: self.path.0.clone(),
            description: text(&self.description).unwrap_or_default(),
            params: self.params.clone(),
            body: self.body.clone().map(Value::from),
            content_type: text(&self.content_type),
        }
    }
}

fn text(written: &Option<Text>) -> Option<String> {
    written.clone().map(|it| it.0)
}

fn texts(written: &Option<Texts>) -> Vec<String> {
    written.clone().map(|it| it.0).unwrap_or_default()
}

fn each<T, U>(tables: &BTreeMap<String, T>, convert: impl Fn(&T) -> U) -> BTreeMap<String, U> {
    tables.iter().map(|(name, it)| (name.clone(), convert(it))).collect()
}
