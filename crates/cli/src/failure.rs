//! How a command fails.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

pub enum Failure {
    /// The usage or the config is wrong.
    Usage(String),
    /// The work failed.
    Failed(String),
    /// The same, and the output has said why.
    Reported,
    /// Whoever was reading the output has had enough, as `head` does.
    OutputClosed,
}

impl Failure {
    pub fn usage(message: impl ToString) -> Self {
        Self::Usage(message.to_string())
    }

    pub fn report(self) -> ExitCode {
        if let Self::Usage(message) | Self::Failed(message) = &self {
            let _ =
                writeln!(std::io::stderr(), "error: {}", crate::print::inert(message.trim_end()));
        }
        match self {
            Self::OutputClosed => ExitCode::SUCCESS,
            Self::Failed(_) | Self::Reported => ExitCode::from(1),
            Self::Usage(_) => ExitCode::from(2),
        }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Usage(message) | Self::Failed(message) => {
                f.write_str(&crate::print::inert(message))
            }
            Self::Reported | Self::OutputClosed => Ok(()),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<toolweir::Error> for Failure {
    fn from(error: toolweir::Error) -> Self {
        match error {
            toolweir::Error::Io(error) => error.into(),
            other => Self::usage(other),
        }
    }
}

impl From<toolweir::ClientError> for Failure {
    fn from(error: toolweir::ClientError) -> Self {
        Self::Failed(error.to_string())
    }
}
