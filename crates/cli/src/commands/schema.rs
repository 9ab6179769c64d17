//! `toolweir schema`

use crate::Failure;

pub fn run() -> Result<(), Failure> {
    Err(Failure::usage("not built"))
}
