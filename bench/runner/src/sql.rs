//! The SQL source over stdio: the time of one call beside a bare driver's, and its CPU beside npm's
//! DBHub, under the same load as the rows for HTTP. Database, server and client share every core.

use std::any::Any;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use toolweir_testkit::{MariaDb, Postgres};

use crate::call::{client_info, modern};
use crate::process::{Launcher, WARM_UP};
use crate::results::median;
use crate::servers::{BINARY, DRIVER, NODE};
use crate::stdio::{self, Client};
use crate::workloads::{Method, Target, Workload};
use crate::wrk::CONNECTIONS;

const PEER: &str = "@bytebase/dbhub";
const PEER_VERSION: &str = "2.1.0";
const PEER_FOLDER: &str = "bench/target/npm-sql";

const NODE_VERSION: &str = "24.24.0";

const TABLE_ROWS: usize = 10_000;
const FIRST_ID: usize = 4711;

/// As many of the table's rows as fit in the default page.
const PAGE_ROWS: usize = 270;

macro_rules! workloads {
    ($($name:literal, $heading:literal: $engine:ident, $rows:expr;)*) => {[$([
        workloads!(@ concat!($name, "-driver"), concat!($name, "-driver"), "µs for a bare driver to give the rows", $engine, $rows, DriverTime, Target::None),
        workloads!(@ $name, concat!($heading, ", µs that pass"), "the same through `sql_query`", $engine, $rows, Time,
            Target::Overhead { baseline: concat!($name, "-driver"), at_most: 1.25 }),
        workloads!(@ concat!($name, "-dbhub"), concat!($name, "-dbhub"), "CPU for npm's DBHub to give them", $engine, $rows, PeerCpu, Target::None),
        workloads!(@ concat!($name, "-cpu"), $heading, "the same for the binary, with its audit log", $engine, $rows, Cpu,
            Target::Overhead { baseline: concat!($name, "-dbhub"), at_most: 0.2 }),
    ]),*]};
    (@ $name:expr, $heading:expr, $about:literal, $engine:ident, $rows:expr, $figure:ident, $target:expr) => {
        Workload {
            name: $name,
            heading: $heading,
            about: $about,
            method: Method::Sql(Case { engine: Engine::$engine, rows: $rows, figure: Figure::$figure }),
            target: $target,
        }
    };
}

pub static WORKLOADS: [[Workload; 4]; 6] = workloads! {
    "sqlite-row", "one row from SQLite": Sqlite, 1;
    "sqlite-page", "a full page from SQLite": Sqlite, PAGE_ROWS;
    "postgres-row", "one row from PostgreSQL": Postgres, 1;
    "postgres-page", "a full page from PostgreSQL": Postgres, PAGE_ROWS;
    "mariadb-row", "one row from MariaDB": MariaDb, 1;
    "mariadb-page", "a full page from MariaDB": MariaDb, PAGE_ROWS;
};

pub struct Case {
    engine: Engine,
    rows: usize,
    figure: Figure,
}

#[derive(Clone, Copy)]
enum Engine {
    Sqlite,
    Postgres,
    MariaDb,
}

#[derive(Clone, Copy, PartialEq)]
enum Figure {
    Time,
    DriverTime,
    Cpu,
    PeerCpu,
}

pub fn build_peers<'a>(cases: impl Iterator<Item = &'a Case>) -> Result<()> {
    let figures = Vec::from_iter(cases.map(|it| it.figure));
    if figures.contains(&Figure::DriverTime) {
        DRIVER.build()?;
    }
    if figures.contains(&Figure::PeerCpu) {
        crate::sources::install(
            PEER_FOLDER,
            &[format!("{PEER}@{PEER_VERSION}"), format!("{NODE}@{NODE_VERSION}")],
        )?;
    }
    Ok(())
}

fn email(id: usize) -> String {
    format!("customer{id}@example.com")
}

