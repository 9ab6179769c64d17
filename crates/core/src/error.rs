//! Errors of setting a server up, and errors of its handlers.

use std::any::Any;
use std::fmt;
use std::panic::Location;

use toolweir_protocol::input::InputRequired;
use toolweir_protocol::{ErrorKind, RpcError};

use crate::store::StoreError;

/// Why a server could not be built, changed or served.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A tool, resource or prompt is not well defined.
    #[error("{item}: {problem} (defined at {location})")]
    Definition {
        /// Its kind and name.
        item: String,
        /// What is wrong with it.
        problem: String,
        /// The line that defined it.
        location: &'static Location<'static>,
    },
    /// A setting is wrong or unsafe.
    #[error("{0}")]
    Setting(String),
    /// A transport failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

// `main` prints the `Debug` form of the error that it returns.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why a handler gave no result. Resource and prompt handlers use it too.
///
/// `?` turns any other error into [`ToolError::internal`], so a backend's words reach the log and
/// not the client.
#[derive(Debug)]
pub struct ToolError(pub(crate) Box<Failure>, Proof);

/// What is known of a commit that failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Proof {
    None,
    NoEffect,
    /// Its backend was asked, and never answered.
    Unseen,
}

#[derive(Debug)]
pub(crate) enum Failure {
    /// The caller can correct this.
    Refused(String),
    /// The arguments break their schema.
    Invalid(String),
    /// There is no such thing, as far as the caller can know.
    NotFound,
    /// The server or its backend failed. The text is safe to show.
    Fault(String),
    /// The handler was stopped at its time limit.
    TimedOut(String),
    /// The request fails at the level of the protocol.
    Rpc(RpcError),
    /// The handler stopped at a question that has no answer yet.
    Unanswered,
    /// The same, once the questions are gathered and the state is sealed.
    InputRequired(InputRequired),
}

impl ToolError {
    /// A failure that the caller can act on. A model reads `message`, so say how to correct it.
    pub fn new(message: impl Into<String>) -> Self {
        Failure::Refused(message.into()).into()
    }

    /// What was asked for does not exist, or belongs to someone else.
    pub fn not_found() -> Self {
        Failure::NotFound.into()
    }

    /// A failure on the server's side, with a `message` that is safe to show.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Failure::Fault(message.into()).into()
    }

    /// A failure whose `detail` goes to the server's log only.
    pub fn internal(detail: impl fmt::Display) -> Self {
        tracing::error!(detail = ?detail.to_string(), "a handler failed");
        Self::unavailable("Internal error; the server's log has the cause.")
    }

    /// A JSON-RPC error. Unlike the others, a tool's model does not get to read it.
    pub fn rpc(error: RpcError) -> Self {
        Failure::Rpc(error).into()
    }

    /// Vouches that the effect which failed changed nothing, so that a retry with the same
    /// idempotency key may run it afresh.
    #[must_use]
    pub fn without_effect(self) -> Self {
        Self(self.0, Proof::NoEffect)
    }

    /// Says that the backend was asked and never answered, so that the effect is reported and
    /// audited as unknown.
    #[must_use]
    pub fn outcome_unknown(self) -> Self {
        Self(self.0, Proof::Unseen)
    }

    pub(crate) fn is_outcome_unknown(&self) -> bool {
        self.1 == Proof::Unseen || matches!(*self.0, Failure::TimedOut(_))
    }

    /// The same error with one more sentence, and no longer vouched for.
    pub(crate) fn adding(self, sentence: &str) -> Self {
        let message = format!("{self} {sentence}");
        match *self.0 {
            Failure::Rpc(error) => Self::rpc(RpcError { message, ..error }),
            Failure::TimedOut(_) => Failure::TimedOut(message).into(),
            Failure::Fault(_) => Self::unavailable(message),
            _ => Self::new(message),
        }
    }

    pub(crate) fn is_without_effect(&self) -> bool {
        self.1 == Proof::NoEffect
    }

    pub(crate) fn invalid_arguments(problems: String) -> Self {
        Failure::Invalid(format!("Invalid arguments:\n{problems}")).into()
    }

    /// Its word in an audit record, unless it is no failure at all.
    pub(crate) fn class(&self) -> Option<&'static str> {
        Some(match &*self.0 {
            Failure::Refused(_) => Self::REFUSED,
            Failure::Invalid(_) => "invalid_arguments",
            Failure::NotFound => ErrorKind::ResourceNotFound.class(),
            Failure::Fault(_) => ErrorKind::Internal.class(),
            Failure::TimedOut(_) => "timeout",
            Failure::Rpc(error) => error.kind.class(),
            Failure::Unanswered | Failure::InputRequired(_) => return None,
        })
    }

    /// The class of an error that a handler chose to give.
    pub(crate) const REFUSED: &str = "tool_error";

    /// The error as a method other than `tools/call` reports it.
    pub fn into_rpc(self) -> RpcError {
        match *self.0 {
            Failure::Rpc(error) => error,
            Failure::Refused(message) | Failure::Invalid(message) => {
                RpcError::invalid_params(message)
            }
            Failure::NotFound => RpcError::invalid_params(self.to_string()),
            _ => RpcError::internal(self.to_string()),
        }
    }
}

impl From<Failure> for ToolError {
    #[cold]
    fn from(failure: Failure) -> Self {
        Self(Box::new(failure), Proof::None)
    }
}

impl<E: std::error::Error + 'static> From<E> for ToolError {
    fn from(error: E) -> Self {
        if let Some(error) = (&error as &dyn Any).downcast_ref::<StoreError>() {
            tracing::error!("{error}");
            return Self::unavailable("The store is unavailable; the server's log has the cause.");
        }
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
        Self::internal(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Failure::Refused(message)
            | Failure::Invalid(message)
            | Failure::Fault(message)
            | Failure::TimedOut(message) => f.write_str(message),

            Failure::NotFound => f.write_str("Not found."),
            Failure::Rpc(error) => error.fmt(f),
            Failure::Unanswered | Failure::InputRequired(_) => {
                f.write_str("The client's input is needed.")
            }
        }
    }
}
