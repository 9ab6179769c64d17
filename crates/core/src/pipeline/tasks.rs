//! `tasks/get`, `tasks/update` and `tasks/cancel`, and the start of a task.

use serde_json::value::RawValue;
use toolweir_protocol::json::{Document, MAX_DEPTH};
use toolweir_protocol::task::Status;
use toolweir_protocol::{ClientCapabilities, Method, Outcome, RpcError, ToolResult, excerpt};

use super::Job;
use super::invoke::Subject;
use crate::ToolError;
use crate::define::Operation;
use crate::tasks::{self, Admitted, Dossier};

impl Job<'_> {
    pub(super) async fn start_task(
        &self,
        operation: &Operation<ToolResult>,
        Subject { arguments, .. }: Subject<'_>,
    ) -> Result<Outcome, ToolError> {
        let clearance = self.catalog.object_rules.clearance(&operation.access, self.peer.caller);
        let admitted =
            Admitted { tool: &operation.access, timeout: operation.timeout, arguments, clearance };
        tasks::start(self.engine, admitted, self.request, self.peer).await.map_err(ToolError::rpc)
    }

    pub(super) async fn serve_task(&self) -> Result<Outcome, RpcError> {
        let Job { engine, catalog, request, peer, .. } = *self;
        if !peer.capabilities.contains(ClientCapabilities::TASKS) {
            return Err(RpcError::missing_capability(ClientCapabilities::TASKS));
        }
        let id = request.target()?;
        let not_found = || RpcError::invalid_params(format!("Task not found: {}", excerpt(id)));
        let dossier = Dossier::new(engine, peer.caller, id);
        let record = dossier.read().await?.ok_or_else(not_found)?;
        let tool =
            catalog.tools.get(&record.tool).filter(|it| *it.access.backend == record.backend);
        let arguments = Document::parse(record.arguments.get().to_owned().into(), MAX_DEPTH).ok();
        match tool.zip(arguments) {
            Some((tool, arguments)) => {
                self.readmit(&tool.item.operation, arguments.root(), record.clearance).await?
            }
            // A reload has taken its tool away. Its owner can still stop it.
            None if request.method == Method::CancelTask && engine.is_reloadable() => {}
            None => return Err(not_found()),
        }

        match request.method {
            Method::GetTask => return Ok(Outcome::Task(Box::new(record.task))),
            Method::CancelTask => {
                dossier.change(|it| !std::mem::replace(&mut it.cancelling, true)).await?
            }
            _ => {
                let missing = || RpcError::invalid_params("params.inputResponses is missing");
                let answers = request.object_param("inputResponses")?.ok_or_else(missing)?;
                dossier
                    .change(|record| {
                        let (task, before) = (&mut record.task, record.answers.len());
                        for (key, answer) in answers.members() {
                            let answer = task.input_requests.remove(&*key).map(|_| answer.raw());
                            let answer = answer
                                .and_then(|it| serde_json::from_slice::<Box<RawValue>>(it).ok());
                            record.answers.extend(answer.map(|it| (key.into_owned(), it)));
                        }
                        if task.input_requests.is_empty() {
                            task.status = Status::Working;
                        }
                        record.answers.len() > before
                    })
                    .await?
            }
        }
        Ok(Outcome::Acknowledged)
    }
}
