//! The protocol crate's parsers and writers.

mod json;
mod uri_template;
