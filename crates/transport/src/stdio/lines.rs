//! Splitting input into lines, without ever holding more of one than the limit.

use std::io::{self, BufRead, BufReader, Read};

use toolweir_protocol::{Rejection, RequestId, RpcError};

/// How many times the limit is searched for an overlong message's id.
const SALVAGE: u64 = 4;

pub(super) struct Lines<R> {
    input: BufReader<R>,
    limit: usize,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R, limit: usize) -> Self {
        Self { input: BufReader::with_capacity(64 * 1024, input), limit }
    }

    /// The next line that is not blank, or its refusal. `None` at the end of input.
    pub fn next(&mut self) -> io::Result<Option<Result<Vec<u8>, Rejection>>> {
        loop {
            let mut line = Vec::new();
            let most = (self.limit as u64).saturating_add("\r\n".len() as u64);
            if self.input.by_ref().take(most).read_until(b'\n', &mut line)? == 0 {
                return Ok(None);
            }
            let ended = line.pop_if(|last| *last == b'\n').is_some();
            line.pop_if(|last| *last == b'\r');
            if line.len() > self.limit {
                return self.refuse(&line, ended).map(|refusal| Some(Err(refusal)));
            }
            if !line.trim_ascii_start().is_empty() {
                return Ok(Some(Ok(line)));
            }
        }
    }

    fn refuse(&mut self, start: &[u8], ended: bool) -> io::Result<Rejection> {
        let mut rest = RestOfLine { input: &mut self.input, ended };
        let searched = start.chain(&mut rest).take((self.limit as u64).saturating_mul(SALVAGE));
        let id = RequestId::salvage(BufReader::new(searched));
        io::copy(&mut rest, &mut io::sink())?;
        Ok(Rejection { id, error: RpcError::too_large(self.limit) })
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
