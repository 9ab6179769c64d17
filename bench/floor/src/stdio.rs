//! A bare line loop that answers every request as an echo.

use std::io::{self, BufRead, BufReader, BufWriter, Write};

use crate::replies::{ECHO, ENVELOPE};

/// What a Linux pipe holds, so that one read can empty it.
const BUFFER_BYTES: usize = 64 * 1024;

pub fn serve() -> io::Result<()> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, io::stdin().lock());
    let mut output = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        let (id, _) = line
            .strip_prefix(ENVELOPE)
            .and_then(|rest| rest.split_once(','))
            .ok_or_else(|| io::Error::other(format!("a request must start with {ENVELOPE}")))?;
        writeln!(output, r#"{ENVELOPE}{id},"result":{ECHO}}}"#)?;
        // One write for each batch: flush only when the next read may block.
        if input.buffer().is_empty() {
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}
