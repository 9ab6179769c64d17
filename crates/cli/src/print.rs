//! Text for people at a terminal.

mod table;

use std::borrow::Cow;
use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anstyle::{AnsiColor, Style};
pub use table::{Cell, Table};
use terminal_size::{Height, Width, terminal_size_of};
use toolweir::protocol::json::{Document, JsonRef, JsonType, MAX_DEPTH};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

const WIDTH: usize = 100;

static HAS_PRINTED_JSON: AtomicBool = AtomicBool::new(false);

/// Standard output, which drops styles unless it is a terminal.
pub fn stdout() -> impl Write {
    std::io::BufWriter::new(anstream::stdout())
}

/// Prints one line of JSON, for a program.
pub fn json(value: &impl serde::Serialize) -> std::io::Result<()> {
    HAS_PRINTED_JSON.store(true, Relaxed);
    let mut out = std::io::stdout().lock();
    out.write_all(&serde_json::to_vec(value)?)?;
    writeln!(out)
}

pub fn has_printed_json() -> bool {
    HAS_PRINTED_JSON.load(Relaxed)
}

/// Spells out control characters, so that stored text cannot drive a terminal.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            _ if character.is_control() => shown += &format!("\\u{:04x}", u32::from(character)),
            _ => shown.push(character),
        }
    }
    shown
}

/// The same, for text that must also keep to its line and its column, and not reorder the next.
pub fn inert_line(text: &str) -> Cow<'_, str> {
    let strays = |it: char| {
        it.is_control() || matches!(it, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(strays) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => shown.extend(character.escape_default()),
            _ if strays(character) => shown += &format!("\\u{:04x}", u32::from(character)),
            _ => shown.push(character),
        }
    }
    shown.into()
}

/// How wide standard output is, if it is a terminal.
pub fn stdout_width() -> Option<usize> {
    let stdout = std::io::stdout();
    stdout.is_terminal().then(|| columns(terminal_size_of(stdout)))
}

/// How wide standard error is, if it is a terminal.
pub fn stderr_width() -> Option<usize> {
    let stderr = std::io::stderr();
    stderr.is_terminal().then(|| columns(terminal_size_of(stderr)))
}

/// A serial line, or a container's terminal, may not know its size.
fn columns(size: Option<(Width, Height)>) -> usize {
    size.map_or(80, |(Width(columns), _)| columns.into())
}

/// A number with its noun, as in "1 row" and "2 rows".
pub fn counted(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Lays JSON out in its own order, with each part on one line if it fits.
pub fn pretty(json: &str) -> String {
    let mut out = String::new();
    match Document::parse(json.to_owned().into(), MAX_DEPTH) {
        Ok(document) => lay_out(document.root(), 0, 0, &mut out),
        Err(_) => out += json,
    }
    inert(&out)
}

fn lay_out(value: JsonRef<'_>, indent: usize, column: usize, out: &mut String) {
    let (open, close) = match value.kind() {
        _ if column + value.raw().len() <= WIDTH || value.count() == 0 => {
            return out.push_str(&String::from_utf8_lossy(value.raw()));
        }
        JsonType::Array => ('[', ']'),
        _ => ('{', '}'),
    };
    let members =
        value.members().map(|(name, value)| (format!("{}: ", serde_json::json!(name)), value));
    let mut lead = open;
    for (label, part) in members.chain(value.elements().map(|element| (String::new(), element))) {
        out.push_str(&format!("{lead}\n{:width$}{label}", "", width = indent + 2));
        lay_out(part, indent + 2, indent + 2 + label.len(), out);
        lead = ',';
    }
    out.push_str(&format!("\n{:indent$}{close}", ""));
}
