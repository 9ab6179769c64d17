//! How a command fails.

use std::fmt;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use crate::config::Mistake;
use crate::print::{self, inert};

pub enum Failure {
    /// The usage or the config is wrong.
    Usage(String),
    /// The config is wrong, at a known place.
    Config(Box<Mistake>),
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

    /// With `as_json`, standard output gets it too, unless that has had a report already.
    pub fn report(self, as_json: bool) -> ExitCode {
        #[derive(serde::Serialize)]
        struct Refusal<'a> {
            ok: bool,
            error: String,
            #[serde(flatten)]
            mistake: Option<&'a Mistake>,
        }
        if as_json
            && !print::has_printed_json()
            && !matches!(self, Self::Reported | Self::OutputClosed)
        {
            let mistake = if let Self::Config(it) = &self { Some(&**it) } else { None };
            let _ = print::json(&Refusal { ok: false, error: self.to_string(), mistake });
        }
        let _ = match &self {
            Self::Config(mistake) => writeln!(anstream::stderr(), "{}", mistake.render()),
            Self::Usage(_) | Self::Failed(_) => writeln!(std::io::stderr(), "error: {self}"),
            Self::Reported | Self::OutputClosed => Ok(()),
        };
        match self {
            Self::OutputClosed => ExitCode::SUCCESS,
            Self::Failed(_) | Self::Reported => ExitCode::from(1),
            Self::Usage(_) | Self::Config(_) => ExitCode::from(2),
        }
    }
}

/// Plain text that cannot drive a terminal, for a log.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match self {
            Self::Usage(message) | Self::Failed(message) => inert(message.trim_end()),
            Self::Config(mistake) => inert(&mistake.to_string()),
            Self::Reported => "it failed, as the output says".into(),
            Self::OutputClosed => "the output was closed".into(),
        })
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
            // The line of code that defined it is of no use to whoever wrote the config.
            toolweir::Error::Definition { item, problem, .. } => {
                Self::usage(format!("{item}: {problem}"))
            }
            other => Self::usage(other),
        }
    }
}

impl From<toolweir::ClientError> for Failure {
    fn from(error: toolweir::ClientError) -> Self {
        Self::Failed(error.to_string())
    }
}
