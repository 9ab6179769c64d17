//! JSON that is parsed once and written once.
//!
//! A [`Document`] indexes a message's bytes. The envelope, schema validation and the handler's
//! typed arguments all read that one index, so they cannot disagree about a repeated key: each
//! sees its last value.

mod deserialize;
mod document;
mod unkept;
mod write;

pub use document::{Document, JsonRef, MAX_DEPTH, ParseError};
pub use jsonschema_value::types::JsonType;
pub use write::{Object, to_line, write_str};
pub(crate) use write::{PIECE, to_line_except};
