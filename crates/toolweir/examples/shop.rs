//! A first server: one tool, over stdio.
use std::{collections::HashMap, sync::Arc};
use toolweir::{Args, Json, Server, State, Tool, ToolError};

type Shelf = Arc<HashMap<String, u32>>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    /// Product code, such as "tea".
    sku: String,
}

#[derive(serde::Serialize, schemars::JsonSchema)]
struct Stock {
    units: u32,
}

async fn stock(
    State(shelf): State<Shelf>,
    Args(q): Args<Lookup>,
) -> Result<Json<Stock>, ToolError> {
    let units = *shelf.get(&q.sku).ok_or_else(|| ToolError::new("unknown product code"))?;
    Ok(Json(Stock { units }))
}

#[tokio::main]
async fn main() -> Result<(), toolweir::Error> {
    let shelf: Shelf = Arc::new(HashMap::from([("tea".to_owned(), 12)]));
    let tool = Tool::read("stock", stock).description("Count units in stock.");
    let server = Server::builder("shop", "1.0.0").tool(tool).with_state(shelf).build()?;
    server.serve_stdio().await
}
