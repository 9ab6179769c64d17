//! The one road from a request to a handler, for every transport and both eras.
//!
//! [`Engine::exchange`] checks a modern envelope and wraps the result; the legacy adapter does the
//! same for its era. Both call [`Engine::run`], which counts the request and finds the target.
//! `targets` then takes it through `invoke`: `admit`, and `read` or `effect`.

mod committer;
mod complete;
mod confirm;
mod dispatch;
mod effect;
pub mod explain;
mod invoke;
mod lists;
mod modern;
mod restrict;
mod rounds;
mod skills;
mod targets;
mod tasks;

use std::sync::LazyLock;

use bytes::Bytes;
pub use modern::Origin;
pub(crate) use restrict::canonical_target;
use toolweir_protocol::headers::Headers;
use toolweir_protocol::json::{Document, JsonRef, Object};
use toolweir_protocol::{
    ClientCapabilities, ErrorKind, ListKind, LogLevel, Message, Method, Outcome, Request, RpcError,
    ToolResult, excerpt,
};

use crate::audit::Trail;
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
    /// The request's audit record.
    pub trail: &'a Trail,
}

impl<'a> Peer<'a> {
    /// A peer that can be neither told nor asked anything.
    pub(crate) fn silent(caller: &'a Caller, trail: &'a Trail) -> Self {
        let (capabilities, log_level, headers, outbox, answers, state) = Default::default();
        Self { caller, capabilities, log_level, headers, outbox, answers, state, trail }
    }
}

/// On whose behalf the pipeline runs.
#[derive(Clone, Copy)]
pub(crate) enum Mode<'a> {
    Client,
    /// A task's, whose call has been counted already.
    Task(&'a crate::tasks::Link),
    /// The server's own, to learn whether a caller may know of something.
    Probe,
}

/// One request on its way through.
#[derive(Clone, Copy)]
struct Job<'a> {
    mode: Mode<'a>,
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
    #[inline]
    pub fn run<'a>(
        &'a self,
        request: &'a Request,
        peer: &'a Peer<'a>,
    ) -> impl Future<Output = Result<Outcome, RpcError>> + Send + 'a {
        self.run_as(Mode::Client, request, peer)
    }

    /// Whether `caller` could read `uri`, or `None` if no rule decides that address by address.
    pub(crate) async fn try_reading(
        &self,
        uri: &str,
        caller: &Caller,
    ) -> Option<Result<(), ErrorKind>> {
        let catalog = self.catalog();
        catalog.terms.policy.revision?;
        let method = Method::ReadResource.as_str();
        let json = serde_json::json!({ "jsonrpc": "2.0", "id": 0, "method": method, "params": { "uri": uri } });
        let Ok(Message::Request(request)) = Message::parse(json.to_string().into(), 2) else {
            return Some(Err(ErrorKind::InvalidRequest));
        };
        let trail = Trail::default();
        let peer = Peer::silent(caller, &trail);
        let job = Job {
            mode: Mode::Probe,
            engine: self,
            catalog: &catalog,
            request: &request,
            peer: &peer,
        };
        job.probe(uri, true).await
    }

    pub(crate) async fn run_as(
        &self,
        mode: Mode<'_>,
        request: &Request,
        peer: &Peer<'_>,
    ) -> Result<Outcome, RpcError> {
        tracing::debug!(id = ?request.id, method = ?excerpt(request.method.as_str()), target = ?request.named().map(crate::audit::shown), "request");
        if let Mode::Client = mode {
            self.charge(peer.caller)?;
        }
        let catalog = self.catalog();
        peer.trail.note(|facts| facts.catalog = Some(catalog.stamps()));
        let job = Job { mode, engine: self, catalog: &catalog, request, peer };
        let offers = catalog.capabilities;
        let (tools, resources, prompts) =
            (offers.tools.is_some(), offers.resources.is_some(), offers.prompts.is_some());
        let skills = offers.extensions.skills;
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
            Method::GetTask | Method::UpdateTask | Method::CancelTask
                if offers.extensions.tasks =>
            {
                Box::pin(job.serve_task()).await
            }
            Method::ListSkills if skills => Box::pin(job.list_skills()).await,
            Method::GetSkill if skills => Box::pin(job.get_skill()).await,
            Method::ReadDirectory if skills => Box::pin(job.read_directory()).await,
            _ => Err(RpcError::method_not_found(request.method.as_str())),
        }
    }

    /// Writes the response that carries `outcome`, within the limit on results. `wrap` adds the
    /// members that belong to the client's era.
    pub fn respond(
        &self,
        request: &Request,
        outcome: &Outcome,
        trail: &Trail,
        wrap: impl Fn(&Outcome, &mut Object<'_>),
    ) -> Result<Vec<u8>, RpcError> {
        let write =
            |outcome: &Outcome| request.id.respond_with(outcome, |result| wrap(outcome, result));
        // A task's result was held to the limit when it was stored.
        let limit = if let Outcome::Task(_) = outcome { usize::MAX } else { self.limits().result };
        let mut size = outcome.min_size();
        if size <= limit {
            let response = write(outcome);
            if response.len() <= limit {
                return Ok(response);
            }
            size = response.len();
        }
        trail.note(|facts| facts.error_class = Some(ErrorKind::TooLarge.class()));
        let message = format!("The result is {size} bytes, over the result limit of {limit}.");
        let Outcome::Tool(_) = outcome else { return Err(RpcError::internal(message)) };
        let tool = request.target().ok();
        let catalog = self.catalog();
        let advice = match tool.and_then(|name| catalog.tool(name)) {
            Some(tool) if tool.access.is_effect() => EFFECT_HAPPENED,
            _ => "Ask for less.",
        };
        Ok(write(&Outcome::Tool(ToolResult::error(format!("{message} {advice}")))))
    }
}
