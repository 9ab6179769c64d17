//! Commands that are ready to serve, and what can be checked of them.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use toolweir::{Error, Item, Limits};
use toolweir_sandbox::{Grant, Rights};

use crate::launch::Launcher;
use crate::tool::CommandTool;
use crate::{Command, Helper, Network};

/// Commands that are ready to serve. Clones share their helper.
#[derive(Clone)]
pub struct Commands {
    /// Each with the place of its recipe in the launcher.
    tools: Vec<(Arc<CommandTool>, usize)>,
    launcher: Arc<Launcher>,
}

/// What [`Commands::check`] found of one command.
#[derive(Debug, Clone, Serialize)]
pub struct Checked {
    /// Its program's file, if that was found.
    pub program: Option<PathBuf>,
    /// Its working folder.
    pub cwd: PathBuf,
    /// Whether it is an effect.
    pub effect: bool,
    /// Its rights, unless it has no sandbox.
    pub sandbox: Option<Reach>,
    /// Why it cannot run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// What a sandboxed command can reach, besides the system's folders and a temporary one.
#[derive(Debug, Clone, Serialize)]
pub struct Reach {
    /// What it can read.
    pub read: Vec<PathBuf>,
    /// What it can also change.
    pub write: Vec<PathBuf>,
    /// What is left out of those.
    pub except: Vec<PathBuf>,
    /// Those that do not exist, and so grant nothing yet.
    pub missing: Vec<PathBuf>,
    /// What it can connect to.
    pub network: Network,
}

impl Commands {
    /// Checks the settings. Without a `helper` there is no sandbox, so only commands that do
    /// without one can run.
    pub fn new(
        commands: impl IntoIterator<Item = Command>,
        helper: Option<Helper>,
        limits: &Limits,
    ) -> Result<Self, Error> {
        Self::after(None, commands, helper, limits)
    }

    /// The same for a reload. Runs of the `earlier` commands still count against their limits,
    /// and their helper is kept if it knows each of the new ones.
    pub fn after(
        earlier: Option<&Self>,
        commands: impl IntoIterator<Item = Command>,
        helper: Option<Helper>,
        limits: &Limits,
    ) -> Result<Self, Error> {
        let tool = |command: Command| {
            let is_same = |it: &&CommandTool| {
                it.settings.name == command.name && it.settings.concurrency == command.concurrency
            };
            let turns =
                earlier.and_then(|it| it.each().find(is_same)).map(|it| Arc::clone(&it.turns));
            let name = command.name.clone();
            let mut tool = CommandTool::new(command, limits)
                .map_err(|problem| Error::Setting(format!("commands.{name}: {problem}")))?;
            tool.turns = turns.unwrap_or(tool.turns);
            Ok(Arc::new(tool))
        };
        let tools: Vec<_> = commands.into_iter().map(tool).collect::<Result<_, Error>>()?;
        let known = earlier.and_then(|Self { launcher, .. }| {
            let places = tools.iter().map(|it| launcher.place_of(&it.recipe));
            Some((Arc::clone(launcher), places.collect::<Option<Vec<_>>>()?))
        });
        let (launcher, places) = known.unwrap_or_else(|| {
            let recipes = tools.iter().map(|it| it.recipe.clone()).collect();
            (Arc::new(Launcher::new(recipes, helper)), (0..tools.len()).collect())
        });
        Ok(Self { tools: tools.into_iter().zip(places).collect(), launcher })
    }

    /// Whether they need no other helper than that of `earlier`.
    pub fn share_helper_with(&self, earlier: &Self) -> bool {
        Arc::ptr_eq(&self.launcher, &earlier.launcher)
    }

    fn each(&self) -> impl Iterator<Item = &CommandTool> {
        self.tools.iter().map(|(tool, _)| &**tool)
    }

    /// Their names, each of which is a source.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.each().map(|it| it.settings.name.as_str())
    }

    /// The tools, to add to a server.
    pub fn items(&self) -> Vec<Item> {
        self.tools.iter().map(|(it, at)| it.tool(&self.launcher, *at).into()).collect()
    }

    /// Starts the helper now, and not at the first call. A server must do so before it confines
    /// itself.
    pub fn start(&self) -> Result<(), Error> {
        if self.tools.is_empty() { Ok(()) } else { Ok(self.launcher.start()?) }
    }

    /// Ends whatever is still running, and waits for that. The helper also does so by itself once
    /// this process has gone.
    pub fn stop(&self) {
        self.launcher.stop();
    }

    /// The commands that are sure not to run, each with its reason. Nothing is started to find out.
    pub fn problems(&self) -> impl Iterator<Item = (&str, String)> {
        self.each().filter_map(|tool| {
            let problem =
                tool.recipe.program().err().or_else(|| self.launcher.objection(&tool.recipe));
            Some((tool.settings.name.as_str(), problem?))
        })
    }

    /// Looks for the program of the command `name`, and sets its sandbox up. It is not run.
    pub async fn check(&self, name: &str) -> Option<Checked> {
        let (tool, index) = self.tools.iter().find(|(it, _)| it.settings.name == name)?;
        let CommandTool { settings, recipe, .. } = &**tool;
        let (program, ready) = (recipe.program(), self.launcher.probe(*index).await);
        Some(Checked {
            error: program.clone().and(ready).err(),
            program: program.ok(),
            cwd: recipe.cwd.clone(),
            effect: settings.is_effect(),
            sandbox: recipe.rights.as_ref().map(|it| Reach::of(it, &recipe.outputs)),
        })
    }
}

impl Reach {
    fn of(rights: &Rights, outputs: &[PathBuf]) -> Self {
        let Rights { read, write, network, reserved } = rights;
        let hidden = read.union(write).flat_map(|it| reserved.within(it, Grant::Read));
        let frozen = write.iter().flat_map(|it| reserved.within(it, Grant::Write));
        let mut except = Vec::from_iter(hidden.chain(frozen).map(PathBuf::from));
        except.sort();
        except.dedup_by(|inner, outer| inner.starts_with(outer));
        Self {
            read: read.iter().filter(|it| rights.may_read(it)).cloned().collect(),
            write: write.iter().cloned().collect(),
            except,
            missing: read
                .union(write)
                .filter(|it| !it.exists() && !outputs.contains(it))
                .cloned()
                .collect(),
            network: *network,
        }
    }
}
