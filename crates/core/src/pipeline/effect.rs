//! An effect, from its admission to its commit: replay a known key, open state, prepare, confirm,
//! and then hand over to [`Committer`], which spends the state and claims the key at once.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use toolweir_protocol::json::{Document, JsonRef, JsonType, MAX_DEPTH, Object};
use toolweir_protocol::{ToolResult, keys};

use super::committer::{Committer, OUTCOME_UNKNOWN};
use super::invoke::{Clock, Subject, contained, drive, panicked};
use super::rounds::{Round, digest_of};
use super::{Job, Mode};
use crate::ToolError;
use crate::audit::Effect;
use crate::define::{KEY_ARGUMENT, KeyArgument, Operation, ToolEntry};
use crate::handler::{Call, Plan, Step, Work};
use crate::ledger::{Earlier, Ledger};

const LONGEST_KEY: usize = 255;

/// A call's idempotency key, and its arguments without that if they had it.
pub(super) type Keyed<'a> = (Option<Cow<'a, str>>, Option<Document>);

impl Job<'_> {
    /// Takes an effect's idempotency key from the arguments, from `_meta` or as it was `given`.
    pub(super) fn take_key<'a>(
        &'a self,
        tool: &ToolEntry,
        arguments: JsonRef<'a>,
        given: Option<&'a str>,
    ) -> Result<Keyed<'a>, ToolError> {
        let access = &tool.operation.access;
        if !access.is_effect() {
            return Ok((None, None));
        }
        // Whoever may not call it at all learns nothing of its arguments.
        self.find_key(tool, arguments, given).or_else(|error| self.enter(access).and(Err(error)))
    }

    pub(super) fn find_key<'a>(
        &'a self,
        tool: &ToolEntry,
        arguments: JsonRef<'a>,
        given: Option<&'a str>,
    ) -> Result<Keyed<'a>, ToolError> {
        let in_meta = self.request.param("_meta").and_then(|meta| meta.get(keys::IDEMPOTENCY_KEY));
        let is_key = |(name, _): &(Cow<'_, str>, _)| {
            tool.key_argument != KeyArgument::No && name == KEY_ARGUMENT
        };
        let argument = arguments.members().find(is_key).map(|(_, value)| value);
        let key = match (read_key(in_meta)?.or(given.map(Cow::from)), read_key(argument)?) {
            (Some(one), Some(other)) if one != other => {
                return Err(invalid_key(&match in_meta {
                    Some(_) => format!("differs from _meta[\"{}\"]", keys::IDEMPOTENCY_KEY),
                    None => "is given twice, with two values".into(),
                }));
            }
            (one, other) => one.or(other),
        };
        if argument.is_none() || tool.key_argument == KeyArgument::Own {
            return Ok((key, None));
        }
        let mut json = Vec::with_capacity(arguments.raw().len());
        let mut rest = Object::open(&mut json);
        for (name, value) in arguments.members().filter(|member| !is_key(member)) {
            rest.escaped_key(&name).extend_from_slice(value.raw());
        }
        rest.close();
        Ok((key, Some(Document::parse(json.into(), MAX_DEPTH)?)))
    }

    /// With `detach`, it gives `None` in place of the commit, which is left to a task.
    pub(super) async fn effect(
        &self,
        operation: &Operation<ToolResult>,
        subject: Subject<'_>,
        key: Option<&str>,
        detach: bool,
    ) -> Result<Option<ToolResult>, ToolError> {
        let (engine, access, trail) = (self.engine, &*operation.access, self.peer.trail);
        let (clock, limits) = (Clock::start(operation.timeout), engine.limits());
        let mut slots = Vec::from_iter(self.count_call());
        let cancellation = self.token().drop_guard();

        let clearance = self.catalog.object_rules.clearance(access, self.peer.caller);
        let mut ledger = Ledger::new(engine, operation.timeout, clearance);
        let name = |kind, part: &str| self.name(kind, access, subject.target, part.as_bytes());
        if let Some(key) = key {
            ledger.add(&name("idempotency key", key), digest_of(subject));
        }
        // The key comes first, so that a retry gets its result even once its state has expired.
        let patience = if detach { Instant::now() } else { clock.deadline };
        let (mut conflicts, is_hopeful) = (0, !detach && self.may_presume_new_key(operation));
        loop {
            trail.note(|facts| facts.idempotency = ledger.stamp);
            let looks = conflicts > 0 || !is_hopeful;
            if looks {
                match ledger.earlier(patience).await.map_err(|it| nothing_done(it.into()))? {
                    Some(Earlier::Running) if detach => return Ok(None),
                    Some(earlier) => return self.replay(earlier).map(Some),
                    None => clock.check().map_err(nothing_done)?,
                }
            }
            let round = self.open_round(operation, subject).await?;
            let series = round.series.as_deref();
            if series.is_some_and(|it| ledger.add(&name("confirmation", it), round.arguments())) {
                continue;
            }
            let call =
                self.call(operation, subject, clock, Some(cancellation.token()), Some(&round));
            let call = Call { effect_id: ledger.identity(), ..call };
            let plan = self.prepare(operation, subject, &call, clock, &round).await;
            let plan = match self.close_round(&round, plan).await {
                Ok(_) if detach => return Ok(None),
                Ok(plan) => plan,
                // A twin may have committed meanwhile, and taken away what this one looked for.
                Err(error) if ledger.is_in_use() && (error.class().is_some() || !looks) => {
                    let earlier = ledger.earlier(clock.deadline).await.ok().flatten();
                    return earlier.map_or(Err(error), |earlier| self.replay(earlier).map(Some));
                }
                Err(error) => return Err(error),
            };
            operation.only_wrote.store(plan.only_writes_to(ledger.store()), Relaxed);
            if conflicts == 0 {
                slots.append(&mut self.throttle(access, true).await?);
            }

            let commits = engine.load().commits.enter(None);
            let commits = match self.mode {
                Mode::Task(task) => task.begin_commit(commits),
                _ => Arc::new(commits),
            };
            let committer = Committer {
                ledger: ledger.clone(),
                trail: trail.clone(),
                clock,
                limit: limits.result,
            };
            let ended;
            (ended, slots) = detached(async move {
                let ended = committer.run(plan).await;
                drop(commits);
                (ended, slots)
            })
            .await?;
            // Otherwise a twin has the key, or what was prepared is out of date.
            if let Some(result) = ended? {
                cancellation.disarm();
                return Ok(Some(result));
            }
            let longest = Duration::from_micros(250 << conflicts.min(8));
            tokio::time::sleep(longest.mul_f32(fastrand::f32())).await;
            conflicts += 1;
        }
    }

    /// A write to the store is conditional on its key, so looking for the key first only spares a
    /// retry its preparation. While commits are queueing, that is not worth a round trip for all.
    fn may_presume_new_key(&self, operation: &Operation<ToolResult>) -> bool {
        operation.only_wrote.load(Relaxed)
            && self.engine.load().commits.total() > 0
            && self.peer.state.is_none()
            // A retry must not count against these.
            && !operation.access.rules.iter().any(|it| it.rate.is_some() || it.concurrency.is_some())
    }

    async fn prepare(
        &self,
        operation: &Operation<ToolResult>,
        subject: Subject<'_>,
        call: &Call<'_>,
        clock: Clock,
        round: &Round<'_>,
    ) -> Result<Plan<ToolResult>, ToolError> {
        let handler = &operation.handler;
        let plan = if handler.needs.prepares {
            match drive(contained(|| (handler.start)(call))?, clock, || ()).await? {
                Step::Commit(plan) => *plan,
                Step::Done(result) => {
                    Plan { writes: None, work: Work::Done(result), question: None }
                }
            }
        } else {
            // An effect with no separate preparation is all commit. Its extractors may open a
            // stream, so it is confirmed first.
            self.confirm(operation, subject, round, None)?;
            let work = Work::Outside(contained(|| (handler.defer)(call))?);
            return Ok(Plan { writes: None, work, question: None });
        };
        self.confirm(operation, subject, round, plan.question.as_deref())?;
        Ok(plan)
    }

    fn replay(&self, earlier: Earlier) -> Result<ToolResult, ToolError> {
        let (effect, result) = match earlier {
            Earlier::Done(result) => (Effect::Replayed, Ok(result)),
            Earlier::Withheld => (
                Effect::Replayed,
                Err(ToolError::new(
                    "This call has already run, and was not run again. Its result is withheld, because \
                 the policy or the caller's rights have changed since.",
                )),
            ),
            Earlier::Abandoned => (
                Effect::Unknown,
                Err(ToolError::unavailable(format!(
                    "The server that took the first such call stopped before it had finished. {OUTCOME_UNKNOWN}"
                ))),
            ),
            Earlier::Running => (
                Effect::None,
                Err(ToolError::unavailable(
                    "The first call with this idempotency key is still running. Send it again later for its result.",
                )),
            ),
            Earlier::OtherArguments => (
                Effect::None,
                Err(ToolError::new(
                    "This idempotency key was already used with other arguments, so nothing was done. \
                 Use a new key for a new call.",
                )),
            ),
        };
        self.peer.trail.note(|facts| facts.effect = effect);
        result
    }
}

/// Runs `work` to its end, even if this future is dropped. Work that need not wait costs no task.
async fn detached<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, ToolError> {
    let mut work = Box::pin(work);
    match futures_util::future::poll_immediate(&mut work).await {
        Some(output) => Ok(output),
        None => tokio::spawn(work).await.map_err(|_| panicked()),
    }
}

fn nothing_done(error: ToolError) -> ToolError {
    error.adding("Nothing was done.")
}

fn invalid_key(problem: &str) -> ToolError {
    ToolError::invalid_arguments(format!("- {KEY_ARGUMENT}: {problem}"))
}

/// Models fill an optional string with `""` or `null` as readily as they leave it out.
fn read_key(value: Option<JsonRef<'_>>) -> Result<Option<Cow<'_, str>>, ToolError> {
    let Some(value) = value.filter(|it| !it.is_null()) else { return Ok(None) };
    let number =
        || (value.kind() == JsonType::Number).then(|| String::from_utf8_lossy(value.raw()));
    match value.as_str().or_else(number) {
        Some(key) if key.len() <= LONGEST_KEY => Ok((!key.trim().is_empty()).then_some(key)),
        _ => Err(invalid_key(&format!("must be a string of at most {LONGEST_KEY} bytes"))),
    }
}
