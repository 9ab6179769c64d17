//! A line on the terminal that shows how a call is going, and leaves nothing behind.

use std::convert::Infallible;
use std::io::{Write, stderr};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::watch;
use toolweir::Client;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::print::{self, DIM, inert_line};

/// A call that ends sooner than this shows no line at all.
const PACE: Duration = Duration::from_millis(200);

pub struct Status {
    tool: String,
    /// What the latest report said. There is none without a terminal.
    progress: Option<watch::Sender<String>>,
}

/// How many columns of the line have text. Dropping it blanks them.
struct Drawn(usize);

impl Status {
    pub fn new(tool: &str) -> Self {
        let progress = print::stderr_width().map(|_| watch::Sender::default());
        Self { tool: tool.to_owned(), progress }
    }

    /// Has `client` ask for progress, if there is somewhere to show it.
    pub fn watching(&self, client: Client) -> Client {
        let Some(progress) = self.progress.clone() else { return client };
        client.observing(move |message| {
            if message["method"] == "notifications/progress" {
                progress.send_replace(describe(&message["params"]));
            }
        })
    }

    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let Some(progress) = &self.progress else { return work.await };
        tokio::select! {
            biased;
            output = work => output,
            never = self.draw(progress) => match never {},
        }
    }

    async fn draw(&self, progress: &watch::Sender<String>) -> Infallible {
        let (started, mut drawn) = (Instant::now(), Drawn(0));
        loop {
            tokio::time::sleep(PACE).await;
            let seconds = started.elapsed().as_secs_f32();
            drawn.replace(&format!("{} {seconds:.1}s  {}", self.tool, *progress.borrow()));
        }
    }
}

fn describe(progress: &Value) -> String {
    let message = progress["message"].as_str().unwrap_or_default();
    match progress["progress"].as_f64().zip(progress["total"].as_f64()) {
        Some((done, total)) if total > 0.0 => format!("{:.0}%  {message}", 100.0 * done / total),
        _ => message.to_owned(),
    }
}

impl Drawn {
    /// It takes only a carriage return and spaces, which even the plainest terminal has.
    fn replace(&mut self, text: &str) {
        // A line that wrapped could not be taken back, and Ctrl-C puts two more characters on it.
        let (room, mut line) =
            (print::stderr_width().unwrap_or(0).saturating_sub(3), String::new());
        for character in inert_line(text).chars() {
            if line.width() + character.width().unwrap_or(0).max(1) > room {
                break;
            }
            line.push(character);
        }
        let blank = " ".repeat(self.0.min(room).saturating_sub(line.width()));
        self.0 = line.width();
        let _ = write!(anstream::stderr(), "\r{DIM}{line}{DIM:#}{blank}");
    }
}

impl Drop for Drawn {
    fn drop(&mut self) {
        if self.0 > 0 {
            let columns = print::stderr_width().unwrap_or(0).saturating_sub(1);
            let _ = write!(stderr(), "\r{}\r", " ".repeat(columns));
        }
    }
}

/// Leaves the line on which the terminal has echoed Ctrl-C.
pub fn end_line() {
    if print::stderr_width().is_some() {
        let _ = writeln!(stderr());
    }
}
