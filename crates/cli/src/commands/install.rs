//! `toolweir install`

use crate::Failure;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _helper: Option<toolweir_commands::Helper>) -> Result<(), Failure> {
    Err(Failure::usage("not built"))
}
