//! `toolweir check`

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;
use toolweir::{Caller, Client, Scopes};
use toolweir_api::{Census, Service};
use toolweir_commands::{Network, Reach};
use toolweir_prompts::Problem;
use toolweir_sql::Checked;

use crate::confinement::Confinement;
use crate::print::{self, BOLD, inert};
use crate::{Failure, Setup};

/// The usual rule of thumb for JSON. Each model's tokenizer differs.
const BYTES_PER_TOKEN: usize = 4;

pub const NO_BASE_URL: &str =
    "the description names no host, so calls will fail; give --base-url, or set base_url";

#[derive(Serialize)]
struct Report<'a> {
    ok: bool,
    server: String,
    store: PlaceReport,
    audit: PlaceReport,
    rights: Option<&'a Confinement>,
    sources: BTreeMap<String, SourceReport>,
    tokens: usize,
}

#[derive(Serialize)]
struct PlaceReport {
    path: String,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize)]
struct SourceReport {
    #[serde(skip_serializing_if = "Option::is_none")]
    databases: Option<Vec<Checked>>,
    tools: usize,
    templates: usize,
    prompts: usize,
    skills: usize,
    tokens: usize,
    problems: Vec<Problem>,
    #[serde(flatten)]
    api: Option<Census>,
    #[serde(flatten)]
    command: Option<toolweir_commands::Checked>,
}

/// Schemas and rules need no step of their own: a server with a bad one does not build.
pub fn configured(setup: Result<Setup, Failure>, as_json: bool) -> Result<Setup, Failure> {
    if let (Err(Failure::Usage(error)), true) = (&setup, as_json) {
        print::json(&json!({ "ok": false, "error": error }))?;
    }
    setup
}

pub async fn run(setup: &Setup, as_json: bool) -> Result<(), Failure> {
    let (inspector, mut sources) = (setup.inspector()?, BTreeMap::new());
    for name in &setup.sources.names {
        sources.insert(name.clone(), source(setup, &inspector, name).await?);
    }
    let store = PlaceReport::new(&setup.store_name, setup.probe_store().await);
    let audit = PlaceReport::new(setup.audit.name(), setup.audit.flush().await);
    let tokens = sources.values().map(|source| source.tokens).sum();
    let apis_ok = setup.sources.apis().iter().all(|it| it.census().base_url.is_some());
    let ok = store.ok && audit.ok && apis_ok && setup.sources.problems().next().is_none();
    let mut databases = sources.values().flat_map(|it| it.databases.iter().flatten());
    let ok = ok && databases.all(|it| it.errors.is_empty());
    let ok = ok && sources.values().flat_map(|it| &it.command).all(|it| it.error.is_none());
    let (server, rights) = (setup.server.name().into(), setup.confinement.as_ref());
    let report = Report { ok, server, store, audit, rights, sources, tokens };
    if as_json { print::json(&report) } else { show(&report) }?;
    if report.ok { Ok(()) } else { Err(Failure::Reported) }
}

impl PlaceReport {
    fn new(path: &str, probed: Result<(), String>) -> Self {
        Self { path: path.into(), ok: probed.is_ok(), error: probed.err() }
    }
}

/// A source's items are what a caller with only its scope can see.
async fn source(setup: &Setup, inspector: &Client, name: &str) -> Result<SourceReport, Failure> {
    let client = inspector
        .clone()
        .as_caller(Caller::local().with_scopes(Scopes::only([Scopes::write(name)])));
    let (tools, templates, prompts) =
        (client.tools().await?, client.templates().await?, client.prompts().await?);
    let skills = client.skills().await?;
    // Of a skill, a model is shown the front matter until it asks for more.
    let offered = Vec::from_iter(skills.iter().map(|skill| &skill.frontmatter));
    let tokens =
        json!([tools, templates, prompts, offered]).to_string().len().div_ceil(BYTES_PER_TOKEN);
    let databases = match setup.sources.databases.iter().find(|it| it.name() == name) {
        Some(source) => Some(source.check(setup.caller.tenant()).await),
        None => None,
    };
    let command = match &setup.sources.commands {
        Some(commands) => commands.check(name).await,
        None => None,
    };
    Ok(SourceReport {
        command,
        databases,
        tools: tools.len(),
        templates: templates.len(),
        prompts: prompts.len(),
        skills: skills.len(),
        tokens,
        problems: setup.sources.problems().filter(|it| it.source == name).cloned().collect(),
        api: setup.sources.apis().iter().find(|it| it.name() == name).map(Service::checked_census),
    })
}

