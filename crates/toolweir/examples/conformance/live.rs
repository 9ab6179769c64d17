//! Tools that send messages while they run, or that change the server.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::time::sleep;
use toolweir::{Changes, Edit, Error, Item, Log, Progress, Prompt, Resource, Server, State, Tool};

const PAUSE: Duration = Duration::from_millis(50);
const WATCHED: &str = "test://watched-resource";

/// Counts the changes so far.
#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicU32>);

impl Counter {
    fn next(&self) -> String {
        format!("Change {}.", self.0.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

async fn logging(log: Log) -> &'static str {
    log.info("Tool execution started");
    sleep(PAUSE).await;
    log.info("Tool processing data");
    sleep(PAUSE).await;
    log.info("Tool execution completed");
    "Logged three messages."
}

async fn progress(progress: Progress) -> &'static str {
    progress.report(0.0, Some(100.0), None);
    for done in [50.0, 100.0] {
        sleep(PAUSE).await;
        progress.report(done, Some(100.0), None);
    }
    "Reported progress three times."
}

async fn change_tools(server: Server, State(counter): State<Counter>) -> Result<(), Error> {
    let tool = Tool::read("test_dynamic_tool", async || "Added while running.");
    server.update(Edit::new().put(tool.description(counter.next())))
}

async fn change_prompts(server: Server, State(counter): State<Counter>) -> Result<(), Error> {
    let prompt = Prompt::new("test_dynamic_prompt", async || "Added while running.");
    server.update(Edit::new().put(prompt.description(counter.next())))
}

async fn change_resource(changes: Changes, State(counter): State<Counter>) -> String {
    let text = counter.next();
    changes.resource_updated(WATCHED);
    text
}

async fn watched(State(counter): State<Counter>) -> String {
    format!("{} changes so far.", counter.0.load(Ordering::Relaxed))
}

pub fn items() -> [Item; 7] {
    [
        Tool::read("test_tool_with_logging", logging).description("Log three messages.").into(),
        Tool::read("test_logging_tool", logging).description("Log three messages.").into(),
        Tool::read("test_tool_with_progress", progress).description("Report progress.").into(),
        Tool::effect("test_trigger_tool_change", change_tools)
            .description("Change the tools.")
            .into(),
        Tool::effect("test_trigger_prompt_change", change_prompts)
            .description("Change the prompts.")
            .into(),
        Tool::effect("test_trigger_resource_change", change_resource)
            .description("Change the watched resource.")
            .into(),
        Resource::new(WATCHED, "watched-resource", watched)
            .description("A count.")
            .subscribable()
            .into(),
    ]
}