impl Engine {
    /// A fresh database's URL, and what keeps it running.
    fn start(self, folder: &TempDir) -> Result<(String, Box<dyn Any>)> {
        let row = |id| {
            format!(
                "({id}, 'Customer number {id}', '{}', {}, {}.25)",
                email(id),
                id % 97,
                id % 1000
            )
        };
        let script = format!(
            "CREATE TABLE customers (id integer PRIMARY KEY, name varchar(80), email varchar(80), orders integer, score double precision);
             INSERT INTO customers VALUES {};",
            Vec::from_iter((0..TABLE_ROWS).map(row)).join(", ")
        );
        Ok(match self {
            Self::Sqlite => {
                let [file, input] = ["app.db", "app.sql"].map(|it| folder.path().join(it));
                std::fs::write(&input, script)?;
                let status =
                    Command::new("sqlite3").arg(&file).stdin(std::fs::File::open(input)?).status();
                ensure!(status.context("cannot start sqlite3")?.success(), "sqlite3 failed");
                (format!("sqlite://{}", file.display()), Box::new(()))
            }
            Self::Postgres => {
                let server = Postgres::new();
                server.load(&format!("SET ROLE app; {script} VACUUM ANALYZE customers;"));
                (server.url(), Box::new(server))
            }
            Self::MariaDb => {
                let server = MariaDb::new();
                server.load(&script);
                (server.url(), Box::new(server))
            }
        })
    }
}

impl Case {
    pub fn measure(&self, launcher: Launcher, duration: Duration) -> Result<f64> {
        let launcher = Launcher { is_pinned: false, ..launcher };
        launcher.machine.on_every_core(|| {
            let folder = TempDir::new()?;
            let (url, _database) = self.engine.start(&folder)?;
            let (process, mut client) = stdio::connect(launcher, self.command(&url, &folder)?)?;
            let call = self.call(&mut client)?;
            self.load(&mut client, &call, WARM_UP)?;
            match self.figure {
                Figure::Time | Figure::DriverTime => {
                    median(self.load(&mut client, &call, duration)?).context("no calls")
                }
                Figure::Cpu | Figure::PeerCpu => {
                    let last = email(FIRST_ID + self.rows - 1);
                    let check = |reply: &str| {
                        ensure!(reply.contains(&last), "not the rows: {reply:.300}");
                        Ok(())
                    };
                    client.load_with(&call);
                    client.load(CONNECTIONS.into(), WARM_UP, check)?;
                    process.cpu_per_reply(|| client.load(CONNECTIONS.into(), duration, check))
                }
            }
        })
    }

    fn command(&self, url: &str, folder: &TempDir) -> Result<Command> {
        let config = folder.path().join("config.toml");
        let mut command;
        match self.figure {
            Figure::DriverTime => {
                command = DRIVER.command();
                command.arg(url);
            }
            Figure::Time | Figure::Cpu => {
                std::fs::write(&config, format!("sql.sql.url = '{url}'\nlimits.rate = 'off'"))?;
                command = BINARY.command();
                command.args(["serve", "--config"]).arg(config);
            }
            Figure::PeerCpu => {
                let tool = "name = 'execute_sql'\nsource = 'app'\nreadonly = true";
                std::fs::write(
                    &config,
                    format!("[[sources]]\nid = 'app'\ndsn = '{url}'\n[[tools]]\n{tool}"),
                )?;
                command = Command::new(format!("{PEER_FOLDER}/node_modules/{NODE}/bin/node"));
                command.arg(format!("{PEER_FOLDER}/node_modules/{PEER}/dist/index.js"));
                command
                    .args(["--transport", "stdio", "--config"])
                    .arg(config)
                    .stderr(Stdio::null());
            }
        }
        Ok(command)
    }

    fn call(&self, client: &mut Client) -> Result<Value> {
        let sql = match self.rows {
            1 => format!("SELECT * FROM customers WHERE id = {FIRST_ID}"),
            rows => {
                format!("SELECT * FROM customers WHERE id >= {FIRST_ID} ORDER BY id LIMIT {rows}")
            }
        };
        if self.figure != Figure::PeerCpu {
            return Ok(modern(json!({ "name": "sql_query", "arguments": { "sql": sql } })));
        }
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client_info() });
        client.ask("initialize", &hello)?;
        Ok(json!({ "name": "execute_sql", "arguments": { "sql": sql } }))
    }

    /// Gives the µs from each request to its reply.
    fn load(&self, client: &mut Client, call: &Value, duration: Duration) -> Result<Vec<f64>> {
        let (deadline, last, mut times) =
            (Instant::now() + duration, email(FIRST_ID + self.rows - 1), Vec::new());
        while let Some(started) = Some(Instant::now()).filter(|now| *now < deadline) {
            let (result, replied_at) = client.ask("tools/call", call)?;
            let text = result["content"][0]["text"].as_str().unwrap_or_default();
            ensure!(
                text.matches('@').count() == self.rows && text.contains(&last),
                "not the rows: {text:.300}"
            );
            times.push((replied_at - started).as_secs_f64() * 1e6);
        }
        Ok(times)
    }
}
