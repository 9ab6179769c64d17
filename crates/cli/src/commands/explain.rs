//! `toolweir explain`

use std::io::Write;

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use toolweir::auth::Issuer;
use toolweir::explain::{Explanation, Question, Ruling, Stage, Verdict};
use toolweir::{Caller, Scopes};

use super::call;
use crate::print::{self, BOLD, inert};
use crate::{Failure, Setup};

/// Stands for a subject that the claims leave out, and for a server that has no public address.
const SOMEONE: &str = "someone";
const LOOPBACK: &str = "http://localhost/mcp";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    call: call::Args,
    /// The caller: a token's claims as JSON, or a static key's name [default: the local user]
    #[arg(long = "as", value_name = "CLAIMS")]
    credential: Option<String>,
    /// What the call would reach, for rules that read `object`, such as '{"path": "a.md"}'
    #[arg(long, value_name = "JSON", value_parser = json)]
    object: Option<Box<RawValue>>,
}

fn json(text: &str) -> serde_json::Result<Box<RawValue>> {
    serde_json::from_str(text)
}

#[derive(Serialize)]
struct Report {
    verdict: Ruling,
    caller: Option<Value>,
    guards: Vec<Verdict>,
}

pub async fn run(setup: &Setup, Args { call, credential, object }: Args) -> Result<(), Failure> {
    let arguments = call::arguments(setup, &call).await?;
    let arguments = &to_raw_value(&arguments).map_err(std::io::Error::from)?;
    let (mut all, caller) = (Explanation::default(), caller(setup, credential.as_deref())?);
    match &caller {
        Ok(caller) => {
            all.add(Stage::Caller, Ruling::Pass, describe(caller));
            let question =
                Question { caller, tool: &call.tool, arguments, object: object.as_deref() };
            all.verdicts.extend(setup.server.explain(&question).verdicts);
        }
        Err(problem) => {
            all.add(Stage::Caller, Ruling::Deny, format!("the token is refused: {problem}"))
        }
    }
    let report = Report {
        verdict: all.ruling(),
        caller: caller.ok().as_ref().map(facts),
        guards: all.verdicts,
    };
    if call.json { print::json(&report) } else { show(&report) }?;
    if report.verdict == Ruling::Deny { Err(Failure::Reported) } else { Ok(()) }
}

/// The inner error is why the server would refuse such a token.
fn caller(setup: &Setup, credential: Option<&str>) -> Result<Result<Caller, String>, Failure> {
    let Some(credential) = credential.map(str::trim) else { return Ok(Ok(setup.caller.clone())) };
    let mut auth = setup.config.bearer()?.unwrap_or_default();
    if !credential.starts_with(['{', '[', '"']) && !auth.keys.is_empty() {
        let caller = auth.caller_of_key(credential).map_err(|_| {
            let names = Vec::from_iter(auth.keys.iter().map(|it| it.name.as_str())).join(", ");
            Failure::usage(format!(
                "--as must be a JSON object of claims, or a key's name: {names}"
            ))
        });
        return caller.map(Ok);
    }
    let mut claims: Map<_, _> = serde_json::from_str(credential).map_err(|error| {
        Failure::usage(format!("--as must be a JSON object of claims: {error}"))
    })?;
    if auth.issuer.is_none() && auth.issuers.is_empty() {
        auth.issuer = Some(Issuer {
            scope_claims: ["scope", "scp", "scopes"].map(String::from).into(),
            tenant_claim: Some("tenant".into()),
            purpose_claim: Some("purpose".into()),
            ..Issuer::new(claims.get("iss").and_then(Value::as_str).unwrap_or(Caller::LOCAL))
        });
    }
    if !claims.contains_key("client_id") {
        claims.entry("sub").or_insert_with(|| SOMEONE.into());
    }
    let public_url = setup.config.http_options().public_url;
    Ok(auth.caller_with(claims, public_url.as_deref().map_or(LOOPBACK, str::trim)))
}

fn scopes(caller: &Caller) -> Option<Vec<&str>> {
    match caller.scopes() {
        Scopes::All => None,
        Scopes::Only(scopes) => Some(scopes.iter().map(String::as_str).collect()),
    }
}

fn facts(caller: &Caller) -> Value {
    json!({
        "issuer": caller.issuer(),
        "subject": caller.subject(),
        "tenant": caller.tenant(),
        "purpose": caller.purpose(),
        "scopes": scopes(caller).map_or(json!("all"), |it| json!(it)),
    })
}

fn describe(caller: &Caller) -> String {
    let tenant = caller.tenant().map(|it| format!(" of the tenant {it}")).unwrap_or_default();
    let scopes = match scopes(caller) {
        None => "every scope".into(),
        Some(none) if none.is_empty() => "no scope".into(),
        Some(scopes) => scopes.join(" "),
    };
    format!("{}{tenant}, with {scopes}", caller.subject())
}

fn show(Report { verdict, guards, .. }: &Report) -> std::io::Result<()> {
    let out = &mut print::stdout();
    for Verdict { guard, rule, verdict, reason, .. } in guards {
        let (colour, name) = (colour(*verdict), rule.as_ref().map(|it| format!("{it}: ")));
        let reason =
            inert(&(name.unwrap_or_default() + reason)).replace('\n', &format!("\n{:20}", ""));
        writeln!(
            out,
            "{BOLD}{:10}{BOLD:#} {colour}{:8}{colour:#} {reason}",
            word(guard),
            word(verdict)
        )?;
    }
    let (colour, result) = (
        colour(*verdict),
        match verdict {
            Ruling::Pass => "allowed",
            Ruling::Confirm => "allowed once a person confirms",
            Ruling::Open => "not denied so far; the open guards decide when it runs",
            Ruling::Deny => "denied",
        },
    );
    writeln!(out, "{BOLD}{:10}{BOLD:#} {colour}{result}{colour:#}", "result")?;
    out.flush()
}

/// As the JSON spells it.
fn word(name: &impl Serialize) -> String {
    json!(name).as_str().unwrap_or_default().into()
}

fn colour(ruling: Ruling) -> Style {
    match ruling {
        Ruling::Pass => AnsiColor::Green,
        Ruling::Confirm | Ruling::Open => AnsiColor::Yellow,
        Ruling::Deny => AnsiColor::Red,
    }
    .on_default()
}
