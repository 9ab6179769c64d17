//! The caller that a credential would give, with no credential in hand.

use std::sync::Arc;

use serde_json::Value;
use toolweir_core::Caller;

use super::claims::{ClaimRules, Claims};
use super::scopes::ScopeRules;
use super::{Bearer, Failure};

impl Bearer {
    /// The caller of a genuine token with these claims, or why it would be refused. Those that
    /// name no issuer or audience are taken to be the first issuer's, and for this server.
    ///
    /// Nothing is verified, so this is for explanations and tests, and never for a request.
    pub fn caller_with(&self, mut claims: Claims, public_url: &str) -> Result<Caller, String> {
        let named = claims.get("iss").and_then(Value::as_str);
        let (name, issuer) = (self.all_issuers())
            .find(|(_, it)| it.identifiers().any(|it| Some(it) == named))
            .or(self.all_issuers().next())
            .ok_or("there is no issuer")?;
        let rules = ClaimRules::new(name, issuer, public_url, &Arc::new(ScopeRules::new(self)?));
        claims.entry("iss").or_insert_with(|| issuer.url.as_str().into());
        claims.entry("aud").or_insert_with(|| rules.issuer.audiences[0].as_str().into());
        match rules.caller(&claims) {
            Ok(caller) => Ok(caller.with_claims(claims)),
            Err(Failure::Invalid { problem, detail }) if detail.is_empty() => Err(problem.into()),
            Err(Failure::Invalid { problem, detail }) => Err(format!("{problem}: {detail}")),
            Err(Failure::Unavailable(cause)) => Err(cause),
        }
    }

    /// The caller of the static key with this name.
    pub fn caller_of_key(&self, name: &str) -> Result<Caller, String> {
        let key = self.keys.iter().find(|it| it.name == name);
        key.ok_or_else(|| format!("there is no key named {name:?}"))?
            .caller(&ScopeRules::new(self)?)
    }
}
