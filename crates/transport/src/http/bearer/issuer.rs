//! One issuer that the server trusts.

use std::sync::Arc;
use std::time::Duration;

use super::cache::Verified;
use super::claims::{ClaimRules, is_issuer_name};
use super::fetch::{Fetcher, Place, secure_url, within};
use super::introspect::Introspector;
use super::jose::Jwt;
use super::jwks::KeySet;
use super::probe::LONGEST_WAIT;
use super::scopes::ScopeRules;
use super::{Failure, Issuer};

const LONGEST_LEEWAY: Duration = Duration::from_secs(300);
const DAY: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Trusted {
    rules: ClaimRules,
    keys: KeySet,
    introspector: Option<Introspector>,
}

impl Trusted {
    pub fn new(
        name: Option<&str>,
        settings: &Issuer,
        resource: &str,
        scopes: &Arc<ScopeRules>,
        fetcher: &Arc<Fetcher>,
    ) -> Result<Self, String> {
        check(name, settings)?;
        let url = secure_url("issuer", &settings.url)?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err("issuer must have no query and no fragment".into());
        } else if url.path().contains("/.well-known/") {
            return Err("issuer must be the `iss` of its tokens, without /.well-known/…".into());
        }
        let place = |field, setting, configured: &Option<String>| {
            let configured = configured.as_ref().map(|it| secure_url(setting, it)).transpose()?;
            let (fetcher, issuer) = (Arc::clone(fetcher), (settings.url.clone(), url.clone()));
            Ok::<_, String>(Place { fetcher, configured, issuer, field })
        };
        let introspector = match &settings.introspection {
            Some(it) => Some(Introspector::new(
                place("introspection_endpoint", "introspection.url", &it.url)?,
                it,
            )),
            None => None,
        };
        let keys = KeySet::new(place("jwks_uri", "jwks_url", &settings.jwks_url)?, settings);
        Ok(Self { rules: ClaimRules::new(name, settings, resource, scopes), keys, introspector })
    }

    pub fn identifiers(&self) -> impl Iterator<Item = &str> {
        self.rules.issuer.identifiers()
    }

    /// An issuer of opaque tokens may have no keys, so its are left until a JWT comes.
    pub fn warm_up(&self) {
        if self.introspector.is_none() {
            self.keys.keep_fresh();
        }
    }

    /// Tries its keys and then any introspection, and says what came of each.
    pub async fn probe(&self) -> Vec<Result<String, String>> {
        let Issuer { url, jwks_url, timeout, .. } = &self.rules.issuer;
        let patience = LONGEST_WAIT.min(*timeout);
        let introspection = async {
            let asked = within(patience, self.introspector.as_ref()?.probe()).await;
            let found = asked.map(|it| format!("{url} {it}"));
            Some(found.map_err(|cause| format!("introspection at {url}: {cause}")))
        };
        let (keys, introspection) =
            tokio::join!(within(patience, self.keys.probe()), introspection);
        let keys = match (keys, &introspection) {
            (Ok(found), _) => Ok(format!("{url} {found}")),
            (Err(cause), Some(Ok(_))) if jwks_url.is_none() => {
                Ok(format!("only opaque tokens will work, as there are no keys of {url}: {cause}"))
            }
            (Err(cause), _) => Err(format!("no keys of {url}: {cause}")),
        };
        [keys].into_iter().chain(introspection).collect()
    }

    /// The signature is checked last, as it costs most and may need the issuer.
    pub async fn verify(&self, jwt: Jwt<'_>) -> Result<Verified, Failure> {
        let signature = jwt.signature()?;
        let caller = self.rules.caller(&jwt.claims)?;
        let until = caller.expiry().ok_or_else(|| Failure::invalid("its expiry is missing"))?;
        let signer = Some(self.keys.verify(&signature).await?);
        Ok(Verified {
            size: jwt.signed.len(),
            caller: caller.with_claims(jwt.claims),
            until,
            signer,
        })
    }

    /// Asks about an opaque token, unless it cannot be this issuer's.
    pub async fn introspect(&self, token: &str) -> Option<Result<Verified, Failure>> {
        let introspector = self.introspector.as_ref().filter(|it| it.is_for(token))?;
        Some(introspector.verify(token, &self.rules).await)
    }
}

fn check(name: Option<&str>, settings: &Issuer) -> Result<(), String> {
    if name.is_some_and(|name| !is_issuer_name(name)) {
        return Err("an issuer's name is 1 to 50 of a-z, 0-9, - and _".into());
    }
    let texts = [
        ("issuer", settings.aliases.as_slice()),
        ("audience", &settings.audiences),
        ("scope_claim", &settings.scope_claims),
        ("subject_claim", settings.subject_claim.as_slice()),
        ("tenant_claim", settings.tenant_claim.as_slice()),
        ("purpose_claim", settings.purpose_claim.as_slice()),
    ];
    if let Some((setting, _)) =
        texts.iter().find(|(_, all)| all.iter().any(|it| it.trim().is_empty()))
    {
        return Err(format!("{setting} is empty"));
    }
    let times = [
        ("jwks_refresh", settings.jwks_refresh),
        ("jwks_cooldown", settings.jwks_cooldown),
        ("timeout", settings.timeout),
    ];
    if let Some((setting, _)) = times.iter().find(|(_, time)| time.is_zero() || *time > DAY) {
        return Err(format!("{setting} must be above zero, and at most a day"));
    }
    match &settings.introspection {
        _ if settings.leeway > LONGEST_LEEWAY => Err("leeway must be at most 5 minutes".into()),
        Some(it) if it.cache > DAY => Err("introspection.cache must be at most a day".into()),
        Some(it) if it.client_id.is_empty() || it.client_secret.0.is_empty() => {
            Err("introspection has an empty client_id or client_secret".into())
        }
        _ => Ok(()),
    }
}
