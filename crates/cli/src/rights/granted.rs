//! The rights in a config and its flags.
//!
//! A table's rights have all of its keys as their terms, but for those that are known to grant
//! nothing. So a key that is added later is held to, unless it is let off here.

use std::path::Path;

use serde_json::{Value, json};
use toolweir::outbound::{Url, place};
use toolweir_api::Spec;
use toolweir_sandbox::real_path;
use toolweir_sql::Need;

use super::Right;
use crate::args;
use crate::config::{self, Config};
use crate::sources::Sources;

/// Keys that say how a thing is shown, or how much of it there may be.
const HARMLESS: [&str; 11] = [
    "concurrency",
    "connections",
    "description",
    "encoding",
    "max_output",
    "max_reply",
    "max_rows",
    "mode",
    "retries",
    "task",
    "timeout",
];

impl Right {
    /// Those that can be told before any source is opened, which may fetch a description.
    pub fn in_config(flags: &args::Sources, config: &Config) -> Vec<Self> {
        let written = config.written();
        let (raw, all) = (&written.raw, &written.expanded);
        let mut rights = of_flags(flags);
        for (name, table) in tables(&all["files"]) {
            rights.extend(folder(name, &config.resolve(text(&table["root"])), table));
        }
        for (name, table) in tables(&all["prompts"]).chain(tables(&all["skills"])) {
            rights.push(Self::on_path(name, "reads", &config.resolve(text(&table["dir"]))));
        }
        rights.extend(tables(&all["sql"]).flat_map(|(name, table)| database(name, table)));
        for (name, table) in tables(&all["api"]) {
            rights.extend(api(config, name, table, &raw["api"][name]));
        }
        for (name, table) in tables(&all["commands"]) {
            rights.push(command(config, name, table, &raw["commands"][name]));
        }
        rights.extend(of_server(config, all));
        let reads =
            written.reads.iter().map(|(key, name)| Self::new(key, "reads", format!("${{{name}}}")));
        rights.extend(reads.map(Self::only_for_pins));
        let rules = all["policy"].as_array().into_iter().flatten();
        let rules = rules.map(|it| without(it, &["message", "name"]).to_string());
        rights.push(
            Self::new("[[policy]]", "lets through", "what its rules allow")
                .restricted(rules)
                .only_for_pins(),
        );
        rights
    }

    /// Those that only the opened sources know.
    pub fn in_sources(sources: &Sources) -> Vec<Self> {
        let mut rights = Vec::new();
        for api in sources.apis() {
            rights
                .extend(api.census().base_url.iter().map(|it| Self::new(api.name(), "calls", it)));
        }
        for database in &sources.databases {
            let name = database.name();
            rights.extend(database.needs().map(|need| match need {
                Need::File { path, .. } => Self::on_path(name, "opens", &path),
                Need::Server { .. } => Self::new(name, "connects to", database.address()),
            }));
            let query = Self::new(name, "runs", "any query that only reads").only_for_pins();
            rights.extend(database.offers_queries().then_some(query));
        }
        rights
    }
}

fn of_flags(flags: &args::Sources) -> Vec<Right> {
    let args::Sources { files, repo, prompts, skills, openapi, .. } = flags;
    let roots = [("files", files), ("repo", repo), ("prompts", prompts), ("skills", skills)];
    let folders = roots.into_iter().filter_map(|(name, root)| {
        Some(folder(name, root.as_ref()?, &json!({ "git": name == "repo" })))
    });
    let spec = openapi.iter().map(|it| description("api", config::spec(it, "".as_ref())));
    folders.flatten().chain(spec).collect()
}

