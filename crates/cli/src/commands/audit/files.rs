//! The log's files: `PATH`, and the older `PATH.1`, `PATH.2` and so on.
//!
//! They are held open and known by identity, since a rotation changes every name.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{ErrorKind, Read, Result, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use same_file::Handle;

use super::lines::{CHUNK, LONGEST, Lines};
use super::record::Line;
use super::report::Report;

/// So many of a file's first bytes hold a time to the microsecond, which tells it from any other.
const HEAD: usize = 512;

/// One file, and how far it has been read.
pub struct LogFile {
    handle: Handle,
    offset: u64,
    head: Vec<u8>,
    lines: Lines,
}

/// What came of reading on.
#[derive(PartialEq)]
pub enum Found {
    Nothing,
    More,
    /// It no longer holds what was read of it.
    Truncated,
}

/// Opens them all as they were at one moment, the oldest first.
pub fn open_all(path: &Path) -> Result<Vec<LogFile>> {
    let mut attempts = 0..100;
    loop {
        let names = names(path);
        let files = names.iter().map(|it| LogFile::open(it)).collect::<Result<Vec<_>>>()?;
        let is_in_place = |(file, name): (&Option<LogFile>, &PathBuf)| match file {
            Some(file) => file.is_at(name),
            None => !name.exists(),
        };
        let is_steady = files.iter().zip(&names).all(is_in_place) && names == self::names(path);
        if is_steady || attempts.next().is_none() {
            return Ok(files.into_iter().flatten().collect());
        }
    }
}

fn names(path: &Path) -> Vec<PathBuf> {
    let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    let numbered = folder.read_dir().into_iter().flatten().filter_map(|entry| {
        let name = entry.ok()?.path();
        let number: u32 = name.extension()?.to_str()?.parse().ok()?;
        (name.file_stem() == path.file_name()).then_some((Reverse(number), name))
    });
    let mut numbered = Vec::from_iter(numbered);
    numbered.sort();
    numbered.into_iter().map(|(_, name)| name).chain([path.to_owned()]).collect()
}

impl LogFile {
    fn open(path: &Path) -> Result<Option<Self>> {
        let handle = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => Handle::from_file(file?)?,
        };
        let mut file = Self { handle, offset: 0, head: Vec::new(), lines: Lines::default() };
        file.head = file.bytes_at(0, HEAD)?;
        Ok(Some(file))
    }

    pub fn is_at(&self, path: &Path) -> bool {
        Handle::from_path(path).is_ok_and(|it| it == self.handle)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.handle == other.handle
    }

    pub fn modified(&self) -> Result<SystemTime> {
        self.handle.as_file().metadata()?.modified()
    }

    fn len(&self) -> Result<u64> {
        Ok(self.handle.as_file().metadata()?.len())
    }

    fn bytes_at(&self, offset: u64, most: usize) -> Result<Vec<u8>> {
        let (mut file, mut bytes) = (self.handle.as_file(), Vec::with_capacity(most));
        file.seek(SeekFrom::Start(offset))?;
        file.take(most as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn skip_all(&mut self) -> Result<()> {
        self.offset = self.len()?;
        Ok(())
    }

    /// Goes to the start of the last `count` lines that are `wanted`, and counts off those it finds.
    pub fn skip_to_last(
        &mut self,
        count: &mut usize,
        wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<()> {
        let floor = self.offset;
        let mut end = self.len()?;
        while end > floor {
            let start = end.saturating_sub(CHUNK as u64).max(floor);
            let chunk = self.bytes_at(start, (end - start) as usize)?;
            let mut line_end = chunk.len();
            let starts = memchr::memrchr_iter(b'\n', &chunk).map(|it| it + 1);
            for line_start in starts.chain((start == floor).then_some(0)) {
                let is_wanted = wanted(&chunk[line_start..line_end]);
                if *count <= usize::from(is_wanted) {
                    // With none to find, this stops before a last line that is still being written.
                    let is_surplus = std::mem::take(count) == 0 && is_wanted;
                    self.offset = start + if is_surplus { line_end } else { line_start } as u64;
                    return Ok(());
                }
                *count -= usize::from(is_wanted);
                line_end = line_start.saturating_sub(1);
            }
            // The chunk's first line began before it, and is read again unless it is no record.
            end = if line_end > LONGEST { start } else { start + line_end as u64 };
        }
        Ok(())
    }

    /// Reports each line from here to the last whole one.
    pub fn read(&mut self, report: &mut Report) -> Result<Found> {
        let mut found = Found::Nothing;
        loop {
            let unread = self.len()?.saturating_sub(self.offset);
            let chunk = self.bytes_at(self.offset, unread.min(CHUNK as u64) as usize)?;
            // It may have been truncated, and have grown past this point again.
            let head = self.bytes_at(0, HEAD)?;
            if self.offset > 0 && !head.starts_with(&self.head) {
                return Ok(Found::Truncated);
            }
            self.head = head;
            if chunk.is_empty() {
                // If it was cut short, what is left of it has been read.
                self.offset = self.offset.min(self.len()?);
                break;
            }
            self.offset += chunk.len() as u64;
            self.lines.split(&chunk, |line| report.take(line))?;
            found = Found::More;
        }
        if Line::read(self.lines.rest()).record.is_some() {
            self.end(report)?;
        }
        Ok(found)
    }

    /// Reports what there is of a line that will get no end.
    pub fn end(&mut self, report: &mut Report) -> Result<()> {
        report.take(&self.lines.take_rest())
    }

    /// Goes on where `original` was, if this is a copy of what that held before it was truncated.
    pub fn take_over(&mut self, original: &mut Self) -> bool {
        let is_copy = !original.head.is_empty() && self.head.starts_with(&original.head);
        if is_copy {
            (self.offset, self.lines) = (original.offset, std::mem::take(&mut original.lines));
        }
        is_copy
    }

    pub fn rewind(&mut self, report: &mut Report) -> Result<()> {
        self.offset = 0;
        self.end(report)
    }
}
