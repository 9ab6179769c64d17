//! Splitting input into lines, without ever holding much more of one than the limit.

use std::io::{self, BufRead, BufReader, Read};

use toolweir_core::Engine;
use toolweir_protocol::{Rejection, RequestId, RpcError};

/// How many times the limit is searched for an overlong message's id.
const SALVAGE: u64 = 4;

pub(super) struct Lines<R> {
    input: BufReader<R>,
    /// It has the limit, which a reload can change.
    engine: Engine,
    /// As much of the next line as has come.
    line: Vec<u8>,
    is_at_end: bool,
}

pub(super) enum Next {
    /// A line that is not blank.
    Line(Vec<u8>),
    /// A line past the limit, which is to be [refused](Lines::refuse).
    Overlong,
    /// Nothing until the buffer has been [filled](Lines::fill).
    Wanting,
    End,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R, engine: Engine) -> Self {
        Self {
            input: BufReader::with_capacity(64 * 1024, input),
            engine,
            line: Vec::new(),
            is_at_end: false,
        }
    }

    /// Reads once.
    pub fn fill(&mut self) -> io::Result<()> {
        match self.input.fill_buf() {
            Ok(read) => self.is_at_end = read.is_empty(),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// What the buffer holds next. This never reads.
    pub fn next(&mut self) -> Next {
        loop {
            let buffered = self.input.buffer();
            let end = memchr::memchr(b'\n', buffered);
            let taken = end.map_or(buffered.len(), |at| at + 1);
            self.line.extend_from_slice(&buffered[..taken]);
            self.input.consume(taken);
            let text = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
            let length = text.strip_suffix(b"\r").unwrap_or(text).len();
            if length > self.engine.limits().request {
                return Next::Overlong;
            }
            if end.is_none() && !self.is_at_end {
                return Next::Wanting;
            }
            self.line.truncate(length);
            let line = std::mem::take(&mut self.line);
            if !line.trim_ascii_start().is_empty() {
                return Next::Line(line);
            }
            if end.is_none() {
                return Next::End;
            }
        }
    }

    /// Reads an overlong line to its end, and gives its refusal.
    pub fn refuse(&mut self) -> io::Result<Rejection> {
        let (start, limit) = (std::mem::take(&mut self.line), self.engine.limits().request);
        let (ended, start) = (start.ends_with(b"\n"), start.as_slice());
        let mut rest = RestOfLine { input: &mut self.input, ended };
        let searched = start.chain(&mut rest).take((limit as u64).saturating_mul(SALVAGE));
        let id = RequestId::salvage(BufReader::new(searched));
        io::copy(&mut rest, &mut io::sink())?;
        Ok(Rejection { id, error: RpcError::too_large(limit) })
    }
}

struct RestOfLine<'a, R> {
    input: &'a mut BufReader<R>,
    ended: bool,
}

impl<R: Read> Read for RestOfLine<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let mut piece = Vec::new();
        let length = self.input.take(into.len() as u64).read_until(b'\n', &mut piece)?;
        self.ended = piece.ends_with(b"\n");
        into[..length].copy_from_slice(&piece);
        Ok(length)
    }
}
