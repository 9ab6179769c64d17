//! What each source offers, as far as that needs no backend.

use serde_json::{Value, json};
use toolweir::{Caller, Client, Scopes, ToolInfo};
use toolweir_api::Service;

use super::report::{Source, Tool};
use super::rights::Rights;
use crate::{Failure, Setup, args};

/// The usual rule of thumb for JSON. Each model's tokenizer differs.
const BYTES_PER_TOKEN: usize = 4;

/// A source's items are what a caller with only its scope can see.
pub async fn describe(
    setup: &Setup,
    flags: &args::Sources,
    inspector: &Client,
    name: &str,
) -> Result<Source, Failure> {
    let caller = Caller::local().with_scopes(Scopes::only([Scopes::write(name)]));
    let client = inspector.clone().as_caller(caller);
    let (tools, templates, prompts) =
        (client.tools().await?, client.templates().await?, client.prompts().await?);
    let skills = client.skills().await?;
    // Of a skill, a model is shown the front matter until it asks for more.
    let offered = Vec::from_iter(skills.iter().map(|skill| &skill.frontmatter));
    let command = match &setup.sources.commands {
        Some(commands) => commands.check(name).await,
        None => None,
    };
    let tool_list = Vec::from_iter(tools.iter().map(tool));
    let has_effect = tool_list.iter().any(|it| it.effect);
    Ok(Source {
        rights: Rights::of(setup, flags, name, command.as_ref(), has_effect)?,
        tools: tools.len(),
        templates: templates.len(),
        prompts: prompts.len(),
        skills: skills.len(),
        tokens: tokens(&json!([tools, templates, prompts, offered])),
        problems: setup.sources.problems().filter(|it| it.source == name).cloned().collect(),
        api: setup.sources.apis().iter().find(|it| it.name() == name).map(Service::checked_census),
        databases: None,
        probes: Vec::new(),
        needs_tenant: false,
        tool_list,
        command,
    })
}

fn tool(listed: &ToolInfo) -> Tool {
    let effect = !listed.annotations.read_only_hint;
    Tool { name: listed.name.clone(), effect, tokens: tokens(&json!(listed)) }
}

fn tokens(listed: &Value) -> usize {
    listed.to_string().len().div_ceil(BYTES_PER_TOKEN)
}
