//! `toolweir list`

use std::io::Write;

use serde_json::{Value, json};
use toolweir::ClientError;
use toolweir::protocol::skill::SkillInfo;
use toolweir::protocol::{Presentation, PromptArgument};

use crate::print::{self, BOLD, Cell, DIM, Table, YELLOW, inert_line};
use crate::{Failure, Setup};

const ALL: usize = usize::MAX;
/// A folder has a resource for each file, which would bury the rest.
const RESOURCES: usize = 20;

pub async fn run(setup: &Setup, as_json: bool) -> Result<(), Failure> {
    let client = setup.client();
    // Asking for a list that is not offered would leave an error in the audit log.
    let offered: Value = client.request("server/discover", json!({})).await?;
    let offers = |path: &str| offered["capabilities"].pointer(path).is_some();
    let tools = if_offered(offers("/tools"), client.tools()).await?;
    let resources = if_offered(offers("/resources"), client.resources()).await?;
    let templates = if_offered(offers("/resources"), client.templates()).await?;
    let prompts = if_offered(offers("/prompts"), client.prompts()).await?;
    let skills =
        if_offered(offers("/extensions/io.modelcontextprotocol~1skills"), client.skills()).await?;
    if as_json {
        let lists = json!({ "tools": tools, "resources": resources, "resourceTemplates": templates, "prompts": prompts, "skills": skills });
        return Ok(print::json(&lists)?);
    }
    let about = |shown: &Presentation| shown.description.clone().unwrap_or_default();
    let out = &mut print::stdout();
    let tools = tools.into_iter().map(|it| Entry {
        arguments: usage(&PromptArgument::all_in(&it.input_schema)),
        is_effect: !it.annotations.read_only_hint,
        ..Entry::new(it.name, about(&it.presentation))
    });
    section(out, "Tools", ALL, tools)?;
    section(
        out,
        "Resources",
        RESOURCES,
        resources.into_iter().map(|it| Entry::new(it.uri, it.name)),
    )?;
    let templates =
        templates.into_iter().map(|it| Entry::new(it.uri_template, about(&it.presentation)));
    section(out, "Resource templates", ALL, templates)?;
    let prompts = prompts.into_iter().map(|it| Entry {
        arguments: usage(&it.arguments),
        ..Entry::new(it.name, about(&it.presentation))
    });
    section(out, "Prompts", ALL, prompts)?;
    if !skills.is_empty() {
        let about = |it: &SkillInfo| it.frontmatter.get("description")?.as_str().map(String::from);
        let skills =
            skills.iter().map(|it| Entry::new(it.uri.clone(), about(it).unwrap_or_default()));
        section(out, "Skills", ALL, skills)?;
    }
    Ok(out.flush()?)
}

async fn if_offered<T>(
    is_offered: bool,
    list: impl Future<Output = Result<Vec<T>, ClientError>>,
) -> Result<Vec<T>, ClientError> {
    if is_offered { list.await } else { Ok(Vec::new()) }
}

struct Entry {
    name: String,
    arguments: String,
    is_effect: bool,
    about: String,
}

impl Entry {
    fn new(name: String, about: String) -> Self {
        let about = about.split_whitespace().collect::<Vec<_>>().join(" ");
        Self { name, arguments: String::new(), is_effect: false, about }
    }

    fn cells(&self) -> [Cell; 4] {
        [
            Cell::new(&self.name).styled(BOLD),
            Cell::new(if self.is_effect { "effect" } else { "" }).styled(YELLOW),
            Cell::new(self.arguments.trim_start()).styled(DIM),
            Cell::new(&self.about),
        ]
    }
}

fn section(
    out: &mut impl Write,
    title: &str,
    most: usize,
    entries: impl ExactSizeIterator<Item = Entry>,
) -> std::io::Result<()> {
    writeln!(out, "{BOLD}{title} ({}){BOLD:#}", entries.len())?;
    let left_out = entries.len().saturating_sub(most);
    let mut table = print::stdout_width().map(|width| Table::new(width).indented(2));
    for entry in entries.take(most) {
        match &mut table {
            Some(table) => table.push(entry.cells()),
            None => {
                let effect = if entry.is_effect { "  (effect)" } else { "" };
                let usage = format!("{}{}{effect}", entry.name, entry.arguments);
                writeln!(out, "  {}\n      {}", inert_line(&usage), inert_line(&entry.about))?;
            }
        }
    }
    table.iter_mut().try_for_each(|table| table.write(out))?;
    if left_out > 0 {
        writeln!(out, "  and {left_out} more, which --json gives")?;
    }
    if table.is_some() {
        writeln!(out)?;
    }
    Ok(())
}

/// Each argument after a space, and in brackets if it may be left out.
fn usage(arguments: &[PromptArgument]) -> String {
    let spelled = |argument: &PromptArgument| match argument.required {
        true => format!(" {}", argument.name),
        false => format!(" [{}]", argument.name),
    };
    arguments.iter().map(spelled).collect()
}
