//! The benchmark's tools on rust-mcp-sdk, in its fastest setting.

mod handler;
#[path = "../../tools/host.rs"]
mod host;
#[path = "../../tools/schemas.rs"]
mod schemas;
#[path = "../../tools/tools.rs"]
mod tools;

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response};
use rust_mcp_sdk::id_generator::FastIdGenerator;
use rust_mcp_sdk::mcp_http::{
    DEFAULT_MAX_LISTEN_STREAMS, GenericBody, McpAppState, McpHttpHandler,
};
use rust_mcp_sdk::mcp_server::{McpServerOptions, server_runtime};
use rust_mcp_sdk::schema::{Implementation, ServerCapabilities, ServerCapabilitiesTools};
use rust_mcp_sdk::{
    McpServer, ServerDetails, StdioTransport, ToMcpServerHandler, TransportOptions,
};

use crate::handler::Bench;
use crate::host::{BoxError, Outcome};

fn main() -> Outcome {
    host::run(|| host::block_on(serve_stdio()), serve_http)
}

async fn serve_stdio() -> Outcome {
    let server = server_runtime::create_server(McpServerOptions {
        server_details: details(),
        transport: StdioTransport::new(TransportOptions::default())?,
        handler: Bench::new()?.to_mcp_server_handler(),
        message_observer: None,
    });
    Ok(server.start().await?)
}

async fn serve_http(address: &str) -> Outcome {
    // A counter, in place of a random id for every request.
    let ids = Arc::new(FastIdGenerator::new(None));
    let state = Arc::new(McpAppState {
        handler: Bench::new()?.to_mcp_server_handler(),
        server_details: Arc::new(details()),
        enable_json_response: true,
        id_generator: ids.clone(),
        stream_id_gen: ids,
        ping_interval: Duration::from_secs(60),
        max_listen_streams: DEFAULT_MAX_LISTEN_STREAMS,
        active_listen_streams: Arc::default(),
        transport_options: Arc::default(),
        extensions: Arc::default(),
        message_observer: None,
    });
    host::listen(address, service_fn(move |request| respond(request, state.clone()))).await
}

async fn respond(
    request: Request<Incoming>,
    state: Arc<McpAppState>,
) -> Result<Response<GenericBody>, BoxError> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let request = Request::from_parts(head, str::from_utf8(&body)?);
    Ok(McpHttpHandler::new(Vec::new(), None).handle_streamable_http(request, state).await?)
}

fn details() -> ServerDetails {
    ServerDetails {
        server_info: Implementation {
            name: "bench".into(),
            version: "1.0.0".into(),
            title: None,
            description: None,
            website_url: None,
            icons: Vec::new(),
        },
        capabilities: ServerCapabilities {
            tools: Some(ServerCapabilitiesTools { list_changed: None }),
            ..ServerCapabilities::default()
        },
        instructions: None,
        meta: None,
    }
}
