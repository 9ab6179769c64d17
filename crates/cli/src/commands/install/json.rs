//! Editing JSON, with or without comments, so that the rest of it stays as it was.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::settings::Document;

/// What a host reads besides plain JSON.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub bom: bool,
    pub comments: bool,
    pub trailing_commas: bool,
}

impl Dialect {
    pub const WIDEST: Self = Self { bom: true, comments: true, trailing_commas: true };
}

/// JavaScript writes half of a surrogate pair for text that it has cut, as in Claude Code's history.
/// The parser refuses that, so the `\u` of each is hidden from it as this, which no file holds.
const MASK: &str = "\\/\u{fdd0}";

pub struct Json(CstRootNode);

impl Json {
    /// No error quotes the text, which holds other servers' secrets.
    pub fn parse(text: &str, dialect: Dialect) -> Result<Self, String> {
        let options = ParseOptions {
            allow_comments: dialect.comments,
            allow_trailing_commas: dialect.trailing_commas,
            allow_bare_decimal_point_numbers: false,
            allow_extended_string_escapes: false,
            allow_hexadecimal_numbers: false,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_non_finite_numbers: false,
            allow_single_quoted_strings: false,
            allow_unary_plus_numbers: false,
        };
        let parse = |text: &str| CstRootNode::parse(text, &options);
        let root = parse(text).or_else(|error| parse(&masked(text)).map_err(|_| error));
        let root = root.map_err(|it| {
            format!("line {}, column {}: {}", it.line_display(), it.column_display(), it.kind())
        })?;
        root.object_value_or_create().ok_or("it is not an object")?;
        Ok(Self(root))
    }

    fn object(&self, keys: &[&str]) -> Option<CstObject> {
        keys.iter().try_fold(self.0.object_value()?, |it, key| member(&it, key)?.object_value())
    }
}

impl Document for Json {
    fn get(&self, keys: &[&str]) -> Option<Value> {
        let (key, above) = keys.split_last()?;
        member(&self.object(above)?, key)?.to_serde_value()
    }

    fn set(&mut self, keys: &[&str], value: &Value) -> Option<()> {
        let (key, above) = keys.split_last()?;
        let inner = |object: CstObject, key: &&str| match member(&object, key) {
            Some(member) => member.object_value(),
            None => object.object_value_or_create(key),
        };
        let object = above.iter().try_fold(self.0.object_value()?, inner)?;
        match member(&object, key) {
            Some(member) => member.set_value(input(value)?),
            None => drop(object.append(key, input(value)?)),
        }
        Some(())
    }

    fn remove(&mut self, keys: &[&str]) {
        let Some((key, above)) = keys.split_last() else { return };
        while let Some(member) = self.object(above).and_then(|it| member(&it, key)) {
            member.remove();
        }
    }

    fn text(&self) -> String {
        self.0.to_string().replace(MASK, r"\u")
    }
}

fn masked(text: &str) -> String {
    let halves = ["d8", "d9", "da", "db", "dc", "dd", "de", "df"];
    halves
        .iter()
        .fold(text.into(), |text, it| text.replace(&format!(r"\u{it}"), &format!("{MASK}{it}")))
}

/// Of a key that is repeated, hosts read the last.
fn member(object: &CstObject, key: &str) -> Option<CstObjectProp> {
    object.properties().into_iter().rfind(|it| it.decoded_name().is_some_and(|it| it == key))
}

fn input(value: &Value) -> Option<CstInputValue> {
    match value {
        Value::Array(all) => all.iter().map(input).collect::<Option<_>>().map(CstInputValue::Array),
        _ => value.as_str().map(Into::into),
    }
}
