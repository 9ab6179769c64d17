//! Asking an issuer about an opaque token (RFC 7662).

use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{SHA256, digest};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use quick_cache::sync::Cache;
use reqwest::{Method, StatusCode, Url};
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};

use super::cache::Verified;
use super::claims::{ClaimRules, Claims};
use super::fetch::{Place, read, send, within};
use super::{Failure, Introspection};

/// Strangers can make up tokens, and each new one is a question for the issuer.
const AT_ONCE: usize = 16;
const ANSWERS_KEPT: usize = 4096;
/// An issuer's replicas may not know a new token yet, so a refusal is not kept for long.
const REFUSAL_KEPT: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct Answer {
    outcome: Result<Verified, Failure>,
    until: SystemTime,
}

pub(super) struct Introspector {
    settings: Introspection,
    place: Place,
    endpoint: OnceCell<Url>,
    slots: Semaphore,
    /// By the token's digest. Requests that bring one token together wait here for one answer, and
    /// refusals stay here, where they cannot crowd good tokens out of their cache.
    answers: Cache<Box<[u8]>, Answer>,
}

impl Introspector {
    pub fn new(place: Place, settings: &Introspection) -> Self {
        let (slots, answers) = (Semaphore::new(AT_ONCE), Cache::new(ANSWERS_KEPT));
        Self { settings: settings.clone(), place, endpoint: OnceCell::new(), slots, answers }
    }

    pub fn is_for(&self, token: &str) -> bool {
        self.settings.token_prefix.as_ref().is_none_or(|prefix| token.starts_with(prefix))
    }

    pub async fn verify(&self, token: &str, rules: &ClaimRules) -> Result<Verified, Failure> {
        let digest = digest(&SHA256, token.as_bytes());
        self.answers.remove_if(digest.as_ref(), |answer| answer.until <= SystemTime::now());
        let key = Box::<[u8]>::from(digest.as_ref());
        let ask = async { Ok(self.judge(token, self.ask(token).await?, rules)) };
        let answer =
            within(rules.issuer.timeout, self.answers.get_or_insert_async(&key, ask)).await;
        let unavailable =
            |cause| Failure::Unavailable(format!("introspection at {}: {cause}", rules.issuer.url));
        answer.map_err(unavailable)?.outcome
    }

    /// Asks about a token that no one was given, which tries the endpoint and the credentials.
    pub async fn probe(&self) -> Result<&'static str, String> {
        let prefix = self.settings.token_prefix.as_deref().unwrap_or_default();
        match self.ask(&format!("{prefix}made-up-by-toolweir-check")).await? {
            Some(said) if said.get("active") == Some(&Value::Bool(false)) => {
                Ok("introspects tokens for this client")
            }
            Some(_) => Err("it does not say that a made-up token is inactive".into()),
            None => Ok("answers introspection, but would not look at a made-up token"),
        }
    }

    /// What the issuer says of the token, or none if it will not look at it.
    async fn ask(&self, token: &str) -> Result<Option<Claims>, String> {
        // RFC 6749 has credentials form-encoded before they go into the header.
        const ESCAPED: &AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
        let encoded = |text| utf8_percent_encode(text, ESCAPED);
        let _slot = self.slots.acquire().await;
        let url = self.endpoint.get_or_try_init(|| self.place.find()).await?;
        let request = (self.place.fetcher.request(Method::POST, url).await?)
            .basic_auth(
                encoded(&self.settings.client_id),
                Some(encoded(&self.settings.client_secret.0)),
            )
            .form(&[("token", token), ("token_type_hint", "access_token")]);
        let response = send(request, url).await?;
        match response.status() {
            // Some issuers answer so for a token that cannot be one of theirs.
            StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE => Ok(None),
            StatusCode::UNAUTHORIZED => Err("it refuses client_id and client_secret".into()),
            _ => read(response).await.map(Some),
        }
    }

    fn judge(&self, token: &str, said: Option<Claims>, rules: &ClaimRules) -> Answer {
        let (now, kept) = (SystemTime::now(), self.settings.cache);
        let (was_answered, mut claims) = (said.is_some(), said.unwrap_or_default());
        let caller = match claims.remove("active") {
            _ if !was_answered => Err(Failure::invalid("its issuer refuses to introspect it")),
            Some(Value::Bool(true)) => rules.caller(&claims),
            Some(Value::Bool(false)) => {
                Err(Failure::invalid("its issuer says that it is not active"))
            }
            _ => Err(Failure::invalid("its issuer does not say that it is active")),
        };
        // Some issuers repeat the token, as `jti` for one, and handlers can read claims.
        claims.retain(|_, value| !value.to_string().contains(token));
        let outcome = caller.map(|caller| Verified {
            until: caller.expiry().map_or(now + kept, |expiry| expiry.min(now + kept)),
            signer: None,
            size: claims.iter().map(|(name, value)| name.len() + value.to_string().len()).sum(),
            caller: caller.with_claims(claims),
        });
        Answer {
            until: outcome.as_ref().map_or(now + kept.min(REFUSAL_KEPT), |it| it.until),
            outcome,
        }
    }
}
