//! An OpenAPI description as it was written, and reading operations out of it.
//!
//! Published descriptions break their own specification in many small ways, so they are read as
//! plain JSON, by shape more than by version, and what makes no sense is passed over.

mod body;
mod declared;
mod files;
mod parameters;
mod reader;
mod replies;
mod reserved;
mod servers;
mod text;
mod uploads;

use std::cell::OnceCell;
use std::path::PathBuf;

use foldhash::HashMap;
use percent_encoding::percent_decode_str;
pub(crate) use reader::Reader;
use reqwest::Url;
pub(crate) use reserved::Reserved;
use serde_json::{Map, Value};
pub(crate) use text::LARGEST;
use toolweir::protocol::excerpt;

use crate::names;
use crate::operation::Identity;

/// The most references that are followed in a row.
pub(crate) const HOPS: usize = 32;

const METHODS: [&str; 9] =
    ["get", "put", "post", "delete", "options", "head", "patch", "trace", "query"];

#[derive(Default)]
pub(crate) struct Description {
    pub root: Value,
    /// Where it was fetched from, if it was.
    pub url: Option<Url>,
    /// The files that it was read from.
    pub paths: Vec<PathBuf>,
    /// What its references to other files lead to.
    others: HashMap<String, Result<Value, String>>,
    /// Declared endpoints: each one's method and path, and the operation that stands for it.
    declared: Vec<(String, String, Value)>,
    /// The schemas that have an `$id` or an `$anchor`, by the reference that names them.
    anchors: OnceCell<HashMap<String, Value>>,
}

/// One operation, where it stands in a description.
pub(crate) struct Written<'d> {
    pub identity: Identity,
    pub is_declared: bool,
    /// Its path item and itself, or why they cannot be read.
    nodes: Result<(&'d Value, &'d Value), String>,
}

impl Description {
    pub fn fetched(bytes: &[u8], url: Url) -> Result<Self, String> {
        Ok(Self { root: text::parse_root(bytes)?, url: Some(url), ..Self::default() })
    }

    pub fn is_swagger(&self) -> bool {
        self.root.get("swagger").is_some()
    }

    /// What a `$ref` names.
    pub fn target(&self, reference: &str) -> Result<&Value, String> {
        let (file, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let document = match self.others.get(file) {
            _ if file.is_empty() || self.root["$self"] == file => Ok(&self.root),
            Some(other) => other.as_ref().map_err(String::clone),
            None => Err("only the files beside a description's file are read".into()),
        };
        let pointer = percent_decode_str(fragment).decode_utf8_lossy();
        let found = document.and_then(|it| it.pointer(&pointer).ok_or("it leads nowhere".into()));
        found.or_else(|cause| {
            let anchored = self.anchors.get_or_init(|| anchors(&self.root)).get(reference);
            anchored.ok_or_else(|| format!("the reference {:?}: {cause}", excerpt(reference)))
        })
    }

    /// `node`, or what it refers to.
    pub fn follow<'d>(&'d self, mut node: &'d Value) -> Result<&'d Value, String> {
        for _ in 0..HOPS {
            let Some(reference) = node["$ref"].as_str() else { return Ok(node) };
            node = self.target(reference)?;
        }
        Err("its references go round in a circle".into())
    }

    /// Every operation, each with its tool's name in the source `source`.
    pub fn operations(&self, source: &str) -> Vec<Written<'_>> {
        let mut all = Vec::new();
        // Azure keeps the operations that differ only in their query apart.
        let paths = members(&self.root["paths"]).chain(members(&self.root["x-ms-paths"]));
        for (path, item) in paths.filter(|(it, _)| !it.starts_with("x-")) {
            let item = match self.follow(item) {
                Ok(item) => item,
                Err(cause) => {
                    all.push(Written::new("*", path, Err(cause)));
                    continue;
                }
            };
            let usual = members(item).filter(|(key, _)| METHODS.contains(&&*key.to_lowercase()));
            for (method, node) in usual.chain(members(&item["additionalOperations"])) {
                all.push(Written::new(method, path, self.follow(node).map(|node| (item, node))));
            }
        }
        for (method, path, node) in &self.declared {
            let written = Written::new(method, path, Ok((&Value::Null, node)));
            all.push(Written { is_declared: true, ..written });
        }
        let known = Vec::from_iter(all.iter().map(|it| (&*it.identity.id, it.identity.route())));
        for (name, written) in names::of_tools(source, &known).into_iter().zip(&mut all) {
            written.identity.tool = name;
        }
        all
    }
}

impl<'d> Written<'d> {
    fn new(method: &str, path: &str, nodes: Result<(&'d Value, &'d Value), String>) -> Self {
        let node = nodes.as_ref().map_or(&Value::Null, |(_, node)| node);
        let id = node["operationId"].as_str().map(str::trim).filter(|it| !it.is_empty());
        let identity = Identity {
            id: id.map_or_else(|| names::plain(&format!("{method} {path}")), String::from),
            tool: String::new(),
            method: method.to_uppercase(),
            path: path.trim().into(),
            tags: strings(&node["tags"]).map(String::from).collect(),
        };
        Self { identity, is_declared: false, nodes }
    }
}

fn anchors(root: &Value) -> HashMap<String, Value> {
    let (mut found, mut pending) = (HashMap::default(), vec![root]);
    while let Some(node) = pending.pop() {
        let anchor = node["$anchor"].as_str().map(|name| format!("#{name}"));
        let names = anchor.into_iter().chain(node["$id"].as_str().map(String::from));
        found.extend(names.map(|name| (name, node.clone())));
        pending.extend(elements(node).chain(members(node).map(|(_, it)| it)));
    }
    found
}

/// Nothing, if `node` is no object.
pub(crate) fn members(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    node.as_object().into_iter().flat_map(Map::iter)
}

/// Nothing, if `node` is no array.
pub(crate) fn elements(node: &Value) -> impl Iterator<Item = &Value> + Clone {
    node.as_array().into_iter().flatten()
}

pub(crate) fn strings(node: &Value) -> impl Iterator<Item = &str> + Clone {
    elements(node).filter_map(Value::as_str)
}

/// A media type without its parameters.
fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_lowercase()
}
