//! The `[auth]` table.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use toolweir::Scopes;
use toolweir::auth::{Bearer, Introspection, Issuer, Key};

use super::values::{Text, Texts, Time};
use crate::Failure;

/// Declares a table that has an issuer's keys, and then its own. With serde's `flatten`, an unknown
/// key would go unnoticed and errors would lose their lines.
macro_rules! issuer_table {
    ($name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty,)* }) => {
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields, expecting = "a table")]
        pub struct $name {
            /// Exactly the tokens' `iss`, or a list of it and other names for it.
            issuer: Option<Texts>,
            /// The `aud` that tokens must have, or a list of which any will do. By default,
            /// `http.public_url`.
            audience: Option<Texts>,
            /// Where its keys are. By default, its metadata says.
            jwks_url: Option<Text>,
            /// How to ask it about tokens that are not JWTs.
            introspection: Option<IntrospectionTable>,
            /// The claim that names the caller. Default: `"sub"`.
            subject_claim: Option<Text>,
            /// The claims that hold scopes. Default: `["scope", "scp"]`.
            scope_claim: Option<Texts>,
            /// The claim that names the caller's tenant.
            tenant_claim: Option<Text>,
            /// The claim that says why the caller asks.
            purpose_claim: Option<Text>,
            /// How far clocks may differ, up to 5m. Default: `"5s"`.
            leeway: Option<Time>,
            /// The time between fetches of its keys. Default: `"5m"`.
            jwks_refresh: Option<Time>,
            /// The least time between fetches that unknown keys cause. Default: `"10s"`.
            jwks_cooldown: Option<Time>,
            /// The time that it has to answer. Default: `"5s"`.
            timeout: Option<Time>,
            $($(#[$doc])* $field: $kind,)*
        }

        impl $name {
            /// The issuer that the table describes, or none if it has none of an issuer's keys.
            fn issuer(&self, table: &str) -> Result<Option<Issuer>, Failure> {
                let text = |it: &Option<Text>| it.clone().map(|text| text.0);
                let texts = |it: &Option<Texts>| it.clone().map_or_else(Vec::new, |all| all.0);
                let (mut aliases, defaults) = (texts(&self.issuer), Issuer::new(""));
                let issuer = Issuer {
                    url: if aliases.is_empty() { String::new() } else { aliases.remove(0) },
                    aliases,
                    audiences: texts(&self.audience),
                    jwks_url: text(&self.jwks_url),
                    introspection: self.introspection.as_ref().map(IntrospectionTable::settings),
                    subject_claim: text(&self.subject_claim),
                    scope_claims: texts(&self.scope_claim),
                    tenant_claim: text(&self.tenant_claim),
                    purpose_claim: text(&self.purpose_claim),
                    join_tenants: false,
                    leeway: self.leeway.map_or(defaults.leeway, Into::into),
                    jwks_refresh: self.jwks_refresh.map_or(defaults.jwks_refresh, Into::into),
                    jwks_cooldown: self.jwks_cooldown.map_or(defaults.jwks_cooldown, Into::into),
                    timeout: self.timeout.map_or(defaults.timeout, Into::into),
                };
                match self.issuer {
                    Some(_) => Ok(Some(issuer)),
                    None if issuer == defaults => Ok(None),
                    None => Err(no_issuer(table)),
                }
            }
        }
    };
}

issuer_table!(AuthTable {
    /// More issuers, by name. They inherit nothing from `[auth]`.
    issuers: BTreeMap<String, ExtraIssuerTable>,
    /// Static bearer keys, by the name of their caller.
    keys: BTreeMap<String, KeyTable>,
    /// For a scope, the others that come with it.
    implies: BTreeMap<String, Texts>,
    /// For a scope of the server's, what issuers call it.
    scope_names: BTreeMap<String, Text>,
    /// What is put before each scope that is advertised.
    scope_prefix: Option<Text>,
    /// The scopes that a client without a token is told to ask for. By default, those for reading.
    initial_scopes: Option<Vec<Text>>,
});

issuer_table!(ExtraIssuerTable {
    /// Its tenants are the main issuer's of the same names. Default: `false`.
    join_tenants: bool,
});

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with client_id and client_secret")]
struct IntrospectionTable {
    /// This server's name at the issuer.
    client_id: Text,
    /// Its password there.
    client_secret: Text,
    /// The endpoint. By default, the issuer's metadata says.
    url: Option<Text>,
    /// How the issuer's opaque tokens begin. It is needed with several issuers.
    token_prefix: Option<Text>,
    /// How long an answer is kept, and so a revoked token may work. Default: `"30s"`.
    cache: Option<Time>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with secret and scopes")]
struct KeyTable {
    /// What the caller sends, such as "${CI_KEY}". `openssl rand -hex 32` makes one.
    secret: Text,
    /// What the caller may use, such as "notes:read".
    scopes: Texts,
    /// The caller's tenant.
    tenant: Option<Text>,
}

impl AuthTable {
    pub fn has_issuer(&self) -> bool {
        self.issuer.is_some() || !self.issuers.is_empty()
    }

    pub fn settings(&self, ca_file: Option<PathBuf>) -> Result<Bearer, Failure> {
        let mut issuers = BTreeMap::new();
        for (name, extra) in &self.issuers {
            let table = format!("auth.issuers.{name}");
            let issuer = extra.issuer(&table)?.ok_or_else(|| no_issuer(&table))?;
            issuers.insert(name.clone(), Issuer { join_tenants: extra.join_tenants, ..issuer });
        }
        let key = |(name, it): (&String, &KeyTable)| Key {
            tenant: it.tenant.clone().map(|text| text.0),
            ..Key::new(name, &it.secret.0, Scopes::only(&it.scopes.0))
        };
        Ok(Bearer {
            issuer: self.issuer("auth")?,
            issuers,
            keys: self.keys.iter().map(key).collect(),
            implies: self
                .implies
                .iter()
                .map(|(scope, all)| (scope.clone(), all.0.clone()))
                .collect(),
            scope_names: self
                .scope_names
                .iter()
                .map(|(ours, it)| (ours.clone(), it.0.clone()))
                .collect(),
            scope_prefix: self.scope_prefix.clone().map(|text| text.0).unwrap_or_default(),
            initial_scopes: self.initial_scopes.as_deref().map(Text::strings),
            ca_file,
        })
    }
}

impl IntrospectionTable {
    fn settings(&self) -> Introspection {
        let defaults = Introspection::new(&self.client_id.0, &self.client_secret.0);
        Introspection {
            url: self.url.clone().map(|text| text.0),
            token_prefix: self.token_prefix.clone().map(|text| text.0),
            cache: self.cache.map_or(defaults.cache, Into::into),
            ..defaults
        }
    }
}

fn no_issuer(table: &str) -> Failure {
    Failure::usage(format!("{table}: issuer is missing"))
}
