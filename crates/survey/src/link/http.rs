//! One HTTP/1.1 connection. It does no more than framing, so that its own time counts for little.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{LEGACY, Link, MODERN, Reply, Request};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Json,
    /// It accepts only server-sent events.
    Events,
    /// In a session that `initialize` opened.
    Legacy,
}

pub struct Http {
    socket: BufReader<TcpStream>,
    form: Form,
    session: Option<String>,
}

impl Http {
    pub fn new(address: SocketAddr, form: Form) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let mut link = Self { socket: BufReader::new(socket), form, session: None };
        if form == Form::Legacy {
            link.ask(&Request::initialize())?;
        }
        Ok(link)
    }

    /// Sends `request` and reads the reply's head. Gives when it began, and any length of the body.
    pub fn open(&mut self, request: &Request) -> Result<(Instant, Option<usize>)> {
        let (message, mut length) = (self.message(request), None);
        let started = Instant::now();
        self.socket.get_mut().write_all(message.as_bytes())?;
        let _status = self.line()?;
        loop {
            match self.line()?.split_once(": ") {
                Some(("content-length", value)) => length = Some(value.parse()?),
                Some(("mcp-session-id", value)) => self.session = Some(value.into()),
                Some(_) => {}
                None => return Ok((started, length)),
            }
        }
    }

    /// The next chunk of a stream, which is empty at its end.
    pub fn chunk(&mut self) -> Result<Vec<u8>> {
        let length = usize::from_str_radix(&self.line()?, 16)?;
        let chunk = self.bytes(length)?;
        self.line().map(|_| chunk)
    }

    fn message(&self, request: &Request) -> String {
        let target = ["name", "uri", "taskId"].iter().find_map(|it| request.params[it].as_str());
        let header = |name, value: Option<&str>| {
            value.map(|it| format!("{name}: {it}\r\n")).unwrap_or_default()
        };
        let (body, version, more) = match self.form {
            Form::Legacy => {
                (request.legacy(1), LEGACY, header("mcp-session-id", self.session.as_deref()))
            }
            Form::Json | Form::Events => {
                let method = header("mcp-method", Some(request.method));
                (request.modern(1), MODERN, method + &header("mcp-name", target))
            }
        };
        let json = if self.form == Form::Events { "" } else { "application/json, " };
        format!(
            "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
             accept: {json}text/event-stream\r\nmcp-protocol-version: {version}\r\n{more}\
             content-length: {}\r\n\r\n{body}",
            body.len()
        )
    }

    fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.socket.read_line(&mut line)? > 0, "the server closed the connection");
        Ok(line.trim_end().into())
    }

    fn bytes(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.socket.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl Link for Http {
    fn ask(&mut self, request: &Request) -> Result<Reply> {
        let (started, length) = self.open(request)?;
        let pieces = match length {
            Some(length) => vec![self.bytes(length)?],
            None => std::iter::repeat_with(|| self.chunk())
                .take_while(|chunk| !chunk.as_ref().is_ok_and(Vec::is_empty))
                .collect::<Result<_>>()?,
        };
        let (took, body) = (started.elapsed(), String::from_utf8(pieces.concat())?);
        let last = body.trim_end().lines().last().context("an empty reply")?;
        Ok(Reply { took, text: last.trim_start_matches("data: ").into() })
    }
}
