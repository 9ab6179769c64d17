//! Measurements over stdio.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde_json::Value;

use crate::call::{self, ECHO, ECHO_TEXT};
use crate::process::{Launcher, PATIENCE, Process, WARM_UP};
use crate::results::median;

/// One start takes about a millisecond, too little to time alone.
pub const STARTS_PER_SAMPLE: usize = 51;

/// Time for any work that a server left until after its first reply.
pub const SETTLE: Duration = Duration::from_millis(500);

/// Huge pages would count memory that mimalloc has reserved but never used.
const NO_HUGE_PAGES: (&str, &str) = ("MIMALLOC_ALLOW_THP", "0");

/// What a Linux pipe holds, so that one read can empty it.
const BUFFER_BYTES: usize = 64 * 1024;

pub fn cpu_per_request(launcher: Launcher, in_flight: u64, duration: Duration) -> Result<f64> {
    let (process, mut client) = start(launcher, &[])?;
    client.load(in_flight, WARM_UP, check_fully)?;
    // Parsing every reply would make this side slower than the servers that it loads.
    process.cpu_per_reply(|| client.load(in_flight, duration, check_text))
}

pub fn start_up_ms(launcher: Launcher) -> Result<f64> {
    let time_one = |_| {
        let (process, mut client) = start(launcher, &[])?;
        let replied_at = client.echo_once()?;
        Ok((replied_at - process.spawned_at).as_secs_f64() * 1e3)
    };
    // An interpreter takes long enough for a few to do.
    let deadline = Instant::now() + WARM_UP;
    let starts = (0..STARTS_PER_SAMPLE).take_while(|_| Instant::now() < deadline);
    median(starts.map(time_one).collect::<Result<_>>()?).context("no starts")
}

pub fn idle_mib(launcher: Launcher) -> Result<f64> {
    let (process, mut client) = start(launcher, &[NO_HUGE_PAGES])?;
    client.echo_once()?;
    thread::sleep(SETTLE);
    process.resident_mib()
}

fn start(launcher: Launcher, env: &[(&str, &str)]) -> Result<(Process, Client)> {
    let mut command = launcher.server.command();
    command.envs(env.iter().copied());
    connect(launcher, command)
}

pub fn connect(launcher: Launcher, mut command: Command) -> Result<(Process, Client)> {
    let params = ECHO.modern_params().to_string();
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = launcher.spawn_command(command)?;
    let stdout = process.child.stdout.take().context("no stdout pipe")?;
    let client = Client {
        requests: process.child.stdin.take().context("no stdin pipe")?,
        replies: BufReader::with_capacity(BUFFER_BYTES, Impatient(stdout)),
        params,
        last_id: 0,
        line: String::new(),
    };
    Ok((process, client))
}

fn check_fully(reply: &str) -> Result<()> {
    // Replies may come in any order.
    let id = serde_json::from_str::<Value>(reply).ok().and_then(|reply| reply["id"].as_u64());
    ECHO.check(id.with_context(|| format!("no id in {reply:.300}"))?, reply)
}

fn check_text(reply: &str) -> Result<()> {
    ensure!(reply.contains(ECHO_TEXT), "wrong reply {reply:.300}");
    Ok(())
}

/// Sends requests, each with a new id.
pub struct Client {
    requests: ChildStdin,
    replies: BufReader<Impatient>,
    /// Those of the call that [`Self::load`] makes: echo, unless it is given another.
    params: String,
    last_id: u64,
    line: String,
}

impl Client {
    /// Sends one request, and gives its result and the time at which that came.
    pub fn ask(&mut self, method: &str, params: &Value) -> Result<(Value, Instant)> {
        self.last_id += 1;
        let request = call::request(self.last_id, method, &params.to_string()) + "\n";
        self.requests.write_all(request.as_bytes())?;
        self.receive()?;
        let replied_at = Instant::now();
        let result = serde_json::from_str::<Value>(&self.line)?["result"].take();
        ensure!(result.is_object() && result["isError"] != true, "wrong reply {:.300}", self.line);
        Ok((result, replied_at))
    }

    pub fn load_with(&mut self, params: &Value) {
        self.params = params.to_string();
    }

    /// Returns the time at which the reply came.
    fn echo_once(&mut self) -> Result<Instant> {
        self.send(1)?;
        self.receive()?;
        let replied_at = Instant::now();
        ECHO.check(self.last_id, &self.line)?;
        Ok(replied_at)
    }

    /// Keeps `in_flight` calls open for `duration`, waits for the last, and counts the replies.
    /// That many requests must fit in the pipe, since nothing reads during a write.
    pub fn load(
        &mut self,
        in_flight: u64,
        duration: Duration,
        check: impl Fn(&str) -> Result<()>,
    ) -> Result<u64> {
        let deadline = Instant::now() + duration;
        let (mut open, mut replies) = (0, 0);
        loop {
            // Replies that came in one read are replaced in one write.
            if self.replies.buffer().is_empty() && Instant::now() < deadline {
                self.send(in_flight - open)?;
                open = in_flight;
            }
            if open == 0 {
                return Ok(replies);
            }
            self.receive()?;
            check(&self.line)?;
            open -= 1;
            replies += 1;
        }
    }

    fn send(&mut self, count: u64) -> Result<()> {
        let mut batch = String::new();
        for _ in 0..count {
            self.last_id += 1;
            batch.push_str(&call::request(self.last_id, ECHO.method, &self.params));
            batch.push('\n');
        }
        self.requests.write_all(batch.as_bytes()).context("the server closed its input")
    }

    fn receive(&mut self) -> Result<()> {
        self.line.clear();
        ensure!(self.replies.read_line(&mut self.line)? > 0, "the server closed its output");
        Ok(())
    }
}

/// A pipe whose reads time out, so that a lost reply fails the run and does not hang it.
struct Impatient(ChildStdout);

impl Read for Impatient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let timeout = PollTimeout::try_from(PATIENCE).map_err(io::Error::other)?;
        match poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], timeout)? {
            0 => Err(io::ErrorKind::TimedOut.into()),
            _ => self.0.read(buffer),
        }
    }
}
