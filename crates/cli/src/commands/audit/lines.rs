//! Lines out of chunks, in bounded memory.

use std::io::Result;

/// How much is read at once.
pub const CHUNK: usize = 256 << 10;
/// Far more than any record takes. No more than this is kept of a line's start.
pub const LONGEST: usize = 64 << 10;

/// The start of a line whose end has not come yet.
#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    /// Passes each line that ends in `chunk` to `take`.
    pub fn split(&mut self, chunk: &[u8], mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            match self.0.is_empty() {
                true => take(&chunk[start..end])?,
                false => {
                    self.keep(&chunk[start..end]);
                    take(&self.take_rest())?;
                }
            }
            start = end + 1;
        }
        self.keep(&chunk[start..]);
        Ok(())
    }

    pub fn rest(&self) -> &[u8] {
        &self.0
    }

    pub fn take_rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0)
    }

    fn keep(&mut self, part: &[u8]) {
        self.0.extend_from_slice(&part[..part.len().min(LONGEST - self.0.len())]);
    }
}
