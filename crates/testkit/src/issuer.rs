//! An OAuth issuer on loopback: metadata, keys and introspection.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::signer::changed;
use crate::{Answer, Certificates, Mock, Received, Signer};

/// An issuer that runs until it is dropped. Its keys are at `/jwks`, and it introspects at
/// `/introspect`.
pub struct MockIssuer {
    /// Its identifier, which is also its origin.
    pub url: String,
    /// The RS256 key `k1`, which it publishes at first.
    pub signer: Signer,
    server: Mock,
    shared: Arc<Shared>,
}

/// How the issuer treats requests.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Health {
    /// It answers.
    #[default]
    Up,
    /// It hangs up.
    Down,
    /// It holds each request until its health changes.
    Stalled,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    health: Health,
    documents: BTreeMap<String, Value>,
    opaque: BTreeMap<String, Value>,
}

/// The time in a claim, this many seconds from now.
pub fn in_seconds(seconds: i64) -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64 + seconds
}

impl MockIssuer {
    /// The audience of its tokens.
    pub const AUDIENCE: &str = "https://mcp.example.test/mcp";
    /// The client that may introspect.
    pub const CLIENT_ID: &str = "resource:server";
    /// That client's secret, which needs encoding.
    pub const CLIENT_SECRET: &str = "s3cret+/%=";
    /// Where its metadata is at first.
    pub const METADATA: &str = "/.well-known/openid-configuration";

    /// Starts one on plain HTTP.
    pub fn start() -> Self {
        Self::start_with(None)
    }

    /// Starts one, on HTTPS if there are certificates.
    pub fn start_with(certificates: Option<&Certificates>) -> Self {
        let shared = Arc::<Shared>::default();
        let answering = Arc::clone(&shared);
        let server = Mock::start_with(certificates, move |it| answering.answer(it));
        let issuer =
            Self { url: server.url.clone(), signer: Signer::new("k1", "RS256"), server, shared };
        issuer.serve(Self::METADATA, issuer.metadata(&issuer.url));
        issuer.publish(&[&issuer.signer]);
        issuer
    }

    /// Metadata with this issuer's endpoints, under any identifier.
    pub fn metadata(&self, identifier: &str) -> Value {
        let at = |path| format!("{}/{path}", self.url);
        json!({ "issuer": identifier, "jwks_uri": at("jwks"), "introspection_endpoint": at("introspect") })
    }

    /// Serves a document at `path`. Null is a 404, and a string is a redirect to it.
    pub fn serve(&self, path: &str, document: Value) {
        self.shared.state().documents.insert(path.into(), document);
    }

    /// Publishes these keys, and withdraws all others.
    pub fn publish(&self, signers: &[&Signer]) {
        self.serve(
            "/jwks",
            json!({ "keys": signers.iter().map(|it| &it.jwk).collect::<Vec<_>>() }),
        );
    }

    /// Claims for the subject `u1`, good for an hour, with `changes`. A null removes a claim.
    pub fn claims(&self, changes: Value) -> Value {
        changed(
            json!({ "iss": self.url, "aud": Self::AUDIENCE, "sub": "u1", "exp": in_seconds(3600) }),
            changes,
        )
    }

    /// A JWT with those claims.
    pub fn token(&self, changes: Value) -> String {
        self.signer.sign(&self.claims(changes))
    }

    /// Makes `token` an opaque token with those claims, which is active unless they say otherwise.
    pub fn register(&self, token: &str, changes: Value) {
        let answer = changed(self.claims(json!({ "active": true })), changes);
        self.shared.state().opaque.insert(token.into(), answer);
    }

    /// Changes how requests are treated.
    pub fn set(&self, health: Health) {
        self.shared.state().health = health;
        self.shared.changed.notify_all();
    }

    /// The path of each request so far.
    pub fn paths(&self) -> Vec<String> {
        self.server.received().into_iter().map(|it| it.path).collect()
    }

    /// How many requests have come for `path`.
    pub fn hits(&self, path: &str) -> usize {
        self.paths().iter().filter(|it| *it == path).count()
    }
}

impl Drop for MockIssuer {
    fn drop(&mut self) {
        self.set(Health::Down);
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn answer(&self, request: &Received) -> Answer {
        let state =
            self.changed.wait_while(self.state(), |it| it.health == Health::Stalled).unwrap();
        let (status, document) = match (&*request.path, state.documents.get(&request.path)) {
            _ if state.health == Health::Down => return Answer::hang_up(),
            (_, Some(Value::String(to))) => (format!("307 Moved\nlocation: {to}"), json!({})),
            ("/introspect", None) => {
                state.introspect(request.header("authorization"), &request.body)
            }
            (_, None | Some(Value::Null)) => ("404 Not Found".into(), json!({})),
            (_, Some(document)) => ("200 OK".into(), document.clone()),
        };
        Answer::new(&status, document.to_string())
    }
}

impl State {
    fn introspect(&self, authorization: Option<&str>, form: &[u8]) -> (String, Value) {
        let decoded = |text: &str| {
            percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
        };
        let basic =
            authorization.and_then(|it| BASE64_STANDARD.decode(it.strip_prefix("Basic ")?).ok());
        let client: Vec<_> =
            String::from_utf8_lossy(&basic.unwrap_or_default()).split(':').map(decoded).collect();
        if client != [MockIssuer::CLIENT_ID, MockIssuer::CLIENT_SECRET] {
            return ("401 Unauthorized".into(), json!({ "error": "invalid_client" }));
        }
        let token =
            str::from_utf8(form).unwrap().split('&').find_map(|it| it.strip_prefix("token="));
        let answer = self.opaque.get(&decoded(token.unwrap())).cloned();
        ("200 OK".into(), answer.unwrap_or(json!({ "active": false })))
    }
}
