//! The API source, through the in-memory client and against servers on loopback.

mod bodies;
mod credentials;
mod failures;
mod guards;
mod jsonpath;
mod loading;
mod parameters;
mod published;
mod replies;
mod schemas;
mod searching;
mod tenants;

use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;
use toolweir::{Builder, Client, Limits, Server, ToolResult};
use toolweir_api::{Api, Service, Spec};
use toolweir_testkit::{Answer, Mock, Received};

/// A description in a folder, and the API that it describes, under `/v1`.
struct Rig {
    mock: Mock,
    api: Api,
    folder: TempDir,
}

impl Rig {
    /// An API that answers `{}` to everything.
    fn new(description: Value) -> Self {
        Self::answering(description, |_| Answer::json("{}"))
    }

    fn answering(
        description: Value,
        answer: impl Fn(&Received) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let mut rig = Self {
            mock: Mock::start(answer),
            api: Api::new("api"),
            folder: TempDir::new().unwrap(),
        };
        rig.api.spec = Some(Spec::File(rig.write("api.json", description.to_string())));
        (rig.api.base_url, rig.api.write) = (Some(format!("{}/v1", rig.mock.url)), true);
        rig
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    async fn service(&self) -> Service {
        self.api.load(&Limits::default()).await.unwrap()
    }

    async fn builder(&self) -> Builder<Server> {
        let mut limits = Limits::default();
        limits.rate = None;
        Server::builder("test", "1").limits(limits).items(self.service().await.items())
    }

    async fn client(&self) -> Client {
        Client::new(&self.builder().await.build().unwrap())
    }

    async fn load_error(&self) -> String {
        self.api.load(&Limits::default()).await.err().expect("it loaded").to_string()
    }

    /// Calls a tool, and gives the request that the API got.
    async fn sent(&self, tool: &str, arguments: Value) -> Received {
        ok(&self.client().await, tool, arguments).await;
        self.mock.last()
    }

    /// Calls a tool that must refuse before it sends anything.
    async fn unsent(&self, tool: &str, arguments: Value) -> String {
        let before = self.mock.received().len();
        let refusal = refused(&self.client().await, tool, arguments).await;
        assert_eq!(self.mock.received().len(), before, "{refusal}");
        refusal
    }

    async fn schema(&self, tool: &str) -> Value {
        let tools = self.client().await.tools().await.unwrap();
        tools.into_iter().find(|it| it.name == tool).expect("no such tool").input_schema
    }
}

fn openapi(paths: Value) -> Value {
    json!({ "openapi": "3.0.3", "info": { "title": "Shop" }, "paths": paths })
}

/// A description of one operation, whose tool is `api_op`.
fn one(method: &str, path: &str, mut operation: Value) -> Value {
    operation["operationId"] = "op".into();
    openapi(json!({ path: { method: operation } }))
}

fn json_body(schema: Value) -> Value {
    json!({ "content": { "application/json": { "schema": schema } } })
}

/// `api_get` and `api_post`, on `/things`.
fn things() -> Value {
    let post = json!({ "operationId": "post", "requestBody": json_body(json!({})) });
    openapi(json!({ "/things": { "get": { "operationId": "get" }, "post": post } }))
}

async fn call(client: &Client, tool: &str, arguments: Value) -> ToolResult {
    client.call_tool(tool, arguments).await.unwrap()
}

async fn ok(client: &Client, tool: &str, arguments: Value) -> Value {
    let result = call(client, tool, arguments).await;
    assert!(!result.is_error, "{}", result.text());
    let structured: Value = result.structured_content.as_ref().unwrap().parse().unwrap();
    assert_eq!(serde_json::from_str::<Value>(&result.text()).unwrap(), structured);
    structured
}

async fn refused(client: &Client, tool: &str, arguments: Value) -> String {
    let result = call(client, tool, arguments).await;
    assert!(result.is_error && result.structured_content.is_none(), "{}", result.text());
    result.text()
}

async fn tool_names(client: &Client) -> Vec<String> {
    client.tools().await.unwrap().into_iter().map(|it| it.name).collect()
}

#[track_caller]
fn has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in: {}", text.as_ref());
}

/// Checks that every host would take a listed schema.
#[track_caller]
fn assert_suits_hosts(root: &Value) {
    fn visit(root: &Value, schema: &Value) {
        assert!(schema.is_object(), "{schema}");
        assert!(!schema["type"].is_array() && schema.get("nullable").is_none(), "{schema}");
        assert!(schema["type"] != "array" || schema["items"].is_object(), "{schema}");
        assert!(
            schema["$ref"].as_str().is_none_or(|it| root.pointer(&it[1..]).is_some()),
            "{schema}"
        );
        let named = ["properties", "$defs"].into_iter().filter_map(|it| schema[it].as_object());
        let listed = ["anyOf", "allOf"].into_iter().filter_map(|it| schema[it].as_array());
        let inner =
            named.flat_map(|it| it.values()).chain(listed.flatten()).chain(schema.get("items"));
        inner.for_each(|it| visit(root, it));
    }
    assert_eq!(root["type"], "object");
    assert!(["$schema", "anyOf", "oneOf", "allOf"].iter().all(|it| root.get(it).is_none()));
    root["properties"].as_object().unwrap().keys().for_each(|it| assert_is_plain(it));
    visit(root, root);
}

#[track_caller]
fn assert_is_plain(name: &str) {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
    assert!((1..=64).contains(&name.len()) && name.chars().all(is_allowed), "{name:?}");
}

/// Runs a property's case.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> =
        std::sync::LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(work)
}
