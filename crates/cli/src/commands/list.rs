//! `toolweir list`

use std::io::Write;

use serde_json::{Value, json};
use toolweir::protocol::{Presentation, PromptInfo, ToolInfo};

use crate::print::{self, BOLD, inert};
use crate::{Failure, Setup};

pub async fn run(setup: Setup, as_json: bool) -> Result<(), Failure> {
    let client = setup.client();
    let (tools, resources) = (client.tools().await?, client.resources().await?);
    let (templates, prompts) = (client.templates().await?, client.prompts().await?);
    if as_json {
        let lists = json!({ "tools": tools, "resources": resources, "resourceTemplates": templates, "prompts": prompts });
        return Ok(print::json(&lists)?);
    }
    let about = |shown: &Presentation| shown.description.clone().unwrap_or_default();
    let out = &mut print::stdout();
    section(out, "Tools", tools.iter().map(|it| (tool_usage(it), about(&it.presentation))))?;
    section(out, "Resources", resources.into_iter().map(|it| (it.uri, it.name)))?;
    section(
        out,
        "Resource templates",
        templates.iter().map(|it| (it.uri_template.clone(), about(&it.presentation))),
    )?;
    section(out, "Prompts", prompts.iter().map(|it| (prompt_usage(it), about(&it.presentation))))?;
    Ok(out.flush()?)
}

fn section(
    out: &mut impl Write,
    title: &str,
    rows: impl ExactSizeIterator<Item = (String, String)>,
) -> std::io::Result<()> {
    writeln!(out, "{BOLD}{title} ({}){BOLD:#}", rows.len())?;
    for (name, about) in rows {
        let one_line = |text: &str| inert(text).replace('\n', " ");
        writeln!(out, "  {}\n      {}", one_line(&name), one_line(&about))?;
    }
    Ok(())
}

fn tool_usage(tool: &ToolInfo) -> String {
    let schema = &tool.input_schema;
    let required: Vec<_> =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let all = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let optional = all.filter(|name| !required.contains(name)).map(|name| (name, false));
    let usage = usage(&tool.name, required.iter().map(|name| (*name, true)).chain(optional));
    if tool.annotations.read_only_hint { usage } else { usage + "  (effect)" }
}

fn prompt_usage(prompt: &PromptInfo) -> String {
    usage(&prompt.name, prompt.arguments.iter().map(|it| (it.name.as_str(), it.required)))
}

fn usage<'a>(name: &str, arguments: impl Iterator<Item = (&'a str, bool)>) -> String {
    arguments.fold(name.to_owned(), |usage, (name, required)| match required {
        true => format!("{usage} {name}"),
        false => format!("{usage} [{name}]"),
    })
}
