//! Converting each of a description's schemas once.

use std::cell::OnceCell;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::compose::{self, Heirs, alias};
use super::{Definitions, PREFIX, keywords, referenced, walk};
use crate::description::{Description, HOPS};
use crate::{names, prose};

/// A schema that is nested deeper than this becomes a definition, to stay within limits on depth.
const DEEPEST: usize = 12;

pub(crate) struct Converter<'d> {
    pub(super) description: &'d Description,
    pub(super) heirs: OnceCell<Heirs<'d>>,
    definitions: Definitions,
    names: HashMap<(*const Value, View), String>,
    /// How many definitions have wanted each name.
    namesakes: HashMap<String, usize>,
    pending: Vec<(String, &'d Value, View)>,
    has_broken: bool,
    depth: usize,
}

/// How a schema with a discriminator is meant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum View {
    AnyVariant,
    Itself,
}

impl<'d> Converter<'d> {
    pub fn new(description: &'d Description) -> Self {
        let (heirs, definitions, names, namesakes, pending, has_broken, depth) = Default::default();
        Self { description, heirs, definitions, names, namesakes, pending, has_broken, depth }
    }

    /// All that has been referred to so far.
    pub fn definitions(&mut self) -> &Definitions {
        self.drain();
        &self.definitions
    }

    pub fn into_definitions(self) -> Definitions {
        self.definitions
    }

    /// The schema, with references to definitions that may be yet to be converted.
    pub fn convert(&mut self, node: &'d Value) -> Value {
        if *node == false {
            return json!({ "not": {} });
        }
        let is_composed =
            ["$ref", "allOf", "discriminator"].iter().any(|it| node.get(it).is_some());
        if is_composed || self.depth >= DEEPEST {
            return self.refer_through_aliases(node);
        }
        self.depth += 1;
        let schema = self.own_keywords(node);
        self.depth -= 1;
        keywords::settled(schema, keywords::is_nullable(node))
    }

    fn refer_through_aliases(&mut self, mut node: &'d Value) -> Value {
        let (mut name, mut about, mut is_nullable) = ("Part", String::new(), false);
        for _ in 0..HOPS {
            let Some(reference) = alias(node) else { break };
            is_nullable |= keywords::is_nullable(node);
            if about.is_empty() {
                about = prose::tidy(&node["description"], keywords::LONGEST_DESCRIPTION);
            }
            // One that leads nowhere is found out when it is defined.
            let Ok(target) = self.description.target(reference) else { break };
            (name, node) = (reference, target);
        }
        let mut schema = self.refer(node, name, View::AnyVariant);
        if !about.is_empty() {
            schema["description"] = about.into();
        }
        keywords::settled(schema, is_nullable)
    }

    /// A reference to the definition of `node`, which is named after the end of `reference`.
    pub(super) fn refer(&mut self, node: &'d Value, reference: &str, view: View) -> Value {
        let view = if node.get("discriminator").is_some() { view } else { View::Itself };
        let name = self.names.entry((node, view)).or_insert_with(|| {
            let last = reference.rsplit('/').next().unwrap_or_default();
            // No plain name holds a dot, so the count makes it unique.
            let wanted =
                Some(names::plain(last)).filter(|it| !it.is_empty()).unwrap_or("Part".into());
            let count = self.namesakes.entry(wanted.clone()).or_default();
            *count += 1;
            let name = if *count == 1 { wanted } else { format!("{wanted}.{count}") };
            self.pending.push((name.clone(), node, view));
            name
        });
        json!({ "$ref": format!("{PREFIX}{name}") })
    }

    /// Converts all that has been referred to.
    fn drain(&mut self) {
        while let Some((name, node, view)) = self.pending.pop() {
            let schema = match view {
                View::AnyVariant => compose::variants(self, node),
                View::Itself => compose::merged(self, node, None),
            };
            self.has_broken |= schema.is_err();
            self.definitions.0.insert(name, schema.map(|it| it.to_string().into()));
        }
    }

    /// Converts all that `root` refers to, and says if some of it could not be.
    pub fn complete(&mut self, root: &Value) -> Result<(), String> {
        self.drain();
        let mut outcome = Ok(());
        if self.has_broken {
            walk(&mut self.definitions.bundled(root.clone(), usize::MAX), 0, &mut |schema, _| {
                if let Some(Err(cause)) =
                    referenced(schema).and_then(|it| self.definitions.0.get(it))
                {
                    outcome = Err(cause.clone());
                }
            });
        }
        outcome
    }
}
