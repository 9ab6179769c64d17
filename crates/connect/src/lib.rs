//! Database URLs and TLS modes, which toolweir's store and its SQL source share.

mod parameters;
#[cfg(feature = "postgres")]
pub mod postgres;
pub mod tls;

pub use parameters::Parameters;
