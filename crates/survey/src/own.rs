//! What only a program on the library has: tools with next to no work of their own.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolweir::{
    Args, Ask, Changes, Item, Json, Log, Progress, Rate, Resource, ResourceTemplate, Rule,
    TaskMode, Tool, ToolError,
};

#[derive(Deserialize, JsonSchema)]
struct Text {
    text: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Records {
    records: Vec<Record>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Record {
    id: u64,
    #[schemars(length(max = 200))]
    name: String,
    score: f64,
}

#[derive(Deserialize, JsonSchema)]
struct Counts {
    counts: BTreeMap<String, u32>,
}

#[derive(Deserialize, JsonSchema)]
struct Answer {
    name: String,
}

async fn echo(Args(it): Args<Text>) -> String {
    it.text
}

async fn greet(ask: Ask) -> Result<String, ToolError> {
    let answer = ask.form::<Answer>("who", "What is your name?")?.accepted();
    Ok(format!("Hello, {}.", answer.map(|it| it.name).unwrap_or_default()))
}

async fn report(progress: Progress, log: Log) -> &'static str {
    log.info("begun");
    progress.report(1.0, Some(2.0), None);
    tokio::task::yield_now().await;
    "reported"
}

pub fn rules() -> [Rule; 2] {
    [
        Rule::matching("ruled").require("args.records[0].id == 0"),
        Rule::matching("rated").rate(Rate::per_second(1_000_000)),
    ]
}

/// Besides a few of each kind, `count` tools, resources and templates. No two schemas are alike.
pub fn items(count: usize) -> Vec<Item> {
    let as_task = TaskMode { required: true, asks_first: false };
    let few = [
        Tool::read("echo", echo),
        Tool::read("records", async |Args(it): Args<Records>| Json(it)),
        Tool::read("count", async |Args(it): Args<Counts>| format!("{} keys", it.counts.len())),
        Tool::read("ruled", async |Args(it): Args<Records>| format!("{}", it.records.len())),
        Tool::read("rated", echo),
        Tool::read("greet", greet),
        Tool::read("report", report),
        Tool::read("echo_later", echo).task(as_task),
        Tool::read("greet_later", greet).task(as_task),
        Tool::read("touch", async |changes: Changes, Args(it): Args<Text>| {
            changes.resource_updated(it.text);
            "touched"
        }),
    ];
    let numbered = |n: usize| -> [Item; 3] {
        let field = json!({ "type": "string", "maxLength": 100 + n });
        let schema = json!({ "type": "object", "properties": { format!("field_{n}"): field } });
        let tool = Tool::read(format!("tool_{n}"), async |_: Args<Value>| "done");
        let resource = Resource::new(format!("own://fixed/{n}"), "fixed", async || "contents");
        let template = ResourceTemplate::new(format!("own://shelf_{n}/{{text}}"), "shelf", echo);
        [tool.input_schema(schema).into(), resource.subscribable().into(), template.into()]
    };
    few.map(Item::from).into_iter().chain((0..count).flat_map(numbered)).collect()
}
