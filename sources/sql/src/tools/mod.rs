//! The tools.

pub(crate) mod declared;
pub(crate) mod query;
pub(crate) mod schema;
