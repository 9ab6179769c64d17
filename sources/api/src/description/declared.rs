//! Endpoints that the config declares, as the operations that a description would have.

use serde_json::{Value, json};

use super::Description;
use crate::Endpoint;

pub(super) const SENT_DEFAULT: &str = "x-toolweir-default";

impl Description {
    pub fn declare(&mut self, name: &str, endpoint: &Endpoint) {
        let Endpoint { method, path, description, params, body, content_type } = endpoint;
        let parameter = |(name, schema): (&String, &serde_json::Map<String, Value>)| {
            let place = if path.contains(&format!("{{{name}}}")) { "path" } else { "query" };
            let mut parameter = json!({ "name": name, "in": place, "schema": schema });
            // Unlike a description's default, this one is not known to the API, so it is sent.
            match schema.get("default") {
                Some(default) => parameter[SENT_DEFAULT] = default.clone(),
                None => parameter["required"] = true.into(),
            }
            for key in ["in", "required", "style", "explode"] {
                if let Some(value) = schema.get(key) {
                    parameter[key] = value.clone();
                }
            }
            parameter
        };
        let mut operation = json!({
            "operationId": name,
            "description": description,
            "parameters": Vec::from_iter(params.iter().map(parameter)),
        });
        if let Some(schema) = body {
            let media_type = content_type.as_deref().unwrap_or("application/json");
            operation["requestBody"] =
                json!({ "required": true, "content": { media_type: { "schema": schema } } });
        }
        self.declared.push((method.trim().into(), path.clone(), operation));
    }
}
