//! `N_read`

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::num::NonZeroU64;

use encoding_rs::UTF_8;
use schemars::JsonSchema;
use serde::Deserialize;
use toolweir::{Content, ResourceContents, ToolError, ToolResult, cursor};

use crate::resources::uri_of;
use crate::text::{Peeked, character_start, encoding_of};
use crate::{Kind, Opened, View, kind_of};

pub(crate) const DESCRIPTION: &str = "Read a file, or a range of its lines.";

/// Room on a page for the note that ends it.
const NOTE: usize = 512;
/// Bytes that are read at a time on the way to a line.
const SKIPPING: usize = 64 << 10;
/// What models can be shown as an image.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// The arguments of `N_read`.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(description = "")]
#[allow(missing_docs)]
pub struct Excerpt {
    pub path: String,
    pub start_line: Option<NonZeroU64>,
    pub end_line: Option<NonZeroU64>,
    pub cursor: Option<String>,
}

pub(crate) fn read(view: &View, excerpt: &Excerpt) -> Result<ToolResult, ToolError> {
    excerpt.read(view)
}

/// A point in a text: its offset in bytes of UTF-8, and the number of the line that it is on.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Point {
    pub offset: u64,
    pub line: u64,
}

impl Point {
    pub const START: Self = Self { offset: 0, line: 1 };

    pub fn parse(text: &str) -> Option<Self> {
        let (offset, line) = text.split_once(':')?;
        // Smaller types than the fields', so that no sum can overflow.
        let number = |text: &str| text.parse::<i64>().ok()?.try_into().ok();
        Some(Self { offset: number(offset)?, line: number(line)? })
    }

    pub fn after(self, text: &[u8]) -> Self {
        let lines = memchr::memchr_iter(b'\n', text).count();
        Self { offset: self.offset + text.len() as u64, line: self.line + lines as u64 }
    }
}

impl std::fmt::Display for Point {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.offset, self.line)
    }
}

impl Excerpt {
    /// Reads from the folder.
    pub fn read(&self, view: &View) -> Result<ToolResult, ToolError> {
        let Opened { path, file, size } =
            view.open_file(&self.path)?.ok_or_else(|| view.missing(&self.path))?;
        self.read_from(view, &path, file, size)
    }

    /// Gives a page of text, or else the whole of an image or other data, from `file`, which holds
    /// the `size` bytes of what the view shows at `path`.
    pub fn read_from(
        &self,
        view: &View,
        path: &str,
        file: impl Read + Seek,
        size: u64,
    ) -> Result<ToolResult, ToolError> {
        let file = peek(view, path, file)?;
        let Kind::Binary(media_type) = kind_of(path, &file.head, view.encoding()) else {
            return self.page(view, path, file, size).map(ToolResult::new);
        };
        let advice = "It is not text, so it cannot be read in parts.";
        let data = file.whole(path, size, most_bytes(view), advice)?;
        Ok(ToolResult::new([match media_type {
            _ if IMAGES.contains(&media_type) => Content::image(data, media_type),
            _ if media_type.starts_with("audio/") => Content::audio(data, media_type),
            _ => Content::resource(
                ResourceContents::blob(uri_of(view.name(), path), data).mime_type(media_type),
            ),
        }]))
    }

