//! Tools that run a declared statement.

use std::sync::Arc;

use toolweir::{Commit, Tool, ToolError, ToolResult};

use crate::backend::Backend;
use crate::binding::{Bound, Params};
use crate::rows::Rows;
use crate::settings::Declared;
use crate::source::Declaration;
use crate::statement::Statement;
use crate::visit::Visit;

pub(crate) struct DeclaredTool {
    pub declared: Declared,
    pub bound: Bound,
    backend: Arc<Backend>,
    name: String,
    params: Params,
}

impl DeclaredTool {
    pub fn new(
        backend: &Arc<Backend>,
        name: &str,
        declared: &Declared,
        is_exempt: bool,
    ) -> Result<Self, String> {
        if declared.list.is_some() {
            return Err("only a template has a `list`".into());
        }
        let statement = Statement::new(backend.dialect(), &declared.sql, declared.write)?;
        if declared.max_affected.is_some() && !(declared.write && statement.is_counted) {
            return Err("`max_affected` needs `write = true`, and one INSERT, UPDATE, DELETE or MERGE with no other inside it".into());
        }
        let params = Params::new(&declared.params)?;
        params.check_used_by(&statement)?;
        let bound = params.bind(statement, is_exempt)?;
        Ok(Self {
            declared: declared.clone(),
            bound,
            backend: Arc::clone(backend),
            name: name.into(),
            params,
        })
    }

    pub fn declaration(&self) -> Declaration<'_> {
        Declaration {
            key: format!("tools.{}", self.name),
            bound: &self.bound,
            write: self.declared.write,
        }
    }

    pub fn tool(self: &Arc<Self>) -> Tool {
        let (name, this) = (format!("{}_{}", self.backend.name, self.name), Arc::clone(self));
        let tool = match self.declared.write {
            true => Tool::effect(name, move |visit| Arc::clone(&this).prepare(visit)).offer_key(),
            false => Tool::read(name, move |visit| Arc::clone(&this).read(visit)),
        };
        let tool = tool
            .input_schema(self.params.schema())
            .output_schema(Rows::schema(self.declared.write));
        self.declared.description.iter().fold(tool, Tool::description).closed_world()
    }

    async fn read(self: Arc<Self>, mut visit: Visit) -> Result<ToolResult, ToolError> {
        let room = self.backend.room(&visit);
        self.bound
            .read(&self.backend, &mut visit, room)
            .await?
            .to_result("Narrow the arguments to see them.")
    }

    async fn prepare(self: Arc<Self>, mut visit: Visit) -> Result<Commit<ToolResult>, ToolError> {
        let values = self.bound.values(&mut visit)?;
        Ok(Commit::new(async move {
            let rows = self
                .backend
                .write(&visit, &self.bound, &values, self.declared.max_affected)
                .await?;
            rows.to_result("The whole change was made.")
        }))
    }
}
