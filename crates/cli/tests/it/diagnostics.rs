//! What `check` says of a wrong config or a failing backend.

pub mod backends;
mod mistakes;
mod secrets;
