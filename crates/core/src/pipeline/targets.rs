//! The three methods that run a named handler: finding it, and shaping what it gives.

use bytes::Bytes;
use toolweir_protocol::json::{Document, JsonRef, JsonType, MAX_DEPTH};
use toolweir_protocol::{CacheHint, CacheScope, Outcome, RpcError, ToolResult, excerpt};

use super::invoke::Subject;
use super::{EFFECT_HAPPENED, Job, no_arguments};
use crate::ToolError;
use crate::define::ToolEntry;
use crate::error::Failure;
use crate::schema::nearest;

impl Job<'_> {
    #[inline]
    fn arguments(&self) -> Result<JsonRef<'_>, RpcError> {
        Ok(self.request.object_param("arguments")?.unwrap_or(no_arguments()))
    }

    pub(super) async fn call_tool(&self) -> Result<Outcome, RpcError> {
        let name = self.request.target()?;
        let tool = &self.catalog.tools.get(name).ok_or_else(|| self.unknown_tool(name))?.item;
        let subject = Subject { target: name, arguments: self.arguments()?, page: None };
        match self.invoke(&tool.operation, subject).await {
            Ok(result) => Ok(Outcome::Tool(checked(tool, name, result))),
            Err(error) => match *error.0 {
                Failure::Rpc(_) | Failure::InputRequired(_) => unfinished(error),
                _ => Ok(Outcome::Tool(ToolResult::error(error.to_string()))),
            },
        }
    }

    #[cold]
    fn unknown_tool(&self, name: &str) -> RpcError {
        let visible = self.catalog.tools.iter().filter(|tool| tool.access.allows(self.peer.caller));
        let mut error = unknown("tool", name);
        if let Some(nearest) = nearest(name, visible.map(|tool| &*tool.key)) {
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
        let variables = variables.map(|it| Document::parse(it.to_string().into(), MAX_DEPTH));
        let variables = variables.transpose().map_err(|_| not_found())?;
        let arguments = variables.as_ref().map_or(no_arguments(), Document::root);
        let subject = Subject { target: uri, arguments, page: None };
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

/// Lets a result leave only if its structured content fits the tool's output schema.
#[inline]
fn checked(tool: &ToolEntry, name: &str, mut result: ToolResult) -> ToolResult {
    let Some(schema) = &tool.output else { return result };
    if result.is_error {
        result.structured_content = None;
        return result;
    }
    let verdict =
        result.structured_content.as_ref().ok_or_else(|| "there is none".to_owned()).and_then(
            |it| {
                let document =
                    Document::parse(Bytes::copy_from_slice(it.as_str().as_bytes()), MAX_DEPTH);
                schema.check(document.map_err(|error| format!("it is {error}"))?.root())
            },
        );
    let Err(problem) = verdict else { return result };
    // The problem quotes the output, which must not leave.
    tracing::error!(tool = name, ?problem, "structured content does not fit the output schema");
    let mut message = "The tool's output does not fit its output schema.".to_owned();
    if tool.operation.access.is_effect() {
        message = format!("{message} {EFFECT_HAPPENED}");
    }
    ToolResult::error(message)
}
