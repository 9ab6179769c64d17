//! The one road from a request to a handler, for every transport and both eras.
//!
//! [`Engine::exchange`] checks a modern envelope and wraps the result; the legacy adapter does the
//! same for its era. Both call [`Engine::run`], which finds the target, and every handler is then
//! reached through `invoke`.

mod complete;
mod invoke;
mod lists;
mod modern;
mod rounds;
mod targets;

use std::sync::LazyLock;

use bytes::Bytes;
pub use modern::Origin;
use toolweir_protocol::headers::Headers;
use toolweir_protocol::json::{Document, JsonRef, Object};
use toolweir_protocol::{
    ClientCapabilities, ListKind, LogLevel, Method, Outcome, Request, RpcError, ToolResult, excerpt,
};

use crate::catalog::Catalog;
use crate::{Caller, Engine, Outbox};

/// Said when a result cannot leave, so that a model does not take the call for a failed one.
const EFFECT_HAPPENED: &str = "The effect has happened; do not repeat it.";

/// All that is known of the other side, for one request.
pub struct Peer<'a> {
    /// Who is asking.
    pub caller: &'a Caller,
    /// What input the client can supply.
    pub capabilities: ClientCapabilities,
    /// The least severe log message that it wants, if it wants any.
    pub log_level: Option<LogLevel>,
    /// The headers that must mirror the body, on modern HTTP.
    pub headers: Option<&'a dyn Headers>,
    /// Where messages go before the reply, if they can go anywhere.
    pub outbox: Option<&'a Outbox>,
    /// The client's answers to the last round of questions.
    pub answers: Option<JsonRef<'a>>,
    /// The sealed state of that round.
    pub state: Option<&'a str>,
}

/// One request on its way through.
struct Job<'a> {
    engine: &'a Engine,
    catalog: &'a Catalog,
    request: &'a Request,
    peer: &'a Peer<'a>,
}

pub(crate) fn no_arguments() -> JsonRef<'static> {
    static EMPTY: LazyLock<Document> =
        LazyLock::new(|| Document::parse(Bytes::from_static(b"{}"), 1).expect("`{}` is JSON"));
    EMPTY.root()
}

impl Engine {
    /// Serves one of the methods that both eras have.
    pub async fn run(&self, request: &Request, peer: &Peer<'_>) -> Result<Outcome, RpcError> {
        tracing::debug!(id = ?request.id, method = ?excerpt(request.method.as_str()), target = ?request.target().map(excerpt).ok(), "request");
        let catalog = self.catalog();
        let job = Job { engine: self, catalog: &catalog, request, peer };
        let offers = catalog.capabilities;
        let (tools, resources, prompts) =
            (offers.tools.is_some(), offers.resources.is_some(), offers.prompts.is_some());
        // The rarer methods are boxed, so that their state does not weigh on every call.
        match request.method {
            Method::CallTool if tools => job.call_tool().await,
            Method::ListTools if tools => job.list(ListKind::Tools, &catalog.tools),
            Method::ListPrompts if prompts => job.list(ListKind::Prompts, &catalog.prompts),
            Method::ListTemplates if resources => job.list(ListKind::Templates, &catalog.templates),
            Method::ListResources if resources => Box::pin(job.list_resources()).await,
            Method::ReadResource if resources => Box::pin(job.read_resource()).await,
            Method::GetPrompt if prompts => Box::pin(job.get_prompt()).await,
            Method::Complete if offers.completions => Box::pin(job.complete()).await,
            _ => Err(RpcError::method_not_found(request.method.as_str())),
        }
    }

    /// Writes the response that carries `outcome`, within the limit on results. `wrap` adds the
    /// members that belong to the client's era.
    pub fn respond(
        &self,
        request: &Request,
        outcome: &Outcome,
        wrap: impl Fn(&Outcome, &mut Object<'_>),
    ) -> Result<Vec<u8>, RpcError> {
        let write =
            |outcome: &Outcome| request.id.respond_with(outcome, |result| wrap(outcome, result));
        let (limit, mut size) = (self.limits().result, outcome.min_size());
        if size <= limit {
            let response = write(outcome);
            if response.len() <= limit {
                return Ok(response);
            }
            size = response.len();
        }
        let message = format!("The result is {size} bytes, over the result limit of {limit}.");
        let Outcome::Tool(_) = outcome else { return Err(RpcError::internal(message)) };
        let tool = request.target().ok();
        let catalog = self.catalog();
        let advice = match tool.and_then(|name| catalog.tools.get(name)) {
            Some(tool) if tool.access.is_effect() => EFFECT_HAPPENED,
            _ => "Ask for less.",
        };
        Ok(write(&Outcome::Tool(ToolResult::error(format!("{message} {advice}")))))
    }
}