    fn page<'v>(
        &self,
        view: &'v View,
        path: &str,
        file: Peeked<'v, impl Read + Seek + 'v>,
        size: u64,
    ) -> Result<Vec<Content>, ToolError> {
        let failed = |error| view.failed(path, &error);
        let first = self.start_line.map_or(1, NonZeroU64::get);
        let last = self.end_line.map_or(u64::MAX, NonZeroU64::get);
        if last < first {
            return Err(ToolError::new(format!("end_line {last} is before start_line {first}.")));
        }
        // With the size in it, a cursor into a file that has changed is refused, as a rule.
        let listing = format!("{} read {size} {path}", view.name());
        let resumed = cursor::resume(&listing, self.cursor.as_deref())?;
        let mut point = resumed.as_deref().and_then(Point::parse).unwrap_or(Point::START);
        let encoding = encoding_of(&file.head, view.encoding()).0;
        let buffer = if first > point.line { SKIPPING } else { 0 };
        let text = file.text_from(point.offset).map_err(failed)?;
        let mut text = BufReader::with_capacity(buffer, text);
        let lines = skip_to(&mut text, &mut point, first).map_err(failed)?;

        let room = view.room();
        let mut bytes = Vec::with_capacity(size.min(room as u64) as usize + 1);
        text.take(room as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
        if bytes.is_empty() && first > 1 {
            return Err(ToolError::new(format!(
                "start_line is {first}, but the file has {lines} lines."
            )));
        }
        let wanted = usize::try_from(last.saturating_sub(point.line)).unwrap_or(usize::MAX);
        let end = memchr::memchr_iter(b'\n', &bytes).nth(wanted).map(|end| end + 1);
        bytes.truncate(end.unwrap_or(usize::MAX));

        let (mut notes, kept) = (Vec::new(), view.fitting(&bytes));
        if kept < bytes.len() {
            let next = point.after(&bytes[..kept]);
            let cursor = cursor::encode(&listing, &next.to_string());
            notes.push(match bytes[..kept].ends_with(b"\n") {
                true => format!(
                    "[Cut after line {}; the file has {size} bytes. To go on, pass cursor=\"{cursor}\" or start_line={}.]",
                    next.line - 1, next.line
                ),
                false => format!(
                    "[Cut within line {}; the file has {size} bytes. To go on, pass cursor=\"{cursor}\".]",
                    next.line
                ),
            });
        }
        let (text, is_malformed) = UTF_8.decode_without_bom_handling(&bytes[..kept]);
        let is_lossy = is_malformed || (encoding != UTF_8 && text.contains('\u{FFFD}'));
        notes.extend(is_lossy.then(|| format!(
            "[Lossy: bytes that are not valid {} were replaced. The source's `encoding` setting can name the right one.]",
            encoding.name()
        )));
        Ok([text.into_owned()].into_iter().chain(notes).map(Content::text).collect())
    }
}

impl View {
    /// How many bytes of `text` fit on a page, with room for a note: whole lines, or else whole
    /// characters.
    pub fn fitting(&self, text: &[u8]) -> usize {
        fitting(text, self.room())
    }

    fn room(&self) -> usize {
        self.limits.page.saturating_sub(NOTE).max(self.limits.page / 2).max(8)
    }
}

/// Reads a file's first bytes, and refuses a private key.
pub(crate) fn peek<'v, R: Read + Seek + 'v>(
    view: &'v View,
    path: &str,
    file: R,
) -> Result<Peeked<'v, R>, ToolError> {
    let file = Peeked::new(view, file).map_err(|it| view.failed(path, &it))?;
    view.refuse_key(path, &file.head).map(|()| file)
}

/// The largest file that fits in a result as Base64.
pub(crate) fn most_bytes(view: &View) -> usize {
    view.limits.result.saturating_sub(2 * cursor::WRAPPING) / 4 * 3
}

/// Moves on to the start of a line. If the text ends first, gives the number of lines that it has.
fn skip_to(text: &mut impl BufRead, point: &mut Point, line: u64) -> io::Result<u64> {
    let mut is_within_line = false;
    while point.line < line {
        let chunk = text.fill_buf()?;
        let Some(last) = chunk.last() else { break };
        let ends = usize::try_from(line - point.line).unwrap_or(usize::MAX);
        // Counting line ends is far quicker than finding each.
        let (mut after, mut passed) = (point.after(chunk), chunk.len());
        is_within_line = after.line < line && *last != b'\n';
        if after.line >= line {
            passed = memchr::memchr_iter(b'\n', chunk).nth(ends - 1).map_or(passed, |end| end + 1);
            after = point.after(&chunk[..passed]);
        }
        *point = after;
        text.consume(passed);
    }
    Ok(point.line.saturating_sub(u64::from(!is_within_line)))
}

/// How much of `text` fits in `room` bytes of JSON: whole lines, or else whole characters.
fn fitting(text: &[u8], room: usize) -> usize {
    const LONGEST_ESCAPE: usize = 6;
    if text.len() * LONGEST_ESCAPE <= room {
        return text.len();
    }
    let mut used = 0;
    let overflows = |byte: &u8| {
        used += match byte {
            b'\n' | b'\r' | b'\t' | b'"' | b'\\' => 2,
            ..b' ' => LONGEST_ESCAPE,
            _ => 1,
        };
        used > room
    };
    let Some(end) = text.iter().position(overflows) else { return text.len() };
    // A page is never empty.
    let character = Some(character_start(text, end)).filter(|at| *at > 0);
    memchr::memrchr(b'\n', &text[..end]).map(|end| end + 1).or(character).unwrap_or(end)
}
