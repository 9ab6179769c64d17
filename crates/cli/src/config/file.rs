//! Reading a config file.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::mistakes::Outline;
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
    let text =
        text_of(path).map_err(|cause| Failure::usage(format!("{}: {cause}", path.display())))?;
    let preamble: Preamble = parse(path, &text, given)?;
    let mut variables = match preamble.server.env_file {
        Some(Text(name)) => variables(&folder.join(name)).map_err(|cause| {
            Outline::new(path, &text, given).locate("", &format!("server.env_file: {cause}"))
        })?,
        None => Variables::new(),
    };
    variables.extend(given.clone());
    Ok((parse(path, &text, &variables)?, text, variables))
}

pub fn variables(path: &Path) -> Result<Variables, String> {
    (text_of(path).and_then(|text| variables::parse(&text)))
        .map_err(|cause| format!("{}: {cause}", path.display()))
}

/// The number of the line that goes on after `before`.
pub fn line_after(before: &str) -> usize {
    before.matches('\n').count() + 1
}

/// How errors and the log speak of the rule that starts at this byte.
pub fn rule_place(path: &Path, text: &str, start: usize) -> String {
    format!("{}: line {}", path.display(), line_after(text.get(..start).unwrap_or_default()))
}

fn text_of(path: &Path) -> Result<String, String> {
    let bytes = crate::confinement::read_config(path).map_err(|error| error.to_string())?;
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(
            "it has NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8".into()
        );
    }
    if malformed {
        let line = line_after(text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default());
        return Err(format!("line {line} is not valid {}; save it as UTF-8", encoding.name()));
    }
    // A line end inside a multi-line string would otherwise depend on the editor.
    Ok(text.replace("\r\n", "\n"))
}

fn parse<T: DeserializeOwned>(path: &Path, text: &str, known: &Variables) -> Result<T, Failure> {
    variables::with(known.clone(), || toml::from_str(text))
        .map_err(|error| Outline::new(path, text, known).explain(&error).into())
}
