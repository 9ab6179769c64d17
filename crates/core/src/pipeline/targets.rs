//! The three methods that run a named handler: finding it, and shaping what it gives.

use bytes::Bytes;
use toolweir_protocol::json::{Document, JsonRef, JsonType, MAX_DEPTH};
use toolweir_protocol::{
    CacheHint, CacheScope, ClientCapabilities, ErrorKind, Outcome, RpcError, ToolResult, excerpt,
};

use super::invoke::Subject;
use super::restrict::indexed;
use super::{EFFECT_HAPPENED, Job, Mode, no_arguments};
use crate::ToolError;
use crate::define::{Route, ToolEntry};
use crate::error::Failure;
use crate::policy::Viewer;
use crate::schema::nearest;

impl Job<'_> {
    #[inline]
    pub(super) fn arguments(&self) -> Result<JsonRef<'_>, RpcError> {
        Ok(self.request.object_param("arguments")?.unwrap_or(no_arguments()))
    }

    pub(super) async fn call_tool(&self) -> Result<Outcome, RpcError> {
        let name = self.request.target()?;
        let tool = &self.catalog.tool(name).ok_or_else(|| self.unknown_tool(name))?.item;
        let subject = Subject { target: name, arguments: self.arguments()?, page: None };
        let ended = match &tool.route {
            Route::Dispatcher(resolve) => Box::pin(self.dispatch(tool, resolve, subject)).await,
            _ if tool.operation.access.is_effect() || tool.task.is_some() => {
                Box::pin(self.call_further(tool, subject, None)).await
            }
            _ => (self.invoke(&tool.operation, subject).await)
                .map(|result| Outcome::Tool(self.checked(tool, name, result))),
        };
        let error = match ended {
            Ok(outcome) => return Ok(outcome),
            Err(error) => error,
        };
        self.peer.trail.note(|facts| facts.error_class = error.class());
        match &*error.0 {
            // A model can act on a denial, so it gets to read it.
            Failure::Rpc(rpc) if rpc.kind != ErrorKind::Denied => unfinished(error),
            Failure::InputRequired(_) => unfinished(error),
            _ => Ok(Outcome::Tool(ToolResult::error(error.to_string()))),
        }
    }

    /// Calls a tool that is an effect, may become a task or was dispatched to. `given` is the key
    /// that its dispatcher was called with.
    pub(super) async fn call_further(
        &self,
        tool: &ToolEntry,
        subject: Subject<'_>,
        given: Option<&str>,
    ) -> Result<Outcome, ToolError> {
        let operation = &tool.operation;
        let is_effect = operation.access.is_effect();
        let (key, without_key) = self.take_key(tool, subject.arguments, given)?;
        let subject = subject.repaired(&without_key);
        let repaired = self.admit(operation, subject).await?;
        let subject = subject.repaired(&repaired);

        let has_tasks = self.peer.capabilities.contains(ClientCapabilities::TASKS);
        let task = tool.task.filter(|_| matches!(self.mode, Mode::Client));
        let result = match task {
            Some(mode) if mode.required && !has_tasks => {
                return Err(ToolError::rpc(RpcError::missing_capability(
                    ClientCapabilities::TASKS,
                )));
            }
            Some(mode) if has_tasks && !mode.asks_first => None,
            _ if is_effect => {
                self.effect(operation, subject, key.as_deref(), task.is_some() && has_tasks).await?
            }
            _ => Some(self.read(operation, subject).await?),
        };
        match result {
            Some(result) => Ok(Outcome::Tool(self.checked(tool, subject.target, result))),
            None => self.start_task(operation, subject).await,
        }
    }

    /// Lets a result leave only if its structured content fits the tool's output schema.
    #[inline]
    fn checked(&self, tool: &ToolEntry, name: &str, mut result: ToolResult) -> ToolResult {
        if result.is_error {
            self.peer.trail.note(|facts| facts.error_class = Some(ToolError::REFUSED));
            result.structured_content.take_if(|_| tool.output.is_some());
            return result;
        }
        let Some(schema) = &tool.output else { return result };
        let json = result
            .structured_content
            .as_ref()
            .map(|it| Bytes::copy_from_slice(it.as_str().as_bytes()));
        let places = match json.map(|json| Document::parse(json, MAX_DEPTH)) {
            Some(Ok(document)) => match schema.check_quietly(document.root()) {
                Ok(()) => return result,
                Err(places) => places,
            },
            _ => Vec::new(),
        };
        tracing::error!(tool = name, at = ?places, "structured content is missing, or does not fit the output schema");
        self.peer.trail.note(|facts| facts.error_class = Some("invalid_output"));
        let mut message = "The tool's output does not fit its output schema.".to_owned();
        if tool.operation.access.is_effect() {
            message = format!("{message} {EFFECT_HAPPENED}");
        }
        ToolResult::error(message)
    }

    #[cold]
    pub(super) fn unknown_tool(&self, name: &str) -> RpcError {
        let mut viewer = Viewer::new(self.peer.caller);
        let visible = self.catalog.tools.iter().filter(|tool| viewer.sees(&tool.access));
        let mut error = unknown("tool", name);
        if let Some(nearest) = nearest(name, visible.map(|tool| tool.key())) {
            error.message += &format!(" (did you mean {nearest}?)");
        }
        error
    }

    pub(super) async fn get_prompt(&self) -> Result<Outcome, RpcError> {
        let name = self.request.target()?;
        let prompt = &self.catalog.prompts.get(name).ok_or_else(|| unknown("prompt", name))?.item;
        let arguments = self.arguments()?;
        let is_text =
            |value: JsonRef<'_>| matches!(value.kind(), JsonType::String | JsonType::Null);
        if let Some((name, _)) = arguments.members().find(|(_, value)| !is_text(*value)) {
            let message = format!("params.arguments[{:?}] must be a string", excerpt(&name));
            return Err(RpcError::invalid_params(message));
        }
        let subject = Subject { target: name, arguments, page: None };
        self.invoke(&prompt.operation, subject).await.map(Outcome::Prompt).or_else(unfinished)
    }

    pub(super) async fn read_resource(&self) -> Result<Outcome, RpcError> {
        let uri = self.request.target()?;
        let not_found = || RpcError::resource_not_found(uri);
        let (readable, variables) = self.catalog.readable(uri).ok_or_else(not_found)?;
        let variables = variables.map(|it| indexed(it).ok_or_else(not_found)).transpose()?;
        let arguments = variables.as_ref().map_or(no_arguments(), Document::root);
        let subject = Subject { target: uri, arguments, page: None };
        let skill = readable.operation.access.within.as_ref();
        self.admit_skills(skill).await.map_err(ToolError::into_rpc)?;
        let mut contents = match self.invoke(&readable.operation, subject).await {
            Ok(contents) if contents.is_empty() => return Err(not_found()),
            Ok(contents) => contents,
            Err(error) if matches!(*error.0, Failure::NotFound) => return Err(not_found()),
            Err(error) => return unfinished(error),
        };
        for part in &mut contents {
            if part.uri.is_empty() {
                part.uri = uri.to_string();
            }
            part.mime_type = part.mime_type.take().or_else(|| readable.mime_type.clone());
        }
        let mut hint = readable.cache;
        if self.peer.caller.is_credentialed() {
            hint.scope = CacheScope::Private;
        }
        // Answers are no part of a cache's key, so what depends on them must not be cached.
        if self.peer.answers.is_some() || self.peer.state.is_some() {
            hint = CacheHint::default();
        }
        Ok(Outcome::Contents(contents, hint))
    }
}

#[cold]
pub(super) fn unknown(kind: &str, name: &str) -> RpcError {
    RpcError::invalid_params(format!("Unknown {kind}: {}", excerpt(name)))
}

fn unfinished(error: ToolError) -> Result<Outcome, RpcError> {
    match *error.0 {
        Failure::InputRequired(required) => Ok(Outcome::InputRequired(required)),
        _ => Err(error.into_rpc()),
    }
}
