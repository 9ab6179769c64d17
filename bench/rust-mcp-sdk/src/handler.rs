//! Lists and calls the tools.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use rust_mcp_sdk::mcp_server::ServerHandler;
use rust_mcp_sdk::schema::{
    CallToolError, CallToolRequestParams, CallToolResult, ListToolsResult,
    ListToolsResultCacheScope, PaginatedRequestParams, RpcError, ServerResult, Tool,
};
use rust_mcp_sdk::{McpServer, RequestContext};
use serde_json::{Value, from_value};

use crate::schemas;
use crate::tools::{self, Echo, Kind, Order};

pub struct Bench {
    kinds: HashMap<String, Kind>,
    /// Built once: its macros would build every schema again for every list.
    listed: Vec<Tool>,
}

impl Bench {
    pub fn new() -> serde_json::Result<Self> {
        let listed = tools::all().map(tool).collect::<Result<_, _>>()?;
        Ok(Self { kinds: tools::all().collect(), listed })
    }
}

#[async_trait]
impl ServerHandler for Bench {
    async fn handle_list_tools_request(
        &self,
        _: Option<PaginatedRequestParams>,
        _: &RequestContext,
        _: Arc<dyn McpServer>,
    ) -> Result<ListToolsResult, RpcError> {
        Ok(ListToolsResult {
            result_type: "complete".into(),
            tools: self.listed.clone(),
            next_cursor: None,
            ttl_ms: 0,
            cache_scope: ListToolsResultCacheScope::Public,
            meta: None,
        })
    }

    async fn handle_call_tool_request(
        &self,
        call: CallToolRequestParams,
        _: &RequestContext,
        _: Arc<dyn McpServer>,
    ) -> Result<ServerResult, CallToolError> {
        let kind =
            self.kinds.get(&call.name).ok_or_else(|| CallToolError::unknown_tool(call.name))?;
        let arguments = call.arguments.unwrap_or_default().into();
        Ok(run(*kind, arguments).map_err(CallToolError::new)?.into())
    }
}

fn tool((name, kind): (String, Kind)) -> serde_json::Result<Tool> {
    Ok(Tool {
        name,
        description: Some(kind.description().into()),
        input_schema: from_value(schemas::input(kind))?,
        output_schema: schemas::output(kind).map(from_value).transpose()?,
        title: None,
        annotations: None,
        icons: Vec::new(),
        meta: None,
    })
}

fn run(kind: Kind, arguments: Value) -> serde_json::Result<CallToolResult> {
    let (text, structured_content) = match kind {
        Kind::Echo => (from_value::<Echo>(arguments)?.text, None),
        Kind::Order => {
            let receipt = serde_json::to_value(from_value::<Order>(arguments)?.receipt())?;
            (receipt.to_string(), Some(receipt))
        }
        Kind::Blob => (tools::blob(), None),
    };
    Ok(CallToolResult { structured_content, ..CallToolResult::text_content(vec![text.into()]) })
}
