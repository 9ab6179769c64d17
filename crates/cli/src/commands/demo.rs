//! `toolweir demo`: a tour of the protocol, against a child server with a store of its own.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use toolweir::protocol::{ErrorKind, Revision, keys};

use crate::Failure;
use crate::print::{self, BOLD, DIM, pretty};

/// Longer messages are cut, which only the list of tools is.
const MOST_LINES: usize = 36;

pub fn run() -> Result<(), Failure> {
    let state = tempfile::tempdir()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["serve", "--notes", "--state-dir"]).arg(state.path());
    // The tour needs every scope, whatever the environment would narrow them to.
    let mut child = command
        .env_remove("TOOLWEIR_SCOPES")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let replies = BufReader::new(child.stdout.take().expect("stdout is piped")).lines();
    let mut tour = Tour { child, replies, step: 0 };
    let toured = tour.visit_all();
    // Closing its input is how a host asks a server to stop.
    drop(tour.child.stdin.take());
    let status = tour.child.wait()?;
    toured?;
    if !status.success() {
        return Err(Failure::Failed(format!("the server ended with {status}")));
    }
    writeln!(
        std::io::stdout(),
        "\nThe server's input was closed, and it has stopped. `toolweir serve` runs it for a host."
    )?;
    Ok(())
}

struct Tour {
    child: Child,
    replies: Lines<BufReader<ChildStdout>>,
    step: u32,
}

impl Tour {
    fn visit_all(&mut self) -> Result<(), Failure> {
        writeln!(
            std::io::stdout(),
            "These are the real messages between this program and `toolweir serve`, over stdio.\n\
             Its notes go in a temporary folder, so yours are not touched."
        )?;
        let call = |name: &str, arguments: Value| json!({ "name": name, "arguments": arguments });
        self.succeed(
            "Discover the server. There is no handshake: each request brings its own _meta.",
            "server/discover",
            json!({}),
        )?;
        self.succeed(
            "List the tools. Their schemas come from Rust types.",
            "tools/list",
            json!({}),
        )?;
        let new = json!({ "title": "Máy chủ", "body": "Restart it on Friday.", "tags": ["ops"] });
        let created = self.succeed(
            "Call a tool that has an effect.",
            "tools/call",
            call("notes_create", new),
        )?;
        let id = created["structuredContent"]["id"].as_str().unwrap_or_default();
        let search = call("notes_search", json!({ "query": "may chu", "limit": "5" }));
        self.succeed(
            "Search without the accents. The limit is sent as a string, and repaired.",
            "tools/call",
            search,
        )?;
        let slip = call("notes_search", json!({ "qurey": "friday" }));
        let is_tool_error = |reply: &Value| reply["result"]["isError"] == true;
        self.visit(
            "Misspell an argument. The tool does not run, and the model is told why.",
            "tools/call",
            slip,
            is_tool_error,
        )?;
        self.succeed("List the resource templates.", "resources/templates/list", json!({}))?;
        self.succeed(
            "List the resources. They depend on the caller, so they are private.",
            "resources/list",
            json!({}),
        )?;
        self.succeed(
            "Read the note as a resource.",
            "resources/read",
            json!({ "uri": format!("notes://{id}") }),
        )?;
        self.succeed("List the prompts.", "prompts/list", json!({}))?;
        self.succeed("Get a prompt.", "prompts/get", call("review_note", json!({ "id": id })))?;
        self.succeed("Delete the note.", "tools/call", call("notes_delete", json!({ "id": id })))?;
        let unsupported = json!({ "_meta": { keys::PROTOCOL_VERSION: "1999-01-01" } });
        let is_refused =
            |reply: &Value| reply["error"]["code"] == ErrorKind::UnsupportedVersion.code();
        self.visit(
            "Ask in an unsupported version. The error names the ones that are.",
            "tools/list",
            unsupported,
            is_refused,
        )?;
        Ok(())
    }

    fn succeed(&mut self, about: &str, method: &str, params: Value) -> Result<Value, Failure> {
        self.visit(about, method, params, |reply| {
            reply["result"].is_object() && reply["result"]["isError"] != true
        })
    }

    /// Sends one request, shows it with its reply, and returns the result.
    fn visit(
        &mut self,
        about: &str,
        method: &str,
        mut params: Value,
        expected: impl Fn(&Value) -> bool,
    ) -> Result<Value, Failure> {
        self.step += 1;
        let meta = &mut params["_meta"];
        meta[keys::CLIENT_CAPABILITIES] = json!({});
        if meta[keys::PROTOCOL_VERSION].is_null() {
            meta[keys::PROTOCOL_VERSION] = Revision::MODERN.as_str().into();
        }
        let request = format!(
            r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":{params}}}"#,
            self.step
        );
        let gone = || Failure::Failed("the server stopped early".into());
        writeln!(self.child.stdin.as_mut().ok_or_else(gone)?, "{request}").map_err(|_| gone())?;
        let reply = self.replies.next().ok_or_else(gone)??;

        let out = &mut print::stdout();
        writeln!(out, "\n{BOLD}{}. {about}{BOLD:#}", self.step)?;
        show(out, "→", &request)?;
        show(out, "←", &reply)?;
        out.flush()?;
        let mut reply: Value = serde_json::from_str(&reply).map_err(std::io::Error::from)?;
        if !expected(&reply) {
            return Err(Failure::Failed(format!("step {} did not go as it should", self.step)));
        }
        Ok(reply["result"].take())
    }
}

fn show(out: &mut impl Write, arrow: &str, message: &str) -> std::io::Result<()> {
    let laid_out = pretty(message);
    for (index, line) in laid_out.lines().take(MOST_LINES).enumerate() {
        writeln!(out, "{} {line}", if index == 0 { arrow } else { " " })?;
    }
    match laid_out.lines().count().saturating_sub(MOST_LINES) {
        0 => Ok(()),
        more => writeln!(
            out,
            "  {DIM}… {more} more lines; `toolweir list --json` prints them all{DIM:#}"
        ),
    }
}
