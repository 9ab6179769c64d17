//! The extractors that read from a call.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::time::Instant;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use toolweir_protocol::json::JsonRef;
use toolweir_protocol::{ClientCapabilities, Request, RpcError, excerpt};

use super::{Call, FromCall, Needs, Role};
use crate::schema::generate::Described;
use crate::{Caller, Changes, ToolError};

/// A tool's or prompt's arguments, or a template's variables, once validated.
///
/// `T` supplies the schema, and its fields' doc comments become their descriptions.
#[derive(Debug, Clone)]
pub struct Args<T>(pub T);

impl<T: DeserializeOwned + JsonSchema + 'static> FromCall for Args<T> {
    fn describe(needs: &mut Needs) {
        needs.repeats_arguments |= needs.arguments.replace(Described::of::<T>()).is_some();
    }

    #[inline]
    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        typed(call.arguments).map(Args).map_err(ToolError::invalid_arguments)
    }
}

/// Reads a validated value. A type can still be narrower than its schema, as `u32` is.
#[inline]
pub(super) fn typed<T: DeserializeOwned>(value: JsonRef<'_>) -> Result<T, String> {
    // Tracking the path slows every field down, so it is done only to explain a failure.
    T::deserialize(value).or_else(|_| {
        serde_path_to_error::deserialize(value)
            .map_err(|it| format!("- {}", excerpt(&it.to_string())))
    })
}

/// A clone of the value of type `T` that the server was built with.
#[derive(Debug, Clone)]
pub struct State<T>(pub T);

impl<T: Clone + 'static> FromCall for State<T> {
    fn describe(needs: &mut Needs) {
        needs.states.push((TypeId::of::<T>(), type_name::<T>()));
    }

    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        call.engine.state().cloned().map(State).ok_or_else(|| undescribed("State"))
    }
}

/// Only an extractor that wraps another, and leaves out its `describe`, gets here.
pub(super) fn undescribed(extractor: &str) -> ToolError {
    ToolError::internal(format_args!("`{extractor}` was extracted, but never described"))
}

impl FromCall for Caller {
    fn describe(needs: &mut Needs) {
        (needs.caller, needs.identity) = (true, true);
    }

    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        Ok(call.peer.caller.clone())
    }
}

impl FromCall for ClientCapabilities {
    fn describe(needs: &mut Needs) {
        needs.caller = true;
    }

    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        Ok(call.peer.capabilities)
    }
}

impl FromCall for Changes {
    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        Ok(call.engine.changes().clone())
    }
}

/// Tells work outside the handler's own future, such as a thread or a query, to stop.
///
/// A read's future is simply dropped when its client goes or its time is up. A commit's is not:
/// it can watch this to stop at a safe point.
#[derive(Debug, Clone)]
pub struct Cancellation {
    token: CancellationToken,
    deadline: Instant,
}

impl Cancellation {
    /// Whether the call was cancelled, timed out or failed.
    pub fn is_cancelled(&self) -> bool {
        self.token.is_cancelled()
    }

    /// Waits until it is.
    pub async fn cancelled(&self) {
        self.token.cancelled().await;
    }

    /// When the call's time is up.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }
}

impl FromCall for Cancellation {
    fn describe(needs: &mut Needs) {
        needs.cancellation = true;
    }

    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        let token = call.cancellation.ok_or_else(|| undescribed("Cancellation"))?.clone();
        Ok(Self { token, deadline: call.deadline })
    }
}

/// Tells an effect that the server wants to exit, and is waiting for it.
///
/// An effect is waited for up to its time limit. One that is long, and safe to stop, watches this.
#[derive(Debug, Clone)]
pub struct Closing(CancellationToken);

impl Closing {
    /// Waits until stdio has ended, and calls have had their three seconds.
    pub async fn begun(&self) {
        self.0.cancelled().await;
    }
}

impl FromCall for Closing {
    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        Ok(Self(call.engine.closing()))
    }
}

/// The address that a resource handler was asked for.
#[derive(Debug, Clone)]
pub struct Uri(pub String);

impl FromCall for Uri {
    fn describe(needs: &mut Needs) {
        needs.roles.push((Role::Resource, "Uri"));
    }

    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        Ok(Self(call.target.to_owned()))
    }
}

/// The part of its resources that a template's lister is asked for.
#[derive(Debug, Clone)]
pub struct Page {
    /// The lister's own [`next`](super::ResourcePage::next) from the page before. It has passed
    /// through the client, so treat it as input.
    pub after: Option<String>,
    /// The most resources to give.
    pub limit: usize,
    /// Stop once their JSON has about this many bytes.
    pub bytes: usize,
}

impl FromCall for Page {
    fn describe(needs: &mut Needs) {
        needs.roles.push((Role::Lister, "Page"));
    }

    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        call.page.cloned().ok_or_else(|| undescribed("Page"))
    }
}

/// An argument that a person has begun to type.
#[derive(Debug, Clone, Deserialize)]
pub struct Partial {
    /// The argument's name.
    pub name: String,
    /// What they have typed so far.
    pub value: String,
    /// The other arguments that they have filled in.
    #[serde(skip)]
    pub context: BTreeMap<String, String>,
}

impl Partial {
    pub(crate) fn read(request: &Request) -> Result<Self, RpcError> {
        #[derive(Deserialize)]
        struct Context {
            arguments: Option<BTreeMap<String, String>>,
        }
        let context: Option<Context> = request.optional_param("context")?;
        let context = context.and_then(|it| it.arguments).unwrap_or_default();
        Ok(Self { context, ..request.required_param("argument")? })
    }
}

impl FromCall for Partial {
    fn describe(needs: &mut Needs) {
        needs.roles.push((Role::Completer, "Partial"));
    }

    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        Self::read(call.request).map_err(ToolError::rpc)
    }
}
