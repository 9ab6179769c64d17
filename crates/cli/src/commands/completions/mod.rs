//! `toolweir completions` and `toolweir man`, both made from the definition of the command line.

mod manual;

use std::io::Write;

use clap::{Arg, Command, CommandFactory, ValueHint};
use clap_complete::Shell;

use crate::Failure;
use crate::args::Cli;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that is to load it
    shell: Shell,
}

pub fn run(Args { shell }: Args) -> Result<(), Failure> {
    // The generator panics if a write fails, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut with_hints(Cli::command()), "toolweir", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

pub fn man() -> Result<(), Failure> {
    Ok(std::io::stdout().write_all(manual::page(Cli::command()).as_bytes())?)
}

fn with_hints(command: Command) -> Command {
    command.mut_args(with_hint).mut_subcommands(with_hints)
}

/// The name of an argument's value already says whether it is a path.
fn with_hint(arg: Arg) -> Arg {
    let hint = match arg.get_value_names().and_then(<[_]>::first).map(|it| it.as_str()) {
        Some("DIR") => ValueHint::DirPath,
        Some("FILE" | "PATH") => ValueHint::FilePath,
        // A SQLite database is a file.
        _ if arg.get_id() == "sql" => ValueHint::FilePath,
        _ if arg.get_action().takes_values() && arg.get_value_hint() == ValueHint::Unknown => {
            ValueHint::Other
        }
        _ => return arg,
    };
    arg.value_hint(hint)
}
