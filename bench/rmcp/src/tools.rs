//! The same 100 tools as toolweir's `bench` example.

use std::sync::LazyLock;

use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Built once: a bare `#[tool_handler]` would rebuild the router for every request.
static ROUTER: LazyLock<ToolRouter<Bench>> = LazyLock::new(|| {
    (0..97).fold(Bench::tool_router(), |router, n| {
        let mut tool = Bench::echo_tool_attr();
        tool.name = format!("echo_{n:02}").into();
        router.with_route((tool, Bench::echo))
    })
});

static BLOB: LazyLock<String> = LazyLock::new(|| {
    "abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789\n".repeat(4096)
});

#[derive(Deserialize, JsonSchema)]
struct Echo {
    /// The text to return.
    text: String,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "decoding every field is part of the workload")]
struct Order {
    customer: Customer,
    items: Vec<Item>,
    note: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "decoding every field is part of the workload")]
struct Customer {
    id: u64,
    name: String,
    email: String,
    address: Address,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "decoding every field is part of the workload")]
struct Address {
    street: String,
    city: String,
    zip: String,
    country: String,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "decoding every field is part of the workload")]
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

/// Holds no state, so making one for each HTTP request is free.
#[derive(Clone, Copy)]
pub struct Bench;

#[tool_router]
impl Bench {
    #[tool(description = "Return the text.")]
    fn echo(&self, Parameters(echo): Parameters<Echo>) -> String {
        echo.text
    }

    #[tool(description = "Total an order.")]
    fn order(&self, Parameters(order): Parameters<Order>) -> Json<Receipt> {
        let line_total = |item: &Item| f64::from(item.qty) * item.price;
        Json(Receipt {
            customer_id: order.customer.id,
            lines: order.items.len(),
            total: order.items.iter().map(line_total).sum(),
        })
    }

    #[tool(description = "Return 256 KiB of text.")]
    fn blob(&self) -> String {
        BLOB.clone()
    }
}

#[tool_handler(router = ROUTER)]
impl ServerHandler for Bench {}
