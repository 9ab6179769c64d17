//! `toolweir call`

use std::collections::BTreeMap;
use std::io::Write;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use toolweir::Content;
use toolweir::protocol::ContentBody;

use crate::print::{self, inert, pretty};
use crate::{Failure, Setup};

#[derive(clap::Args)]
pub struct Args {
    /// The tool's name
    pub tool: String,
    /// Arguments. Each value is read as the type that the tool wants; repeat a name for a list
    #[arg(value_name = "NAME=VALUE", value_parser = pair)]
    pub pairs: Vec<(String, String)>,
    /// Arguments as a JSON object, or - to read one from standard input. NAME=VALUE adds to it
    #[arg(long, value_name = "JSON")]
    pub args: Option<String>,
    /// Print the whole MCP result as JSON
    #[arg(long)]
    pub json: bool,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// Values stay as they were typed, so that no number is rounded on the way.
pub type Arguments = BTreeMap<String, Box<RawValue>>;

#[derive(Serialize)]
struct Params<'a> {
    name: &'a str,
    arguments: Arguments,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    content: Vec<Content>,
    structured_content: Option<Box<RawValue>>,
    #[serde(default)]
    is_error: bool,
}

pub async fn run(setup: &Setup, call: Args) -> Result<(), Failure> {
    let client = setup.client();
    let listed = setup.inspector()?.tools().await?.into_iter().find(|tool| tool.name == call.tool);
    let arguments = arguments(&call, &listed.map(|tool| tool.input_schema).unwrap_or_default())?;
    let result: Box<RawValue> =
        match client.request("tools/call", Params { name: &call.tool, arguments }).await {
            Err(error) if call.json => {
                print::json(&json!({ "error": error }))?;
                return Err(error.into());
            }
            result => result?,
        };
    let outcome: Outcome = serde_json::from_str(result.get()).map_err(std::io::Error::from)?;
    let text = || outcome.content.iter().map(describe).collect::<Vec<_>>().join("\n");
    let shown = match &outcome.structured_content {
        _ if call.json => result.get().to_owned(),
        _ if outcome.is_error => return Err(Failure::Failed(text())),
        Some(structured) => pretty(structured.get()),
        None => inert(&text()),
    };
    writeln!(std::io::stdout(), "{shown}")?;
    if outcome.is_error { Err(Failure::Reported) } else { Ok(()) }
}

/// Each NAME=VALUE is sent as a string, which the server's repair reads as a number, a boolean or
/// JSON where the schema says so. Only lists need help, as one item looks like no list at all.
pub fn arguments(call: &Args, schema: &Value) -> Result<Arguments, Failure> {
    let json = match call.args.as_deref() {
        Some("-") => std::io::read_to_string(std::io::stdin())?,
        given => given.unwrap_or("{}").to_owned(),
    };
    let mut arguments: Arguments = serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .map_err(|error| Failure::usage(format!("--args must be a JSON object: {error}")))?;
    let mut grouped = BTreeMap::<&str, Vec<&str>>::new();
    for (name, value) in &call.pairs {
        grouped.entry(name).or_default().push(value);
    }
    for (name, values) in grouped {
        let is_list = schema["properties"][name]["type"] == "array";
        let value = match values[..] {
            [one] if !is_list || serde_json::from_str::<Vec<&RawValue>>(one).is_ok() => {
                to_raw_value(one)
            }
            _ if is_list => to_raw_value(&values),
            _ => return Err(Failure::usage(format!("{name} is given twice, but is not a list"))),
        };
        arguments.insert(name.to_owned(), value.map_err(std::io::Error::from)?);
    }
    Ok(arguments)
}

fn describe(block: &Content) -> String {
    match &block.body {
        ContentBody::Text { text } => text.clone(),
        ContentBody::Image { data, mime_type } | ContentBody::Audio { data, mime_type } => {
            format!("[{} bytes of {mime_type}; --json has them]", data.len())
        }
        ContentBody::ResourceLink(link) => format!("[link to {}]", link.uri),
        ContentBody::Resource { resource } => {
            format!(
                "[{}]\n{}",
                resource.uri,
                resource.as_text().unwrap_or("[binary; --json has it]")
            )
        }
    }
}
