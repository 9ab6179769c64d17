//! One module for each command.

pub mod call;
pub mod check;
pub mod demo;
pub mod list;
pub mod serve;