fn show(report: &Report<'_>) -> std::io::Result<()> {
    let out = &mut print::stdout();
    let mut row =
        |label: &str, text: &str| writeln!(out, "{BOLD}{label:7}{BOLD:#} {}", inert(text));
    row("server", &report.server)?;
    for (label, place) in [("store", &report.store), ("audit", &report.audit)] {
        row(label, place.error.as_ref().unwrap_or(&place.path))?;
    }
    for (line, at) in report.rights.into_iter().flat_map(rights_lines).zip(0..) {
        row(if at == 0 { "rights" } else { "" }, &line)?;
    }
    let count = |(number, noun): (usize, &str)| {
        format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
    };
    for (name, it) in &report.sources {
        let counts = [
            (it.tools, "tool"),
            (it.templates, "template"),
            (it.prompts, "prompt"),
            (it.skills, "skill"),
        ];
        let counts =
            Vec::from_iter(counts.into_iter().filter(|(number, _)| *number > 0).map(count));
        let counts = if counts.is_empty() { "nothing".into() } else { counts.join(", ") };
        row(name, &format!("{counts}; about {} tokens", it.tokens))?;
        it.api.iter().flat_map(api_lines).try_for_each(|line| row("", &line))?;
        it.command.iter().flat_map(command_lines).try_for_each(|line| row("", &line))?;
        if it.databases.as_ref().is_some_and(Vec::is_empty) {
            row("", "no database was checked; name a tenant with TOOLWEIR_TENANT")?;
        }
        for Checked { database, statements, errors, .. } in it.databases.iter().flatten() {
            match statements {
                0 => row("", database),
                _ => {
                    row("", &format!("{database}; {} prepared", count((*statements, "statement"))))
                }
            }?;
            errors.iter().flat_map(|it| it.lines()).try_for_each(|line| row("", line))?;
        }
        it.problems.iter().try_for_each(|problem| row("", &problem.to_string()))?;
    }
    row("result", if report.ok { "ok" } else { "failed" })?;
    out.flush()
}

fn api_lines(census: &Census) -> Vec<String> {
    let Census { operations, served, excluded, skipped, needing_write, base_url, .. } = census;
    let mut counts = format!("{served} of {operations} operations served");
    counts
        .extend((*needing_write > 0).then(|| format!(", {needing_write} only with write = true")));
    counts.extend((*excluded > 0).then(|| format!("; {excluded} excluded")));
    let place = base_url.as_ref().map_or(NO_BASE_URL.into(), |it| format!("requests go to {it}"));
    let skipped =
        skipped.iter().map(|it| format!("skipped {} ({}): {}", it.operation, it.route, it.reason));
    [counts, place].into_iter().chain(skipped).collect()
}

fn rights_lines(rights: &Confinement) -> Vec<String> {
    let Confinement { confined, gap, read, write, network, .. } = rights;
    let gap = gap.iter().map(|gap| format!("not confined: {gap}"));
    if !confined {
        return gap.collect();
    }
    let network =
        if *network { "uses the network, and reads the system's folders" } else { "no network" };
    let first = format!("on stdio, confined: starts no program; {network}");
    [first].into_iter().chain(paths("reads", read)).chain(paths("writes", write)).collect()
}

fn command_lines(command: &toolweir_commands::Checked) -> Vec<String> {
    let toolweir_commands::Checked { program, cwd, effect, sandbox, error } = command;
    let kind = if *effect { "an effect" } else { "a read" };
    let runs = |it: &PathBuf| format!("{kind}; runs {} in {}", it.display(), cwd.display());
    let mut lines = Vec::from_iter(program.iter().map(runs));
    match sandbox {
        _ if error.is_some() => lines.extend(error.clone()),
        None => lines.push("no sandbox: it can do all that this user can".into()),
        Some(Reach { read, write, except, missing, network }) => {
            let network = match network {
                Network::None => "no network",
                Network::Ip => "uses the network",
                Network::All => "uses the network and Unix sockets",
            };
            lines.push(format!(
                "in a sandbox, with the system's folders and a temporary one; {network}"
            ));
            lines.extend(
                [
                    paths("reads", read),
                    paths("writes", write),
                    paths("but not", except),
                    paths("missing:", missing),
                ]
                .into_iter()
                .flatten(),
            );
        }
    }
    lines
}

fn paths(label: &str, paths: &[PathBuf]) -> Option<String> {
    let shown = Vec::from_iter(paths.iter().map(|it| it.display().to_string()));
    (!shown.is_empty()).then(|| format!("{label} {}", shown.join(", ")))
}
