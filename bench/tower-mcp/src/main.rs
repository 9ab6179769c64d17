//! The benchmark's tools on tower-mcp, in its fastest setting.

#[path = "../../tools/host.rs"]
mod host;
#[path = "../../tools/tools.rs"]
mod tools;

use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper::{Request, Uri};
use hyper_util::service::TowerToHyperService;
use tower_mcp::{CallToolResult, HttpTransport, McpRouter, StdioTransport, Tool, ToolBuilder};

use crate::host::Outcome;
use crate::tools::{Echo, Kind, Order, Receipt};

fn main() -> Outcome {
    host::run(|| host::block_on(serve_stdio()), serve_http)
}

async fn serve_stdio() -> Outcome {
    Ok(StdioTransport::without_server_notifications(router()).run().await?)
}

async fn serve_http(address: &str) -> Outcome {
    // `HttpTransport::new` would copy the router's table of tools for every request.
    let transport = HttpTransport::from_service(router());
    let transport = transport.disable_host_validation().disable_origin_validation();
    let mcp = TowerToHyperService::new(transport.into_router());
    let respond = move |mut request: Request<Incoming>| {
        // Nesting the routes under /mcp would build a new URI for every request.
        *request.uri_mut() = Uri::default();
        mcp.call(request)
    };
    host::listen(address, service_fn(respond)).await
}

fn router() -> McpRouter {
    McpRouter::new().server_info("bench", "1.0.0").tools(tools::all().map(tool))
}

fn tool((name, kind): (String, Kind)) -> Tool {
    let tool = ToolBuilder::new(name).description(kind.description());
    match kind {
        Kind::Echo => tool.handler(async |echo: Echo| Ok(CallToolResult::text(echo.text))).build(),
        Kind::Order => tool
            .output_schema_for::<Receipt>()
            .skip_output_validation()
            .handler(async |order: Order| CallToolResult::from_serialize(&order.receipt()))
            .build(),
        Kind::Blob => {
            tool.no_params_handler(async || Ok(CallToolResult::text(tools::blob()))).build()
        }
    }
}
