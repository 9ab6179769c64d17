//! One span for each request, sent to an OpenTelemetry collector.
//!
//! Spans go straight to the SDK's batch processor. A tracer would choose ids of its own, and these
//! must be the record's.

mod exporter;
mod settings;
mod span;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use opentelemetry::InstrumentationScope;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SpanProcessor};
use reqwest::Url;
use tokio::sync::oneshot;
use toolweir_core::Error;
use toolweir_core::audit::{Observer, Record};

use exporter::Exporter;
use settings::Sampling;

/// How long a collector can hold up an exit.
const FLUSH_DEADLINE: Duration = Duration::from_secs(2);

/// An exporter of spans, by OTLP over HTTP. Give one clone to `Builder::observe`, and
/// [`flush`](Self::flush) another before the process exits.
///
/// A thread of its own sends spans in batches. When its queue is full, new spans are dropped.
#[derive(Clone)]
pub struct Traces(Arc<Pipeline>);

struct Pipeline {
    sampling: Sampling,
    scope: InstrumentationScope,
    batches: BatchSpanProcessor,
    /// Spans that the collector has not taken: queued, dropped or refused.
    undelivered: Arc<AtomicUsize>,
}

impl Traces {
    /// The exporter that the `OTEL_*` variables describe, for the server with this name and
    /// version. It is `None` if they give no endpoint, or turn traces off.
    pub fn from_env(name: &str, version: &str) -> Result<Option<Self>, Error> {
        settings::endpoint()?.map(|url| Self::start(&url, name, version)).transpose()
    }

    /// Whether [`from_env`](Self::from_env) would try to start one.
    pub fn is_in_env() -> bool {
        matches!(settings::endpoint(), Ok(Some(_)))
    }

    /// An exporter to the collector at `endpoint`, such as `http://localhost:4318`. Headers, the
    /// timeout, the resource and the sampler still follow the `OTEL_*` variables.
    pub fn to_endpoint(endpoint: &str, name: &str, version: &str) -> Result<Self, Error> {
        Self::start(&settings::traces_url("the OTLP endpoint", endpoint)?, name, version)
    }

    fn start(url: &Url, name: &str, version: &str) -> Result<Self, Error> {
        let (sampling, undelivered) = (Sampling::from_env()?, Arc::default());
        let exporter = Exporter::new(url, settings::timeout()?, Arc::clone(&undelivered))?;
        let mut batches = BatchSpanProcessor::builder(exporter).build();
        batches.set_resource(&settings::resource(name, version));
        let scope = InstrumentationScope::builder("toolweir");
        let scope = scope.with_version(env!("CARGO_PKG_VERSION")).build();
        Ok(Self(Arc::new(Pipeline { sampling, scope, batches, undelivered })))
    }

    /// Sends the spans that are waiting, and gives up after two seconds. If any span has failed to
    /// reach the collector so far, it logs how many.
    pub async fn flush(&self) {
        let (pipeline, (done, flushed)) = (Arc::clone(&self.0), oneshot::channel());
        // Not `spawn_blocking`: a runtime that shuts down waits for those threads.
        let _ =
            std::thread::Builder::new().spawn(move || done.send(pipeline.batches.force_flush()));
        let _ = tokio::time::timeout(FLUSH_DEADLINE, flushed).await;
        match self.0.undelivered.load(Relaxed) {
            0 => {}
            spans => tracing::warn!(spans, "some spans have not reached the OTLP collector"),
        }
    }
}

impl Observer for Traces {
    fn observe(&self, record: &Record<'_>) {
        let Pipeline { sampling, scope, batches, undelivered } = &*self.0;
        if let Some(ids) = record.span.filter(|ids| sampling.keeps(ids)) {
            undelivered.fetch_add(1, Relaxed);
            batches.on_end(span::of(record, ids, scope));
        }
    }

    fn starts_traces(&self) -> bool {
        true
    }
}

// The exporter's own `Debug` form would show its headers.
impl fmt::Debug for Traces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Traces").finish_non_exhaustive()
    }
}
