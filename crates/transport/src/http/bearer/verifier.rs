//! From a request's `Authorization` header to its caller.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use http::{Request, Response};
use serde_json::Value;
use toolweir_core::{Caller, Engine};

use super::cache::{TokenCache, Verified};
use super::claims::mismatch;
use super::fetch::Fetcher;
use super::issuer::Trusted;
use super::jose::Jwt;
use super::keyring::Keyring;
use super::metadata::Metadata;
use super::scopes::ScopeRules;
use super::{Bearer, Failure};
use crate::http::ReplyBody;
use crate::http::refusal::{Refusal, Refused, challenge};

const LONGEST_TOKEN: usize = 32 * 1024;

pub(in crate::http) struct Verifier {
    cache: TokenCache,
    keyring: Keyring,
    issuers: Vec<Trusted>,
    scopes: Arc<ScopeRules>,
    /// Absent with keys alone, as there is then nowhere to send a client.
    metadata: Option<Metadata>,
}

impl Verifier {
    /// Checks the settings. Nothing is fetched, and no HTTP client is built, until one is needed.
    pub fn new(settings: &Bearer, public_url: Option<&str>) -> Result<Self, String> {
        let scopes = Arc::new(ScopeRules::new(settings)?);
        let fetcher = Arc::new(Fetcher::new(settings.ca_file.as_deref())?);
        let urls: Vec<_> = settings.all_issuers().map(|(_, issuer)| issuer.url.clone()).collect();
        let (mut metadata, mut issuers) = (None, Vec::new());
        if !urls.is_empty() {
            let resource = public_url.map(str::trim).ok_or(
                "auth: an issuer needs public_url, the address at which clients reach this server",
            )?;
            metadata = Some(Metadata::new(resource, urls)?);
            for (name, issuer) in settings.all_issuers() {
                let table = Bearer::table(name);
                let trusted = Trusted::new(name, issuer, resource, &scopes, &fetcher);
                issuers.push(trusted.map_err(|problem| format!("{table}: {problem}"))?);
            }
        } else if settings.keys.is_empty() {
            return Err("auth: name an issuer or a key, or nobody can call".into());
        }
        check_apart(settings)?;
        let keyring = Keyring::new(&settings.keys, &scopes)?;
        Ok(Self { cache: TokenCache::new(), keyring, issuers, scopes, metadata })
    }

    pub fn warm_up(&self) {
        self.issuers.iter().for_each(Trusted::warm_up);
    }

    /// The caller of a token that was verified before, or of a static key.
    #[inline]
    pub fn recognize(&self, headers: &mut HeaderMap) -> Option<Caller> {
        let token = token_in(headers).ok()??;
        let caller = self.cache.get(token).or_else(|| self.keyring.find(token))?;
        headers.remove(AUTHORIZATION);
        Some(caller)
    }

    pub async fn verify(&self, headers: &mut HeaderMap) -> Result<Caller, Refused> {
        let token =
            token_in(headers).map_err(Failure::report)?.ok_or_else(Refusal::no_credential)?;
        let verified = self.ask_its_issuer(token).await.map_err(Failure::report)?;
        let caller = verified.caller.clone();
        self.cache.insert(token, verified);
        headers.remove(AUTHORIZATION);
        Ok(caller)
    }

    async fn ask_its_issuer(&self, token: &[u8]) -> Result<Verified, Failure> {
        let token = (str::from_utf8(token).ok())
            .filter(|it| !it.is_empty() && it.bytes().all(|c| c.is_ascii_graphic()))
            .ok_or_else(|| Failure::invalid("it is malformed"))?;
        if let Some(jwt) = Jwt::parse(token).filter(|_| !self.issuers.is_empty()) {
            let named = jwt.claims.get("iss").and_then(Value::as_str).unwrap_or_default();
            let Some(issuer) =
                self.issuers.iter().find(|it| it.identifiers().any(|it| it == named))
            else {
                let expected = self.issuers.iter().flat_map(Trusted::identifiers);
                return Err(mismatch("its issuer is not trusted", expected, jwt.claims.get("iss")));
            };
            return issuer.verify(jwt).await;
        }
        for issuer in &self.issuers {
            if let Some(outcome) = issuer.introspect(token).await {
                return outcome;
            }
        }
        Err(Failure::invalid("it is not a known key, nor a JWT of a known issuer"))
    }

    pub fn ask_for_token(&self, engine: &Engine, problem: Option<&str>) -> HeaderValue {
        challenge(&[
            ("error", problem.map_or("", |_| "invalid_token")),
            ("error_description", problem.unwrap_or_default()),
            ("resource_metadata", self.metadata_url()),
            ("scope", &self.scopes.initial(engine.scopes()).join(" ")),
        ])
    }

    pub fn ask_for_scope(&self, scope: &str) -> HeaderValue {
        challenge(&[
            ("error", "insufficient_scope"),
            ("scope", &self.scopes.advertised(scope)),
            ("resource_metadata", self.metadata_url()),
        ])
    }

    fn metadata_url(&self) -> &str {
        self.metadata.as_ref().map_or("", |metadata| &metadata.url)
    }

    pub fn well_known_paths(&self) -> &[String] {
        self.metadata.as_ref().map_or(&[], |metadata| &metadata.paths)
    }

    #[inline]
    pub fn well_known<B>(
        &self,
        engine: &Engine,
        request: &Request<B>,
    ) -> Option<Response<ReplyBody>> {
        let metadata = self.metadata.as_ref().filter(|it| it.is_at(request.uri().path()))?;
        let scopes = self.scopes.supported(engine.scopes());
        Some(metadata.answer(request.method(), request.headers(), &scopes))
    }
}

/// The request's bearer token. Credentials of another scheme count as none.
#[inline]
fn token_in(headers: &HeaderMap) -> Result<Option<&[u8]>, Failure> {
    let mut values = headers.get_all(AUTHORIZATION).iter();
    let Some(value) = values.next() else { return Ok(None) };
    if values.next().is_some() {
        return Err(Failure::invalid("there is more than one Authorization header"));
    }
    match value.as_bytes().split_at_checked("Bearer".len()) {
        Some((scheme, rest @ ([] | [b' ', ..]))) if scheme.eq_ignore_ascii_case(b"Bearer") => {
            if rest.len() > LONGEST_TOKEN {
                return Err(Failure::invalid("it is over 32 KiB"));
            }
            Ok(Some(rest.trim_ascii()))
        }
        _ => Ok(None),
    }
}

/// Checks that no token could be taken for another issuer's.
fn check_apart(settings: &Bearer) -> Result<(), String> {
    let issuers: Vec<_> = settings.all_issuers().map(|(_, issuer)| issuer).collect();
    let mut seen = BTreeSet::new();
    if let Some(twice) = issuers.iter().flat_map(|it| it.identifiers()).find(|it| !seen.insert(*it))
    {
        return Err(format!("auth: the issuer {twice:?} is named twice"));
    }
    let mut prefixes: Vec<&str> = Vec::new();
    for introspection in issuers.iter().filter_map(|it| it.introspection.as_ref()) {
        let prefix = introspection.token_prefix.as_deref().or((issuers.len() == 1).then_some(""));
        let overlaps =
            |it: &str| prefixes.iter().any(|other| other.starts_with(it) || it.starts_with(other));
        prefixes.push(prefix.filter(|it| !overlaps(it)).ok_or(
            "auth: with several issuers, each introspection needs a token_prefix that tells its \
             tokens from the others'; write \"\" if only one issuer has opaque tokens",
        )?);
    }
    Ok(())
}
