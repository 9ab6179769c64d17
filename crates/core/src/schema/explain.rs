//! Why a value is invalid, as text that lets a model correct itself.
//!
//! The validator decides in linear time, but its error report follows every path through unions
//! and references. For a recursive type that is exponential, so a short request could exhaust
//! memory. This walks the structure itself, once for each schema and value, and has the validator
//! report on only one schema object's own keywords at a time.

use foldhash::HashMap;
use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::json::JsonText;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;
use toolweir_protocol::excerpt;
use toolweir_protocol::json::JsonRef;

use super::shape::{Shape, element_schema, member_schema, referenced};
use super::{Formats, build};

const MOST_LISTED: usize = 8;
/// The most places that are looked at, and the most levels of schema that are followed.
const STEPS: usize = 500_000;
const LEVELS: usize = 256;

/// The keywords that hold no subschema.
const ASSERTIONS: &str = "type enum const format pattern minLength maxLength minimum maximum \
    exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems uniqueItems required \
    dependentRequired minProperties maxProperties";

/// One line for each of the first ways in which `value` breaks `root`, which `whole` enforces.
#[cold]
pub(super) fn violations(
    root: &Value,
    whole: &Validator<JsonText>,
    formats: Formats,
    value: JsonRef<'_>,
) -> String {
    let mut walk = Walk {
        root,
        formats,
        steps: STEPS,
        own_rules: HashMap::default(),
        seen: HashMap::default(),
    };
    let mut lines: Vec<_> = walk.visit(root, value, 0).iter().map(Problem::line).collect();
    // The walk does not follow `if`, `not` and the like. Where it is cheap, the validator can.
    if lines.is_empty() && is_smaller(root, STEPS / value.raw().len().max(1)) {
        let line = |error: ValidationError<'_>| {
            format!("{} (at #{})", error.masked_with("the value"), error.instance_path())
        };
        lines = whole.iter_errors(value.node()).take(MOST_LISTED).map(line).collect();
    }
    if lines.is_empty() {
        lines.push("the value does not fit the schema".into());
    }
    lines.into_iter().map(|line| format!("- {}", cut(line))).collect::<Vec<_>>().join("\n")
}

/// Whether a schema, with its references written out, has fewer objects than `room`.
fn is_smaller(root: &Value, mut room: usize) -> bool {
    let mut pending = vec![root];
    while let Some(next) = pending.pop() {
        let Some(object) = next.as_object() else {
            pending.extend(next.as_array().into_iter().flatten());
            continue;
        };
        let target = referenced(root, next);
        let refers = ["$ref", "$dynamicRef", "$recursiveRef"]
            .iter()
            .filter(|it| next[it].is_string())
            .count();
        let rebases = next["$id"].is_string() && !std::ptr::eq(next, root);
        if room == 0 || rebases || refers > target.iter().count() {
            return false;
        }
        room -= 1;
        pending.extend(object.values().chain(target));
    }
    true
}

#[derive(Clone)]
struct Problem {
    /// Where, below the value that was visited: `.name` and `[index]` in turn.
    place: String,
    text: String,
    /// Set if the value is of another kind altogether: how many levels down that shows.
    mismatch: Option<usize>,
}

impl Problem {
    fn here(text: String) -> Self {
        Self { place: String::new(), text, mismatch: None }
    }

    fn line(&self) -> String {
        match self.place.strip_prefix('.').unwrap_or(&self.place) {
            "" => self.text.clone(),
            place => format!("{place}: {}", self.text),
        }
    }
}

struct Walk<'s> {
    root: &'s Value,
    formats: Formats,
    steps: usize,
    own_rules: HashMap<*const Value, Option<Validator<JsonText>>>,
    /// What each referenced schema made of each value.
    seen: HashMap<(*const Value, *const u8), Vec<Problem>>,
}

impl<'s> Walk<'s> {
    fn visit(&mut self, schema: &'s Value, value: JsonRef<'_>, level: usize) -> Vec<Problem> {
        if *schema == false {
            return vec![Problem::here("no value is allowed here".into())];
        }
        if self.steps == 0 || level > LEVELS {
            return Vec::new();
        }
        self.steps -= 1;
        let mut problems = self.own_problems(schema, value);
        if problems.iter().any(|problem| problem.mismatch.is_some()) {
            return problems;
        }
        self.visit_parts(schema, value, level + 1, &mut problems);
        if let Some(target) = referenced(self.root, schema) {
            let key = (std::ptr::from_ref(target), value.raw().as_ptr());
            if !self.seen.contains_key(&key) {
                // The empty entry ends a cycle of references.
                self.seen.insert(key, Vec::new());
                let found = self.visit(target, value, level + 1);
                self.seen.insert(key, found);
            }
            problems.extend_from_slice(&self.seen[&key]);
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            problems.extend(self.visit(part, value, level + 1));
        }
        for branches in ["anyOf", "oneOf"].into_iter().filter_map(|it| schema[it].as_array()) {
            problems.extend(self.visit_union(schema, branches, value, level + 1));
        }
        let mut lines = std::collections::BTreeSet::new();
        problems.retain(|problem| lines.len() < MOST_LISTED && lines.insert(problem.line()));
        problems
    }

