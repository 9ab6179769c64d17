//! From an operation as it is written to one that can be called.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::{Map, Value, json};

use super::replies::Outlines;
use super::reserved::Bind;
use super::{Description, Reserved, Written, members, strings};
use crate::binding::Bound;
use crate::operation::{ACCEPT, BODY, JSONPATH, Operation, Parameter, Piece, Place};
use crate::schema::{Converter, Definitions};
use crate::template::{Template, Variable};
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
        let template @ Template { path, query } = Template::new(&identity.path);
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
        let variables = Vec::from_iter(template.runs().filter_map(|(_, it)| Some(it?.name)));
        let (parameters, key_header) = self.parameters(&declared, &variables, &mut arguments)?;
        let schema = arguments.into_schema();
        self.schemas.complete(&schema)?;

        let about = |key: &str, most| prose::tidy(node.get(key).unwrap_or(&item[key]), most);
        Ok(Operation {
            identity: identity.clone(),
            summary: about("summary", 200),
            description: about("description", 2000),
            is_deprecated: node["deprecated"] == true,
            is_read: is_read || method.is_safe() || method == "QUERY",
            method,
            prefix,
            path: pieces(&template, &parameters, &declared),
            fixed_query: fixed_query(query, &parameters)?,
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
    fn words_in(&mut self, arguments: &Value) -> String {
        let body = self.schemas.definitions().opened(&arguments["properties"][BODY]);
        let all = members(&arguments["properties"]).chain(members(&body["properties"]));
        let words = all.filter(|(name, _)| *name != BODY && *name != JSONPATH).flat_map(
            |(name, schema)| std::iter::once(&**name).chain(strings(&schema["enum"]).take(4)),
        );
        words.take(60).collect::<Vec<_>>().join(" ")
    }

    /// Takes the members that are bound out of an object's schema.
    pub(super) fn take_bound(&mut self, schema: &mut Value) -> Vec<(String, Bound)> {
        let (reserved, mut rest, mut taken) = (self.reserved, schema.clone(), BTreeMap::new());
        if reserved.bindings.is_empty() {
            return Vec::new();
        }
        let definitions = self.schemas.definitions();
        definitions.each_object(&mut rest, &mut |object| {
            object["properties"].as_object_mut().into_iter().for_each(|all| {
                all.retain(|name, property| {
                    let Some(bind) = reserved.binding(name) else { return true };
                    taken.insert(
                        name.clone(),
                        (bind, definitions.opened(property)["type"] == "integer"),
                    );
                    false
                })
            });
            if let Some(required) = object.get_mut("required").and_then(Value::as_array_mut) {
                required.retain(|it| it.as_str().is_none_or(|it| reserved.binding(it).is_none()));
            }
        });
        if !taken.is_empty() {
            *schema = rest;
        }
        let bound = |(name, (bind, is_integer)): (String, (&'d Bind, bool))| {
            self.note_binding(&bind.name);
            (name, Bound { to: bind.to.clone(), is_integer })
        };
        taken.into_iter().map(bound).collect()
    }

    pub(super) fn note_binding(&mut self, name: &'d str) {
        if !self.bound.iter().any(|it| names::are_alike(it, name)) {
            self.bound.push(name);
        }
    }
}

/// The fields of a query that is written in the path, but for those that are parameters.
fn fixed_query(query: &str, parameters: &[Parameter]) -> Result<String, String> {
    let is_parameter = |field: &&str| {
        parameters
            .iter()
            .any(|it| it.place == Place::Query && field.split('=').next() == Some(&it.name))
    };
    let fixed =
        Vec::from_iter(query.split('&').filter(|it| !(it.contains('{') && is_parameter(it))));
    match fixed.iter().find(|it| it.contains('{')) {
        Some(field) => {
            Err(format!("its path has {field} in the query; declare that as a parameter"))
        }
        None => Ok(fixed.join("&")),
    }
}

fn pieces(template: &Template<'_>, parameters: &[Parameter], declared: &[&Value]) -> Vec<Piece> {
    let piece = |Variable { name, shape }: Variable<'_>| {
        let at = parameters.iter().position(|it| it.place == Place::Path && it.name == name)?;
        let is_unescaped =
            declared.iter().any(|it| it["name"] == name && it["x-ms-skip-url-encoding"] == true);
        Some(Piece::Variable(at, shape.or(is_unescaped.then_some("**")).map(String::from)))
    };
    let run = |(fixed, variable): (&str, Option<_>)| {
        [Piece::Fixed(fixed.into())].into_iter().chain(variable.and_then(piece))
    };
    template.runs().flat_map(run).collect()
}
