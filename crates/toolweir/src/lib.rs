//! A [Model Context Protocol](https://modelcontextprotocol.io) server: stateless, guarded by
//! default, and fast.
//!
//! Write tools, resources and prompts as async functions, put them in a [`Server`], and serve it
//! over stdio or HTTP. Arguments, output, scopes, limits and deadlines are checked on the only
//! road to a handler, for clients of 2026-07-28 and of earlier revisions alike.
//!
//! ```no_run
#![doc = include_str!("../examples/shop.rs")]
//! ```
//!
//! | feature | adds |
//! |---|---|
//! | `http` (default) | Streamable HTTP, as a ready server and as a `tower` service |
//! | `oauth` | bearer authentication over HTTP: OAuth access tokens and static keys |
//! | `outbound` | an HTTP client for backends, which follows no redirect |
//! | `tls` | TLS for the ready HTTP server |
//! | `sqlite` | a durable store in an embedded SQLite file |
//! | `metrics` | Prometheus metrics |
//! | `otlp` | OpenTelemetry traces, over OTLP |
//! | `postgres` | a durable store in PostgreSQL, which replicas share |

mod client;
mod server;
mod signal;

pub use client::{Client, ClientError, Listener};
pub use server::Server;
pub use signal::shutdown_signal;
pub use toolweir_core::audit::AuditLog;
pub use toolweir_core::handler::{
    Args, Ask, Cancellation, Closing, Commit, Guard, Handle, HandleKind, Handles, Held, Json, Log,
    Page, Partial, Progress, ResourcePage, State, Unlisted, Uri, Writes,
};
pub use toolweir_core::{
    Builder, Caller, Changes, Edit, Error, Following, Item, Limits, Owner, Per, Prompt, Rate,
    Reload, Resource, ResourceTemplate, Rule, Scopes, SealingKey, Skill, TaskMode, Tool, ToolError,
    cursor, explain,
};
/// The protocol's wire types, for what this crate does not re-export by name.
pub use toolweir_protocol as protocol;
pub use toolweir_protocol::input::{Answer, Root, Sampled, Sampling};
pub use toolweir_protocol::notification::Filter;
pub use toolweir_protocol::skill::SkillInfo;
pub use toolweir_protocol::{
    Annotations, CacheHint, ClientCapabilities, Completion, Content, Icon, ListKind, LogLevel,
    PromptInfo, PromptMessage, PromptResult, ResourceContents, ResourceInfo, Role, TemplateInfo,
    ToolInfo, ToolResult,
};
#[cfg(feature = "http")]
pub use toolweir_transport::http::{Callers, CallersReload, HttpOptions, HttpService, ReplyBody};

#[cfg(feature = "outbound")]
pub use toolweir_transport::http::outbound;

#[cfg(feature = "tls")]
pub use toolweir_transport::http::Tls;

/// The settings for [`Callers::bearer`].
#[cfg(feature = "oauth")]
pub mod auth {
    pub use toolweir_transport::http::bearer::{Bearer, Introspection, Issuer, Key, Secret};
}

/// The traits behind handlers, for writing extractors and return types of your own.
pub mod handler {
    pub use toolweir_core::handler::{
        Call, FromCall, Handler, IntoOutput, Needs, Plan, Running, Step,
    };
}

/// The record of each request, for observers of your own.
pub mod audit {
    pub use toolweir_core::audit::{Effect, Observer, Record, Span, Transport};
}

/// Where everything that outlives a request is kept.
pub mod store {
    pub use toolweir_core::store::*;
    #[cfg(feature = "sqlite")]
    pub use toolweir_store::SqliteStore;
    #[cfg(feature = "postgres")]
    pub use toolweir_store::{PostgresConfigError, PostgresStore};
}

/// Observers that export metrics and traces.
#[cfg(any(feature = "metrics", feature = "otlp"))]
pub mod telemetry {
    #[cfg(feature = "metrics")]
    pub use toolweir_telemetry::Metrics;
    #[cfg(feature = "otlp")]
    pub use toolweir_telemetry::Traces;
}

#[cfg(all(doctest, feature = "metrics", feature = "otlp"))]
#[doc = include_str!("../docs/telemetry.md")]
struct TelemetryExamples;

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct ManualExamples;

#[cfg(doctest)]
#[doc = include_str!("../docs/auth.md")]
struct AuthExamples;

#[cfg(doctest)]
#[doc = include_str!("../docs/policy.md")]
struct PolicyExamples;

#[cfg(doctest)]
#[doc = include_str!("../docs/effects.md")]
struct EffectExamples;
