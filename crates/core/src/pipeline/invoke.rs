//! The guards in front of every handler, in order, and then the handler.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use toolweir_protocol::json::{Document, JsonRef};
use toolweir_protocol::{ErrorKind, Method, RpcError};

use super::Job;
use crate::define::Operation;
use crate::error::Failure;
use crate::handler::{Call, Page, Running, Step};
use crate::schema::Author;
use crate::{Engine, ToolError};

/// What a handler is run on.
pub(super) struct Subject<'a> {
    /// The tool's or prompt's name, or the resource's address.
    pub target: &'a str,
    pub arguments: JsonRef<'a>,
    pub page: Option<&'a Page>,
}

impl Job<'_> {
    pub(super) async fn invoke<O: Send + 'static>(
        &self,
        operation: &Operation<O>,
        subject: Subject<'_>,
    ) -> Result<O, ToolError> {
        let Job { engine, request, peer, .. } = *self;
        let Subject { target, arguments, page } = subject;
        let needs = &operation.handler.needs;

        operation.access.check(peer.caller).map_err(ToolError::rpc)?;
        if !engine.has_room() {
            return Err(overloaded(engine));
        }
        let repaired = contained(|| self.admit(operation, arguments))?;
        let arguments = repaired.as_ref().map_or(arguments, Document::root);
        let round = match needs.ask || peer.state.is_some() {
            true => Some(Box::pin(self.open_round(target, arguments)).await?),
            false => None,
        };

        let clock =
            Clock { limit: operation.timeout, deadline: Instant::now() + operation.timeout };
        let cancellation = needs.cancellation.then(|| CancellationToken::new().drop_guard());
        let call = Call {
            engine,
            request,
            peer,
            target,
            arguments,
            page,
            deadline: clock.deadline,
            cancellation: cancellation.as_ref().map(|guard| guard.token()),
            dialogue: round.as_ref().map(|round| &round.dialogue),
        };
        let running = contained(|| (operation.handler.start)(&call))?;

        // An effect with no separate preparation is all commit.
        let mut prepared = match operation.access.is_effect() && !needs.prepares {
            true => Ok(Step::Commit(running)),
            false => drive(engine, running, clock, Phase::Prepare).await,
        };
        if let Some(round) = round {
            prepared = Box::pin(self.close_round(round, prepared)).await;
        }
        let mut step = prepared?;
        loop {
            match step {
                Step::Commit(commit) => {
                    step = drive(engine, commit, clock, Phase::Commit).await.map_err(in_doubt)?;
                }
                Step::Done(output) => {
                    cancellation.map(|guard| guard.disarm());
                    return Ok(output);
                }
            }
        }
    }

    /// Validates the arguments, and returns their repair if they needed one.
    #[inline]
    fn admit<O>(
        &self,
        operation: &Operation<O>,
        arguments: JsonRef<'_>,
    ) -> Result<Option<Document>, ToolError> {
        let check_headers = |arguments: JsonRef<'_>| {
            let Some(headers) = self.peer.headers else { return Ok(()) };
            operation
                .mirrored
                .iter()
                .try_for_each(|it| it.check(headers, arguments))
                .map_err(ToolError::rpc)
        };
        check_headers(arguments)?;
        let Some(schema) = &operation.input else { return Ok(None) };
        let depth = self.engine.limits().depth;
        let repaired = match self.request.method {
            Method::CallTool if self.engine.repairs() => {
                schema.admit(arguments, Author::Model, depth)
            }
            Method::CallTool => schema.check(arguments).map(|()| None),
            // Prompt arguments and template variables can only be strings, so they need converting.
            _ => schema.admit(arguments, Author::Person, depth),
        };
        let repaired = repaired.map_err(ToolError::invalid_arguments)?;
        if let Some(repaired) = &repaired {
            // A repair can bring out an argument that a proxy never saw.
            check_headers(repaired.root())?;
        }
        Ok(repaired)
    }
}

#[derive(Clone, Copy)]
struct Clock {
    limit: Duration,
    deadline: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Dropped with its request.
    Prepare,
    /// Runs on when its request is dropped.
    Commit,
}

/// Runs one phase of a handler. One that is done at its first poll costs no timer and no task.
async fn drive<O: Send + 'static>(
    engine: &Engine,
    running: Running<O>,
    clock: Clock,
    phase: Phase,
) -> Result<Step<O>, ToolError> {
    let mut running = AssertUnwindSafe(running).catch_unwind();
    let first = std::future::poll_fn(|cx| Poll::Ready(running.poll_unpin(cx))).await;
    if let Poll::Ready(result) = first {
        return result.unwrap_or_else(|_| Err(panicked()));
    }
    let slot = engine.load().enter(phase == Phase::Commit);
    let rest = async move {
        let result = tokio::time::timeout_at(clock.deadline.into(), running).await;
        drop(slot);
        result.map_err(|_| timed_out(clock.limit))?.unwrap_or_else(|_| Err(panicked()))
    };
    match phase {
        Phase::Prepare => Box::pin(rest).await,
        Phase::Commit => tokio::spawn(rest).await.unwrap_or_else(|_| Err(panicked())),
    }
}

/// A panic fails its own request only.
#[inline]
fn contained<T>(work: impl FnOnce() -> Result<T, ToolError>) -> Result<T, ToolError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(panicked()))
}

fn overloaded(engine: &Engine) -> ToolError {
    let limit = engine.limits().in_flight;
    let message = format!("At the limit of {limit} calls in flight; try again shortly");
    ToolError::rpc(RpcError::new(ErrorKind::Unavailable, message))
}

fn panicked() -> ToolError {
    ToolError::internal("it panicked")
}

fn timed_out(limit: Duration) -> ToolError {
    ToolError::unavailable(format!("Stopped at the time limit of {limit:?}."))
}

/// A commit that broke off, rather than refused, may have got some way.
fn in_doubt(mut error: ToolError) -> ToolError {
    if let Failure::Fault(message) = &mut *error.0 {
        message.push_str(" The effect may have happened; check before trying again.");
    }
    error
}
