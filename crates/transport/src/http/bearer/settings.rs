//! What an author or a config file says about bearer tokens.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use toolweir_core::Scopes;

/// The tokens that a service accepts. It needs at least one issuer or key.
#[derive(Debug, Clone, Default)]
pub struct Bearer {
    /// The main issuer. Its tenants have the names that its tokens give.
    pub issuer: Option<Issuer>,
    /// More issuers, each under a name of `a-z`, `0-9`, `-` and `_`. The tenant `acme` of the
    /// issuer `partner` is `partner~acme`, unless that issuer has [`Issuer::join_tenants`].
    pub issuers: BTreeMap<String, Issuer>,
    /// Static keys.
    pub keys: Vec<Key>,
    /// For a scope, the others that come with it. These may imply more in turn.
    pub implies: BTreeMap<String, Vec<String>>,
    /// For a scope of the server's, what issuers call it: `notes.read` for `notes:read`, say.
    pub scope_names: BTreeMap<String, String>,
    /// What clients must put before a scope's name when they ask for it, such as `api://shop/`.
    pub scope_prefix: String,
    /// The scopes that a client without a token is told to ask for. By default, those for reading.
    pub initial_scopes: Option<Vec<String>>,
    /// A PEM file of authorities to trust when calling issuers, besides the system's.
    pub ca_file: Option<PathBuf>,
}

impl Bearer {
    /// Whether any issuer or key gives its callers a tenant.
    pub fn has_tenants(&self) -> bool {
        self.all_issuers().any(|(_, issuer)| issuer.tenant_claim.is_some())
            || self.keys.iter().any(|key| key.tenant.is_some())
    }

    /// Each issuer with its name. The main one is first, and has none.
    pub(in crate::http) fn all_issuers(&self) -> impl Iterator<Item = (Option<&str>, &Issuer)> {
        let named = self.issuers.iter().map(|(name, issuer)| (Some(name.as_str()), issuer));
        self.issuer.iter().map(|issuer| (None, issuer)).chain(named)
    }

    /// The table that describes the issuer with this name.
    pub(super) fn table(name: Option<&str>) -> String {
        name.map_or("auth".into(), |name| format!("auth.issuers.{name}"))
    }
}

impl From<Issuer> for Bearer {
    fn from(issuer: Issuer) -> Self {
        Self { issuer: Some(issuer), ..Self::default() }
    }
}

impl From<Key> for Bearer {
    fn from(key: Key) -> Self {
        Self { keys: vec![key], ..Self::default() }
    }
}

/// An OAuth authorization server.
///
/// A claim is named as it is written in the token, even as a URL, or by a path with dots, such as
/// `realm_access.roles`.
#[derive(Debug, Clone, PartialEq)]
pub struct Issuer {
    /// Its identifier, exactly as in its tokens' `iss`. It must be `https`, or on loopback.
    pub url: String,
    /// Other values of `iss` that it signs with the same keys. A subject is one caller under all.
    pub aliases: Vec<String>,
    /// The values of `aud` that mean this server. By default, the public URL.
    pub audiences: Vec<String>,
    /// Where its keys are. By default, its metadata says.
    pub jwks_url: Option<String>,
    /// How to ask it about tokens that are not JWTs. Without this they are refused.
    pub introspection: Option<Introspection>,
    /// The claim that names the caller. By default `sub`.
    pub subject_claim: Option<String>,
    /// The claims that hold scopes. By default `scope` and `scp`.
    pub scope_claims: Vec<String>,
    /// The claim that names the caller's tenant. A token without it has no tenant.
    pub tenant_claim: Option<String>,
    /// The claim that says why the caller is asking.
    pub purpose_claim: Option<String>,
    /// Whether its tenants are the main issuer's tenants of the same names.
    pub join_tenants: bool,
    /// How far its clock may be from ours: 5 seconds, and at most 5 minutes.
    pub leeway: Duration,
    /// How often its keys are fetched, which is how long a withdrawn one may still work: 5 minutes.
    pub jwks_refresh: Duration,
    /// The least time between two fetches that unknown keys cause: 10 seconds.
    pub jwks_cooldown: Duration,
    /// How long it has to answer: 5 seconds.
    pub timeout: Duration,
}

impl Issuer {
    /// The issuer with this identifier, and the default of every other setting.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            aliases: Vec::new(),
            audiences: Vec::new(),
            jwks_url: None,
            introspection: None,
            subject_claim: None,
            scope_claims: Vec::new(),
            tenant_claim: None,
            purpose_claim: None,
            join_tenants: false,
            leeway: Duration::from_secs(5),
            jwks_refresh: Duration::from_secs(300),
            jwks_cooldown: Duration::from_secs(10),
            timeout: Duration::from_secs(5),
        }
    }

    /// Each value of `iss` that is this issuer's.
    pub(super) fn identifiers(&self) -> impl Iterator<Item = &str> {
        [&self.url].into_iter().chain(&self.aliases).map(String::as_str)
    }
}

/// How to ask an issuer about an opaque token, as in RFC 7662.
#[derive(Debug, Clone, PartialEq)]
pub struct Introspection {
    /// This server's name at the issuer.
    pub client_id: String,
    /// Its password there.
    pub client_secret: Secret,
    /// The endpoint. By default, the issuer's metadata says.
    pub url: Option<String>,
    /// How the issuer's opaque tokens begin. With several issuers this is required, so that none is
    /// shown another's token. An empty one says that no other issuer has opaque tokens.
    pub token_prefix: Option<String>,
    /// How long an answer is kept, which is how long a revoked token may still work: 30 seconds.
    pub cache: Duration,
}

impl Introspection {
    /// With these credentials, and the default of every other setting.
    pub fn new(client_id: impl Into<String>, client_secret: impl Into<Secret>) -> Self {
        let (client_id, client_secret) = (client_id.into(), client_secret.into());
        Self {
            client_id,
            client_secret,
            url: None,
            token_prefix: None,
            cache: Duration::from_secs(30),
        }
    }
}

/// A static bearer key, for callers that have no issuer.
#[derive(Debug, Clone)]
pub struct Key {
    /// The caller's subject. What they store is kept under it, so it outlasts a change of secret.
    pub name: String,
    /// What the caller sends: at least 8 visible ASCII characters, and better 24 or more.
    pub secret: Secret,
    /// What the caller may use.
    pub scopes: Scopes,
    /// The caller's tenant.
    pub tenant: Option<String>,
}

impl Key {
    /// The issuer of every caller that has a static key.
    pub const ISSUER: &str = "key";

    /// A key without a tenant.
    pub fn new(name: impl Into<String>, secret: impl Into<Secret>, scopes: Scopes) -> Self {
        Self { name: name.into(), secret: secret.into(), scopes, tenant: None }
    }
}

/// A string that `Debug` does not show.
#[derive(Clone, PartialEq)]
pub struct Secret(pub(super) String);

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
