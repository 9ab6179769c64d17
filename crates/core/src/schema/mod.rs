//! JSON Schemas: compiled once, within limits, and never reaching the network or the disk.

mod explain;
mod flatten;
pub(crate) mod form;
pub(crate) mod generate;
mod repair;
pub(crate) mod shape;

pub(crate) use explain::nearest;
use jsonschema::json::JsonText;
use jsonschema::{PatternOptions, Validator};
pub(crate) use repair::Author;
use serde_json::Value;
use toolweir_protocol::json::{Document, JsonRef, MAX_DEPTH};

use crate::Limits;

/// The most memory that one compiled `pattern` may take.
const PATTERN_BYTES: usize = 4 << 20;

/// A schema, as it is listed and as it is enforced.
pub(crate) struct Schema {
    listed: Value,
    /// Set where the exact rules are more than hosts could take in a listing.
    exact: Option<Value>,
    formats: Formats,
    validator: Validator<JsonText>,
}

/// Whether `format` is checked, or only describes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Formats {
    AsTheDialectSays,
    Checked,
}

impl Schema {
    /// Compiles a schema that is enforced just as it is listed.
    pub fn new(schema: Value, formats: Formats, limits: &Limits) -> Result<Self, String> {
        Ok(Self {
            validator: compile(&schema, formats, limits)?,
            listed: schema,
            exact: None,
            formats,
        })
    }

    /// Compiles a type's arguments. An author who gives a field a format means it to be checked.
    pub fn of_input(input: generate::Input, limits: &Limits) -> Result<Self, String> {
        let enforced = Self::new(input.enforced, Formats::Checked, limits)?;
        Ok(Self { listed: input.listed, exact: Some(enforced.listed), ..enforced })
    }

    fn enforced(&self) -> &Value {
        self.exact.as_ref().unwrap_or(&self.listed)
    }

    pub fn listed(&self) -> &Value {
        &self.listed
    }

    /// Validates `value`. The error tells a model how to correct it.
    #[inline]
    pub fn check(&self, value: JsonRef<'_>) -> Result<(), String> {
        if self.validator.is_valid(value.node()) {
            return Ok(());
        }
        Err(explain::violations(self.enforced(), &self.validator, self.formats, value))
    }

    /// Validates `value`. The error says only where it is wrong, so it is safe to log.
    #[inline]
    pub fn check_quietly(&self, value: JsonRef<'_>) -> Result<(), Vec<String>> {
        if self.validator.is_valid(value.node()) {
            return Ok(());
        }
        Err(explain::places(self.enforced(), self.formats, value))
    }

    /// A valid value without each `null` that the listed schema would have had left out, if it has any.
    #[inline]
    pub fn without_nulls(&self, value: JsonRef<'_>) -> Option<Document> {
        self.exact.as_ref().and(memchr::memmem::find(value.raw(), b"null"))?;
        holds_null(value).then_some(())?;
        let rest = repair::repair(&self.listed, value, Author::Model, MAX_DEPTH)?;
        self.validator.is_valid(rest.root().node()).then_some(rest)
    }

    /// Reads text that a person typed as the numbers and booleans that it stands for, if any.
    pub fn read_as_typed(&self, value: JsonRef<'_>) -> Option<Document> {
        repair::repair(self.enforced(), value, Author::Person, MAX_DEPTH)
    }

    /// Validates `value`, or else its one lossless repair, which is then returned.
    #[inline]
    pub fn admit(
        &self,
        value: JsonRef<'_>,
        author: Author,
        depth: usize,
    ) -> Result<Option<Document>, String> {
        if self.validator.is_valid(value.node()) {
            return Ok(None);
        }
        let repaired = repair::repair(self.enforced(), value, author, depth);
        self.check(repaired.as_ref().map_or(value, Document::root)).map(|()| repaired)
    }
}

fn compile(
    schema: &Value,
    formats: Formats,
    limits: &Limits,
) -> Result<Validator<JsonText>, String> {
    if nests_deeper(schema, limits.depth) {
        return Err(format!("it is nested deeper than the limit of {} levels", limits.depth));
    }
    if schema.to_string().len() > limits.schema {
        return Err(format!("it is over the limit of {} bytes", limits.schema));
    }
    build(schema, formats)
}

fn build(schema: &Value, formats: Formats) -> Result<Validator<JsonText>, String> {
    let mut options = jsonschema::options_for::<JsonText>()
        .offline()
        .with_pattern_options(PatternOptions::regex().size_limit(PATTERN_BYTES));
    if formats == Formats::Checked {
        options = options.should_validate_formats(true);
    }
    options.build(schema).map_err(|error| explain::unusable_schema(&error))
}

fn holds_null(value: JsonRef<'_>) -> bool {
    value.is_null()
        || value.members().any(|(_, it)| holds_null(it))
        || value.elements().any(holds_null)
}

fn nests_deeper(value: &Value, levels: usize) -> bool {
    let deeper = |inner| nests_deeper(inner, levels - 1);
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(deeper),
        Value::Object(members) => levels == 0 || members.values().any(deeper),
        _ => false,
    }
}
