//! A server with one of everything, whose handlers report what they do.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use toolweir::{
    Annotations, Answer, Args, Ask, Builder, ClientCapabilities, Commit, Content, Icon, Json,
    Limits, Log, LogLevel, Progress, Prompt, Resource, ResourceContents, ResourceInfo, Sampling,
    Server, State, Tool, ToolError,
};
use toolweir_testkit::eventually;

/// What the handlers have done, and the gate that the slow ones wait at.
pub struct Events {
    pub started: AtomicUsize,
    pub finished: AtomicUsize,
    pub dropped: AtomicUsize,
    gate: Semaphore,
}

pub type Probe = Arc<Events>;

impl Events {
    pub fn release(&self, calls: usize) {
        self.gate.add_permits(calls);
    }

    /// Waits until this many handlers have started, finished, and been dropped before finishing.
    #[track_caller]
    pub fn expect(&self, started: usize, finished: usize, dropped: usize) {
        eventually(|| {
            [&self.started, &self.finished, &self.dropped].map(|it| it.load(SeqCst))
                == [started, finished, dropped]
        });
    }
}

struct Unfinished(Option<Probe>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.take().map(|probe| probe.dropped.fetch_add(1, SeqCst));
    }
}

pub async fn wait(State(probe): State<Probe>, progress: Progress) -> &'static str {
    let mut unfinished = Unfinished(Some(probe.clone()));
    probe.started.fetch_add(1, SeqCst);
    probe.gate.acquire().await.unwrap().forget();
    progress.report(1.0, None, None);
    unfinished.0 = None;
    probe.finished.fetch_add(1, SeqCst);
    "released"
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Echo {
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Person {
    #[schemars(length(min = 1))]
    pub name: String,
}

async fn greet(
    State(probe): State<Probe>,
    ask: Ask,
    Args(_): Args<Value>,
) -> Result<String, ToolError> {
    probe.started.fetch_add(1, SeqCst);
    Ok(match ask.form("who", "Your name?")? {
        Answer::Accepted(Person { name }) => format!("Hello, {name}"),
        Answer::Declined => "declined".into(),
        Answer::Cancelled => "cancelled".into(),
    })
}

/// Two rounds: a form, and then three questions at once.
async fn interview(ask: Ask) -> Result<String, ToolError> {
    let name =
        ask.form::<Person>("who", "Your name?")?.accepted().ok_or_else(ToolError::not_found)?.name;
    let said = ask.sample("said", Sampling::new(format!("Greet {name}"), 10));
    let (roots, visit) =
        (ask.roots("roots"), ask.visit("visit", "Sign in", "https://example.test/in"));
    Ok(format!("{name} {} {} {:?}", said?.text(), roots?[0].uri, visit?))
}

async fn confirmed(
    State(probe): State<Probe>,
    ask: Ask,
) -> Result<Commit<&'static str>, ToolError> {
    probe.started.fetch_add(1, SeqCst);
    ask.form::<Person>("who", "Your name?")?
        .accepted()
        .ok_or_else(|| ToolError::new("not confirmed"))?;
    Ok(Commit::new(async move {
        probe.finished.fetch_add(1, SeqCst);
        Ok("committed")
    }))
}

async fn chatty(progress: Progress, log: Log) -> &'static str {
    progress.report(1.0, Some(2.0), Some("half"));
    log.send(LogLevel::Debug, "detail");
    tokio::task::yield_now().await;
    progress.report(1.0, Some(2.0), Some("not an advance"));
    log.warning(json!({ "disk": "low" }));
    progress.report(2.0, Some(2.0), None);
    "done"
}

fn icon() -> Icon {
    Icon { src: "https://example.test/icon.png".into(), ..Icon::default() }
}

pub fn every_kind_of_content() -> Vec<Content> {
    let annotations = Annotations {
        priority: Some(0.5),
        last_modified: Some("2026-01-01T00:00:00Z".into()),
        ..Annotations::default()
    };
    vec![
        Content::text("text").annotations(annotations),
        Content::image([0, 255], "image/png"),
        Content::audio([1, 2, 3, 4], "audio/wav"),
        Content::link(ResourceInfo::new("test://fixed", "fixed")),
        Content::resource(
            ResourceContents::blob("test://blob", [0, 255]).mime_type("application/pdf"),
        ),
    ]
}

pub fn builder() -> (Builder<Server>, Probe) {
    let (started, finished, dropped) = Default::default();
    let probe = Arc::new(Events { started, finished, dropped, gate: Semaphore::new(0) });
    let builder = Server::builder("test", "1.2.3")
        .title("Test")
        .instructions("Be brief.")
        .items([
            Tool::read("echo", async |Args(echo): Args<Echo>| echo.text).title("Echo").icon(icon()),
            Tool::read("object", async |Args(echo): Args<Echo>| Json(echo)),
            Tool::read("array", async || Json(vec![1, 2])),
            Tool::read("content", async || every_kind_of_content()),
            Tool::read("capabilities", async |client: ClientCapabilities| client.to_string()),
            Tool::read("wait", wait),
            Tool::effect("wait_effect", wait),
            Tool::read("chatty", chatty),
            Tool::read("greet", greet),
            Tool::read("greet_too", greet),
            Tool::read("interview", interview),
            Tool::effect("confirmed", confirmed),
        ])
        .resource(
            Resource::new("test://fixed", "fixed", async || "fixed").title("Fixed").icon(icon()),
        )
        .resource(Resource::new("test://live", "live", async || "live").subscribable())
        .resource(Resource::new("test://other", "other", async || "other").subscribable())
        .prompt(Prompt::new("greet", greet).title("Greet"))
        .changing_tools()
        .with_state(probe.clone());
    (builder, probe)
}

pub fn server() -> (Server, Probe) {
    limited(|_| {})
}

pub fn limited(change: impl FnOnce(&mut Limits)) -> (Server, Probe) {
    let (mut limits, (builder, probe)) = (Limits::default(), builder());
    change(&mut limits);
    (builder.limits(limits).build().unwrap(), probe)
}

pub fn serving(tools: impl IntoIterator<Item = Tool>) -> Server {
    Server::builder("test", "1").items(tools).build().unwrap()
}

pub fn accept(name: &str) -> Value {
    json!({ "action": "accept", "content": { "name": name } })
}

/// What a client would answer to a question of `interview`.
pub fn answer(question: &Value) -> Value {
    match (question["method"].as_str().unwrap(), question["params"].get("url")) {
        ("roots/list", _) => json!({ "roots": [{ "uri": "file:///work" }] }),
        ("sampling/createMessage", _) => {
            json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "hi" } })
        }
        (_, Some(_)) => json!({ "action": "accept" }),
        _ => accept("Ada"),
    }
}

pub const INTERVIEWED: &str = "Ada hi file:///work Accepted(())";
