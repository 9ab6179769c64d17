//! The binary's API source, beside FastMCP on the same description.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::call::modern;
use crate::process::{Launcher, Process};
use crate::servers::{BINARY, pip_install};
use crate::stdio::{self, Client};

const PEER_PACKAGES: [&str; 2] = ["fastmcp==4.2.12", "pyyaml==6.0.5"];
const PEER_FOLDER: &str = "bench/target/fastmcp";

#[derive(Clone, Copy)]
pub enum Program {
    Toolweir,
    FastMcp,
}

pub fn install_peer() -> Result<()> {
    pip_install(PEER_FOLDER, &PEER_PACKAGES)
}

impl Program {
    /// Starts it, and gives the time at which it had listed its tools.
    fn serve(
        self,
        launcher: Launcher,
        folder: &Path,
        description: &Path,
        base_url: &str,
    ) -> Result<(Process, Client, Instant)> {
        let mut command;
        match self {
            Self::Toolweir => {
                let (config, spec) = (folder.join("toolweir.toml"), description.canonicalize()?);
                let table =
                    format!("[api.api]\nspec = {spec:?}\nbase_url = {base_url:?}\nwrite = true");
                std::fs::write(&config, format!("limits.rate = 'off'\n{table}"))?;
                command = BINARY.command();
                command.args(["serve", "--config"]).arg(config);
            }
            Self::FastMcp => {
                command = Command::new(format!("{PEER_FOLDER}/bin/python"));
                command.arg("bench/fastmcp/server.py").arg(description).arg(base_url);
            }
        }
        command.stderr(Stdio::null());
        let (process, mut client) = stdio::connect(launcher, command)?;
        let (listed, listed_at) = client.ask("tools/list", &modern(json!({})))?;
        ensure!(listed["tools"][0].is_object(), "no tools");
        Ok((process, client, listed_at))
    }

    pub fn ready_ms(self, launcher: Launcher, description: &Path) -> Result<f64> {
        let folder = TempDir::new()?;
        let (process, _, listed_at) =
            self.serve(launcher, folder.path(), description, "http://127.0.0.1")?;
        Ok((listed_at - process.spawned_at).as_secs_f64() * 1e3)
    }

    pub fn call_cpu(self, launcher: Launcher, duration: Duration) -> Result<f64> {
        let (folder, base_url) = (TempDir::new()?, start_api()?);
        let file = folder.path().join("orders.json");
        std::fs::write(&file, description().to_string())?;
        let (process, mut client, _) = self.serve(launcher, folder.path(), &file, &base_url)?;
        let (name, body) = match self {
            Self::Toolweir => ("api_orders", "/structuredContent/body"),
            Self::FastMcp => ("orders", "/structuredContent"),
        };
        let params =
            modern(json!({ "name": name, "arguments": { "customer": "c 1", "limit": 20 } }));
        let expected = orders();
        process.cpu_per_call(duration, || {
            let (result, _) = client.ask("tools/call", &params)?;
            ensure!(result.pointer(body) == Some(&expected), "not the API's reply");
            Ok(())
        })
    }
}

fn description() -> Value {
    let parameters = json!([
        { "name": "customer", "in": "path", "required": true, "schema": { "type": "string" } },
        { "name": "limit", "in": "query", "schema": { "type": "integer", "maximum": 100 } },
    ]);
    let reply = json!({ "description": "", "content": { "application/json": { "schema": { "type": "object" } } } });
    let get =
        json!({ "operationId": "orders", "parameters": parameters, "responses": { "200": reply } });
    json!({ "openapi": "3.0.3", "info": { "title": "Shop", "version": "1" }, "paths": { "/customers/{customer}/orders": { "get": get } } })
}

fn orders() -> Value {
    let order = |id| json!({ "id": id, "state": "paid", "total": 12.5, "note": "Leave it with the \"porter\"." });
    json!({ "orders": (0..20).map(order).collect::<Value>(), "next": null })
}

/// Starts an API on this thread's core, which answers for as long as the runner runs.
fn start_api() -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            std::thread::spawn(move || answer(&socket));
        }
    });
    Ok(url)
}

fn answer(mut socket: &TcpStream) -> std::io::Result<()> {
    let body = orders().to_string();
    let head = format!("content-type: application/json\r\ncontent-length: {}", body.len());
    let (reply, mut is_expected) = (format!("HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}"), false);
    for line in BufReader::new(socket).lines() {
        match line?.as_str() {
            "" if std::mem::take(&mut is_expected) => socket.write_all(reply.as_bytes())?,
            "" => break,
            line => is_expected |= line == "GET /customers/c%201/orders?limit=20 HTTP/1.1",
        }
    }
    Ok(())
}
