//! Lists tools and calls one with rmcp, then prints what it saw as JSON for `rmcp.test.ts`.

use std::error::Error;

use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use serde_json::json;
use tokio::process::Command;

const USAGE: &str = "usage: rmcp-client modern|legacy URL|PROGRAM TOOL ARGUMENTS";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [era, server, tool, arguments] = args.as_slice() else { return Err(USAGE.into()) };
    let lifecycle = match era.as_str() {
        "modern" => ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        },
        "legacy" => ClientLifecycleMode::Initialize,
        _ => return Err(USAGE.into()),
    };
    let client = if server.starts_with("http://") {
        let transport = StreamableHttpClientTransport::from_uri(server.as_str());
        ().serve_with_lifecycle(transport, lifecycle).await?
    } else {
        ().serve_with_lifecycle(TokioChildProcess::new(Command::new(server))?, lifecycle).await?
    };

    let revision = client.peer_info().map(|server| server.protocol_version.clone());
    let tools = client.list_all_tools().await?;
    let call =
        CallToolRequestParams::new(tool.clone()).with_arguments(serde_json::from_str(arguments)?);
    let result = client.call_tool(call).await?;
    client.cancel().await?;
    println!("{}", json!({ "revision": revision, "tools": tools, "result": result }));
    Ok(())
}
