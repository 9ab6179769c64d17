//! Applying an item's scope and its policy rules to one request.

use std::borrow::Cow;
use std::sync::Arc;

use iri_string::spec::UriSpec;
use iri_string::template::UriTemplateStr;
use iri_string::template::simple_context::SimpleContext;
use serde_json::Value;
use toolweir_protocol::json::{Document, JsonRef, MAX_DEPTH};
use toolweir_protocol::{ErrorKind, RpcError};

use super::invoke::{Clock, Subject, contained, drive};
use super::{Job, Mode, Peer};
use crate::access::Access;
use crate::audit::Trail;
use crate::define::Operation;
use crate::digest::{digest, to_text};
use crate::load::RETRY_AFTER;
use crate::policy::{Clearance, Compiled, Per, Viewer};
use crate::{Owner, Slot, ToolError};

/// A target as rules see it. `é` and `%C3%A9` reach the same handler, so they are the same here.
pub(crate) fn canonical_target(target: &str) -> Cow<'_, str> {
    percent_encoding::percent_decode_str(target).decode_utf8_lossy()
}

/// Checks what can be checked of an item with no call of it in hand.
pub(super) fn authorize(access: &Access, peer: &Peer<'_>) -> Result<(), RpcError> {
    peer.trail.note(|facts| facts.item = Some(Arc::clone(&access.key)));
    access.check(peer.caller)?;
    Viewer::new(peer.caller).objector(access).map_or(Ok(()), |rule| Err(rule.denial(peer.trail)))
}

