//! Starting a command with no helper, and so with no sandbox. It gets a process group or a job
//! object of its own, and what is in that ends with it.

use std::process::Stdio;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio_util::sync::CancellationToken;

use super::{Ending, GRACE, Output, Started, cannot_start, temporary_folder};
use crate::params::Words;
use crate::recipe::Recipe;

/// Killed when it is dropped.
struct Group(Box<dyn ChildWrapper>);

pub(super) fn launch<'a>(
    recipe: &Recipe,
    words: &Words,
    has_input: bool,
    stop: &'a CancellationToken,
) -> Result<Started<'a>, String> {
    let scratch = temporary_folder(&std::env::temp_dir())?;
    let mut command = tokio::process::Command::from(recipe.command(words, scratch.path())?);
    command.stdin(if has_input { Stdio::piped() } else { Stdio::null() });
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let program = command.as_std().get_program().to_owned();
    let mut command = CommandWrap::from(command);
    #[cfg(unix)]
    command.wrap(process_wrap::tokio::ProcessSession);
    #[cfg(windows)]
    command.wrap(process_wrap::tokio::JobObject).wrap(process_wrap::tokio::KillOnDrop);
    let mut group = Group(command.spawn().map_err(|error| cannot_start(&program, &error))?);
    let stdin = group.0.stdin().take().map(|it| Box::new(it) as _);
    let outputs = group.0.stdout().take().zip(group.0.stderr().take()).ok_or("it has no output")?;
    let outputs: [Output; 2] = [Box::new(outputs.0), Box::new(outputs.1)];
    let ending = async move {
        let ending = group.wait(stop).await;
        drop((group, scratch));
        ending
    };
    Ok(Started { stdin, outputs, ending: Box::pin(ending) })
}

impl Group {
    /// Waits for its first process only.
    async fn wait(&mut self, stop: &CancellationToken) -> Ending {
        if stop.run_until_cancelled(self.0.inner_mut().wait()).await.is_none() {
            #[cfg(unix)]
            let _ = self.0.signal(15);
            let _ = tokio::time::timeout(GRACE, self.0.inner_mut().wait()).await;
            let _ = self.0.start_kill();
        }
        let ended =
            |status| Ending::Ended { exit: From::from(status), denials: Default::default() };
        self.0.inner_mut().wait().await.map_or(Ending::Lost, ended)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.0.start_kill();
    }
}
