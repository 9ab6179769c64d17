//! `toolweir schema`

use std::io::Write;

use crate::{Failure, config};

pub fn run() -> Result<(), Failure> {
    Ok(writeln!(std::io::stdout(), "{:#}", config::json_schema())?)
}
