//! The same 100 tools as toolweir's `bench` example, for every Rust peer.
//!
//! Peers include this file by path, so it is compiled with each one's own dependencies.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

static BLOB: LazyLock<String> = LazyLock::new(|| {
    "abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789\n".repeat(4096)
});

#[derive(Clone, Copy)]
pub enum Kind {
    Echo,
    Order,
    Blob,
}

#[derive(Deserialize, JsonSchema)]
pub struct Echo {
    /// The text to return.
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "decoding every field is part of the workload")]
pub struct Order {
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
pub struct Receipt {
    customer_id: u64,
    lines: usize,
    total: f64,
}

pub fn all() -> impl Iterator<Item = (String, Kind)> {
    [("echo", Kind::Echo), ("order", Kind::Order), ("blob", Kind::Blob)]
        .into_iter()
        .map(|(name, kind)| (name.to_owned(), kind))
        .chain((0..97).map(|n| (format!("echo_{n:02}"), Kind::Echo)))
}

pub fn blob() -> String {
    BLOB.clone()
}

impl Kind {
    pub fn description(self) -> &'static str {
        match self {
            Self::Echo => "Return the text.",
            Self::Order => "Total an order.",
            Self::Blob => "Return 256 KiB of text.",
        }
    }
}

impl Order {
    pub fn receipt(&self) -> Receipt {
        Receipt {
            customer_id: self.customer.id,
            lines: self.items.len(),
            total: self.items.iter().map(|item| f64::from(item.qty) * item.price).sum(),
        }
    }
}
