//! A SQL database for a toolweir server: its schema, read-only queries, and statements of your own
//! as tools and resources. The features `sqlite`, `postgres` and `mysql` each add a database.
//!
//! ```
//! use serde_json::json;
//! use toolweir_sql::{Database, Declared};
//!
//! # fn main() -> Result<(), toolweir::Error> {
//! let orders = Declared::new("select * from orders where org = :caller_tenant and customer = :id")
//!     .description("A customer's orders.")
//!     .param("id", json!({ "type": "integer" }));
//! let shop = Database::new("shop", "postgres://app@db/shop").tool("orders", orders).open()?;
//! let server = toolweir::Server::builder("desk", "1.0.0").items(shop.items()).build()?;
//! # Ok(())
//! # }
//! ```

// What the databases share is not all used by each of them.
#![cfg_attr(not(all(feature = "mysql", feature = "postgres", feature = "sqlite")), allow(unused))]

mod backend;
mod binding;
mod cell;
mod dialect;
mod driver;
mod lexer;
#[cfg(feature = "mysql")]
mod mysql;
mod param;
mod places;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
mod resources;
mod rows;
mod settings;
mod source;
#[cfg(feature = "sqlite")]
mod sqlite;
mod statement;
mod tools;
mod visit;

pub use driver::Need;
pub use settings::{Database, Declared};
pub use source::{Checked, Sql};
#[cfg(feature = "sqlite")]
pub use sqlite::{has_rollback_journal, keep_temporary_files_in};
