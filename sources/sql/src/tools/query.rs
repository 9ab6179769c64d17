//! `N_query`

use std::sync::Arc;

use serde_json::json;
use toolweir::{Tool, ToolError, ToolResult};

use crate::backend::{Author, Backend};
use crate::dialect::Dialect;
use crate::param::Param;
use crate::rows::Rows;
use crate::statement::FreeForm;
use crate::visit::Visit;

pub(crate) fn tool(backend: &Arc<Backend>) -> Tool {
    let (name, dialect) = (format!("{}_query", backend.name), backend.dialect());
    let placeholders = if dialect == Dialect::Postgres { "$1, $2" } else { "each ?" };
    let backend = Arc::clone(backend);
    Tool::read(name, move |visit| query(Arc::clone(&backend), visit))
        .description(format!("Run one read-only {} statement. params fill {placeholders}.", dialect.name()))
        .input_schema(json!({
            "type": "object",
            "properties": { "sql": { "type": "string" }, "params": { "type": "array", "items": {} } },
            "required": ["sql"],
            "additionalProperties": false,
        }))
        .output_schema(Rows::schema(false))
}

async fn query(backend: Arc<Backend>, mut visit: Visit) -> Result<ToolResult, ToolError> {
    let sql = visit.take_text("sql").unwrap_or_default();
    let values = match visit.take("params") {
        Some(Param::List(values)) => values,
        _ => Vec::new(),
    };
    let refusal = |problem| format!("Nothing was run: {problem}.");
    match FreeForm::new(backend.dialect(), &sql, backend.is_per_tenant) {
        Ok(FreeForm::Read(sql)) => {
            let rows =
                backend.read(&visit, Author::Caller, sql, &values, backend.room(&visit)).await?;
            rows.to_result("For the rest, use ORDER BY with OFFSET, or a narrower query.")
        }
        Ok(FreeForm::Other(sql, problem)) => {
            let complaint = backend.complaint(&visit, sql).await.map(|it| it + "\n");
            Err(ToolError::new(complaint.unwrap_or_default() + &refusal(problem)))
        }
        Err(problem) => Err(ToolError::new(refusal(problem))),
    }
}
