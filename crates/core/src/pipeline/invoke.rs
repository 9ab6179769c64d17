//! The guards in front of every handler, in order, and then the handler.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use toolweir_protocol::Method;
use toolweir_protocol::json::{Document, JsonRef};

use super::rounds::Round;
use super::{Job, Mode};
use crate::define::Operation;
use crate::error::Failure;
use crate::handler::{Call, Page, Running, Step};
use crate::schema::Author;
use crate::{Slot, ToolError};

/// What a handler is run on.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    /// The tool's or prompt's name, or the resource's address.
    pub target: &'a str,
    pub arguments: JsonRef<'a>,
    pub page: Option<&'a Page>,
}

impl<'a> Subject<'a> {
    /// The same, with its arguments as they were repaired, if they were.
    #[inline]
    pub fn repaired(self, repaired: &'a Option<Document>) -> Self {
        Self { arguments: repaired.as_ref().map_or(self.arguments, Document::root), ..self }
    }
}

impl Job<'_> {
    /// Runs a read.
    #[inline]
    pub(super) async fn invoke<O: Send + 'static>(
        &self,
        operation: &Operation<O>,
        subject: Subject<'_>,
    ) -> Result<O, ToolError> {
        let repaired = self.admit(operation, subject).await?;
        self.read(operation, subject.repaired(&repaired)).await
    }

    /// Scope, capacity, validation and policy. Returns the arguments' repair, if they needed one.
    #[inline]
    pub(super) async fn admit<O>(
        &self,
        operation: &Operation<O>,
        subject: Subject<'_>,
    ) -> Result<Option<Document>, ToolError> {
        self.enter(&operation.access)?;
        let repaired = self.admit_arguments(operation, subject.arguments)?;
        if !operation.access.rules.is_empty() {
            let subject = subject.repaired(&repaired);
            self.require(&operation.access, subject)?;
            if operation.access.rules.iter().any(|rule| rule.check.is_some()) {
                Box::pin(self.run_checks(operation, subject)).await?;
            }
        }
        Ok(repaired)
    }

    /// Gives the arguments as rules and the handler are to see them, if that is not as they came.
    #[inline]
    pub(super) fn admit_arguments<O>(
        &self,
        operation: &Operation<O>,
        arguments: JsonRef<'_>,
    ) -> Result<Option<Document>, ToolError> {
        let repaired = contained(|| self.validate(operation, arguments))?;
        if !operation.access.rules_read_arguments {
            return Ok(repaired);
        }
        // A rule that asks whether an argument is there must agree with the handler.
        let arguments = repaired.as_ref().map_or(arguments, Document::root);
        Ok(operation.input.schema()?.and_then(|it| it.without_nulls(arguments)).or(repaired))
    }

    /// Runs a handler that changes nothing, once its call has been admitted.
    #[inline]
    pub(super) async fn read<O: Send + 'static>(
        &self,
        operation: &Operation<O>,
        subject: Subject<'_>,
    ) -> Result<O, ToolError> {
        let is_restricted = || {
            let mut rules = operation.access.rules.iter();
            rules.any(|it| it.confirm.is_some() || it.rate.is_some() || it.concurrency.is_some())
        };
        if operation.handler.needs.ask || self.peer.state.is_some() || is_restricted() {
            return Box::pin(self.read_in_rounds(operation, subject)).await;
        }
        self.run_handler(operation, subject, None).await
    }

    async fn read_in_rounds<O: Send + 'static>(
        &self,
        operation: &Operation<O>,
        subject: Subject<'_>,
    ) -> Result<O, ToolError> {
        let round = self.open_round(operation, subject).await?;
        let read = async {
            self.confirm(operation, subject, &round, None)?;
            // Its later rounds pass for the call that was confirmed and counted, but each only once.
            if operation.access.rules.iter().any(|it| it.confirm.is_some() || it.rate.is_some()) {
                self.spend(&round).await?;
            }
            let _slots =
                self.throttle(&operation.access, !round.is_counted.swap(true, Relaxed)).await?;
            self.run_handler(operation, subject, Some(&round)).await
        };
        let result = read.await;
        self.close_round(&round, result).await
    }

    /// Runs a handler to its end. If its request is dropped, so is it.
    #[inline]
    pub(super) async fn run_handler<O: Send + 'static>(
        &self,
        operation: &Operation<O>,
        subject: Subject<'_>,
        round: Option<&Round<'_>>,
    ) -> Result<O, ToolError> {
        let clock = Clock::start(operation.timeout);
        let cancellation = operation.handler.needs.cancellation.then(|| self.token().drop_guard());
        let token = cancellation.as_ref().map(|guard| guard.token());
        let running = contained(|| {
            (operation.handler.start)(&self.call(operation, subject, clock, token, round))
        })?;
        let output = drive(running, clock, || self.count_call()).await?.done()?;
        cancellation.map(|guard| guard.disarm());
        Ok(output)
    }

    /// Counts a call in flight. A task's is counted among the tasks.
    pub(super) fn count_call(&self) -> Option<Slot> {
        let is_task = matches!(self.mode, Mode::Task(_));
        (!is_task).then(|| self.engine.load().calls.enter(Some(self.peer.caller)))
    }

    /// A signal for one call, which a task's cancellation reaches too.
    pub(super) fn token(&self) -> CancellationToken {
        match self.mode {
            Mode::Task(task) => task.cancelled.child_token(),
            _ => CancellationToken::new(),
        }
    }

    #[inline]
    pub(super) fn call<'a, O>(
        &'a self,
        operation: &'a Operation<O>,
        subject: Subject<'a>,
        clock: Clock,
        cancellation: Option<&'a CancellationToken>,
        round: Option<&'a Round<'_>>,
    ) -> Call<'a> {
        let (Job { engine, catalog, request, peer, .. }, Subject { target, arguments, page }) =
            (*self, subject);
        Call {
            engine,
            catalog,
            access: &operation.access,
            request,
            peer,
            target,
            arguments,
            page,
            deadline: clock.deadline,
            cancellation,
            dialogue: round.map(|round| &round.dialogue),
            effect_id: None,
            is_probe: matches!(self.mode, Mode::Probe),
        }
    }

    /// Validates the arguments, and returns their repair if they needed one.
    #[inline]
    fn validate<O>(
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
        let Some(schema) = operation.input.schema()? else { return Ok(None) };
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
pub(super) struct Clock {
    limit: Duration,
    pub deadline: Instant,
}

impl Clock {
    #[inline]
    pub fn start(limit: Duration) -> Self {
        Self { limit, deadline: Instant::now() + limit }
    }

    pub fn timed_out(self) -> ToolError {
        Failure::TimedOut(format!("Stopped at the time limit of {:?}.", self.limit)).into()
    }

    pub fn check(self) -> Result<(), ToolError> {
        if Instant::now() < self.deadline { Ok(()) } else { Err(self.timed_out()) }
    }
}

/// Runs one phase of a handler, and holds what `count` gives while it waits. One that is done at
/// its first poll costs no timer, and is never counted.
#[inline]
pub(super) async fn drive<O: Send + 'static, C>(
    running: Running<O>,
    clock: Clock,
    count: impl FnOnce() -> C,
) -> Result<Step<O>, ToolError> {
    let mut running = AssertUnwindSafe(running).catch_unwind();
    let result = match std::future::poll_fn(|cx| Poll::Ready(running.poll_unpin(cx))).await {
        Poll::Ready(result) => result,
        Poll::Pending => {
            let _counted = count();
            let rest = Box::pin(tokio::time::timeout_at(clock.deadline.into(), running));
            rest.await.map_err(|_| clock.timed_out())?
        }
    };
    result.unwrap_or_else(|_| Err(panicked()))
}

/// A panic fails its own request only.
#[inline]
pub(super) fn contained<T>(work: impl FnOnce() -> Result<T, ToolError>) -> Result<T, ToolError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(panicked()))
}

pub(super) fn panicked() -> ToolError {
    ToolError::internal("it panicked")
}
