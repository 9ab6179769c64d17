//! Measurements over Streamable HTTP.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tempfile::TempDir;
use toolweir_testkit::MockIssuer;
use ureq::Agent;
use ureq::http::Response;

use crate::call::{self, Call, MODERN_VERSION};
use crate::process::{Launcher, PATIENCE, Process, WARM_UP};
use crate::wrk;

const LEGACY_VERSION: &str = "2025-11-25";

/// wrk repeats one prebuilt request, so the id never changes.
pub const ID: u64 = 1;

#[derive(Clone, Copy)]
pub enum Form {
    /// Each request carries its own metadata.
    Modern,
    /// The same with a token, to a server that also has rules, rates and an audit log. So many
    /// callers take turns, ten to a tenant.
    Guarded { callers: usize },
    /// Requests belong to a session that `initialize` opened.
    Legacy,
}

pub struct Post {
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
    /// Each request bears the next of these, if there are any.
    pub tokens: Vec<String>,
}

pub fn cpu_per_request(
    launcher: Launcher,
    call: &Call,
    form: Form,
    duration: Duration,
) -> Result<f64> {
    let guards = matches!(form, Form::Guarded { .. }).then(Guards::new).transpose()?;
    let (process, address) =
        start(launcher, &guards.as_ref().map(Guards::options).unwrap_or_default())?;
    let post = match (form, &guards) {
        (Form::Legacy, _) => legacy_post(address, call)?,
        (Form::Guarded { callers }, Some(guards)) => {
            Post { tokens: guards.tokens(callers), ..modern_post(address, call) }
        }
        _ => modern_post(address, call),
    };
    let reply = post.send()?.into_body();
    call.check(ID, &reply)?;
    wrk::run(&post, WARM_UP, Some(&reply))?;
    // Comparing bodies slows wrk, and a server that waits for it pays for more wake-ups.
    let figure = process.cpu_per_reply(|| wrk::run(&post, duration, None))?;
    call.check(ID, post.send()?.body())?;
    Ok(figure)
}

/// An issuer, and a place for the audit log.
struct Guards {
    issuer: MockIssuer,
    audit: String,
    _folder: TempDir,
}

impl Guards {
    fn new() -> Result<Self> {
        let folder = TempDir::new()?;
        let audit = folder.path().join("audit.jsonl").to_string_lossy().into_owned();
        Ok(Self { issuer: MockIssuer::start(), audit, _folder: folder })
    }

    fn options(&self) -> Vec<&str> {
        vec![
            "--issuer",
            &self.issuer.url,
            "--audience",
            MockIssuer::AUDIENCE,
            "--audit",
            &self.audit,
        ]
    }

    fn tokens(&self, callers: usize) -> Vec<String> {
        let token = |n: usize| {
            let (subject, tenant) = (format!("user-{n}"), format!("org-{}", n / 10));
            self.issuer.token(json!({ "sub": subject, "scope": "bench:read", "org": tenant }))
        };
        (0..callers).map(token).collect()
    }
}

pub fn start(launcher: Launcher, options: &[&str]) -> Result<(Process, SocketAddr)> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let mut process = launcher.spawn(|command| {
        command.args(options).args(["--http", &address.to_string()]).stdout(Stdio::null())
    })?;
    while TcpStream::connect(address).is_err() {
        if let Some(status) = process.child.try_wait()? {
            bail!("the server ended with {status}");
        }
        ensure!(process.spawned_at.elapsed() < PATIENCE, "the server never listened on {address}");
        thread::sleep(Duration::from_millis(5));
    }
    Ok((process, address))
}

pub fn modern_post(address: SocketAddr, call: &Call) -> Post {
    let params = call.modern_params();
    let post = Post::new(address, call::request(ID, call.method, &params.to_string()))
        .header("MCP-Protocol-Version", MODERN_VERSION)
        .header("Mcp-Method", call.method);
    match params["name"].as_str() {
        Some(name) => post.header("Mcp-Name", name),
        None => post,
    }
}

/// Opens a session, and returns `call` as a request in it.
fn legacy_post(address: SocketAddr, call: &Call) -> Result<Post> {
    let hello = json!({
        "protocolVersion": LEGACY_VERSION,
        "capabilities": {},
        "clientInfo": call::client_info(),
    });
    let response = Post::new(address, call::request(0, "initialize", &hello.to_string())).send()?;
    let session = response.headers().get("Mcp-Session-Id");
    let session = session.context("`initialize` opened no session")?.to_str()?;
    let in_session = |body| {
        Post::new(address, body)
            .header("MCP-Protocol-Version", LEGACY_VERSION)
            .header("Mcp-Session-Id", session)
    };
    in_session(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }).to_string())
        .send()?;
    Ok(in_session(call::request(ID, call.method, &(call.params)().to_string())))
}

impl Post {
    fn new(address: SocketAddr, body: String) -> Self {
        Self { url: format!("http://{address}/mcp"), headers: Vec::new(), body, tokens: Vec::new() }
            .header("Content-Type", "application/json")
            .header("Accept", "application/json, text/event-stream")
    }

    fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    pub fn send(&self) -> Result<Response<String>> {
        let agent: Agent = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(PATIENCE))
            .build()
            .into();
        let mut request = agent.post(&self.url);
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        if let Some(token) = self.tokens.first() {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let (head, mut body) = request.send(&self.body)?.into_parts();
        let body = body.read_to_string()?;
        ensure!(head.status.is_success(), "HTTP {}: {body:.300}", head.status);
        Ok(Response::from_parts(head, body))
    }
}
