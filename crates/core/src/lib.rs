//! The catalog, the handler API and the one pipeline that every request goes through.
//!
//! Servers are built with the `toolweir` crate. This one also holds what transports and the legacy
//! adapter plug into: [`Engine`], [`Exchange`] and [`Peer`].

mod access;
pub mod audit;
mod builder;
mod caller;
mod catalog;
mod changes;
pub mod cursor;
mod define;
mod digest;
mod engine;
mod error;
mod exchange;
pub mod handler;
mod lease;
mod ledger;
mod limiter;
mod limits;
mod load;
mod pipeline;
mod policy;
pub mod private;
mod rate;
mod reload;
mod schema;
mod seal;
pub mod store;
mod tasks;

pub use builder::Builder;
pub use caller::{Caller, Owner, Scopes};
pub use catalog::Edit;
pub use changes::{Changes, Following, Subscription};
pub use define::{Item, Prompt, Resource, ResourceTemplate, Skill, TaskMode, Tool};
pub use engine::Engine;
pub use error::{Error, ToolError};
pub use exchange::{Event, Exchange, Outbox, Reply};
pub use limits::Limits;
pub use load::Slot;
pub use pipeline::{Origin, Peer, explain};
pub use policy::{Per, Rule};
pub use rate::Rate;
pub use reload::Reload;
pub use seal::{Sealer, SealingKey, Unsealed, random_bytes};
