//! A command as a tool.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use toolweir::handler::{Call, FromCall, Needs};
use toolweir::protocol::json::{Document, MAX_DEPTH};
use toolweir::{
    Cancellation, Closing, Commit, Content, Limits, Progress, TaskMode, Tool, ToolError, ToolResult,
};

use crate::advice::advice;
use crate::launch::{Ending, Exit, Launcher};
use crate::params::{Param, Words};
use crate::recipe::Recipe;
use crate::run::{Attendant, Ran};
use crate::template::Template;
use crate::{Command, Network, capture};

/// How long a call waits for one of the runs before it to end.
const TURN: Duration = Duration::from_secs(2);

/// What a call may take beyond its run: its wait for a turn, and the time to stop.
const MARGIN: Duration = Duration::from_secs(10);

pub(crate) struct CommandTool {
    pub settings: Command,
    pub recipe: Recipe,
    schema: Value,
    timeout: Duration,
    is_task: bool,
    max_output: usize,
    pub turns: Arc<Semaphore>,
}

/// What a handler needs of its call. It does not vouch for tenants, as a `Caller` would.
struct Visit {
    arguments: Document,
    cancellation: Cancellation,
    closing: Closing,
    progress: Progress,
}

/// A call's arguments, once they are known to fit.
struct Order {
    words: Words,
    input: Option<String>,
}

#[derive(Serialize)]
struct Outcome<'a> {
    exit_code: i32,
    stdout: &'a str,
    stderr: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

impl CommandTool {
    pub fn new(settings: Command, limits: &Limits) -> Result<Self, String> {
        let (mut params, mut schemas) = (BTreeMap::new(), Vec::new());
        for (name, written) in &settings.params {
            let (param, schema) =
                Param::new(name, written).map_err(|it| format!("params.{name}: {it}"))?;
            params.insert(name.clone(), param);
            schemas.push((name.clone(), schema));
        }
        let template = Template::new(&settings.argv, params)?;
        let is_input = |name| settings.stdin.as_ref() == Some(name);
        if let Some(name) = settings.stdin.as_ref().filter(|it| !settings.params.contains_key(*it))
        {
            return Err(format!("stdin: {name} is not among its params"));
        }
        if let Some(name) = settings.params.keys().find(|it| !template.uses(it) && !is_input(it)) {
            return Err(format!("neither argv nor stdin uses {{{name}}}"));
        }
        let timeout = settings.timeout.unwrap_or(limits.timeout);
        if timeout.is_zero() {
            return Err("timeout must be above zero".into());
        }
        Ok(Self {
            recipe: Recipe::new(&settings, template)?,
            schema: Tool::schema_of_params(schemas),
            timeout,
            is_task: settings.task.unwrap_or(timeout > limits.timeout),
            // A result has it twice, once escaped again, and a stray byte becomes three.
            max_output: settings.max_output.unwrap_or(limits.page).min(limits.result / 8),
            turns: Semaphore::new(settings.concurrency.get().min(Semaphore::MAX_PERMITS)).into(),
            settings,
        })
    }

    /// `index` is the command's place among those of `launcher`.
    pub fn tool(self: &Arc<Self>, launcher: &Arc<Launcher>, index: usize) -> Tool {
        let (settings, this, launcher) = (&self.settings, Arc::clone(self), Arc::clone(launcher));
        let start = move |visit: Visit| {
            let (order, this, launcher) =
                (this.order(&visit)?, Arc::clone(&this), launcher.clone());
            Ok::<_, ToolError>(async move { this.run(&launcher, index, order, visit).await })
        };
        let mut tool = match settings.is_effect() {
            true => {
                let prepare = move |visit| std::future::ready(start(visit).map(Commit::new));
                Tool::effect(&settings.name, prepare).offer_key()
            }
            false => Tool::read(&settings.name, move |visit| {
                let run = start(visit);
                async { run?.await }
            }),
        };
        if self.is_task {
            tool = tool.task(TaskMode::default());
        }
        if settings.sandbox && settings.network == Network::None {
            tool = tool.closed_world();
        }
        if settings.shared {
            tool = tool.shared();
        }
        let program = std::path::Path::new(&self.recipe.template.program).file_name();
        let described = || format!("Runs {}.", program.unwrap_or_default().display());
        tool.description(settings.description.clone().unwrap_or_else(described))
            .input_schema(self.schema.clone())
            .output_schema(Outcome::schema())
            .timeout(self.timeout.saturating_add(MARGIN))
            .source(&settings.name)
            .backend(&self.recipe.cwd.to_string_lossy())
    }

