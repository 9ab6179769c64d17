//! `toolweir call`

mod form;
mod person;
mod result;
mod status;

use std::collections::BTreeMap;
use std::future::pending;
use std::time::Instant;

use person::Person;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use status::Status;
use toolweir::protocol::ErrorKind;
use toolweir::{ClientError, shutdown_signal};

use crate::{Failure, Setup, print};

/// A call, and what matters only when it is run.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    call: Args,
    /// Agree to each confirmation without being asked
    #[arg(short, long)]
    yes: bool,
}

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
    /// Print the whole result as JSON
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
#[serde(rename_all = "camelCase")]
struct Params<'a> {
    name: &'a str,
    arguments: Arguments,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_responses: Option<BTreeMap<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_state: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Questions {
    input_requests: Option<BTreeMap<String, Value>>,
    request_state: Option<String>,
}

pub async fn run(setup: &Setup, Options { call, yes }: Options) -> Result<(), Failure> {
    let arguments = arguments(setup, &call).await?;
    let params = Params { name: &call.tool, arguments, input_responses: None, request_state: None };
    let person = Person::new(&call, setup.server.name(), yes);
    let reply = tokio::select! {
        biased;
        () = shutdown_signal() => return Err(wind_down(setup).await),
        reply = converse(setup, params, person) => reply?,
    };
    let error = match reply {
        Ok(result) => return result::show(&result, call.json),
        Err(error) => error,
    };
    if call.json {
        print::json(&json!({ "error": error }))?;
    }
    Err(match error.code == ErrorKind::MissingCapability.code() {
        true => Failure::Failed(format!("{error}\n{}", person::NO_TERMINAL)),
        false => error.into(),
    })
}

/// Sends the call again with each round's answers. Each round has a deadline of its own, and none
/// runs while the person thinks.
async fn converse(
    setup: &Setup,
    mut params: Params<'_>,
    person: Person,
) -> Result<Result<Box<RawValue>, ClientError>, Failure> {
    let status = Status::new(params.name);
    let client = status.watching(setup.client().declaring(person.capabilities()));
    loop {
        let result: Box<RawValue> = match status.during(client.request("tools/call", &params)).await
        {
            Ok(result) => result,
            Err(error) => return Ok(Err(error)),
        };
        let Questions { input_requests: Some(questions), request_state } =
            serde_json::from_str(result.get()).map_err(std::io::Error::from)?
        else {
            return Ok(Ok(result));
        };
        let asked = Instant::now();
        let answers = person.answer_all(questions).await?;
        (params.input_responses, params.request_state) = (Some(answers), request_state);
        if asked.elapsed() >= setup.server.limits().input_timeout {
            return Err(Failure::Failed(
                "the answer came after limits.input_timeout, so nothing was done; call again"
                    .into(),
            ));
        }
    }
}

/// Dropping the request has cancelled it. An effect that had begun is still to stop, or to finish,
/// and to be recorded: a server waits for just that when its input ends.
async fn wind_down(setup: &Setup) -> Failure {
    status::end_line();
    let (input, output) = (std::io::empty(), std::io::sink());
    let settled = setup.server.serve_streams(setup.caller.clone(), input, output, pending());
    Failure::Failed(tokio::select! {
        biased;
        () = shutdown_signal() => "stopped before the call had ended; its outcome is unknown".into(),
        _ = settled => "the call was cancelled; `toolweir audit` shows what became of any effect".into(),
    })
}

/// Each NAME=VALUE is sent as a string, which the server's repair reads as a number, a boolean or
/// JSON where the schema says so. Only lists need help, as one item looks like no list at all.
pub async fn arguments(setup: &Setup, call: &Args) -> Result<Arguments, Failure> {
    let json = match call.args.as_deref() {
        Some("-") => std::io::read_to_string(std::io::stdin())?,
        given => given.unwrap_or("{}").to_owned(),
    };
    let mut arguments: Arguments = serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .map_err(|error| Failure::usage(format!("--args must be a JSON object: {error}")))?;
    if call.pairs.is_empty() {
        return Ok(arguments);
    }
    let schema = setup.input_schema(&call.tool).await?;
    let mut grouped = BTreeMap::<&str, Vec<&str>>::new();
    for (name, value) in &call.pairs {
        grouped.entry(name).or_default().push(value);
    }
    for (name, values) in grouped {
        let listed = &schema["properties"][name];
        let is_list = listed["type"] == "array";
        let value = match values[..] {
            [one] if !is_list || serde_json::from_str::<Vec<&RawValue>>(one).is_ok() => {
                to_raw_value(one)
            }
            // Where any item will do, repair has nothing to go by, and "1" is not 1 to a database.
            _ if is_list
                && !listed["items"]["type"].is_string()
                && listed["items"]["enum"].is_null() =>
            {
                let typed =
                    |text: &&str| serde_json::from_str(text).or_else(|_| to_raw_value(text));
                values
                    .iter()
                    .map(typed)
                    .collect::<Result<Vec<Box<RawValue>>, _>>()
                    .and_then(|it| to_raw_value(&it))
            }
            _ if is_list => to_raw_value(&values),
            _ => return Err(Failure::usage(format!("{name} is given twice, but is not a list"))),
        };
        arguments.insert(name.to_owned(), value.map_err(std::io::Error::from)?);
    }
    Ok(arguments)
}
