//! The built binary, as a user or a host runs it.

mod api;
mod audit;
mod auth;
mod commands;
mod config;
#[cfg(target_os = "linux")]
mod confinement;
mod diagnostics;
mod docs;
mod explain;
mod folders;
mod forms;
mod guards;
#[cfg(unix)]
mod guides;
mod init;
mod install;
mod launch;
#[cfg(target_os = "linux")]
mod programs;
mod reload;
#[cfg(target_os = "linux")]
mod sandbox;
mod scaffold;
mod serving;
#[cfg(unix)]
mod shell;
mod sql;
mod tenants;
#[cfg(unix)]
mod terminal;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio as Piped};

use serde_json::Value;
use tempfile::TempDir;
use toolweir_testkit::{Http, Stdio};

const CONFIG: [&str; 2] = ["--config", "config.toml"];

/// A user with an empty home folder, which is also their working folder.
struct User(TempDir);

struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

/// A server process, killed when this is dropped.
struct Running(Child);

impl User {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn home(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// The command, with an environment as bare as a desktop app's.
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_toolweir"));
        command.args(args).env_clear().env("HOME", self.home()).current_dir(self.home());
        command
    }

    fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    fn serve_config(&self, config: &str) -> (Running, Http) {
        self.write("config.toml", config);
        self.serve_http(&CONFIG)
    }

    fn run_config(&self, config: &str, args: &[&str]) -> Ran {
        self.write("config.toml", config);
        self.run(&[args, &CONFIG].concat())
    }

    fn serve_stdio(&self, args: &[&str]) -> (Running, Stdio) {
        Self::connect(&mut self.command(&[&["serve"], args].concat()))
    }

    fn connect(command: &mut Command) -> (Running, Stdio) {
        let mut child = command.stdin(Piped::piped()).stdout(Piped::piped()).spawn().unwrap();
        let link = Stdio::new(child.stdin.take().unwrap(), child.stdout.take().unwrap());
        (Running(child), link)
    }

    fn serve_http(&self, args: &[&str]) -> (Running, Http) {
        self.serve_at("127.0.0.1:0", args)
    }

    fn serve_at(&self, address: &str, args: &[&str]) -> (Running, Http) {
        let mut command = self.command(&[&["serve", "--http", address], args].concat());
        let mut running = Running(command.stderr(Piped::piped()).spawn().unwrap());
        let line = running.log_line();
        let link = Http::new(
            line.split_once("listening on ").unwrap_or_else(|| panic!("{line}")).1.trim(),
        );
        (running, link)
    }
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    fn ok(self) -> String {
        assert_eq!((self.status, &*self.stderr), (0, ""), "{}", self.stdout);
        self.stdout
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    fn fails(self, status: i32, cause: &str) -> Self {
        assert!(
            self.status == status && self.stderr.contains(cause),
            "status {}: {}",
            self.status,
            self.stderr
        );
        self
    }
}

impl Running {
    fn log_line(&mut self) -> String {
        let mut line = String::new();
        BufReader::with_capacity(1, self.0.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        line
    }

    #[cfg(unix)]
    fn terminate(&self) {
        let kill = format!("kill -TERM {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    fn exit_status(&mut self) -> Option<i32> {
        toolweir_testkit::eventually(|| self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
