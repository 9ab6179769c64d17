//! From an operation as it is written to one that can be called.

use reqwest::Method;
use serde_json::{Map, Value, json};

use super::replies::Outlines;
use super::{Description, Reserved, Written, members, strings};
use crate::operation::{ACCEPT, BODY, JSONPATH, Operation, Parameter, Piece, Place};
use crate::schema::{Converter, Definitions};
use crate::upstream::{Base, climbs};
use crate::{names, prose};

pub(crate) struct Reader<'d> {
    pub(super) description: &'d Description,
    pub(super) reserved: &'d Reserved,
    pub(super) schemas: Converter<'d>,
    pub(super) outlines: Outlines,
    /// The names of the bindings that some operation has a use for.
    pub bound: Vec<&'d str>,
    base: Option<&'d Base>,
}

/// The schema of an operation's arguments, in the making.
#[derive(Default)]
pub(super) struct Arguments {
    properties: Map<String, Value>,
    required: Vec<String>,
}

impl Arguments {
    pub fn add(&mut self, name: &str, schema: Value, is_required: bool) {
        self.properties.insert(name.into(), schema);
        self.required.extend(is_required.then(|| name.into()));
    }

    pub fn has(&self, name: &str) -> bool {
        self.properties.contains_key(name)
    }

    pub fn into_schema(self) -> Value {
        let mut schema = json!({ "type": "object", "additionalProperties": false });
        schema["properties"] = self.properties.into();
        if !self.required.is_empty() {
            schema["required"] = self.required.into();
        }
        schema
    }
}

impl<'d> Reader<'d> {
    pub fn new(
        description: &'d Description,
        reserved: &'d Reserved,
        base: Option<&'d Base>,
    ) -> Self {
        let (schemas, outlines) = (Converter::new(description), Outlines::default());
        Self { description, reserved, schemas, outlines, bound: Vec::new(), base }
    }

    pub fn into_definitions(self) -> Definitions {
        self.schemas.into_definitions()
    }

    /// The operation, or why it cannot be served. `is_read` says that it is one, whatever its method.
    pub fn operation(&mut self, written: &Written<'d>, is_read: bool) -> Result<Operation, String> {
        let (identity, (item, node)) = (&written.identity, written.nodes.clone()?);
        let method = Method::from_bytes(identity.method.as_bytes())
            .map_err(|_| format!("{:?} is no HTTP method", identity.method))?;
        if method == Method::TRACE || method == Method::CONNECT {
            return Err(format!("{method} would expose the credential or the connection"));
        }
        let prefix = self.description.prefix([node, item], self.base)?;
        let route = identity.path.split('#').next().unwrap_or_default();
        let (path, query) = route.split_once('?').unwrap_or((route, ""));
        if !path.starts_with('/') || climbs(&format!("{prefix}{path}")) {
            return Err("its path must start with `/`, and stay below the base URL".into());
        }

        let mut arguments = Arguments::default();
        let declared = self.declared_parameters(item, node)?;
        let body = self.body(&method, node, &declared, &mut arguments)?;
        let replies = self.replies(node);
        if replies.media_types.len() > 1 {
            let about = "The reply's media type; the first by default.";
            let schema =
                json!({ "type": "string", "enum": replies.media_types, "description": about });
            arguments.add(ACCEPT, schema, false);
        }
        let about = "Keep only these parts of the reply, such as $.items[*]['id','name']";
        arguments.add(JSONPATH, json!({ "type": "string", "description": about }), false);
        let variables = Vec::from_iter(split(path).filter_map(|(_, variable)| variable));
        let (parameters, key_header) = self.parameters(&declared, &variables, &mut arguments)?;
        let schema = arguments.into_schema();
        self.schemas.complete(&schema)?;

        let about = |key: &str, most| prose::tidy(node.get(key).unwrap_or(&item[key]), most);
        let fixed_query = query.split('&').filter(|pair| !pair.contains('{'));
        Ok(Operation {
            identity: identity.clone(),
            summary: about("summary", 200),
            description: about("description", 2000),
            is_deprecated: node["deprecated"] == true,
            is_read: is_read || method.is_safe() || method == "QUERY",
            method,
            prefix,
            path: pieces(path, &parameters),
            fixed_query: fixed_query.collect::<Vec<_>>().join("&"),
            parameters,
            body,
            replies,
            idempotency_header: key_header.or_else(|| self.reserved.idempotency_header.clone()),
            argument_words: self.words_in(&schema),
            schema: schema.to_string().into(),
            enforced: Default::default(),
        })
    }

    /// The names of the arguments and of the body's fields, and their few choices.
    fn words_in(&self, arguments: &Value) -> String {
        let body = self.schemas.definitions().opened(&arguments["properties"][BODY]);
        let all = members(&arguments["properties"]).chain(members(&body["properties"]));
        let words = all.filter(|(name, _)| *name != BODY && *name != JSONPATH).flat_map(
            |(name, schema)| std::iter::once(&**name).chain(strings(&schema["enum"]).take(4)),
        );
        words.take(60).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn note_binding(&mut self, name: &'d str) {
        if !self.bound.iter().any(|it| names::are_alike(it, name)) {
            self.bound.push(name);
        }
    }
}

/// A path template as its fixed runs, each with the variable that follows it.
fn split(path: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    path.split_inclusive('}').map(|run| {
        let parts = run.strip_suffix('}').and_then(|it| it.split_once('{'));
        parts.map_or((run, None), |(fixed, variable)| (fixed, Some(variable)))
    })
}

fn pieces(path: &str, parameters: &[Parameter]) -> Vec<Piece> {
    let index = |name| parameters.iter().position(|it| it.place == Place::Path && it.name == name);
    let run = |(fixed, variable): (&str, _)| {
        [Piece::Fixed(fixed.into())]
            .into_iter()
            .chain(Option::and_then(variable, index).map(Piece::Variable))
    };
    split(path).flat_map(run).collect()
}
