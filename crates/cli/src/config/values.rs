//! The kinds of value in a config file. Each string may read the environment with `${NAME}`.

use std::time::Duration;

use serde::Deserialize;

/// A string, with `${NAME}` replaced and `$${` left as `${`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Text(pub String);

impl TryFrom<String> for Text {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let (mut text, mut rest) = (String::new(), written.as_str());
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                text += &format!("{before}${{");
                rest = after;
                continue;
            }
            let is_name = |name: &str| {
                !name.is_empty() && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
            };
            let (name, after) = (after.split_once('}').filter(|(name, _)| is_name(name.trim())))
                .ok_or("`${` must be followed by a variable's name and `}`; write `$${` for the text itself")?;
            let name = name.trim();
            let value = std::env::var(name)
                .map_err(|_| format!("the environment variable {name} is not set"))?;
            text += &format!("{before}{value}");
            rest = after;
        }
        Ok(Self(text + rest))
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
