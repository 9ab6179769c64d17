//! The library, through its real transports and its in-memory client.

mod arguments;
mod catalog;
mod definitions;
mod envelope;
mod execution;
mod fixture;
mod harness;
mod http_headers;
mod http_serving;
mod input;
mod legacy;
mod legacy_http;
mod official_suite;
mod resources;
mod schemas;
mod stdio;
mod subscriptions;