    fn own_problems(&mut self, schema: &'s Value, value: JsonRef<'_>) -> Vec<Problem> {
        let rules = self.own_rules.entry(schema).or_insert_with(|| {
            let own =
                ASSERTIONS.split_whitespace().filter_map(|it| Some((it, schema.get(it)?.clone())));
            let dialect = self.root.get("$schema").map(|it| ("$schema", it.clone()));
            build(&own.chain(dialect).collect(), self.formats).ok()
        });
        let Some(rules) = rules.as_ref().filter(|it| !it.is_valid(value.node())) else {
            return Vec::new();
        };
        let quoted = quote(value);
        let problem = |error: ValidationError<'_>| Problem {
            mismatch: matches!(
                error.kind(),
                Kind::Type { .. } | Kind::Constant { .. } | Kind::Enum { .. }
            )
            .then_some(0),
            ..Problem::here(match error.kind() {
                Kind::Enum { options } => format!("{quoted} is not one of {options}"),
                _ => error.masked_with(quoted.as_str()).to_string(),
            })
        };
        rules.iter_errors(value.node()).map(problem).collect()
    }

    fn visit_parts(
        &mut self,
        schema: &'s Value,
        value: JsonRef<'_>,
        level: usize,
        problems: &mut Vec<Problem>,
    ) {
        let members =
            value.members().map(|(name, part)| (member_schema(schema, &name), part, Ok(name)));
        let elements =
            value.elements().zip(0..).map(|(part, at)| (element_schema(schema, at), part, Err(at)));
        for (inner, part, name) in members.chain(elements) {
            if problems.len() >= MOST_LISTED || self.steps == 0 {
                return;
            }
            match (inner, &name) {
                (None, _) => {}
                (Some(Value::Bool(false)), Ok(name))
                    if schema["properties"].get(&**name).is_none() =>
                {
                    problems.push(Problem::here(unknown_name(name, schema)));
                }
                (Some(inner), _) => {
                    problems.extend(self.visit(inner, part, level).into_iter().map(|it| {
                        let step = name.as_ref().map_or_else(
                            |at| format!("[{at}]"),
                            |name| format!(".{}", excerpt(name)),
                        );
                        Problem {
                            place: step + &it.place,
                            text: it.text,
                            mismatch: it.mismatch.map(|levels| levels + 1),
                        }
                    }))
                }
            }
        }
    }

    fn visit_union(
        &mut self,
        schema: &'s Value,
        branches: &'s [Value],
        value: JsonRef<'_>,
        level: usize,
    ) -> Vec<Problem> {
        let mut failures = Vec::new();
        for branch in branches {
            match self.visit(branch, value, level) {
                fits if fits.is_empty() => return fits,
                problems => failures.push(problems),
            }
        }
        // A branch of another type, or with another tag, is not the one that was meant.
        let was_meant = |problems: &&Vec<Problem>| {
            problems.iter().all(|it| it.mismatch.is_none_or(|levels| levels > 1))
        };
        let meant: Vec<_> = failures.iter().filter(was_meant).collect();
        let choices = Shape::within(self.root, schema).choices();
        let text = match &meant[..] {
            [only] => return only.to_vec(),
            [] if choices.len() > 1 && value.raw().starts_with(b"\"") => {
                format!("{} is not one of {}", quote(value), Value::from(choices))
            }
            _ => {
                let listed = if meant.is_empty() { failures.iter().collect() } else { meant };
                let forms: Vec<_> =
                    listed.iter().take(MOST_LISTED).map(|it| it[0].line()).collect();
                cut(format!("fits none of the allowed forms ({})", forms.join("; or ")))
            }
        };
        vec![Problem::here(text)]
    }
}

fn quote(value: JsonRef<'_>) -> String {
    let raw = value.raw();
    excerpt(&String::from_utf8_lossy(&raw[..raw.len().min(256)])).into_owned()
}

fn unknown_name(name: &str, schema: &Value) -> String {
    let name = excerpt(name);
    let known: Vec<&str> =
        schema["properties"].as_object().into_iter().flatten().map(|it| it.0.as_str()).collect();
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    match known.iter().max_by(|left, right| likeness(left).total_cmp(&likeness(right))) {
        None => format!("unknown name {name:?}; no names are allowed here"),
        Some(nearest) if likeness(nearest) > 0.7 => {
            format!("unknown name {name:?} (did you mean {nearest:?}?)")
        }
        Some(_) => format!("unknown name {name:?}; the names are {}", known.join(", ")),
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
