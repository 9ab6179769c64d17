//! Validation errors as text that lets a model correct itself.

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::json::JsonText;
use jsonschema::paths::LocationSegment;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;
use toolweir_protocol::excerpt;
use toolweir_protocol::json::JsonRef;

use super::shape::Shape;

const MOST_LISTED: usize = 8;
/// Listing every error costs memory for each, so a larger value gets only its first.
const SMALL_VALUE: usize = 16 * 1024;

/// One line for each way in which `value` breaks the schema.
#[cold]
pub(super) fn violations(
    validator: &Validator<JsonText>,
    root: &Value,
    value: JsonRef<'_>,
) -> String {
    let explainer = Explainer { root, value };
    let errors: Vec<_> = if value.raw().len() <= SMALL_VALUE {
        validator.iter_errors(value.node()).collect()
    } else {
        validator.validate(value.node()).err().into_iter().collect()
    };
    let mut lines: Vec<_> = errors
        .iter()
        .take(MOST_LISTED)
        .map(|error| format!("- {}", explainer.line(error)))
        .collect();
    if errors.len() > MOST_LISTED {
        lines.push(format!("- and {} more", errors.len() - MOST_LISTED));
    }
    lines.join("\n")
}

struct Explainer<'a> {
    root: &'a Value,
    value: JsonRef<'a>,
}

impl Explainer<'_> {
    fn line(&self, error: &ValidationError<'_>) -> String {
        let (mut place, mut shape, mut value) =
            (String::new(), Shape::of(self.root), Some(self.value));
        for segment in error.instance_path() {
            // A pointer spells the key "0" and the index 0 alike, so the value decides.
            let name = match segment {
                LocationSegment::Index(index) if !value.is_some_and(JsonRef::is_object) => {
                    place = format!("{place}[{index}]");
                    shape = shape.element(self.root, index);
                    value = value.and_then(|array| array.elements().nth(index));
                    continue;
                }
                other => other.to_string(),
            };
            place = format!("{place}{}{}", if place.is_empty() { "" } else { "." }, excerpt(&name));
            shape = shape.member(self.root, &name);
            value =
                value.and_then(|object| Some(object.members().find(|(key, _)| *key == name)?.1));
        }
        let problem = self.problem(error, &shape, value);
        if place.is_empty() { problem } else { format!("{place}: {problem}") }
    }

    fn problem(
        &self,
        error: &ValidationError<'_>,
        shape: &Shape<'_>,
        value: Option<JsonRef<'_>>,
    ) -> String {
        let raw = value.map_or(&b"the value"[..], JsonRef::raw);
        let quoted = String::from_utf8_lossy(&raw[..raw.len().min(256)]);
        let quoted = excerpt(&quoted);
        let choices = shape.choices();
        match error.kind() {
            Kind::AdditionalProperties { unexpected }
            | Kind::UnevaluatedProperties { unexpected } => {
                unknown_names(unexpected.iter().map(String::as_str), &shape.member_names())
            }
            // An object with no described members fails as a whole.
            Kind::FalseSchema
                if error.schema_path().as_str().ends_with("/additionalProperties") =>
            {
                let names: Vec<_> =
                    value.into_iter().flat_map(JsonRef::members).take(MOST_LISTED).collect();
                unknown_names(names.iter().map(|(name, _)| &**name), &[])
            }
            Kind::Enum { options } => {
                format!("{quoted} is not one of {}", cut(options.to_string()))
            }
            Kind::AnyOf { .. } | Kind::OneOfNotValid { .. }
                if choices.len() > 1 && raw.starts_with(b"\"") =>
            {
                format!("{quoted} is not one of {}", cut(format!("{choices:?}")))
            }
            Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
                let firsts = context.iter().filter_map(|errors| errors.first()).take(MOST_LISTED);
                let forms: Vec<_> = firsts.map(|error| self.line(error)).collect();
                format!("fits none of the allowed forms ({})", cut(forms.join("; or ")))
            }
            Kind::OneOfMultipleValid { .. } => "fits several forms, but must fit just one".into(),
            _ => cut(error.masked_with(quoted).to_string()),
        }
    }
}

fn unknown_names<'a>(unknown: impl Iterator<Item = &'a str>, known: &[&str]) -> String {
    let describe = |name: &str| {
        let name = excerpt(name);
        let likeness =
            |other: &&&str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
        match known.iter().max_by(|left, right| likeness(left).total_cmp(&likeness(right))) {
            Some(nearest) if likeness(&nearest) > 0.7 => {
                format!("unknown name {name:?} (did you mean {nearest:?}?)")
            }
            _ => format!("unknown name {name:?}"),
        }
    };
    let unknown = unknown.take(MOST_LISTED).map(describe).collect::<Vec<_>>().join(", ");
    match known {
        [] => format!("{unknown}; no names are allowed here"),
        _ => format!("{unknown}; the names are {}", cut(known.join(", "))),
    }
}

fn cut(mut text: String) -> String {
    const LIMIT: usize = 1000;
    if text.len() > LIMIT {
        text.truncate(text.floor_char_boundary(LIMIT));
        text.push('…');
    }
    text
}

/// Why a schema could not be compiled.
pub(super) fn unusable_schema(error: &ValidationError<'_>) -> String {
    let hint = match error.kind() {
        Kind::Referencing(_) => "; references and dialects outside the schema are never fetched",
        Kind::Format { format } if format == "regex" => {
            "; patterns run in linear time, so lookaround and backreferences are not supported"
        }
        _ => "",
    };
    format!("{} (at #{}){hint}", cut(error.to_string()), error.instance_path())
}
