//! The ways to reach a server. Each times a request from its first byte to its reply's last.

mod command_line;
mod http;
mod library;
mod pipes;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub use command_line::CommandLine;
pub use http::{Form, Http};
pub use library::Library;
pub use pipes::{Pipes, floor};
use serde_json::{Value, json};

const MODERN: &str = "2026-07-28";
pub const LEGACY: &str = "2025-11-25";

#[derive(Clone)]
pub struct Request {
    pub method: &'static str,
    pub params: Value,
}

pub struct Reply {
    /// The result, alone or in its envelope.
    pub text: String,
    pub took: Duration,
}

pub trait Link {
    fn ask(&mut self, request: &Request) -> Result<Reply>;

    /// A member of the result, by its JSON pointer.
    fn fetch(&mut self, request: &Request, pointer: &str) -> Result<Value> {
        let text = self.ask(request)?.text;
        let reply: Value = serde_json::from_str(&text)?;
        let found = reply.get("result").unwrap_or(&reply).pointer(pointer);
        found.cloned().with_context(|| format!("no {pointer} in {text:.300}"))
    }
}

impl Request {
    pub fn new(method: &'static str, params: Value) -> Self {
        Self { method, params }
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::new("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    pub fn initialize() -> Self {
        let client = json!({ "name": "survey", "version": "1" });
        let hello = json!({ "protocolVersion": LEGACY, "capabilities": {}, "clientInfo": client });
        Self::new("initialize", hello)
    }

    pub fn modern(&self, id: u64) -> String {
        let mut request = self.clone();
        let meta = &mut request.params["_meta"];
        meta["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
        meta["io.modelcontextprotocol/clientCapabilities"] = library::capabilities().to_value();
        request.legacy(id)
    }

    fn legacy(&self, id: u64) -> String {
        let Self { method, params } = self;
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#)
    }
}

impl Reply {
    /// Its time, if it holds `expected`.
    pub fn checked(&self, expected: &str) -> Result<Duration> {
        ensure!(self.text.contains(expected), "no {expected:?} in {:.400}", self.text);
        Ok(self.took)
    }
}
