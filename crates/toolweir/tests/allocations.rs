//! What a call allocates on the thread that serves it. Unlike times, these counts do not vary.
//!
//! It is a program of its own, as it replaces the allocator.

use allocation_counter::{AllocationInfo, measure};
use axum::body::{Body, to_bytes};
use axum::http::{Request, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use toolweir::auth::{Bearer, Issuer, Key};
use toolweir::{
    Args, AuditLog, Builder, Callers, HttpOptions, HttpService, Json, Limits, Rate, ReplyBody,
    ResourceTemplate, Rule, Scopes, Server, Tool,
};
use toolweir_testkit::{MODERN, MockIssuer, bare, call, initialize, request};
use tower_service::Service;

const LEGACY: &str = "2025-11-25";

#[derive(Deserialize, JsonSchema)]
struct Text {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Order {
    id: u64,
    items: Vec<Item>,
    note: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    #[schemars(range(min = 1))]
    qty: u64,
}

#[derive(Serialize, JsonSchema)]
struct Receipt {
    id: u64,
    total: u64,
    is_noted: bool,
}

async fn echo(Args(it): Args<Text>) -> String {
    it.text
}

async fn order(Args(Order { id, items, note }): Args<Order>) -> Json<Receipt> {
    Json(Receipt { id, total: items.iter().map(|it| it.qty).sum(), is_noted: note.is_some() })
}

fn builder(count: usize) -> Builder<Server> {
    let mut limits = Limits::default();
    limits.rate = Some(Rate::per_second(1_000_000));
    let template = |n| ResourceTemplate::new(format!("shelf://{n}/{{text}}"), "shelf", echo);
    Server::builder("test", "1")
        .limits(limits)
        .items([Tool::read("echo", echo), Tool::read("order", order)])
        .items((0..count).map(|n| Tool::read(format!("echo_{n}"), echo)))
        .items((0..count).map(template))
        .tool(Tool::effect("change", echo))
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

fn hello() -> Value {
    call(1, "echo", json!({ "text": "hello" }))
}

fn ordering(items: usize) -> Value {
    let items = vec![json!({ "qty": 2 }); items];
    call(1, "order", json!({ "id": 7, "items": items, "note": "not null" }))
}

/// The HTTP endpoint, without hyper.
struct Endpoint {
    service: HttpService,
    runtime: Runtime,
    headers: Vec<(&'static str, String)>,
}

impl Endpoint {
    fn new(builder: Builder<Server>, callers: Callers) -> Self {
        let (public_url, allowed_hosts) =
            (Some(MockIssuer::AUDIENCE.into()), vec!["localhost".into()]);
        let options = HttpOptions { public_url, allowed_hosts, ..HttpOptions::default() };
        let runtime = runtime();
        let service = runtime.block_on(async { builder.build()?.http(callers, &options) }).unwrap();
        Self { service, runtime, headers: Vec::new() }
    }

    /// For a caller who may only read.
    fn with_key(builder: Builder<Server>) -> Self {
        const SECRET: &str = "0123456789abcdef01234567";
        let keys = vec![Key::new("reader", SECRET, Scopes::only(["test:read"]))];
        Self::new(builder, Callers::bearer(Bearer { keys, ..Bearer::default() })).bearing(SECRET)
    }

    fn bearing(mut self, token: &str) -> Self {
        self.headers.push(("authorization", format!("Bearer {token}")));
        self
    }

    fn in_session(mut self) -> Self {
        let (response, _) = self.send(&initialize(LEGACY, json!({})));
        let session = response.headers()["mcp-session-id"].to_str().unwrap().into();
        self.headers.push(("mcp-session-id", session));
        self
    }

    fn send(&mut self, message: &Value) -> (Response<ReplyBody>, AllocationInfo) {
        let params = &message["params"];
        let mut post = Request::post("/mcp")
            .header("host", "localhost")
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", params.get("_meta").map_or(LEGACY, |_| MODERN))
            .header("mcp-method", message["method"].as_str().unwrap());
        let target = params["name"].as_str().or(params["uri"].as_str());
        let own = self.headers.iter().map(|(name, value)| (*name, value.as_str()));
        for (name, value) in own.chain(target.map(|it| ("mcp-name", it))) {
            post = post.header(name, value);
        }
        let (post, mut response) = (post.body(message.to_string()).unwrap(), None);
        let info = measure(|| response = self.runtime.block_on(self.service.call(post)).ok());
        (response.unwrap(), info)
    }

    /// What `message` takes once caches are warm. Its reply must hold `expected`.
    fn cost(&mut self, message: &Value, expected: &str) -> AllocationInfo {
        let once = |_| {
            let (response, info) = self.send(message);
            let body = to_bytes(Body::new(response.into_body()), usize::MAX);
            let body = String::from_utf8(self.runtime.block_on(body).unwrap().into()).unwrap();
            assert!(body.contains(expected), "{body:.300}");
            info
        };
        // A buffer that outlives the call, such as the audit log's, grows only now and then.
        (0..5).map(once).min_by_key(|info| info.count_total).unwrap()
    }

    /// The allocations for echo, an order, the list of tools, and a template.
    fn counts(&mut self) -> [u64; 4] {
        [
            self.cost(&hello(), "hello"),
            self.cost(&ordering(20), r#""total":40"#),
            self.cost(&request(1, "tools/list", json!({})), "echo_1"),
            self.cost(&request(1, "resources/read", json!({ "uri": "shelf://7/tea" })), "\"tea"),
        ]
        .map(|info| info.count_total)
    }
}

#[track_caller]
fn assert_within<const N: usize>(counts: [u64; N], most: [u64; N]) {
    assert!(counts.iter().zip(most).all(|(count, most)| *count <= most), "{counts:?} > {most:?}");
}

#[test]
fn a_call_allocates_little_however_much_is_served() {
    let open = |count| Endpoint::new(builder(count), Callers::anonymous()).counts();
    let (few, many) = (open(100), open(5000));
    assert_within(few, [16, 26, 12, 33]);
    // The longer list also has a cursor.
    assert_within(many, [few[0], few[1], few[2] + 2, few[3]]);
}

#[test]
fn guards_add_little() {
    let (issuer, folder) = (MockIssuer::start(), TempDir::new().unwrap());
    let rules = [
        Rule::matching("echo*").require("size(args.text) < 100"),
        Rule::matching("order").require("args.id > 0"),
    ];
    let guarded = builder(100).rules(rules).audit(AuditLog::file(folder.path().join("audit")));
    let mut endpoint = Endpoint::new(guarded, Callers::bearer(Issuer::new(&issuer.url)))
        .bearing(&issuer.token(json!({ "scope": "test:write" })));
    let counts = endpoint.counts();
    assert_within(counts, [34, 42, 14, 36]);
    // A rule is given only what it names.
    assert_within([endpoint.cost(&ordering(2000), r#""total":4000"#).count_total], [counts[1]]);
}

#[test]
fn a_legacy_call_allocates_little_even_for_a_list_that_is_filtered() {
    let mut endpoint = Endpoint::with_key(builder(100)).in_session();
    let echo = bare(1, "tools/call", json!({ "name": "echo", "arguments": { "text": "hello" } }));
    let list = bare(1, "tools/list", json!({}));
    let costs = [endpoint.cost(&echo, "hello"), endpoint.cost(&list, "echo_1")];
    assert_within(costs.map(|info| info.count_total), [18, 23]);
}

#[test]
fn a_challenge_allocates_the_same_however_much_is_served() {
    let issuer = MockIssuer::start();
    let challenge = |count| {
        let mut endpoint = Endpoint::new(builder(count), Callers::bearer(Issuer::new(&issuer.url)));
        endpoint.cost(&hello(), "error").count_total
    };
    assert_eq!(challenge(5000), challenge(100));
}

#[test]
fn long_text_gets_no_further_copy() {
    let mut endpoint = Endpoint::with_key(builder(0));
    let mut bytes = |length: usize| {
        let long = call(1, "echo", json!({ "text": "x".repeat(length) }));
        endpoint.cost(&long, "xxx").bytes_total
    };
    // Most of it is room that the indexer and the escaper reserve, and never touch.
    assert_within([bytes(120_000) - bytes(20_000)], [1_050_000]);
}
