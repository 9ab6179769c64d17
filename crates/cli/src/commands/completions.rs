//! `toolweir completions`

use crate::Failure;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> Result<(), Failure> {
    Err(Failure::usage("not built"))
}

pub fn man() -> Result<(), Failure> {
    Err(Failure::usage("not built"))
}
