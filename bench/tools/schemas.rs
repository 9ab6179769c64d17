//! The tools' schemas, for the peers that take them as JSON.

use std::sync::LazyLock;

use schemars::{JsonSchema, schema_for};
use serde_json::{Value, json};

use crate::tools::{Echo, Kind, Order, Receipt};

pub fn input(kind: Kind) -> Value {
    static ECHO: LazyLock<Value> = LazyLock::new(untitled::<Echo>);
    match kind {
        Kind::Echo => ECHO.clone(),
        Kind::Order => untitled::<Order>(),
        Kind::Blob => json!({ "type": "object" }),
    }
}

pub fn output(kind: Kind) -> Option<Value> {
    matches!(kind, Kind::Order).then(untitled::<Receipt>)
}

/// A title would make the list longer than rmcp's, which has none.
fn untitled<T: JsonSchema>() -> Value {
    let mut schema = schema_for!(T);
    schema.remove("title");
    schema.into()
}
