//! One module for each command.

pub mod audit;
pub mod call;
pub mod check;
pub mod completions;
pub mod demo;
pub mod explain;
pub mod init;
pub mod install;
pub mod list;
pub mod new;
pub mod schema;
pub mod serve;
