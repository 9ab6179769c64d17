//! A client on a pair of pipes.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};

use serde_json::Value;

use crate::{Conversation, Link, PATIENCE};

/// A stdio client. It reads only when asked to, so a test can play a slow reader.
pub struct Stdio {
    input: Option<Box<dyn Write + Send>>,
    lines: Receiver<String>,
    conversation: Conversation,
}

impl Stdio {
    /// A client on a server's `input` and `output`.
    pub fn new(input: impl Write + Send + 'static, output: impl Read + Send + 'static) -> Self {
        let (sender, lines) = sync_channel(0);
        let mut output = BufReader::new(output).lines();
        std::thread::spawn(move || output.try_for_each(|line| sender.send(line.ok()?).ok()));
        Self { input: Some(Box::new(input)), lines, conversation: Conversation::default() }
    }

    /// Sends bytes as they are.
    pub fn send_raw(&mut self, bytes: impl AsRef<[u8]>) {
        self.input.as_mut().expect("input is open").write_all(bytes.as_ref()).unwrap();
    }

    /// The next message, or `None` once the server has closed its output.
    pub fn try_next(&mut self) -> Option<Value> {
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => Some(self.conversation.received(&line)),
            Err(RecvTimeoutError::Disconnected) => None,
            Err(RecvTimeoutError::Timeout) => panic!("the server sent nothing"),
        }
    }

    /// Closes the server's input, and returns all that it still sends.
    pub fn finish(&mut self) -> Vec<Value> {
        self.input = None;
        std::iter::from_fn(|| self.try_next()).collect()
    }
}

impl Link for Stdio {
    fn send(&mut self, message: &Value) {
        self.conversation.sent(message);
        self.send_raw(format!("{message}\n"));
    }

    fn next(&mut self) -> Value {
        self.try_next().expect("the server closed its output")
    }
}
