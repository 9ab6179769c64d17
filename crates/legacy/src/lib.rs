//! The adapter for clients of 2025-11-25 and older, which open with `initialize`.
//!
//! It translates at the edge and calls the same pipeline as modern requests do, so both eras pass
//! the same guards. Sessions exist here and nowhere else; the core cannot import this crate.

mod asking;
mod calls;
mod handshake;
mod listening;
mod requests;
mod session;
mod sessions;
mod shape;

pub use handshake::{Era, Handshake, before_initialize};
pub use session::Session;
pub use sessions::Sessions;
