//! The config's JSON Schema, for editors and for explaining mistakes.

use std::sync::LazyLock;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use super::Config;

/// It is in draft 7, and has no references, as that is what TOML editors read best.
pub fn json_schema() -> &'static Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
        let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
        let settings = settings.with_transform(RecursiveTransform(fit_to_toml));
        settings.into_generator().into_root_schema_for::<Config>().to_value()
    });
    &SCHEMA
}

fn fit_to_toml(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    // These name Rust's integer types.
    schema.remove("format");
    // TOML has no null: a key is left out.
    schema.retain(|_, value| !value.is_null());
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|it| !it.is_null());
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|it| it != "null");
        if let [only] = &types[..] {
            schema["type"] = only.clone();
        }
    }
    let Some(Value::String(description)) = schema.get_mut("description") else { return };
    *description = description.replace('\n', " ");
    if let Some(default) = default_in(description) {
        schema.insert("default".into(), default);
    }
}

/// A key's comment may end with its default, as in: Default: `"30s"`.
fn default_in(description: &str) -> Option<Value> {
    serde_json::from_str(description.rsplit_once("Default: `")?.1.strip_suffix("`.")?).ok()
}

/// What the schema says of one place in a config.
#[derive(Clone, Copy)]
pub struct Shape(&'static Value);

impl Shape {
    pub fn of_config() -> Self {
        Self(json_schema())
    }

    /// The keys that a table declares.
    pub fn keys(self) -> impl Iterator<Item = (&'static str, Self)> + Clone {
        let keys = self.0["properties"].as_object().into_iter().flatten();
        keys.map(|(name, shape)| (name.as_str(), Self(shape)))
    }

    pub fn key(self, name: &str) -> Option<Self> {
        self.0["properties"].get(name).map(Self)
    }

    /// What a table holds under names that the user chooses.
    pub fn named(self) -> Option<Self> {
        self.0.get("additionalProperties").filter(|it| it.is_object()).map(Self)
    }

    pub fn item(self) -> Option<Self> {
        self.0.get("items").map(Self)
    }

    /// Whether this is its only JSON type.
    pub fn is(self, json_type: &str) -> bool {
        self.0["type"] == json_type
    }

    /// Whether it is a switch, an amount or one of a few words, and so no free text.
    pub fn is_closed(self) -> bool {
        let is_listed = ["enum", "examples"].iter().any(|it| self.0.get(it).is_some());
        is_listed || self.is("boolean") || self.is("integer")
    }

    pub fn choices(self) -> impl Iterator<Item = &'static str> {
        self.0["enum"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    pub fn range(self) -> (Option<u64>, Option<u64>) {
        (self.0["minimum"].as_u64(), self.0["maximum"].as_u64())
    }

    pub fn description(self) -> Option<&'static str> {
        self.0["description"].as_str()
    }

    /// Every table of a config with its header, such as `[files.NAME]`, the outermost first. The
    /// file's own table has an empty one.
    pub fn tables() -> Vec<(String, Self)> {
        let (mut tables, mut next) = (vec![(String::new(), Self::of_config())], 0);
        while let Some((header, table)) = tables.get(next).cloned() {
            for (key, shape) in table.keys() {
                let path = format!("{}.{key}", header.trim_matches(['[', ']']));
                let path = path.trim_start_matches('.');
                let inner = match (shape.named(), shape.item()) {
                    (Some(named), _) => (format!("[{path}.NAME]"), named),
                    (_, Some(item)) => (format!("[[{path}]]"), item),
                    _ => (format!("[{path}]"), shape),
                };
                tables.extend(inner.1.keys().next().is_some().then_some(inner));
            }
            next += 1;
        }
        tables
    }
}
