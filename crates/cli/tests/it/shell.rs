//! A shell that follows the transcripts in the manual.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::User;

/// How long a command in the background has to print what is shown.
const PATIENCE: Duration = Duration::from_secs(60);

/// It keeps its variables and its jobs from one command to the next, until it is dropped.
pub struct Shell {
    child: Child,
    statuses: BufReader<ChildStdout>,
    /// Has a file for each command's output.
    outputs: TempDir,
    steps: usize,
}

impl Shell {
    pub fn new(user: &User) -> Self {
        let binaries = Path::new(env!("CARGO_BIN_EXE_toolweir")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.current_dir(user.home()).env_clear().env("PATH", path).env("HOME", user.home());
        let mut child =
            shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let statuses = BufReader::new(child.stdout.take().unwrap());
        Self { child, statuses, outputs: tempfile::tempdir().unwrap(), steps: 0 }
    }

    /// A transcript holds commands after `$ `, each followed by lines that its output contains, with
    /// `…` for any text. A command fails if, and only if, those start with `error` or end in `denied`.
    pub fn follow(&mut self, transcript: &str) {
        for step in format!("\n{transcript}").split("\n$ ").skip(1) {
            let (line, expected) = step.split_once('\n').unwrap_or((step, ""));
            self.steps += 1;
            let output = self.outputs.path().join(self.steps.to_string());
            let (failed, started) = (self.run(line, &output) != 0, Instant::now());
            let printed = || String::from_utf8_lossy(&std::fs::read(&output).unwrap()).into_owned();
            let fails = expected.starts_with("error") || expected.trim_end().ends_with(" denied");
            assert_eq!(failed, fails, "{line}\n{}", printed());
            for shown in expected.lines().flat_map(|it| it.split('…')) {
                while !printed().contains(shown.trim()) {
                    let may_yet = line.contains(" & ") && started.elapsed() < PATIENCE;
                    assert!(may_yet, "{line}\ndid not print {shown}\n{}", printed());
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        }
    }

    fn run(&mut self, line: &str, output: &Path) -> u8 {
        let (input, mut status) = (self.child.stdin.as_mut().unwrap(), String::new());
        writeln!(input, "{{ {line}\n}} </dev/null >'{}' 2>&1; echo $?", output.display()).unwrap();
        self.statuses.read_line(&mut status).unwrap();
        status.trim().parse().unwrap_or_else(|_| panic!("{line}\nended the shell"))
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}
