//! Static keys.

use std::collections::HashMap;

use aws_lc_rs::digest::{SHA256, digest};
use toolweir_core::{Caller, Scopes};

use super::Key;
use super::claims::{TENANT_RULE, is_tenant_name};
use super::scopes::ScopeRules;

const SHORTEST: usize = 8;
const SHORTEST_ADVISED: usize = 24;

/// Each key's caller, under a digest of its secret so that the time of a lookup tells nothing
/// of the secret itself.
pub(super) struct Keyring(HashMap<Box<[u8]>, Caller>);

impl Keyring {
    pub fn new(keys: &[Key], rules: &ScopeRules) -> Result<Self, String> {
        let mut keyring = Self(HashMap::new());
        for key in keys {
            let fail = |problem: String| format!("auth.keys.{}: {problem}", key.name);
            let (caller, secret) =
                (key.caller(rules).map_err(fail)?, key.secret.0.trim().as_bytes());
            if let Some(other) = keyring.find(secret) {
                return Err(fail(format!(
                    "its secret is also that of the key {}",
                    other.subject()
                )));
            }
            keyring.0.insert(digest(&SHA256, secret).as_ref().into(), caller);
        }
        Ok(keyring)
    }

    pub fn find(&self, token: &[u8]) -> Option<Caller> {
        if self.0.is_empty() {
            return None;
        }
        self.0.get(digest(&SHA256, token).as_ref()).cloned()
    }
}

impl Key {
    pub(in crate::http) fn warn_if_weak(&self) {
        if (SHORTEST..SHORTEST_ADVISED).contains(&self.secret.0.trim().len()) {
            tracing::warn!(
                "auth.keys.{}: a secret under {SHORTEST_ADVISED} characters may be guessed; \
                 `openssl rand -hex 32` makes a good one",
                self.name
            );
        }
    }

    pub(super) fn caller(&self, rules: &ScopeRules) -> Result<Caller, String> {
        let secret = self.secret.0.trim();
        if self.name.trim().is_empty() {
            return Err("a key needs a name".into());
        } else if secret.is_empty() {
            return Err("its secret is empty".into());
        } else if !secret.bytes().all(|c| c.is_ascii_graphic()) {
            return Err("its secret must be visible ASCII, with no spaces, to fit a header".into());
        } else if secret.len() < SHORTEST {
            return Err(format!(
                "its secret is too short: it needs at least {SHORTEST} characters"
            ));
        }
        let scopes = match &self.scopes {
            Scopes::All => Scopes::All,
            Scopes::Only(scopes) => rules.granted(scopes.iter().map(String::as_str)),
        };
        let caller = Caller::new(Self::ISSUER, &self.name, scopes);
        match &self.tenant {
            None => Ok(caller),
            Some(tenant) if is_tenant_name(tenant) => Ok(caller.with_tenant(tenant)),
            Some(_) => Err(format!("its tenant must be {TENANT_RULE}")),
        }
    }
}
