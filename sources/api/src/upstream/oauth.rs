//! Access tokens from the OAuth client credentials grant (RFC 6749, section 4.4).

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use reqwest::header::ACCEPT;
use serde::Deserialize;
use serde_json::Value;
use toolweir::outbound::{Outbound, explain, is_near, place};

use super::credential::Grant;
use super::{http_url, read};
use crate::{Auth, OAuth};

const PATIENCE: Duration = Duration::from_secs(10);
/// How long a token that names no lifetime is kept, and the longest that any is.
const USUAL_LIFETIME: Duration = Duration::from_secs(3600);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// The issuer is not asked again this soon after it failed, or for a token that is refused again.
const COOLDOWN: Duration = Duration::from_secs(1);

pub(crate) struct Tokens {
    auth: Auth,
    oauth: OAuth,
    url: Url,
    state: Mutex<State>,
    /// Held while a token is fetched, so that calls share one request.
    fetching: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    failure: Option<(Instant, String)>,
    last_refusal: Option<Instant>,
}

struct Token {
    grant: Arc<Grant>,
    renew_at: Instant,
    expires_at: Instant,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    access_token: Option<String>,
    /// Some issuers send it as text.
    expires_in: Value,
    error: Option<String>,
}

impl State {
    fn live(&self) -> Option<Arc<Grant>> {
        self.token
            .as_ref()
            .filter(|it| Instant::now() < it.expires_at)
            .map(|it| Arc::clone(&it.grant))
    }

    fn is_due(&self) -> bool {
        let now = Instant::now();
        self.token.as_ref().is_none_or(|it| now >= it.renew_at)
            && self.failure.as_ref().is_none_or(|(at, _)| now > *at + COOLDOWN)
    }

    fn forget(&mut self, refused: &Arc<Grant>) {
        if self.last_refusal.is_none_or(|it| it.elapsed() > COOLDOWN)
            && self.token.take_if(|it| Arc::ptr_eq(refused, &it.grant)).is_some()
        {
            self.last_refusal = Some(Instant::now());
        }
    }
}

impl Tokens {
    pub(super) fn new(auth: &Auth, oauth: &OAuth) -> Result<Self, String> {
        let url = http_url(&oauth.token_url).map_err(|problem| format!("token_url {problem}"))?;
        if url.scheme() != "https" && !is_near(&url) {
            return Err("token_url must be https, unless it is on loopback".into());
        }
        Ok(Self {
            auth: auth.clone(),
            oauth: oauth.clone(),
            url,
            state: Mutex::default(),
            fetching: Default::default(),
        })
    }

    pub(super) async fn grant(
        self: &Arc<Self>,
        outbound: &Arc<Outbound>,
        refused: Option<&Arc<Grant>>,
    ) -> Result<Arc<Grant>, String> {
        let (live, is_due) = {
            let mut state = self.state.lock();
            refused.inspect(|it| state.forget(it));
            (state.live(), state.is_due())
        };
        // It is a task, so that no call waits for it while the old token serves, or stops it by leaving.
        let renewal = (is_due && (live.is_none() || self.fetching.try_lock().is_ok()))
            .then(|| tokio::spawn(Arc::clone(self).renew(Arc::clone(outbound))));
        if let Some(grant) = live {
            return Ok(grant);
        }
        let renewed = if let Some(renewal) = renewal { renewal.await.ok().flatten() } else { None };
        renewed.ok_or_else(|| self.state.lock().failure.clone().map(|it| it.1).unwrap_or_default())
    }

    async fn renew(self: Arc<Self>, outbound: Arc<Outbound>) -> Option<Arc<Grant>> {
        let _turn = self.fetching.lock().await;
        if !self.state.lock().is_due() {
            return self.state.lock().live();
        }
        let fetched = self.fetch(&outbound, PATIENCE).await;
        let mut state = self.state.lock();
        match fetched {
            Ok(token) => {
                state.failure = None;
                Some(Arc::clone(&state.token.insert(token).grant))
            }
            Err(cause) => {
                let cause = self.failure(cause);
                tracing::warn!("{cause}");
                state.failure = Some((Instant::now(), cause));
                None
            }
        }
    }

    /// Gets a token, and does not keep it.
    pub async fn probe(&self, outbound: &Outbound, patience: Duration) -> Result<String, String> {
        let token = self.fetch(outbound, patience).await.map_err(|cause| self.failure(cause));
        token.map(|_| format!("{} gives a token", place(&self.url)))
    }

    fn failure(&self, cause: String) -> String {
        format!("no token from {}: {cause}", place(&self.url))
    }

    async fn fetch(&self, outbound: &Outbound, patience: Duration) -> Result<Token, String> {
        const FORM: &AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'*');
        let OAuth { client_id, client_secret, scopes, params, secret_in_body, .. } = &self.oauth;
        let (id, secret, scope) = (client_id.trim(), client_secret.trim(), scopes.join(" "));
        let mut fields = vec![("grant_type", "client_credentials")];
        fields.extend((!scope.is_empty()).then_some(("scope", &*scope)));
        fields.extend(params.iter().map(|(name, value)| (&**name, &**value)));
        let mut request = outbound.client(&self.url).await?.post(self.url.clone());
        match secret_in_body {
            true => fields.extend([("client_id", id), ("client_secret", secret)]),
            false => {
                request = request.basic_auth(
                    utf8_percent_encode(id, FORM),
                    Some(utf8_percent_encode(secret, FORM)),
                )
            }
        }
        let asked_at = Instant::now();
        let request = request.header(ACCEPT, "application/json").form(&fields).timeout(patience);
        let mut response = request.send().await.map_err(explain)?;
        let (status, mut body) = (response.status(), Vec::new());
        read(&mut response, &mut body, 1 << 20).await.map_err(explain)?;

        let answer: Answer = serde_json::from_slice(&body).unwrap_or_default();
        let Some(token) = answer.access_token.filter(|_| status.is_success()) else {
            // Only the code, as the words beside it may quote the secret.
            let is_code = |it: &String| {
                it.len() < 40
                    && it != secret
                    && it.bytes().all(|it| it.is_ascii_lowercase() || it == b'_')
            };
            let code = answer.error.filter(is_code).unwrap_or("no access_token".into());
            return Err(format!("it answered {status}, {code}"));
        };
        let seconds =
            answer.expires_in.as_f64().or_else(|| answer.expires_in.as_str()?.parse().ok());
        let lifetime = seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
        let lifetime = lifetime.unwrap_or(USUAL_LIFETIME).min(LONGEST_LIFETIME);
        let margin = (lifetime / 2).min(Duration::from_secs(60));
        let grant = Grant::new(&Auth { bearer: Some(token), ..self.auth.clone() })?;
        Ok(Token {
            grant: Arc::new(grant),
            renew_at: asked_at + lifetime - margin,
            expires_at: asked_at + lifetime,
        })
    }
}
