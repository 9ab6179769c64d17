//! The benchmark's tools on rmcp, in its fastest setting.

#[path = "../../tools/host.rs"]
mod host;
#[path = "../../tools/tools.rs"]
mod tools;

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use hyper::service::service_fn;
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::model::Tool;
use rmcp::transport::io::stdio_pipes;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler};

use crate::host::Outcome;
use crate::tools::{Echo, Kind, Order, Receipt};

/// Built once: a bare `#[tool_handler]` would rebuild the router for every request.
static ROUTER: LazyLock<ToolRouter<Bench>> = LazyLock::new(|| {
    tools::all().fold(ToolRouter::new(), |router, (name, kind)| {
        let named = |mut tool: Tool| {
            tool.name = name.into();
            tool.description = Some(kind.description().into());
            tool
        };
        match kind {
            Kind::Echo => router.with_route((named(Bench::echo_tool_attr()), Bench::echo)),
            Kind::Order => router.with_route((named(Bench::order_tool_attr()), Bench::order)),
            Kind::Blob => router.with_route((named(Bench::blob_tool_attr()), Bench::blob)),
        }
    })
});

/// Holds no state, so making one for each HTTP request is free.
#[derive(Clone, Copy)]
struct Bench;

impl Bench {
    #[tool]
    fn echo(&self, Parameters(echo): Parameters<Echo>) -> String {
        echo.text
    }

    #[tool]
    fn order(&self, Parameters(order): Parameters<Order>) -> Json<Receipt> {
        Json(order.receipt())
    }

    #[tool]
    fn blob(&self) -> String {
        tools::blob()
    }
}

#[tool_handler(router = ROUTER)]
impl ServerHandler for Bench {}

fn main() -> Outcome {
    host::run(|| host::block_on(serve_stdio()), serve_http)
}

async fn serve_stdio() -> Outcome {
    Bench.serve(stdio_pipes()).await?.waiting().await?;
    Ok(())
}

async fn serve_http(address: &str) -> Outcome {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let sessions = Arc::new(NeverSessionManager::default());
    // Borrowed for good: going through its tower impl would clone the config for every request.
    let mcp = &*Box::leak(Box::new(StreamableHttpService::new(|| Ok(Bench), sessions, config)));
    let respond = move |request| async move { Ok::<_, Infallible>(mcp.handle(request).await) };
    host::listen(address, service_fn(respond)).await
}
