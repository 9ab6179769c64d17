//! Tools whose schemas are the point.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolweir::{Args, Json, Tool};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Routed {
    /// Mirrored into the header `Mcp-Param-Region`.
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: String,
    /// Mirrored into the header `Mcp-Param-Priority`.
    #[schemars(extend("x-mcp-header" = "Priority"))]
    priority: Option<i64>,
}

/// A contact with a phone number or an address for email, in the keywords of 2020-12.
fn contact() -> Value {
    let text = json!({ "type": "string" });
    let needs = |field: &str| json!({ "required": [field] });
    let address = json!({ "$anchor": "addressDef", "type": "object", "properties": { "street": text, "city": text } });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": { "address": address },
        "properties": {
            "name": text,
            "phone": text,
            "email": text,
            "address": { "$ref": "#/$defs/address" },
            "contactMethod": { "type": "string", "enum": ["phone", "email"] },
        },
        "additionalProperties": false,
        "allOf": [{ "anyOf": [needs("phone"), needs("email")] }],
        "if": { "properties": { "contactMethod": { "const": "phone" } }, "required": ["contactMethod"] },
        "then": needs("phone"),
        "else": needs("email"),
    })
}

pub fn tools() -> [Tool; 2] {
    [
        Tool::read("json_schema_2020_12_tool", async |Args(contact): Args<Value>| Json(contact))
            .description("Tool with JSON Schema 2020-12 features")
            .input_schema(contact()),
        Tool::read("test_header_params", async |Args(routed): Args<Routed>| Json(routed))
            .description("Give back arguments that are mirrored into headers."),
    ]
}
