//! Attending to one run: feeding it, reading it, and stopping it.

use std::pin::pin;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use toolweir::Progress;

use crate::capture::Capture;
use crate::launch::{Ending, Output, Started};

/// Progress goes out this often while there is new output, and a fourth as often without.
const PACE: Duration = Duration::from_millis(250);

/// A program without a sandbox can hand its output to a daemon, which may never close it.
const DRAIN: Duration = Duration::from_secs(1);

pub(crate) struct Ran<Reason> {
    pub ending: Ending,
    pub streams: [Capture; 2],
    /// Why it was told to stop, if it was.
    pub stopped: Option<Reason>,
}

pub(crate) struct Attendant<'a> {
    pub input: &'a [u8],
    pub max_output: usize,
    pub progress: &'a Progress,
    pub stop: &'a CancellationToken,
}

impl Attendant<'_> {
    pub async fn attend<Reason>(
        self,
        Started { stdin, outputs, mut ending }: Started<'_>,
        interruption: impl Future<Output = Reason>,
    ) -> Ran<Reason> {
        let feed = async {
            // A program need not read all of it.
            let _ = stdin?.write_all(self.input).await;
            Some(())
        };
        let (mut feed, mut interruption) = (pin!(feed), pin!(interruption));
        let [mut stdout, mut stderr] = outputs.map(|it| Stream::new(it, self.max_output));
        let (mut is_fed, mut stopped, mut pulse) = (false, None, Pulse::new());
        let mut due = pin!(sleep_until(pulse.started + PACE));
        let ending = loop {
            tokio::select! {
                ending = &mut ending => break ending,
                () = stdout.read(), if stdout.is_open() => pulse.hear(0),
                () = stderr.read(), if stderr.is_open() => pulse.hear(1),
                _ = &mut feed, if !is_fed => is_fed = true,
                reason = &mut interruption, if stopped.is_none() => {
                    stopped = Some(reason);
                    self.stop.cancel();
                }
                () = &mut due => {
                    pulse.report(self.progress, [&stdout.capture, &stderr.capture]);
                    due.as_mut().reset(Instant::now() + PACE);
                }
            }
        };
        let rest = async { tokio::join!(stdout.finish(), stderr.finish()) };
        let _ = tokio::time::timeout(DRAIN, rest).await;
        Ran { ending, streams: [stdout.capture, stderr.capture], stopped }
    }
}

struct Stream {
    pipe: Option<Output>,
    buffer: Vec<u8>,
    capture: Capture,
}

impl Stream {
    fn new(pipe: Output, limit: usize) -> Self {
        Self {
            pipe: Some(pipe),
            buffer: Vec::with_capacity(64 << 10),
            capture: Capture::new(limit),
        }
    }

    fn is_open(&self) -> bool {
        self.pipe.is_some()
    }

    async fn read(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        self.buffer.clear();
        match pipe.read_buf(&mut self.buffer).await {
            Ok(1..) => self.capture.push(&self.buffer),
            Ok(0) | Err(_) => self.pipe = None,
        }
    }

    async fn finish(&mut self) {
        while self.is_open() {
            self.read().await;
        }
    }
}

/// Progress is the seconds so far, with the latest line of output.
struct Pulse {
    started: Instant,
    reported: Instant,
    latest: usize,
    bytes: u64,
}

impl Pulse {
    fn new() -> Self {
        Self { started: Instant::now(), reported: Instant::now(), latest: 0, bytes: 0 }
    }

    fn hear(&mut self, stream: usize) {
        self.latest = stream;
    }

    fn report(&mut self, progress: &Progress, streams: [&Capture; 2]) {
        let bytes = streams.iter().map(|it| it.total()).sum();
        if std::mem::replace(&mut self.bytes, bytes) < bytes || self.reported.elapsed() >= 4 * PACE
        {
            self.reported = Instant::now();
            let seconds = self.started.elapsed().as_millis() as f64 / 1000.0;
            let line = streams[self.latest].last_line();
            progress.report(seconds, None, Some(&*line).filter(|it| !it.is_empty()));
        }
    }
}