fn folder(name: &str, root: &Path, table: &Value) -> Vec<Right> {
    let mut hidden = texts(&table["exclude"]);
    // With exceptions among the patterns, one more may hide less, and their order counts.
    let ordered = hidden.iter().any(|it| it.contains('!')).then(|| std::mem::take(&mut hidden));
    let right = |verb| {
        Right::on_path(name, verb, root).with_terms(ordered.clone()).restricted(hidden.clone())
    };
    let revealed = texts(&table["reveal"]);
    let reveals = Right::on_path(name, "shows secrets in", root);
    [
        Some(right("reads")),
        (table["git"] == true).then(|| right("reads the history of")),
        (table["write"] == true).then(|| right("writes")),
        (!revealed.is_empty()).then(|| reveals.with_terms(revealed)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn database(name: &str, table: &Value) -> Vec<Right> {
    let mut terms = without(&harmful(table), &["query", "resources", "tools", "url", "urls"]);
    let urls = tables(&table["urls"]).map(|(tenant, url)| (tenant.as_str(), url));
    let urls = urls
        .chain([("", &table["url"])])
        .map(|(tenant, url)| json!([tenant, url_options(text(url))]));
    terms["urls"] = urls.collect();
    let mut rights =
        vec![Right::new(name, "has", "its settings").with_terms(terms).only_for_pins()];
    for (key, it) in tables(&table["tools"]).chain(tables(&table["resources"])) {
        rights.push(
            Right::new(name, "runs the statement", key).with_terms(harmful(it)).only_for_pins(),
        );
    }
    let writes = tables(&table["tools"]).any(|(_, it)| it["write"] == true);
    rights.extend(writes.then(|| Right::new(name, "changes", "its database").with_terms(name)));
    rights
}

/// A URL's options, such as whether its server is verified. A digest of a password could be
/// searched for, so those that may hold one are left out.
fn url_options(url: &str) -> Vec<&str> {
    let query = url.rsplit('@').next().and_then(|it| it.split_once('?')).map(|it| it.1);
    let options = query.into_iter().flat_map(|it| it.split('&'));
    options.filter(|it| it.contains('=') && !it.to_lowercase().contains("pass")).collect()
}

fn api(config: &Config, name: &str, table: &Value, raw: &Value) -> Vec<Right> {
    let elsewhere = ["auth", "base_url", "endpoints", "headers", "spec", "tenants", "write"];
    let mut terms = without(&harmful(table), &elsewhere);
    terms["headers"] = raw["headers"].clone();
    let mut rights =
        vec![Right::new(name, "has", "its settings").with_terms(terms).only_for_pins()];
    let spec = table["spec"].as_str().map(|it| config::spec(it.as_ref(), &config.resolve("")));
    rights.extend(spec.map(|it| description(name, it)));
    for signed_in in tables(&table["tenants"]).map(|(_, it)| it).chain([table]) {
        let url = signed_in["auth"]["oauth"]["token_url"].as_str();
        rights.extend(url.map(|it| Right::new(name, "signs in at", address(it))));
    }
    for (key, it) in tables(&table["endpoints"]) {
        rights.push(
            Right::new(name, "has the endpoint", key).with_terms(harmful(it)).only_for_pins(),
        );
    }
    let writes = table["write"] == true;
    rights
        .extend(writes.then(|| Right::new(name, "changes", "what its API holds").with_terms(name)));
    rights
}

fn description(name: &str, spec: Spec) -> Right {
    match spec {
        Spec::File(path) => Right::on_path(name, "reads", &path),
        Spec::Url(url) => Right::new(name, "fetches", address(&url)),
    }
}

/// One that is no URL is refused by its source.
fn address(url: &str) -> String {
    Url::parse(url.trim()).map_or_else(|_| "no valid URL".into(), |it| place(&it))
}

fn command(config: &Config, name: &str, table: &Value, raw: &Value) -> Right {
    let mut terms = harmful(table);
    // Its values may be secrets, which are rotated.
    terms["env"] = raw["env"].clone();
    terms["cwd"] = table["cwd"].as_str().unwrap_or(".").into();
    for key in ["cwd", "read_paths", "write_paths"] {
        let real = |path: String| real_path(&config.resolve(path)).display().to_string();
        terms[key] = texts(&terms[key]).into_iter().map(real).collect();
    }
    let mut about = texts(&raw["argv"]).into_iter().take(2).collect::<Vec<_>>().join(" ");
    let written = texts(&terms["write_paths"]).join(", ");
    about.extend((!written.is_empty()).then(|| format!(", which writes {written}")));
    let is_offline = matches!(table["network"], Value::Null | Value::Bool(false));
    about.extend((!is_offline).then_some(", with the network"));
    about.extend((table["sandbox"] == false).then_some(", with no sandbox"));
    Right::new(name, "runs", about).with_terms(terms)
}

fn of_server(config: &Config, all: &Value) -> Vec<Right> {
    let file = |holder, verb, path: &Value| {
        Some(Right::on_path(holder, verb, &config.resolve(path.as_str()?)))
    };
    let (server, audit) = (&all["server"], &all["audit"]["path"]);
    let store = config.names_store().then(|| config.store(|| Ok("".into())).ok()).flatten();
    [
        file("server.env_file", "reads", &server["env_file"]).map(|it| it.with_terms("variables")),
        file("server.ca_file", "trusts", &server["ca_file"]),
        file("audit.path", "writes", audit)
            .filter(|_| !text(audit).trim().eq_ignore_ascii_case("stderr")),
        store.map(|it| match it.file {
            Some(path) => Right::on_path("store.url", "writes", &path),
            None => Right::new("store.url", "connects to", it.name),
        }),
        all["telemetry"]["metrics"]
            .as_str()
            .map(|it| Right::new("telemetry.metrics", "listens on", it)),
        (server["confine"] == false).then(|| Right::new("server.confine", "is", "off")),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn tables(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The strings in one, or in a list.
fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        _ => value.as_str().map(String::from).into_iter().collect(),
    }
}

fn without(table: &Value, keys: &[&str]) -> Value {
    let kept = tables(table).filter(|(key, _)| !keys.contains(&key.as_str()));
    kept.map(|(key, value)| (key, value.clone())).collect()
}

fn harmful(table: &Value) -> Value {
    let mut table = without(table, &HARMLESS);
    let params = table.get_mut("params").and_then(Value::as_object_mut);
    params.into_iter().flatten().for_each(|(_, it)| *it = without(it, &["description", "title"]));
    table
}
