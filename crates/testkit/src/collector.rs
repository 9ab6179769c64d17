//! A receiver of OTLP traces over HTTP, on loopback.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::Message;

use crate::{Answer, Mock, Received};

/// A collector that keeps whatever it is sent. Dropping it stops it.
pub struct Collector(Mock);

/// An exported span. Its ids are in hexadecimal, as in a `traceparent`.
#[derive(Debug, Clone)]
pub struct Span {
    /// Its name.
    pub name: String,
    /// Its trace.
    pub trace_id: String,
    /// Its own id.
    pub span_id: String,
    /// Its parent's id, or nothing for a root.
    pub parent_id: String,
    /// Whether it is of the server kind.
    pub is_server: bool,
    /// Whether its status is an error.
    pub is_error: bool,
    /// When it started, in nanoseconds since 1970.
    pub start: u64,
    /// When it ended, likewise.
    pub end: u64,
    /// Its attributes.
    pub attributes: BTreeMap<String, String>,
    /// Its resource's attributes.
    pub resource: BTreeMap<String, String>,
}

impl Collector {
    /// One that accepts everything.
    pub fn start() -> Self {
        Self::answering("200 OK")
    }

    /// One that answers with this status, and any header lines after it.
    pub fn answering(status: &str) -> Self {
        let answer = Answer::new(status, "");
        Self(Mock::start(move |_| answer.clone()))
    }

    /// One that reads each request, and never answers.
    pub fn silent() -> Self {
        Self(Mock::start(|_| Answer::silence()))
    }

    /// Its address, as `OTEL_EXPORTER_OTLP_ENDPOINT` takes it.
    pub fn url(&self) -> String {
        self.0.url.clone()
    }

    /// Each request so far.
    pub fn exports(&self) -> Vec<Received> {
        self.0.received()
    }

    /// Each span so far, in the order of arrival.
    pub fn spans(&self) -> Vec<Span> {
        self.exports().iter().flat_map(Received::spans).collect()
    }
}

impl Received {
    /// Its spans.
    pub fn spans(&self) -> Vec<Span> {
        let request = ExportTraceServiceRequest::decode(&*self.body).unwrap();
        request.resource_spans.into_iter().flat_map(spans_of).collect()
    }
}

fn spans_of(group: ResourceSpans) -> impl Iterator<Item = Span> {
    let resource = texts(group.resource.unwrap_or_default().attributes);
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    group.scope_spans.into_iter().flat_map(|scope| scope.spans).map(move |span| Span {
        trace_id: hex(&span.trace_id),
        span_id: hex(&span.span_id),
        parent_id: hex(&span.parent_span_id),
        is_server: span.kind() == SpanKind::Server,
        is_error: span.status.is_some_and(|status| status.code() == StatusCode::Error),
        start: span.start_time_unix_nano,
        end: span.end_time_unix_nano,
        name: span.name,
        attributes: texts(span.attributes),
        resource: resource.clone(),
    })
}

fn texts(attributes: Vec<KeyValue>) -> BTreeMap<String, String> {
    let text = |attribute: KeyValue| match attribute.value.and_then(|it| it.value) {
        Some(Value::StringValue(text)) => (attribute.key, text),
        other => (attribute.key, format!("{other:?}")),
    };
    attributes.into_iter().map(text).collect()
}