impl Job<'_> {
    /// Checks the scope and the limits on calls in flight.
    #[inline]
    pub(super) fn enter(&self, access: &Access) -> Result<(), ToolError> {
        self.peer.trail.note(|facts| facts.item = Some(Arc::clone(&access.key)));
        access.check(self.peer.caller).map_err(ToolError::rpc)?;
        match self.mode {
            Mode::Client => self.engine.check_room(self.peer.caller).map_err(ToolError::rpc),
            // These were counted as a task or a stream, and have no one to try again.
            Mode::Task(_) | Mode::Probe => Ok(()),
        }
    }

    /// Evaluates each `require`, but for those that wait for the handler's objects.
    pub(super) fn require(&self, access: &Access, subject: Subject<'_>) -> Result<(), ToolError> {
        let target = canonical_target(subject.target);
        let scene = access.scene(self.peer.caller, Some(&target), Some(subject.arguments));
        match access.call_rules().find(|rule| !rule.allows(scene)) {
            Some(rule) => Err(ToolError::rpc(rule.denial(self.peer.trail))),
            None => Ok(()),
        }
    }

    /// Runs each rule's own handler.
    pub(super) async fn run_checks<O>(
        &self,
        operation: &Operation<O>,
        subject: Subject<'_>,
    ) -> Result<(), ToolError> {
        let (clock, cancellation) = (Clock::start(operation.timeout), self.token().drop_guard());
        for rule in operation.access.rules.iter() {
            let Some(check) = &rule.check else { continue };
            let running = contained(|| {
                (check.start)(&self.call(
                    operation,
                    subject,
                    clock,
                    Some(cancellation.token()),
                    None,
                ))
            });
            let verdict =
                async { drive(running?, clock, || self.count_call()).await?.done() }.await;
            if !verdict.inspect_err(|_| rule.decided(self.peer.trail))? {
                return Err(ToolError::rpc(rule.denial(self.peer.trail)));
            }
        }
        Ok(())
    }

    /// Counts a call against its rules' concurrency and, if it is `new`, their rates. This is the
    /// last step before the work, so a call that is denied, replayed or still to be confirmed uses none up.
    pub(super) async fn throttle(
        &self,
        access: &Access,
        new: bool,
    ) -> Result<Vec<Slot>, ToolError> {
        let (caller, mut slots) = (self.peer.caller, Vec::new());
        let rules = || access.rules.iter().filter(|_| !matches!(self.mode, Mode::Probe));
        let party = |rule: &Compiled| match rule.per {
            Per::Principal => caller.owner(),
            Per::Tenant => caller.tenant_key().unwrap_or(caller.owner()),
            Per::Server => Owner::EVERYONE,
        };
        let refusal = |rule: &Compiled, limit: String, wait| {
            rule.decided(self.peer.trail);
            let limit = format!("{limit} of the policy rule {:?}", rule.name);
            ToolError::rpc(RpcError::rate_limited(&limit, wait))
        };
        for rule in rules() {
            let Some((most, running)) = &rule.concurrency else { continue };
            let slot = running.admit_party(party(rule), *most);
            slots.push(
                slot.ok_or_else(|| refusal(rule, format!("{most} calls at once"), RETRY_AFTER))?,
            );
        }
        // The narrowest first, so that a caller who is over their own uses up none of the others'.
        let mut rates: Vec<_> =
            rules().filter(|_| new).filter_map(|it| Some((it, it.rate?))).collect();
        rates.sort_by_key(|(rule, _)| rule.per);
        for (rule, rate) in rates {
            let name =
                digest([self.engine.identity().name.as_bytes(), &rule.id, party(rule).as_bytes()]);
            let key = format!("rates/{}", to_text(&name[..24]));
            if let Some(wait) = self.engine.store().throttle(key, rate).await? {
                return Err(refusal(rule, format!("{rate} calls"), wait));
            }
        }
        Ok(slots)
    }

    /// Whether the caller could read `uri`, or `None` if no rule decides that address by address.
    /// With `opens`, it is read unseen where that is the only way to show the rules its object.
    pub(super) async fn probe(&self, uri: &str, opens: bool) -> Option<Result<(), ErrorKind>> {
        let (readable, variables) =
            (!self.catalog.terms.policy.rules.is_empty()).then(|| self.catalog.readable(uri))??;
        let (operation, access) = (&readable.operation, &readable.operation.access);
        let opens = opens && self.catalog.object_rules.hide_any_of(access);
        if !opens && !access.varies_by_call() {
            return None;
        }
        let Some(variables) = indexed(variables.unwrap_or_else(|| serde_json::json!({}))) else {
            return Some(Err(ErrorKind::InvalidParams));
        };
        let (subject, trail) =
            (Subject { target: uri, arguments: variables.root(), page: None }, Trail::default());
        let peer = Peer::silent(self.peer.caller, &trail);
        let unseen = Job { mode: Mode::Probe, peer: &peer, ..*self };
        let is_there = match opens {
            true => unseen.invoke(operation, subject).await.map(|contents| !contents.is_empty()),
            false => unseen.admit(operation, subject).await.map(|_| true),
        };
        Some(
            is_there
                .map_err(|it| it.into_rpc().kind)
                .and_then(|it| it.then_some(()).ok_or(ErrorKind::ResourceNotFound)),
        )
    }

    /// Authorizes a call again for a look at its task, as the caller's rights may have shrunk.
    pub(super) async fn readmit<O>(
        &self,
        operation: &Operation<O>,
        arguments: JsonRef<'_>,
        earlier: Clearance,
    ) -> Result<(), RpcError> {
        let access = &operation.access;
        authorize(access, self.peer)?;
        let subject = Subject { target: &access.key, arguments, page: None };
        self.require(access, subject).map_err(ToolError::into_rpc)?;
        self.run_checks(operation, subject).await.map_err(ToolError::into_rpc)?;
        if self.catalog.object_rules.clearance(access, self.peer.caller).covers(earlier) {
            return Ok(());
        }
        let message = "The policy or the caller's rights have changed since this task began";
        Err(RpcError::new(ErrorKind::Denied, message))
    }

    /// Whether the rules would allow a call with these `arguments`, as far as they turn on the
    /// one called `name`. The others may be missing yet.
    pub(super) async fn may_suggest<O>(
        &self,
        operation: &Operation<O>,
        name: &str,
        arguments: Value,
    ) -> bool {
        let access = &operation.access;
        let target = match self.catalog.templates.get(&access.key) {
            Some(_) => expanded(&access.key, &arguments).unwrap_or_default(),
            None => access.key.to_string(),
        };
        let Some(typed) = indexed(arguments) else { return false };
        let repaired =
            operation.input.schema().ok().flatten().and_then(|it| it.read_as_typed(typed.root()));
        let arguments = repaired.as_ref().unwrap_or(&typed).root();
        let decoded = canonical_target(&target);
        let scene = access.scene(self.peer.caller, Some(&decoded), Some(arguments));
        let turns_on_it = |rule: &&Compiled| {
            rule.require.as_ref().is_some_and(|it| it.reads_argument(name)) || rule.reads("target")
        };
        let subject = Subject { target: &target, arguments, page: None };
        access.call_rules().filter(turns_on_it).all(|rule| rule.allows(scene))
            && self.run_checks(operation, subject).await.is_ok()
    }
}

/// The address that a template gives for these variables.
fn expanded(template: &str, variables: &Value) -> Option<String> {
    let mut context = SimpleContext::new();
    for (name, value) in variables.as_object()? {
        context.insert(name, value.as_str()?);
    }
    Some(UriTemplateStr::new(template).ok()?.expand::<UriSpec, _>(&context).ok()?.to_string())
}

pub(super) fn indexed(value: Value) -> Option<Document> {
    Document::parse(value.to_string().into(), MAX_DEPTH).ok()
}
