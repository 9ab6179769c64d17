//! Reading a config file. Any line may hold a secret, so no error quotes one.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::values::Text;
use super::variables::{self, Variables};
use crate::Failure;

/// What has to be known before the rest can be read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Preamble {
    server: ServerPreamble,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a table")]
struct ServerPreamble {
    env_file: Option<Text>,
}

/// Reads the file at `path`, whose own paths are relative to `folder`. Gives its text and its variables too.
pub fn read<T: DeserializeOwned>(
    path: &Path,
    folder: &Path,
    given: &Variables,
) -> Result<(T, String, Variables), Failure> {
    let fail = |cause| Failure::usage(format!("{}: {cause}", path.display()));
    let text = text_of(path).map_err(fail)?;
    let preamble = variables::with(given.clone(), || parse::<Preamble>(&text)).map_err(fail)?;
    let mut variables = match preamble.server.env_file {
        Some(Text(name)) => {
            variables(&folder.join(name)).map_err(|cause| fail(format!("env_file: {cause}")))?
        }
        None => Variables::new(),
    };
    variables.extend(given.clone());
    Ok((variables::with(variables.clone(), || parse(&text)).map_err(fail)?, text, variables))
}

pub fn variables(path: &Path) -> Result<Variables, String> {
    (text_of(path).and_then(|text| variables::parse(&text)))
        .map_err(|cause| format!("{}: {cause}", path.display()))
}

/// The number of the line that goes on after `before`.
pub fn line_after(before: &str) -> usize {
    before.matches('\n').count() + 1
}

fn text_of(path: &Path) -> Result<String, String> {
    let bytes = crate::confinement::read_config(path).map_err(|error| error.to_string())?;
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        return Err(format!("it is not valid {}; save it as UTF-8", encoding.name()));
    }
    // A line end inside a multi-line string would otherwise depend on the editor.
    Ok(text.replace("\r\n", "\n"))
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    toml::from_str(text).map_err(|mut error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let place = before.map(|before| {
            let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
            format!("line {}, column {column}: ", line_after(before))
        });
        // Without its input, the error shows the path of keys in place of the line's text.
        error.set_input(None);
        let shown = error.to_string();
        let keys = shown.strip_prefix(error.message()).unwrap_or_default().trim();
        let keys = if keys.is_empty() { String::new() } else { format!(" ({keys})") };
        format!("{}{}{keys}", place.unwrap_or_default(), without_value(error.message()))
    })
}

/// serde says `invalid type: string "…", expected a table`.
fn without_value(message: &str) -> String {
    match message.rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("invalid ") => {
            let kind = found.split(['"', '`']).next().unwrap_or_default();
            format!("{}, expected {expected}", kind.trim_end())
        }
        _ => message.into(),
    }
}
