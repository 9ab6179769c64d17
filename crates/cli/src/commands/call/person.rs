//! Who answers a call's questions: the person at the terminal, or `--yes`.

use std::collections::BTreeMap;
use std::io::{self, BufRead, IsTerminal, Write, stderr, stdin};

use serde_json::{Value, json};
use toolweir::ClientCapabilities;

use super::Args;
use super::form::{self, Prompter};
use crate::Failure;
use crate::print::{BOLD, inert, inert_line};

pub const NO_TERMINAL: &str = "It has a question for a person, and there is no terminal to ask at. \
    Run it at one, or pass --yes if the question is a confirmation.";

#[derive(Clone)]
pub struct Person {
    /// Who is asking.
    asker: String,
    terminal: Option<Terminal>,
    agrees: bool,
}

/// Questions go to standard error, and this is where their answers are read. The process has
/// confined itself by now, so it cannot open `/dev/tty`.
#[derive(Clone, Copy)]
enum Terminal {
    Stdin,
    /// Standard input brought the arguments. A shell opens its terminal for reading and writing.
    #[cfg(unix)]
    Stderr,
}

impl Person {
    pub fn new(call: &Args, server: &str, agrees: bool) -> Self {
        let terminal = match call.args.as_deref() {
            _ if !stderr().is_terminal() => None,
            _ if stdin().is_terminal() => Some(Terminal::Stdin),
            #[cfg(unix)]
            Some("-") => Some(Terminal::Stderr),
            _ => None,
        };
        Self { asker: format!("{} ({server})", call.tool), terminal, agrees }
    }

    pub fn capabilities(&self) -> ClientCapabilities {
        match (self.terminal, self.agrees) {
            (Some(_), _) => ClientCapabilities::FORMS | ClientCapabilities::URLS,
            (None, true) => ClientCapabilities::FORMS,
            (None, false) => ClientCapabilities::NONE,
        }
    }

    /// It waits on a thread, so that a signal is still heard.
    pub async fn answer_all(
        &self,
        questions: BTreeMap<String, Value>,
    ) -> Result<BTreeMap<String, Value>, Failure> {
        let person = self.clone();
        let answer = move |(key, it): (String, Value)| Ok((key, person.answer(&it["params"])?));
        let answering = tokio::task::spawn_blocking(|| questions.into_iter().map(answer).collect());
        answering.await.map_err(io::Error::from)?
    }

    fn answer(&self, question: &Value) -> Result<Value, Failure> {
        if self.agrees && form::is_confirmation(question) {
            return Ok(json!({ "action": "accept", "content": {} }));
        }
        let Some(mut terminal) = self.terminal else {
            return Err(Failure::Failed(format!(
                "{} asks for more than a confirmation, so run it at a terminal: {}",
                self.asker,
                question["message"].as_str().unwrap_or_default()
            )));
        };
        writeln!(anstream::stderr(), "{BOLD}{} asks:{BOLD:#}", inert_line(&self.asker))?;
        Ok(form::answer(&mut terminal, question)?)
    }
}

impl Prompter for Terminal {
    fn say(&mut self, text: &str) -> io::Result<()> {
        writeln!(stderr(), "{}", inert(text))
    }

    fn ask(&mut self, prompt: &str) -> io::Result<Option<String>> {
        write!(anstream::stderr(), "{BOLD}{}{BOLD:#} ", inert_line(prompt))?;
        let mut line = Vec::new();
        match self {
            Self::Stdin => stdin().lock().read_until(b'\n', &mut line)?,
            #[cfg(unix)]
            Self::Stderr => {
                let file = std::os::fd::AsFd::as_fd(&stderr()).try_clone_to_owned()?;
                io::BufReader::new(std::fs::File::from(file)).read_until(b'\n', &mut line)?
            }
        };
        let Some(line) = line.strip_suffix(b"\n") else {
            return writeln!(stderr()).map(|()| None);
        };
        Ok(Some(String::from_utf8_lossy(line).trim_end_matches('\r').to_owned()))
    }
}
