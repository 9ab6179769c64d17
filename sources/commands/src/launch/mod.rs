//! Starting a command: through the helper where there is one, and otherwise directly.

mod direct;
#[cfg(target_os = "linux")]
mod linux;

use std::collections::BTreeSet;
use std::process::ExitStatus;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use toolweir_sandbox::Denial;

use crate::params::Words;
use crate::recipe::Recipe;

/// How long a command has to end by itself once it is told to.
const GRACE: Duration = Duration::from_millis(500);

/// Proof that this program can be started again as the helper, which runs commands for it.
#[derive(Debug, Clone, Copy)]
pub struct Helper(());

impl Helper {
    /// Call this first in `main`. In a process that was started as a helper it does that work, and
    /// exits. It gives `None` where there are no helpers, which is everywhere but on Linux.
    pub fn enter() -> Option<Self> {
        #[cfg(target_os = "linux")]
        linux::enter();
        cfg!(target_os = "linux").then_some(Self(()))
    }
}

pub(crate) type Output = Box<dyn AsyncRead + Send + Unpin>;

/// A command that is on its way. Dropping `ending` stops it.
pub(crate) struct Started<'a> {
    pub stdin: Option<Box<dyn AsyncWrite + Send + Unpin>>,
    pub outputs: [Output; 2],
    pub ending: BoxFuture<'a, Ending>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Ending {
    NotStarted(String),
    /// It has ended, and so has all that it started.
    Ended {
        exit: Exit,
        denials: BTreeSet<Denial>,
    },
    /// No one saw how it ended.
    Lost,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// As a shell would give it.
    pub fn code(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 + signal,
        }
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return Self::Signal(signal);
        }
        Self::Code(status.code().unwrap_or(-1))
    }
}

pub(crate) struct Launcher {
    recipes: Vec<Recipe>,
    #[cfg(target_os = "linux")]
    link: Option<linux::Link>,
}

impl Launcher {
    pub fn new(recipes: Vec<Recipe>, _helper: Option<Helper>) -> Self {
        Self {
            #[cfg(target_os = "linux")]
            link: _helper.map(|_| linux::Link::new(recipes.clone())),
            recipes,
        }
    }

    pub fn place_of(&self, recipe: &Recipe) -> Option<usize> {
        self.recipes.iter().position(|it| it.stands_for(recipe))
    }

    pub fn start(&self) -> std::io::Result<()> {
        #[cfg(target_os = "linux")]
        if let Some(link) = &self.link {
            link.start()?;
        }
        Ok(())
    }

    pub fn stop(&self) {
        #[cfg(target_os = "linux")]
        self.link.iter().for_each(linux::Link::stop);
    }

    /// Why a command can have no sandbox here, if it needs one.
    pub fn objection(&self, recipe: &Recipe) -> Option<String> {
        recipe.rights.as_ref()?;
        #[cfg(target_os = "linux")]
        if self.link.is_some() {
            return toolweir_sandbox::Sandbox::probe().err().map(|it| disabled(&it));
        }
        Some(disabled("a sandbox needs Linux, and a program that calls `Helper::enter`"))
    }

    /// Sets up all that a run needs.
    pub async fn probe(&self, index: usize) -> Result<(), String> {
        #[cfg(target_os = "linux")]
        if let Some(link) = &self.link {
            return link.probe(index).await;
        }
        self.objection(&self.recipes[index]).map_or(Ok(()), Err)
    }

    /// Starts a run, which ends early if `stop` is cancelled.
    pub async fn launch<'a>(
        &'a self,
        index: usize,
        words: &Words,
        has_input: bool,
        stop: &'a CancellationToken,
    ) -> Result<Started<'a>, String> {
        #[cfg(target_os = "linux")]
        if let Some(link) = &self.link {
            return link.launch(index, words, has_input, stop).await;
        }
        self.probe(index).await?;
        direct::launch(&self.recipes[index], words, has_input, stop)
    }
}

fn disabled(cause: &str) -> String {
    format!(
        "it is disabled, as its sandbox cannot be enforced ({cause}); \
         `sandbox = false` runs it with all of the server's user's rights"
    )
}

fn cannot_start(command: &std::ffi::OsStr, error: &std::io::Error) -> String {
    format!("cannot start {}: {error}", command.display())
}

fn temporary_folder(within: &std::path::Path) -> Result<tempfile::TempDir, String> {
    let mut folder = tempfile::Builder::new();
    #[cfg(unix)]
    folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let made = folder.prefix("toolweir-").tempdir_in(within);
    made.map_err(|error| format!("cannot make a temporary folder; set TMPDIR: {}", error.kind()))
}