    fn order(&self, visit: &Visit) -> Result<Order, ToolError> {
        let (template, arguments) = (&self.recipe.template, visit.arguments.root());
        let words = |name: &String| template.params[name].words(arguments.get(name));
        let input = self.settings.stdin.as_ref().map(|name| match template.params[name].is_list {
            true => words(name).iter().flat_map(|line| [line, "\n"]).collect(),
            false => words(name).pop().unwrap_or_default(),
        });
        let used = template.params.keys().filter(|name| template.uses(name));
        let words = used.map(|name| (name.clone(), words(name))).collect();
        template.fill(&words, &self.recipe.cwd).map_err(ToolError::new)?;
        Ok(Order { words, input })
    }

    async fn run(
        &self,
        launcher: &Launcher,
        index: usize,
        Order { words, input }: Order,
        visit: Visit,
    ) -> Result<ToolResult, ToolError> {
        let (name, stop) = (&self.settings.name, CancellationToken::new());
        let interruption = async || {
            tokio::select! {
                biased;
                () = visit.cancellation.cancelled() => "as its call was cancelled".to_owned(),
                () = visit.closing.begun() => "as the server is exiting".to_owned(),
            }
        };
        let _turn = tokio::select! {
            biased;
            reason = interruption() => Err(format!("{name} was not started, {reason}.")),
            turn = tokio::time::timeout(TURN, self.turns.acquire()) => turn.map_err(|_| {
                let limit = self.settings.concurrency;
                format!("{name} is at its limit of {limit} at once (`concurrency`); try again later.")
            }),
        }
        .map_err(|it| ToolError::new(it).without_effect())?;
        let started = launcher.launch(index, &words, input.is_some(), &stop).await;
        let started = started.map_err(|it| self.not_started(&it))?;
        let interruption = async {
            let late = |_| format!("at its time limit of {:?} (`timeout`)", self.timeout);
            tokio::time::timeout(self.timeout, interruption()).await.unwrap_or_else(late)
        };
        let (input, max_output) =
            (input.as_deref().unwrap_or_default().as_bytes(), self.max_output);
        let attendant = Attendant { input, max_output, progress: &visit.progress, stop: &stop };
        self.result(attendant.attend(started, interruption).await)
    }

    fn result(
        &self,
        Ran { ending, streams, stopped }: Ran<String>,
    ) -> Result<ToolResult, ToolError> {
        let (exit, denials) = match ending {
            Ending::NotStarted(cause) => return Err(self.not_started(&cause)),
            Ending::Lost => {
                let message = "The command was stopped, as the process that watched it died.";
                return Err(ToolError::unavailable(message).outcome_unknown());
            }
            Ending::Ended { exit, denials } => (exit, denials),
        };
        let ([stdout, stderr], truncated) = capture::texts(&streams, self.max_output);
        let outcome =
            Outcome { exit_code: exit.code(), stdout: &stdout, stderr: &stderr, truncated };
        let mut result = ToolResult::structured(&outcome)?;
        let verdict = match (stopped, exit) {
            (Some(reason), _) => format!("The command was stopped {reason}."),
            (None, Exit::Code(0)) => return Ok(result),
            (None, Exit::Code(code)) => format!("The command failed, with exit code {code}."),
            (None, Exit::Signal(signal)) => format!("The command was ended by signal {signal}."),
        };
        result.content.push(Content::text(self.advised(verdict, &denials, &[&stderr, &stdout])));
        Ok(ToolResult { is_error: true, ..result })
    }

    fn not_started(&self, cause: &str) -> ToolError {
        let verdict = format!("{} cannot run: {cause}.", self.settings.name);
        ToolError::unavailable(self.advised(verdict, &BTreeSet::new(), &[cause])).without_effect()
    }

    fn advised(
        &self,
        verdict: String,
        denials: &BTreeSet<toolweir_sandbox::Denial>,
        output: &[&str],
    ) -> String {
        let table = format!("commands.{}", self.settings.name);
        [vec![verdict], advice(&table, &self.recipe, denials, output)].concat().join(" ")
    }
}

impl Outcome<'_> {
    fn schema() -> Value {
        json!({
            "type": "object",
            "properties": {
                "exit_code": { "type": "integer" },
                "stdout": { "type": "string" },
                "stderr": { "type": "string" },
                "truncated": { "type": "boolean" },
            },
            "required": ["exit_code", "stdout", "stderr"],
        })
    }
}

impl FromCall for Visit {
    fn describe(needs: &mut Needs) {
        Cancellation::describe(needs);
    }

    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        Ok(Self {
            arguments: Document::parse(call.arguments().raw().to_vec().into(), MAX_DEPTH)?,
            cancellation: Cancellation::from_call(call)?,
            closing: Closing::from_call(call)?,
            progress: Progress::from_call(call)?,
        })
    }
}
