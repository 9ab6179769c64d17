//! The server that the benchmark measures: an ordinary one, with 100 tools.
//!
//! `bench` serves stdio, and `bench --http ADDR` serves HTTP.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolweir::{Args, Error, Json, Server, State, Tool};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Deserialize, JsonSchema)]
struct Echo {
    /// The text to return.
    text: String,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "every field is validated and parsed, as in a real order")]
struct Order {
    customer: Customer,
    items: Vec<Item>,
    note: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code)]
struct Customer {
    id: u64,
    name: String,
    email: String,
    address: Address,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code)]
struct Address {
    street: String,
    city: String,
    zip: String,
    country: String,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code)]
struct Item {
    sku: String,
    name: String,
    #[schemars(range(min = 1, max = 1000))]
    qty: u32,
    price: f64,
}

#[derive(Serialize, JsonSchema)]
struct Receipt {
    customer_id: u64,
    lines: usize,
    total: f64,
}

async fn echo(Args(echo): Args<Echo>) -> String {
    echo.text
}

async fn order(Args(order): Args<Order>) -> Json<Receipt> {
    let total = order.items.iter().map(|item| f64::from(item.qty) * item.price).sum();
    Json(Receipt { customer_id: order.customer.id, lines: order.items.len(), total })
}

async fn blob(State(text): State<Arc<String>>) -> String {
    String::clone(&text)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let line = "abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789\n";
    let echoes = ["echo".to_owned()].into_iter().chain((0..97).map(|n| format!("echo_{n:02}")));
    let server = Server::builder("bench", "1.0.0")
        .items(echoes.map(|name| Tool::read(name, echo).description("Return the text.")))
        .tool(Tool::read("order", order).description("Total an order."))
        .tool(Tool::read("blob", blob).description("Return 256 KiB of text."))
        .with_state(Arc::new(line.repeat(4096)))
        .build()?;
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => server.serve_stdio().await,
        [flag, address] if flag == "--http" => {
            server.serve_http(tokio::net::TcpListener::bind(address).await?).await
        }
        _ => Err(Error::Setting("usage: bench [--http ADDR]".into())),
    }
}
