//! The `[api.NAME]` tables.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};
use toolweir_api::{Api, Auth, Basic, Binding, Endpoint, Mode, OAuth, Spec};

use super::Config;
use super::values::{Size, Text, Texts, Time};
use crate::Failure;

type Named = BTreeMap<String, Text>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ApiTable {
    spec: Option<Text>,
    base_url: Option<Text>,
    endpoints: BTreeMap<String, EndpointTable>,
    auth: AuthTable,
    tenants: BTreeMap<String, TenantTable>,
    headers: Named,
    bind: BTreeMap<String, BoundTo>,
    write: bool,
    shared: bool,
    include: Option<Texts>,
    exclude: Option<Texts>,
    reads: Option<Texts>,
    mode: Option<Mode>,
    idempotency_header: Option<Text>,
    retries: Option<u32>,
    concurrency: Option<usize>,
    max_reply: Option<Size>,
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

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table with bearer, basic, header, query or oauth"
)]
struct AuthTable {
    bearer: Option<Text>,
    basic: Option<BasicTable>,
    oauth: Option<OAuthTable>,
    header: Named,
    query: Named,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with username and password")]
struct BasicTable {
    username: Text,
    password: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with token_url, client_id and client_secret")]
struct OAuthTable {
    token_url: Text,
    client_id: Text,
    client_secret: Text,
    scopes: Option<Texts>,
    #[serde(default)]
    params: Named,
    #[serde(default)]
    secret_in_body: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with auth")]
struct TenantTable {
    auth: AuthTable,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with path")]
struct EndpointTable {
    method: Option<Text>,
    path: Text,
    description: Option<Text>,
    #[serde(default)]
    params: BTreeMap<String, Map<String, Value>>,
    body: Option<Map<String, Value>>,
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

    fn api(&self, name: &str, table: &ApiTable) -> Result<Api, Failure> {
        let mut api = Api::new(name);
        if let Some(written) = &table.spec {
            self.folder_path(&format!("api.{name}.spec"), written)?;
            api.spec = Some(spec(written.0.as_ref(), &self.folder));
        }
        if table.include.as_ref().is_some_and(|it| it.0.is_empty()) {
            return Err(Failure::usage(format!(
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
