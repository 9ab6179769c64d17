//! An effect's commit: claim it, run it, and record how it ended. This outlives its request.

use toolweir_protocol::{Content, ToolResult};

use super::EFFECT_HAPPENED;
use super::invoke::{Clock, drive};
use crate::ToolError;
use crate::audit::{Effect, Trail};
use crate::error::Failure;
use crate::handler::{Plan, Running, Work, Writes};
use crate::lease::Lease;
use crate::ledger::Ledger;
use crate::store::{Batch, StoreError, Verdict};

const MAY_HAVE_HAPPENED: &str = "The effect may have happened; check before trying again.";
pub(super) const OUTCOME_UNKNOWN: &str =
    "The outcome is unknown. The effect may have happened; check before trying again.";

pub(super) struct Committer {
    pub ledger: Ledger,
    pub trail: Trail,
    pub clock: Clock,
    /// The limit on results. No more than that is worth storing.
    pub limit: usize,
}

/// `None` if nothing was done, because the key was taken or a condition of the writes failed.
type Ended = Result<Option<ToolResult>, ToolError>;

impl Committer {
    pub async fn run(self, plan: Plan<ToolResult>) -> Ended {
        let ended = self.carry_out(plan).await;
        if matches!(ended, Ok(None)) { self.noted(Effect::None, ended) } else { ended }
    }

    async fn carry_out(&self, plan: Plan<ToolResult>) -> Ended {
        let Plan { writes: mut elsewhere, work, .. } = plan;
        let own = elsewhere.take_if(|it| it.is_to(self.ledger.store())).map(Batch::from);
        if own.is_some() {
            self.announce().await?;
        }
        match (own, work) {
            (Some(writes), Work::Done(result)) => {
                let verdict = self.ledger.commit(writes, &self.storable(&result)).await;
                let is_applied = verdict.map_err(|it| self.lost_write(it))? == Verdict::Applied;
                Ok(is_applied.then(|| self.noted(Effect::Committed, result)))
            }
            (own, work) => self.claim_and_work(own, elsewhere, work).await,
        }
    }

    async fn claim_and_work(
        &self,
        own: Option<Batch>,
        elsewhere: Option<Writes>,
        work: Work<ToolResult, Running<ToolResult>>,
    ) -> Ended {
        let (ledger, has_written) = (&self.ledger, own.is_some());
        if !ledger.is_in_use() {
            if own.is_none() {
                self.require_store().await?;
            }
            let own = own.map(|batch| Writes::new(ledger.shared_store(), batch));
            return self.work(own.or(elsewhere), work, false).await;
        }
        let lease = Lease::new();
        let ended = match ledger.claim(own.unwrap_or_default(), &lease).await {
            Ok(Verdict::Applied) => {
                lease.hold(ledger.store(), self.work(elsewhere, work, has_written)).await
            }
            Ok(Verdict::Conflict) => return Ok(None),
            Err(error) if has_written => return Err(self.lost_write(error)),
            // The claim may have been stored all the same, so it is withdrawn.
            Err(error) => Err(ToolError::from(error).adding("Nothing was done.").without_effect()),
        };
        let result = match &ended {
            Ok(result) => result.as_ref().map(|result| self.storable(result).into_owned()),
            Err(error) => {
                (!error.is_without_effect()).then(|| ToolResult::error(error.to_string()))
            }
        };
        self.ledger.clone().settle(lease, result.as_ref()).await;
        ended
    }

    /// An error from this is without effect only if nothing at all was written or done.
    async fn work(
        &self,
        writes: Option<Writes>,
        work: Work<ToolResult, Running<ToolResult>>,
        mut has_written: bool,
    ) -> Ended {
        if !has_written {
            self.announce().await?;
            let too_late = |it: ToolError| {
                self.noted(Effect::None, it.adding("Nothing was done.").without_effect())
            };
            self.clock.check().map_err(too_late)?;
        }
        if let Some(Writes { store, batch }) = writes {
            if store.commit(batch).await.map_err(|it| self.lost_write(it))? == Verdict::Conflict {
                return Ok(None);
            }
            has_written = true;
        }
        let ended = match work {
            Work::Done(result) => Ok(result),
            Work::Outside(running) => {
                drive(running, self.clock, || ()).await.and_then(|it| it.done())
            }
        };
        // A refusal speaks for itself, unless it is to be replayed to someone who would try again.
        let is_kept = self.ledger.is_in_use();
        match ended {
            Ok(result) if !result.is_error => Ok(Some(self.noted(Effect::Committed, result))),
            Ok(mut result) => {
                result.content.extend(is_kept.then(|| Content::text(MAY_HAVE_HAPPENED)));
                Ok(Some(self.noted(Effect::Failed, result)))
            }
            Err(error) => Err(match *error.0 {
                _ if error.is_without_effect() && !has_written => self.noted(Effect::Failed, error),
                _ if error.is_outcome_unknown() => {
                    self.noted(Effect::Unknown, error.adding(OUTCOME_UNKNOWN))
                }
                Failure::Fault(_) => self.noted(Effect::Failed, error.adding(MAY_HAVE_HAPPENED)),
                _ if is_kept || has_written => {
                    self.noted(Effect::Failed, error.adding(MAY_HAVE_HAPPENED))
                }
                _ => self.noted(Effect::Failed, error),
            }),
        }
    }

    /// Effects stop together while the store is down. Otherwise a caller whose keyed call is
    /// refused could get through by dropping the key, and so act twice.
    async fn require_store(&self) -> Result<(), ToolError> {
        let probed = self.ledger.store().get("ready".into()).await;
        probed
            .map(drop)
            .map_err(|it| ToolError::from(it).adding("Nothing was done.").without_effect())
    }

    async fn announce(&self) -> Result<(), ToolError> {
        // The log has reported the cause itself.
        let message =
            "The audit log cannot be written, so nothing was done; the server's log has the cause.";
        let refusal =
            |_| self.noted(Effect::None, ToolError::unavailable(message).without_effect());
        self.trail.announce_effect().await.map_err(refusal)
    }

    /// A write that failed may still have been made.
    fn lost_write(&self, error: StoreError) -> ToolError {
        let advice = match self.ledger.is_in_use() {
            true => "Send the same call again to learn what happened; it will not act twice.",
            false => MAY_HAVE_HAPPENED,
        };
        self.noted(Effect::Unknown, ToolError::from(error).adding(advice))
    }

    fn noted<T>(&self, effect: Effect, value: T) -> T {
        self.trail.note(|facts| facts.effect = effect);
        value
    }

    fn storable<'r>(&self, result: &'r ToolResult) -> std::borrow::Cow<'r, ToolResult> {
        if result.min_size() <= self.limit {
            return std::borrow::Cow::Borrowed(result);
        }
        let message =
            format!("The result was over the result limit of {}. {EFFECT_HAPPENED}", self.limit);
        std::borrow::Cow::Owned(ToolResult::error(message))
    }
}
