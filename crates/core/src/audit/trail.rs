//! Gathering one request's record while it is served.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use toolweir_protocol::{ErrorKind, Method, Request, RequestId, Revision, TraceParent, excerpt};

use super::line::{Stamps, line};
use super::{Effect, Record, Span, Transport};
use crate::digest::Stamp;
use crate::{Caller, Engine};

/// One request's record in the making. It is written when the last clone is dropped, so it cannot
/// be skipped, and it waits for a commit that outlives its request. Unless the server has an audit
/// log or an observer, it is empty and costs nothing.
#[derive(Clone, Default)]
pub struct Trail(Option<Arc<Entry>>);

struct Entry {
    engine: Engine,
    time: SystemTime,
    started: Instant,
    transport: Transport,
    caller: Option<Caller>,
    facts: Mutex<Facts>,
}

#[derive(Clone, Default)]
pub(crate) struct Facts {
    revision: Option<Revision>,
    request: Option<(RequestId, Method)>,
    span: Option<Span>,
    /// Whether the client was answered.
    ended: bool,
    /// Whether the line that comes before an effect has been written.
    announced: bool,
    pub target: Option<Box<str>>,
    /// The revisions of the catalog that served it, and of that catalog's rules.
    pub catalog: Option<(Stamp, Option<Stamp>)>,
    pub item: Option<Arc<str>>,
    task: Option<Arc<str>>,
    pub rule: Option<Arc<str>>,
    pub input_step: u32,
    pub idempotency: Option<Stamp>,
    pub error_class: Option<&'static str>,
    pub effect: Effect,
}

impl Trail {
    /// Starts the record of a request, with as much as is known of it.
    #[inline]
    pub fn begin(
        engine: &Engine,
        transport: Transport,
        caller: Option<&Caller>,
        revision: Option<Revision>,
        request: Option<&Request>,
    ) -> Self {
        if !engine.is_watched() {
            return Self(None);
        }
        let trail = Self::of(
            engine,
            transport,
            caller,
            Facts {
                revision,
                request: request.map(|it| (it.id.clone(), it.method.clone())),
                target: request.and_then(Request::named).map(shown),
                ..Facts::default()
            },
        );
        let parent = request.and_then(|it| it.meta.trace_parent);
        if parent.is_some() || engine.observers().iter().any(|it| it.starts_traces()) {
            trail.note(|facts| facts.span = Some(span(parent)));
        }
        trail
    }

    fn of(engine: &Engine, transport: Transport, caller: Option<&Caller>, facts: Facts) -> Self {
        Self(Some(Arc::new(Entry {
            engine: engine.clone(),
            time: SystemTime::now(),
            started: Instant::now(),
            transport,
            caller: caller.cloned(),
            facts: Mutex::new(facts),
        })))
    }

    /// Starts the record of the work that this request leaves to a task.
    pub(crate) fn for_task(&self, id: &str) -> Self {
        let Some(entry) = &self.0 else { return Self(None) };
        let mut facts = Facts { task: Some(id.into()), ..entry.facts.lock().clone() };
        if let Some(span) = &mut facts.span {
            (span.creator, span.span_id) = (Some(span.span_id), fastrand::u64(1..));
        }
        Self::of(&entry.engine, entry.transport, entry.caller.as_ref(), facts)
    }

    /// Says that the client was answered, with this error or none.
    #[inline]
    pub fn end(&self, error: Option<ErrorKind>) {
        self.note(|facts| {
            facts.ended = true;
            facts.error_class = error.map(ErrorKind::class).or(facts.error_class);
        });
    }

    #[inline]
    pub(crate) fn note(&self, change: impl FnOnce(&mut Facts)) {
        if let Some(entry) = &self.0 {
            change(&mut entry.facts.lock());
        }
    }

    /// Writes the line that must come before an effect, unless that has been done.
    pub(crate) async fn announce_effect(&self) -> Result<(), String> {
        let Some((entry, log)) = self.0.as_ref().and_then(|it| Some((it, it.engine.audit()?)))
        else {
            return Ok(());
        };
        {
            let mut facts = entry.facts.lock();
            facts.effect = Effect::Started;
            if std::mem::replace(&mut facts.announced, true) {
                return Ok(());
            }
            entry.write(&Record { cancelled: false, ..entry.record(&facts) }, &facts);
        }
        log.flush().await
    }
}

fn span(parent: Option<TraceParent>) -> Span {
    Span {
        trace_id: parent.map_or_else(|| fastrand::u128(1..), |it| it.trace_id),
        span_id: fastrand::u64(1..),
        parent: parent.map(|it| (it.span_id, it.sampled)),
        creator: None,
    }
}

/// A target without the parts of an address that carry passwords and free text.
pub(crate) fn shown(target: &str) -> Box<str> {
    let target = target.split(['?', '#']).next().unwrap_or_default();
    let user = target.split_once("://").and_then(|(scheme, rest)| {
        Some((scheme, &rest[rest.split('/').next()?.rfind('@')? + 1..]))
    });
    match user {
        Some((scheme, rest)) => excerpt(&format!("{scheme}://{rest}")).into(),
        None => excerpt(target).into(),
    }
}

impl Entry {
    fn record<'a>(&'a self, facts: &'a Facts) -> Record<'a> {
        Record {
            time: self.time,
            latency: self.started.elapsed(),
            transport: self.transport,
            revision: facts.revision,
            caller: self.caller.as_ref(),
            request_id: facts.request.as_ref().map(|(id, _)| id),
            method: facts.request.as_ref().map(|(_, method)| method),
            target: facts.target.as_deref().or(facts.item.as_deref()),
            item: facts.item.as_deref(),
            task: facts.task.as_deref(),
            span: facts.span,
            rule: facts.rule.as_deref(),
            input_step: facts.input_step,
            idempotency: facts.idempotency.as_ref().map(Stamp::as_str),
            error_class: facts.error_class,
            cancelled: !facts.ended,
            effect: facts.effect,
        }
    }

    fn write(&self, record: &Record<'_>, facts: &Facts) {
        let Some(log) = self.engine.audit() else { return };
        let (catalog, policy) = facts.catalog.unwrap_or_else(|| self.engine.catalog().stamps());
        log.push(&line(record, &Stamps { build: self.engine.build(), policy, catalog }));
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let mut facts = std::mem::take(self.facts.get_mut());
        if facts.effect == Effect::Started {
            facts.effect = Effect::Unknown;
        }
        let record = self.record(&facts);
        self.write(&record, &facts);
        self.engine.observers().iter().for_each(|observer| observer.observe(&record));
    }
}
