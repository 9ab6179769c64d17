//! From a dispatcher to the tool that it names, which is then called like any other.

use toolweir_protocol::Outcome;
use toolweir_protocol::json::JsonRef;

use super::invoke::Subject;
use super::{Job, no_arguments};
use crate::ToolError;
use crate::define::{Resolve, Route, ToolEntry};

impl Job<'_> {
    pub(super) async fn dispatch(
        &self,
        dispatcher: &ToolEntry,
        resolve: &Resolve,
        subject: Subject<'_>,
    ) -> Result<Outcome, ToolError> {
        let (key, without_key) = self.take_key(dispatcher, subject.arguments, None)?;
        let subject = subject.repaired(&without_key);
        let repaired = self.admit(&dispatcher.operation, subject).await?;
        let (tool, subject) = self.behind(dispatcher, resolve, subject.repaired(&repaired))?;
        self.peer.trail.note(|facts| facts.target = Some(subject.target.into()));
        self.call_further(tool, subject, key.as_deref()).await
    }

    /// The tool that a dispatcher's valid arguments name, and the call that they stand for.
    pub(super) fn behind<'a>(
        &'a self,
        dispatcher: &ToolEntry,
        resolve: &Resolve,
        subject: Subject<'a>,
    ) -> Result<(&'a ToolEntry, Subject<'a>), ToolError> {
        let outer = subject.arguments;
        let name = resolve(&outer.get("operation").and_then(JsonRef::as_str).unwrap_or_default())?;
        let tool = &self.catalog.unlisted.get(&name).ok_or_else(ToolError::not_found)?.item;
        if let Route::Behind(own) = &tool.route
            && **own != *subject.target
        {
            return Err(ToolError::new(format!("That operation is called through {own}.")));
        }
        // Hosts go by the dispatcher's hint when they ask a person.
        if tool.operation.access.is_effect() != dispatcher.operation.access.is_effect() {
            return Err(ToolError::internal(format!(
                "{name} is behind the wrong kind of dispatcher"
            )));
        }
        let arguments = outer.get("arguments").unwrap_or(no_arguments());
        Ok((tool, Subject { target: &tool.operation.access.key, arguments, page: None }))
    }
}
