//! The kinds of value in a config file. Each string may read the environment with `${NAME}`.

use std::time::Duration;

use serde::Deserialize;
use toolweir::Rate;

use super::variables;

/// Gives types the JSON Schema of what is written for them.
macro_rules! schemas {
    ($($name:ty: $schema:tt),* $(,)?) => {$(
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    )*};
}
pub(super) use schemas;

schemas! {
    Text: { "type": "string" },
    Texts: { "type": ["string", "array"], "items": { "type": "string" } },
    // Zero needs no unit.
    Time: { "type": ["string", "integer"], "minimum": 0, "maximum": 0, "examples": ["500ms", "30s", "5m"] },
    Size: { "type": ["string", "integer"], "minimum": 1, "examples": ["40KiB", "16MiB"] },
    Pace: { "type": "string", "examples": ["100/s", "10/m", "off"] },
    Parameter: {
        "type": "object",
        "properties": {
            "type": {
                "description": "Its JSON type, or a list of them.",
                "anyOf": [
                    { "enum": ["string", "integer", "number", "boolean", "array", "object", "null"] },
                    { "type": "array" },
                ],
            },
            "description": { "description": "What a model is told about it.", "type": "string" },
            "required": {
                "description": "With false, it may be left out.",
                "type": ["boolean", "array"],
            },
            "default": { "description": "Its value when it is left out." },
        },
    },
}

/// Stands in the config's schema for that of a declared parameter, which may have any keyword.
pub enum Parameter {}

/// A string, with `${NAME}` replaced and `$${` left as `${`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Text(pub String);

impl TryFrom<String> for Text {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        variables::expand(&written, variables::get).map(Self)
    }
}

impl Text {
    pub fn strings(texts: &[Self]) -> Vec<String> {
        texts.iter().map(|text| text.0.clone()).collect()
    }
}

/// One such string, or a list of them.
#[derive(Clone, Deserialize)]
#[serde(try_from = "OneOrMore")]
pub struct Texts(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl TryFrom<OneOrMore> for Texts {
    type Error = String;

    fn try_from(written: OneOrMore) -> Result<Self, String> {
        let all = match written {
            OneOrMore::One(one) => vec![one],
            OneOrMore::More(all) => all,
        };
        all.into_iter().map(|it| Ok(Text::try_from(it)?.0)).collect::<Result<_, _>>().map(Self)
    }
}

/// A length of time, such as `"30s"` or `"1m 30s"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "NumberOrText")]
pub struct Time(Duration);

/// A number of bytes, such as `65536` or `"16MiB"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "NumberOrText")]
pub struct Size(usize);

/// A rate, such as `"100/s"`, or `"off"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "NumberOrText")]
pub struct Pace(pub Option<Rate>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an amount with its unit, such as \"30s\" or \"16MiB\"")]
enum NumberOrText {
    Number(u64),
    Text(String),
}

impl NumberOrText {
    fn expand(self) -> Result<String, String> {
        match self {
            Self::Number(number) => Ok(number.to_string()),
            Self::Text(text) => Ok(Text::try_from(text)?.0.trim().to_lowercase()),
        }
    }
}

impl TryFrom<NumberOrText> for Time {
    type Error = String;

    fn try_from(written: NumberOrText) -> Result<Self, String> {
        let time = humantime::parse_duration(&written.expand()?);
        time.map(Self).map_err(|_| {
            "expected a time with its unit, such as \"500ms\", \"30s\" or \"5m\"".into()
        })
    }
}

impl TryFrom<NumberOrText> for Size {
    type Error = String;

    fn try_from(written: NumberOrText) -> Result<Self, String> {
        let size = written.expand()?.parse::<bytesize::ByteSize>().ok();
        let bytes =
            size.and_then(|size| usize::try_from(size.as_u64()).ok()).filter(|bytes| *bytes > 0);
        bytes
            .map(Self)
            .ok_or_else(|| "expected a size above zero, such as \"40KiB\" or \"16MiB\"".into())
    }
}

impl TryFrom<NumberOrText> for Pace {
    type Error = String;

    fn try_from(written: NumberOrText) -> Result<Self, String> {
        match written.expand()?.as_str() {
            "off" => Ok(Self(None)),
            rate => Ok(Self(Some(rate.parse()?))),
        }
    }
}

impl From<Time> for Duration {
    fn from(time: Time) -> Self {
        time.0
    }
}

impl From<Size> for usize {
    fn from(size: Size) -> Self {
        size.0
    }
}
