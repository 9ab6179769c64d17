//! The rights in a config and its flags.
//!
//! A table's rights have all of its keys as their terms, but for those that are known to grant
//! nothing. So a key that is added later is held to, unless it is let off here.

use std::path::Path;

use serde_json::{Value, json};
use toolweir::outbound::Url;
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
        rights.extend(reads.map(|it| Self { is_shown: true, ..it.only_for_pins() }));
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
        let notes = Self::new("notes", "keeps", "notes").only_for_pins();
        let mut rights = Vec::from_iter(sources.has_notes().then_some(notes));
        for api in sources.apis() {
            rights.extend(api.census().base_url.iter().map(|it| remote(api.name(), "calls", it)));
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
    terms["url"] = without_password(text(&table["url"])).into();
    let mut rights = vec![settings(name, terms.clone())];
    let mut urls = vec![terms["url"].take()];
    for (tenant, url) in tables(&table["urls"]) {
        urls.push(without_password(text(url)).into());
        rights
            .push(Right::new(name, "has a database for", tenant).with_terms(urls.last().cloned()));
    }
    for (key, it) in tables(&table["tools"]).chain(tables(&table["resources"])) {
        rights.push(
            Right::new(name, "runs the statement", key).with_terms(harmful(it)).only_for_pins(),
        );
    }
    if tables(&table["tools"]).any(|(_, it)| it["write"] == true) {
        let changes = |url| Right::new(name, "changes", "its database").with_terms(url);
        rights.extend(urls.into_iter().map(changes));
    }
    rights
}

fn settings(name: &str, terms: Value) -> Right {
    let keys =
        Vec::from_iter(tables(&terms).filter(|(_, it)| !it.is_null()).map(|(key, _)| &**key));
    Right::new(name, "has its settings", format!("({})", keys.join(", ")))
        .with_terms(terms)
        .only_for_pins()
}

/// A password is rotated, and a digest of one could be searched for.
fn without_password(url: &str) -> String {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or(("", url));
    let signed = rest.split_once('@').filter(|(user, _)| !scheme.is_empty() && !user.contains('?'));
    let (user, rest) =
        signed.map_or(("", rest), |(user, rest)| (user.split(':').next().unwrap_or(user), rest));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let is_password =
        |option: &&str| ["password=", "sslpassword="].iter().any(|it| option.starts_with(it));
    format!(
        "{scheme}://{user}@{place}?{}",
        Vec::from_iter(query.split('&').filter(|it| !is_password(it))).join("&")
    )
}

fn api(config: &Config, name: &str, table: &Value, raw: &Value) -> Vec<Right> {
    let elsewhere =
        ["auth", "base_url", "endpoints", "exclude", "headers", "spec", "tenants", "write"];
    let mut terms = without(&harmful(table), &elsewhere);
    terms["headers"] = raw["headers"].clone();
    terms["auth"] = without_secrets(&table["auth"]);
    let mut rights = vec![settings(name, terms).restricted(texts(&table["exclude"]))];
    let spec = table["spec"].as_str().map(|it| config::spec(it.as_ref(), &config.resolve("")));
    rights.extend(spec.map(|it| description(name, it)));
    for (tenant, it) in tables(&table["tenants"]) {
        let right = Right::new(name, "has a credential for", tenant);
        rights.push(right.with_terms(without_secrets(&it["auth"])).only_for_pins());
    }
    for signed_in in tables(&table["tenants"]).map(|(_, it)| it).chain([table]) {
        let url = signed_in["auth"]["oauth"]["token_url"].as_str();
        rights.extend(url.map(|it| remote(name, "signs in at", it)));
    }
    for (key, it) in tables(&table["endpoints"]) {
        rights.push(
            Right::new(name, "has the endpoint", key).with_terms(harmful(it)).only_for_pins(),
        );
    }
    // Its name ties these to the address that it calls.
    let reads =
        texts(&table["reads"]).into_iter().map(|it| Right::new(name, "takes for a read", it));
    let writes =
        (table["write"] == true).then(|| Right::new(name, "changes", "what its API holds"));
    rights.extend(reads.chain(writes).map(|it| it.with_terms(name)));
    rights
}

/// How an API is signed in to: the names of its headers and its scopes, but not its keys.
fn without_secrets(auth: &Value) -> Value {
    let shape = |(kind, it): (&String, &Value)| match kind.as_str() {
        "basic" | "oauth" => (kind.clone(), without(it, &["client_secret", "password"])),
        _ => (kind.clone(), tables(it).map(|(name, _)| name.as_str()).collect()),
    };
    auth.as_object().map(|it| it.iter().map(shape).collect::<Value>()).unwrap_or_default()
}

fn description(name: &str, spec: Spec) -> Right {
    match spec {
        Spec::File(path) => Right::on_path(name, "reads", &path),
        Spec::Url(url) => remote(name, "fetches", &url),
    }
}

/// Only the origin is shown, as some APIs take their token in the path. The name counts, since
/// each source has its own credential. What is no URL is refused by its source.
fn remote(name: &str, verb: &'static str, url: &str) -> Right {
    let url = Url::parse(url.trim()).ok();
    let origin = url.as_ref().map_or("no valid URL".into(), |it| it.origin().ascii_serialization());
    Right::new(name, verb, origin).with_terms(json!([name, url.as_ref().map(Url::path)]))
}

fn command(config: &Config, name: &str, table: &Value, raw: &Value) -> Right {
    let mut terms = without(&harmful(table), &["hidden_paths"]);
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
    Right::new(name, "runs", about).with_terms(terms).restricted(texts(&table["hidden_paths"]))
}

fn of_server(config: &Config, all: &Value) -> Vec<Right> {
    let file = |holder, verb, path: &Value| {
        Some(Right::on_path(holder, verb, &config.resolve(path.as_str()?)))
    };
    let (server, audit) = (&all["server"], &all["audit"]["path"]);
    let store = config.names_store().then(|| config.store(|| Ok("".into())).ok()).flatten();
    // Sources hide these only while the config names them.
    let stored = store.as_ref().and_then(|it| it.file.clone());
    let own = config.named_files().chain(stored).chain(audit.as_str().map(|it| config.resolve(it)));
    let own = own.map(|it| real_path(&it).display().to_string());
    let kept = without(&all["audit"], &["path"]);
    [
        Some(
            Right::new("the server", "shows", "all but its own files")
                .restricted(own)
                .only_for_pins(),
        ),
        tables(&kept).next().map(|_| settings("audit", kept.clone())),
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
    let is_default = |key: &&str| table[key] == false;
    let defaults = ["network", "shared", "write"].into_iter().filter(is_default);
    let mut table = without(table, &Vec::from_iter(defaults.chain(HARMLESS)));
    let params = table.get_mut("params").and_then(Value::as_object_mut);
    params.into_iter().flatten().for_each(|(_, it)| *it = without(it, &["description", "title"]));
    table
}
