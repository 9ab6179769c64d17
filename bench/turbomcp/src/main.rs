//! The benchmark's tools on turbomcp, in its fastest setting.

#[path = "../../tools/host.rs"]
mod host;
#[path = "../../tools/schemas.rs"]
mod schemas;
#[path = "../../tools/tools.rs"]
mod tools;

use std::collections::HashMap;
use std::sync::LazyLock;

use hyper_util::service::TowerToHyperService;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{BufReader, BufWriter};
use tokio::net::unix::pipe;
use turbomcp::http::HttpConfig;
use turbomcp::neutral::{CallToolParams, CallToolResult, ListParams, ListToolsResult, Tool};
use turbomcp::{
    CallToolContext, Implementation, IntoCallToolResult, Json, ListToolsContext, McpError,
    McpResult, McpServerCore, SerdeJsonCodec, ServerBuilder, VersionDispatcher, WithTools,
};
use turbomcp_transport_stdio::LineTransport;

use crate::host::Outcome;
use crate::tools::{Echo, Kind, Order};

static TOOLS: LazyLock<HashMap<String, (Kind, Tool)>> = LazyLock::new(|| {
    let entry = |(name, kind): (String, Kind)| {
        let mut tool = Tool::new(&name, schemas::input(kind)).with_description(kind.description());
        tool.output_schema = schemas::output(kind);
        (name, (kind, tool))
    };
    tools::all().map(entry).collect()
});

#[derive(Clone, Copy)]
struct Bench;

impl McpServerCore for Bench {
    fn server_info(&self) -> Implementation {
        Implementation::new("bench", "1.0.0")
    }
}

impl WithTools for Bench {
    /// The default would list every tool for every call.
    async fn lookup_tool(&self, _: &ListToolsContext, name: String) -> McpResult<Option<Tool>> {
        Ok(TOOLS.get(&name).map(|(_, tool)| tool.clone()))
    }

    async fn list_tools(&self, _: &ListToolsContext, _: ListParams) -> McpResult<ListToolsResult> {
        Ok(ListToolsResult::new(TOOLS.values().map(|(_, tool)| tool.clone()).collect()))
    }

    async fn call_tool(
        &self,
        _: &CallToolContext,
        call: CallToolParams,
    ) -> McpResult<CallToolResult> {
        match TOOLS.get(&call.name) {
            Some((Kind::Echo, _)) => arguments::<Echo>(call)?.text.into_call_tool_result(),
            Some((Kind::Order, _)) => {
                Json(arguments::<Order>(call)?.receipt()).into_call_tool_result()
            }
            Some((Kind::Blob, _)) => tools::blob().into_call_tool_result(),
            None => Err(McpError::tool_not_found(call.name)),
        }
    }
}

fn arguments<T: DeserializeOwned>(call: CallToolParams) -> McpResult<T> {
    serde_json::from_value(Value::Object(call.arguments))
        .map_err(|error| McpError::invalid_params(error.to_string()))
}

fn main() -> Outcome {
    host::run(|| host::block_on(serve_stdio()), serve_http)
}

fn dispatcher() -> VersionDispatcher<Bench> {
    ServerBuilder::new(Bench).with_tools().build()
}

async fn serve_stdio() -> Outcome {
    // Its own stdio hands every read and write to another thread, which pipes do not need.
    let pipes = pipe::OpenOptions::new();
    let (Ok(input), Ok(output)) =
        (pipes.open_receiver("/dev/stdin"), pipes.open_sender("/dev/stdout"))
    else {
        return Ok(turbomcp::serve_stdio(dispatcher()).await?);
    };
    let lines = LineTransport::new(BufReader::new(input), BufWriter::new(output), SerdeJsonCodec);
    Ok(turbomcp::serve(lines, dispatcher()).await?)
}

async fn serve_http(address: &str) -> Outcome {
    let router = turbomcp::http::router(dispatcher(), HttpConfig::new());
    host::listen(address, TowerToHyperService::new(router)).await
}
