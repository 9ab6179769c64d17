//! A schema as a model is shown it: written out where that is short, and abridged where it must be.

use serde_json::{Value, json};

use super::{Definitions, inner, referenced, walk};
use crate::description::elements;
use crate::prose;

/// The most references that are written out within one another.
const DEEPEST: usize = 12;
/// The levels of members that keep a few words when the others lose theirs: an argument, and the
/// fields of a body.
const NEAR: usize = 2;
const FEW_WORDS: usize = 160;
/// Longer lists of choices are left out before any member is.
const FEW_CHOICES: usize = 24;

pub(crate) struct Shown {
    pub schema: Value,
    /// Whether members or descriptions were left out.
    pub is_abridged: bool,
}

/// One attempt at writing references out.
struct Inlining<'a> {
    definitions: &'a Definitions,
    /// Members below this level are left out.
    levels: usize,
    open: Vec<String>,
    /// How many more schemas there is room for.
    room: usize,
}

impl Definitions {
    /// `root` in at most `most` bytes, if its first level fits in that.
    pub fn shown(&self, root: Value, most: usize) -> Shown {
        let bundled = self.bundled(root.clone(), usize::MAX);
        let mut schemas = 0;
        walk(&mut bundled.clone(), 0, &mut |_, _| schemas += 1);
        // Hosts take a schema without references best, but not one that repeats itself at length.
        let inlined = bundled
            .get("$defs")
            .and_then(|_| self.inlined(root.clone(), usize::MAX, 3 * schemas + 64));
        for words in [None, Some(FEW_WORDS), Some(0)] {
            for candidate in inlined.iter().chain([&bundled]) {
                let schema = words.into_iter().fold(candidate.clone(), with_fewer_words);
                if size(&schema) <= most {
                    return Shown { schema, is_abridged: words.is_some() };
                }
            }
        }
        let cut =
            |levels, room| Some(with_fewer_words(self.inlined(root.clone(), levels, room)?, 0));
        let fitting = (2..=8).rev().filter_map(|it| cut(it, most / 16)).find(|it| size(it) <= most);
        let schema = fitting.or_else(|| cut(1, usize::MAX)).unwrap_or(bundled);
        Shown { schema, is_abridged: true }
    }

    fn inlined(&self, mut root: Value, levels: usize, room: usize) -> Option<Value> {
        Inlining { definitions: self, levels, open: Vec::new(), room }.expand(&mut root, 0)?;
        Some(self.bundled(root, usize::MAX))
    }

    /// The schema of the member that `names` lead to, through lists and unions.
    pub fn part<'n>(&self, root: Value, mut names: impl Iterator<Item = &'n str>) -> Option<Value> {
        names.try_fold(root, |schema, name| {
            let mut schema = self.opened(&schema);
            if let Some(items) = schema.get("items").or(schema.pointer("/anyOf/0/items")) {
                schema = items.clone();
            }
            let mut found = None;
            self.each_object(&mut schema, &mut |object| {
                found = found.take().or_else(|| object["properties"].get(name).cloned());
            });
            found
        })
    }
}

impl Inlining<'_> {
    fn expand(&mut self, schema: &mut Value, level: usize) -> Option<()> {
        self.room = self.room.checked_sub(1)?;
        let depth = self.open.len();
        if let Some(name) = referenced(schema) {
            if depth >= DEEPEST || self.open.iter().any(|it| it == name) {
                // A reference that stayed in an abridged schema would bring all the rest back.
                if self.levels != usize::MAX {
                    *schema = json!({ "description": format!("A {name}.") });
                }
                return Some(());
            }
            self.open.push(name.into());
            *schema = self.definitions.opened(schema);
        }
        if level >= self.levels
            && let Some(keywords) = schema.as_object_mut()
        {
            let members = ["properties", "additionalProperties", "required"];
            keywords.retain(|keyword, _| !members.contains(&&**keyword));
        }
        for (part, is_member) in inner(schema) {
            self.expand(part, level + usize::from(is_member))?;
        }
        self.open.truncate(depth);
        Some(())
    }
}

fn with_fewer_words(mut schema: Value, far: usize) -> Value {
    let mut shorten = |schema: &mut Value, level| {
        let Some(keywords) = schema.as_object_mut() else { return };
        let is_long =
            |it: &&mut Value| far == 0 && it.as_array().is_some_and(|it| it.len() > FEW_CHOICES);
        if let Some(choices) = keywords.get_mut("enum").filter(is_long).map(Value::take) {
            keywords.remove("enum");
            keywords.insert("examples".into(), elements(&choices).take(3).cloned().collect());
        }
        let most = if level <= NEAR { FEW_WORDS } else { far };
        let about = keywords.remove("description").filter(|_| most > 0);
        if let Some(about) = about.as_ref().and_then(Value::as_str) {
            keywords.insert("description".into(), prose::shorten(about, most).into());
        }
    };
    let definitions = schema.as_object_mut().and_then(|it| it.remove("$defs"));
    walk(&mut schema, 0, &mut shorten);
    if let Some(Value::Object(mut definitions)) = definitions {
        definitions.values_mut().for_each(|it| walk(it, NEAR + 1, &mut shorten));
        schema["$defs"] = definitions.into();
    }
    schema
}

fn size(schema: &Value) -> usize {
    schema.to_string().len()
}
