//! A server on stdio, and bare pipes to compare it with.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::{Link, Reply, Request};
use crate::host::Host;
use crate::site::{Site, Source};
use crate::timing::Budget;

/// What a Linux pipe holds.
const BUFFER_BYTES: usize = 64 * 1024;

pub struct Pipes {
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    host: Host,
}

impl Pipes {
    pub fn new(site: &Site, sources: &[Source]) -> Result<Self> {
        let mut host = Host::on_stdio(site, sources)?;
        let (requests, replies) =
            host.0.stdin.take().zip(host.0.stdout.take()).context("no pipes")?;
        Ok(Self { requests, replies: BufReader::with_capacity(BUFFER_BYTES, replies), host })
    }

    /// Two links on these pipes, which can wait at the same time.
    pub fn share(self) -> [Shared; 2] {
        let [(first, for_first), (second, for_second)] = [mpsc::channel(), mpsc::channel()];
        std::thread::spawn(move || {
            for line in self.replies.split(b'\n').map_while(Result::ok) {
                let is_first = line.starts_with(br#"{"jsonrpc":"2.0","id":1,"#);
                let _ = if is_first { &first } else { &second }.send((line, Instant::now()));
            }
        });
        let ends = Arc::new((self.requests, Mutex::new(self.host)));
        [(1, for_first), (2, for_second)].map(|(id, replies)| Shared {
            id,
            ends: Arc::clone(&ends),
            replies,
        })
    }
}

pub struct Shared {
    id: u64,
    /// Whoever has the host may write.
    ends: Arc<(ChildStdin, Mutex<Host>)>,
    replies: mpsc::Receiver<(Vec<u8>, Instant)>,
}

impl Link for Shared {
    fn ask(&mut self, request: &Request) -> Result<Reply> {
        let (line, (requests, host)) = (request.modern(self.id) + "\n", &*self.ends);
        let (started, turn) = (Instant::now(), host.lock());
        { requests }.write_all(line.as_bytes())?;
        drop(turn);
        let (reply, came) = self.replies.recv().context("the server closed its output")?;
        Ok(Reply { took: came - started, text: String::from_utf8(reply)? })
    }
}

impl Link for Pipes {
    fn ask(&mut self, request: &Request) -> Result<Reply> {
        exchange(&mut self.requests, &mut self.replies, &(request.modern(1) + "\n"))
    }
}

fn exchange(requests: &mut impl Write, replies: &mut impl BufRead, line: &str) -> Result<Reply> {
    let (mut reply, started) = (Vec::new(), Instant::now());
    requests.write_all(line.as_bytes())?;
    while reply.is_empty() || reply.starts_with(br#"{"jsonrpc":"2.0","method""#) {
        reply.clear();
        ensure!(replies.read_until(b'\n', &mut reply)? > 0, "the server closed its output");
    }
    Ok(Reply { took: started.elapsed(), text: String::from_utf8(reply)? })
}

/// The µs to send `request` to a thread that only reads a line and writes `reply`.
pub fn floor(request: &Request, reply: String, budget: Budget) -> Result<f64> {
    let ((input, mut requests), (replies, mut output)) = (io::pipe()?, io::pipe()?);
    std::thread::spawn(move || {
        let mut lines = BufReader::with_capacity(BUFFER_BYTES, input).split(b'\n');
        lines.try_for_each(|line| line.and_then(|_| output.write_all(reply.as_bytes())))
    });
    let mut replies = BufReader::with_capacity(BUFFER_BYTES, replies);
    let line = request.modern(1) + "\n";
    budget.median(|| Ok(exchange(&mut requests, &mut replies, &line)?.took))
}
