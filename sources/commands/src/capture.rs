//! Keeping the start and the end of output that has no bound.

/// The longest line that progress quotes.
const LONGEST_LINE: usize = 200;

/// One stream's output.
pub(crate) struct Capture {
    /// Its first `half` bytes and, once there are that many more, at least its last `half`.
    kept: Vec<u8>,
    half: usize,
    total: u64,
}

impl Capture {
    pub fn new(limit: usize) -> Self {
        Self { kept: Vec::new(), half: limit.div_ceil(2), total: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        self.kept.extend_from_slice(bytes);
        if self.kept.len() > self.half.saturating_mul(4) {
            self.kept.drain(self.half..self.kept.len() - self.half);
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// The last line that has anything on it.
    pub fn last_line(&self) -> String {
        let end = &self.kept[self.kept.len().saturating_sub(LONGEST_LINE.min(self.half))..];
        let line = end.trim_ascii_end().rsplit(|byte| b"\r\n".contains(byte)).next();
        String::from_utf8_lossy(from_character(line.unwrap_or_default().trim_ascii())).into_owned()
    }

    /// The bytes that all of it takes as a JSON string.
    fn cost(&self) -> usize {
        match self.total == self.kept.len() as u64 {
            true => self.kept.iter().map(cost).sum(),
            false => usize::MAX,
        }
    }

    /// As much as fits in `room`, and whether that leaves any out.
    fn text(&self, room: usize) -> (String, bool) {
        if self.cost() <= room {
            return (String::from_utf8_lossy(&self.kept).into_owned(), false);
        }
        let fitting = |bytes: &mut dyn Iterator<Item = &u8>| {
            let totals = bytes.scan(0, |total, byte| {
                *total += cost(byte);
                Some(*total)
            });
            totals.take_while(|total| *total <= room / 2).count()
        };
        let start = to_character(&self.kept[..fitting(&mut self.kept.iter())]);
        let end = &self.kept[self.kept.len() - fitting(&mut self.kept.iter().rev())..];
        let end = from_character(end);
        let left_out = self.total - (start.len() + end.len()) as u64;
        let [start, end] = [start, end].map(String::from_utf8_lossy);
        (format!("{start}\n[{left_out} bytes are left out here]\n{end}"), true)
    }
}

/// Both streams as text within `limit`, and whether any was left out. One may take what the other
/// does not need.
pub(crate) fn texts(streams: &[Capture; 2], limit: usize) -> ([String; 2], bool) {
    let room = |other: &Capture| limit.saturating_sub(other.cost()).max(limit / 2);
    let [(one, one_is_cut), (other, other_is_cut)] =
        [streams[0].text(room(&streams[1])), streams[1].text(room(&streams[0]))];
    ([one, other], one_is_cut || other_is_cut)
}

fn cost(byte: &u8) -> usize {
    match byte {
        b'\n' | b'\r' | b'\t' | b'"' | b'\\' => 2,
        ..0x20 => 6,
        _ => 1,
    }
}

/// Without the rest of a character that began earlier.
fn from_character(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count()..]
}

/// Without a character that ends later.
fn to_character(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len() - bytes.utf8_chunks().last().map_or(0, |it| it.invalid().len())]
}
