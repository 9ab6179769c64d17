//! Reading the config again once the server is confined.
//!
//! Editors replace a file, and Landlock could grant the new one only by granting its whole folder,
//! which may be the user's home. So a small process, started before confinement, reads the config
//! and its variables for the server, and nothing else.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::OnceLock;

use parking_lot::Mutex;

const ROLE: &str = "toolweir-reader";

static COURIER: OnceLock<Courier> = OnceLock::new();

struct Courier {
    files: Vec<PathBuf>,
    pipes: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
}

/// In a process that was started as the courier, this does that work and exits.
pub fn enter() {
    let mut args = std::env::args_os();
    if args.next().is_none_or(|it| it != ROLE) {
        return;
    }
    let files = Vec::from_iter(args);
    for line in io::stdin().lines().map_while(Result::ok) {
        let Some(file) = line.parse().ok().and_then(|at: usize| files.get(at)) else { break };
        let reply = serde_json::json!(std::fs::read(file).map_err(|it| it.to_string()));
        if writeln!(io::stdout(), "{reply}").is_err() {
            break;
        }
    }
    std::process::exit(0);
}

/// It ends when this process does.
pub fn start(files: Vec<PathBuf>) -> io::Result<()> {
    let mut command = Command::new("/proc/self/exe");
    // In a group of its own, a SIGHUP that is meant for the server does not reach it.
    command.arg0(ROLE).args(&files).env_clear().process_group(0);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let pipes = child.stdin.take().zip(child.stdout.take().map(BufReader::new));
    let pipes = Mutex::new(pipes.ok_or(io::ErrorKind::BrokenPipe)?);
    let _ = COURIER.set(Courier { files, pipes });
    Ok(())
}

/// `None` if `path` is not one of the courier's files.
pub fn read(path: &Path) -> Option<io::Result<Vec<u8>>> {
    let Courier { files, pipes } = COURIER.get()?;
    let at = files.iter().position(|it| it == path)?;
    let ((requests, replies), mut line) = (&mut *pipes.lock(), String::new());
    let reply = writeln!(requests, "{at}").and_then(|()| replies.read_line(&mut line));
    let gone = || Err("the process that reads it has gone; restart the server".to_owned());
    let reply = reply.ok().and_then(|_| serde_json::from_str(&line).ok()).unwrap_or_else(gone);
    Some(reply.map_err(io::Error::other))
}
