//! Wire-level clients for tests. They share no code with the server, and panic on anything amiss.
//!
//! When `TOOLWEIR_TEST_DATA` is set, each message that they receive is also validated against the
//! official schema of the revision in use.
//!
//! Tests that need a database start a private `Postgres` or `MariaDb`.

mod collector;
mod http;
mod issuer;
#[cfg(unix)]
mod mariadb;
mod mock;
mod official;
#[cfg(unix)]
mod postgres;
#[cfg(unix)]
mod scratch;
mod signer;
mod stdio;
mod tls;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use collector::{Collector, Span};
pub use http::{Http, HttpReply};
pub use issuer::{Health, MockIssuer, in_seconds};
#[cfg(unix)]
pub use mariadb::MariaDb;
pub use mock::{Answer, Mock, Received};
pub use official::Conversation;
#[cfg(unix)]
pub use postgres::{Postgres, Shutdown};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
pub use signer::Signer;
pub use stdio::Stdio;
pub use tls::Certificates;

/// The modern revision.
pub const MODERN: &str = "2026-07-28";
/// The `_meta` key of a request's revision.
pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// The `_meta` key of a request's capabilities.
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// The `_meta` key of a notification's subscription.
pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

/// How long to wait for what should happen at once. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

const DATA_VARIABLE: &str = "TOOLWEIR_TEST_DATA";

/// A path in the folder of public test data, which must be there.
pub fn data(path: &str) -> PathBuf {
    let folder = std::env::var_os(DATA_VARIABLE);
    PathBuf::from(folder.unwrap_or_else(|| panic!("{DATA_VARIABLE} is not set"))).join(path)
}

/// A JSON file.
pub fn read_json(path: &std::path::Path) -> Value {
    let bytes = std::fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_slice(&bytes).unwrap()
}

/// Settings for a property test that tries the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "the condition never held");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A request with no `_meta`, as a legacy client sends.
pub fn bare(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

/// A modern request. Whatever `params` has in its `_meta` stays.
pub fn request(id: impl Into<Value>, method: &str, mut params: Value) -> Value {
    for (key, default) in [(VERSION, json!(MODERN)), (CAPABILITIES, json!({}))] {
        if params["_meta"].get(key).is_none() {
            params["_meta"][key] = default;
        }
    }
    bare(id, method, params)
}

/// A modern `tools/call`.
pub fn call(id: impl Into<Value>, name: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({ "name": name, "arguments": arguments }))
}

/// A legacy `initialize`.
pub fn initialize(revision: &str, capabilities: Value) -> Value {
    let client = json!({ "name": "test", "version": "1" });
    bare(
        "init",
        "initialize",
        json!({ "protocolVersion": revision, "capabilities": capabilities, "clientInfo": client }),
    )
}

/// `notifications/cancelled`.
pub fn cancel(id: impl Into<Value>) -> Value {
    json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id.into() } })
}

/// The first text block of a tool's reply.
#[track_caller]
pub fn text(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {reply}"))
}

/// The code of an error reply.
#[track_caller]
pub fn code(reply: &Value) -> i64 {
    reply["error"]["code"].as_i64().unwrap_or_else(|| panic!("no error in {reply}"))
}

/// One client on either transport, so that a test can run on both.
pub trait Link {
    /// Sends a message.
    fn send(&mut self, message: &Value);

    /// The next message from the server.
    fn next(&mut self) -> Value;

    /// Sends a request, and returns the very next message.
    fn ask(&mut self, request: &Value) -> Value {
        self.send(request);
        self.next()
    }

    /// Sends a request, and returns every message up to and including its reply.
    fn ask_all(&mut self, request: &Value) -> Vec<Value> {
        let mut messages = vec![self.ask(request)];
        while messages.last().is_some_and(|last| last.get("method").is_some()) {
            messages.push(self.next());
        }
        messages
    }
}
