//! A result: as JSON for a program, and as text or a table for a person.

use std::io::Write;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use toolweir::Content;
use toolweir::protocol::ContentBody;

use crate::Failure;
use crate::print::{self, Cell, DIM, Table, counted, inert, pretty};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    content: Vec<Content>,
    structured_content: Option<Box<RawValue>>,
    #[serde(default)]
    is_error: bool,
}

/// A command's result. One with any other member is shown as JSON, so that nothing is left out.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ran {
    stdout: String,
    stderr: String,
    /// A failure's message gives this.
    #[serde(rename = "exit_code")]
    _exit_code: i32,
    /// The text says where it was cut.
    #[serde(rename = "truncated")]
    _truncated: Option<IgnoredAny>,
}

/// A statement's result.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rows<'a> {
    columns: Vec<Column>,
    #[serde(borrow)]
    rows: Vec<Vec<&'a RawValue>>,
    /// The note says so.
    #[serde(rename = "truncated")]
    _truncated: IgnoredAny,
    note: Option<String>,
    affected: Option<u64>,
    last_insert_id: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
    encoding: Option<String>,
}

pub fn show(result: &RawValue, as_json: bool) -> Result<(), Failure> {
    let outcome: Outcome = serde_json::from_str(result.get()).map_err(std::io::Error::from)?;
    let structured = outcome.structured_content.as_deref().map(RawValue::get);
    if let Some(width) = print::stdout_width().filter(|_| !as_json) {
        // A failed command has its JSON as text, and then a sentence on what happened.
        let first = || outcome.content.first()?.as_text().filter(|_| outcome.is_error);
        let json = structured.or_else(first).unwrap_or_default();
        if let Ok(ran) = serde_json::from_str::<Ran>(json) {
            ran.write()?;
            let verdict = || Failure::Failed(text(outcome.content.get(1..).unwrap_or_default()));
            return if outcome.is_error { Err(verdict()) } else { Ok(()) };
        }
        if let (Ok(rows), false) = (serde_json::from_str::<Rows>(json), outcome.is_error) {
            return Ok(rows.write(width)?);
        }
    }
    let shown = match structured {
        _ if as_json => result.get().to_owned(),
        _ if outcome.is_error => return Err(Failure::Failed(text(&outcome.content))),
        Some(structured) => pretty(structured),
        None => inert(&text(&outcome.content)),
    };
    writeln!(std::io::stdout(), "{shown}")?;
    if outcome.is_error { Err(Failure::Reported) } else { Ok(()) }
}

impl Ran {
    fn write(&self) -> std::io::Result<()> {
        let lines = |out: &mut dyn Write, text: &str| {
            inert(text).lines().try_for_each(|line| writeln!(out, "{line}"))
        };
        lines(&mut std::io::stdout(), &self.stdout)?;
        lines(&mut std::io::stderr(), &self.stderr)
    }
}

impl Rows<'_> {
    fn write(&self, width: usize) -> std::io::Result<()> {
        let heading = |Column { name, encoding }: &Column| match encoding {
            Some(encoding) => format!("{name} ({encoding})"),
            None => name.clone(),
        };
        let headings = Vec::from_iter(self.columns.iter().map(heading));
        let mut table = Table::new(width).headed(headings.iter().map(String::as_str));
        self.rows.iter().for_each(|row| table.push(row.iter().copied().map(cell)));
        let out = &mut print::stdout();
        table.write(out)?;
        let facts = [
            (!self.columns.is_empty()).then(|| counted(self.rows.len() as u64, "row")),
            self.affected.map(|it| format!("{} affected", counted(it, "row"))),
            self.last_insert_id.map(|it| format!("last_insert_id {it}")),
            self.note.clone(),
        ];
        for fact in facts.iter().flatten() {
            writeln!(out, "{DIM}{}{DIM:#}", inert(fact))?;
        }
        out.flush()
    }
}

/// A number keeps its digits, as it is never parsed.
fn cell(value: &RawValue) -> Cell {
    match value.get() {
        "null" => Cell::new("NULL").styled(DIM),
        json if json.starts_with(|it: char| it == '-' || it.is_ascii_digit()) => Cell::number(json),
        json => Cell::new(serde_json::from_str::<String>(json).as_deref().unwrap_or(json)),
    }
}

fn text(content: &[Content]) -> String {
    content.iter().map(describe).collect::<Vec<_>>().join("\n")
}

fn describe(block: &Content) -> String {
    match &block.body {
        ContentBody::Text { text } => text.clone(),
        ContentBody::Image { data, mime_type } | ContentBody::Audio { data, mime_type } => {
            format!("[{} bytes of {mime_type}; --json has them]", data.len())
        }
        ContentBody::ResourceLink(link) => format!("[link to {}]", link.uri),
        ContentBody::Resource { resource } => {
            format!(
                "[{}]\n{}",
                resource.uri,
                resource.as_text().unwrap_or("[binary; --json has it]")
            )
        }
    }
}
