//! An HTTP API as guarded tools for a toolweir server, from its OpenAPI description.
//!
//! ```no_run
//! # async fn serve() -> Result<(), toolweir::Error> {
//! use toolweir_api::{Api, Spec};
//!
//! let mut api = Api::new("billing");
//! api.spec = Some(Spec::File("billing.yaml".into()));
//! api.auth.bearer = std::env::var("BILLING_TOKEN").ok();
//! let billing = api.load(&toolweir::Limits::default()).await?;
//! toolweir::Server::builder("desk", "1.0.0").items(billing.items()).build()?.serve_stdio().await
//! # }
//! ```

mod binding;
mod call;
mod description;
mod directory;
mod json;
mod load;
mod names;
mod operation;
mod probe;
mod prose;
mod reply;
mod request;
mod routes;
mod schema;
mod search;
mod selection;
mod service;
mod settings;
mod template;
mod upstream;

pub use binding::Binding;
pub use service::{Census, Service, Skipped};
pub use settings::{Api, Auth, Basic, Endpoint, Mode, OAuth, Spec};
