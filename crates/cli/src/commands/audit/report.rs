//! What is made of the lines: records for a person or a program, or their summary.

use std::io::{BufWriter, Result, Write};

use super::filter::Filter;
use super::note;
use super::record::{Line, Record};
use super::summary::{Summary, duration};
use crate::print::{self, Cell, DIM, RED, Table, YELLOW, counted, inert_line};

/// How many rows are measured together to choose the widths of columns.
const BATCH: usize = 1000;

pub struct Report<'a> {
    filter: &'a Filter,
    form: Form,
    out: BufWriter<Box<dyn Write>>,
    /// How many more records may be shown.
    room: usize,
    has_records: bool,
    has_other_text: bool,
    /// Those that have not been told of yet.
    damaged: u64,
}

enum Form {
    Json { is_for_terminal: bool },
    Fields,
    Table(Table),
    Summary { summary: Summary, as_json: bool },
}

impl<'a> Report<'a> {
    pub fn records(filter: &'a Filter, as_json: bool) -> Self {
        let headings = ["time (UTC)", "caller", "request", "took", "outcome"];
        let form = match print::stdout_width() {
            width if as_json => Form::Json { is_for_terminal: width.is_some() },
            Some(width) => Form::Table(Table::new(width).headed(headings)),
            None => Form::Fields,
        };
        Self::new(filter, form)
    }

    pub fn summary(filter: &'a Filter, as_json: bool) -> Self {
        Self::new(filter, Form::Summary { summary: Summary::new(filter.wants_outcomes()), as_json })
    }

    fn new(filter: &'a Filter, form: Form) -> Self {
        // Only a table has styles, and looking for them in every byte of the rest takes time.
        let out: Box<dyn Write> = match form {
            Form::Json { .. } | Form::Fields => Box::new(std::io::stdout()),
            Form::Table(_) | Form::Summary { .. } => Box::new(anstream::stdout()),
        };
        let (out, room) = (BufWriter::with_capacity(64 << 10, out), usize::MAX);
        Self { filter, form, out, room, has_records: false, has_other_text: false, damaged: 0 }
    }

    pub fn stop_after(&mut self, records: Option<usize>) {
        self.room = records.unwrap_or(usize::MAX);
    }

    pub fn take(&mut self, line: &[u8]) -> Result<()> {
        let Line { record, is_damaged } = Line::read(line);
        self.damaged += u64::from(is_damaged);
        let Some((record, json)) = record else {
            self.has_other_text |= !is_damaged && !line.trim_ascii().is_empty();
            return Ok(());
        };
        self.has_records = true;
        if self.room == 0 || !self.filter.matches(&record) {
            return Ok(());
        }
        self.room -= 1;
        let out = &mut self.out;
        match &mut self.form {
            Form::Json { is_for_terminal: false } => writeln!(out, "{json}")?,
            Form::Json { is_for_terminal: true } => writeln!(out, "{}", inert_line(json))?,
            Form::Fields => write_fields(out, &record)?,
            Form::Table(table) => {
                table.push(cells(&record));
                if table.waiting() == BATCH {
                    table.write(out)?;
                }
            }
            Form::Summary { summary, .. } => summary.add(&record),
        }
        Ok(())
    }

    /// Shows the records so far, before a wait for more.
    pub fn flush(&mut self) -> Result<()> {
        if let Form::Table(table) = &mut self.form {
            table.write(&mut self.out)?;
        }
        self.out.flush()
    }

    pub fn tell_of_damage(&mut self) {
        if self.damaged > 0 {
            note(&format!(
                "passed over {}",
                counted(std::mem::take(&mut self.damaged), "damaged line")
            ));
        }
    }

    pub fn finish(mut self) -> Result<()> {
        match &self.form {
            Form::Summary { summary, as_json: true } => print::json(&summary.rows())?,
            Form::Summary { summary, as_json: false } => summary.write(&mut self.out)?,
            _ => {}
        }
        self.flush()?;
        self.tell_of_damage();
        if self.has_other_text && !self.has_records && self.filter.last.is_none() {
            note("no line of this is an audit record");
        }
        Ok(())
    }
}

/// Parted by tabs, with `-` for what is absent.
fn write_fields(out: &mut impl Write, record: &Record<'_>) -> Result<()> {
    let ending = record.error_class.unwrap_or(if record.cancelled { "cancelled" } else { "ok" });
    let texts = [
        Some(record.time),
        record.principal.as_deref(),
        record.tenant.as_deref(),
        record.method.as_deref(),
        record.target.as_deref(),
        Some(ending).filter(|_| !record.is_announcement()),
        Some(record.effect),
        record.policy.rule.as_deref(),
    ];
    for text in texts {
        out.write_all(inert_line(text.filter(|it| !it.is_empty()).unwrap_or("-")).as_bytes())?;
        out.write_all(b"\t")?;
    }
    writeln!(out, "{}", record.latency_us)
}

fn cells(record: &Record<'_>) -> [Cell; 5] {
    let joined = |parts: &[Option<&str>], between| {
        parts.iter().flatten().copied().collect::<Vec<_>>().join(between)
    };
    let second = record.time.get(..19).unwrap_or(record.time).replace('T', " ");
    let caller = joined(&[record.tenant.as_deref(), record.principal.as_deref()], "/");
    let method = record.method.as_deref().filter(|_| record.tool().is_none());
    let request = joined(&[method, record.target.as_deref(), record.task.map(|_| "(task)")], " ");

    let cancelled = record.cancelled.then_some("cancelled");
    let effect = record.has_effect().then_some(record.effect);
    let mut outcome = joined(&[record.error_class, cancelled, effect], ", ");
    let style = match outcome.as_str() {
        _ if record.is_error() => RED,
        _ if record.is_announcement() => DIM,
        "" => anstyle::Style::new(),
        _ => YELLOW,
    };
    if outcome.is_empty() {
        outcome += "ok";
    }
    if let Some(rule) = record.policy.rule.as_deref() {
        outcome += &format!(" (rule {rule})");
    }
    [
        Cell::new(&second).styled(DIM),
        Cell::new(&caller),
        Cell::new(&request),
        Cell::number(&duration(record.latency_us)),
        Cell::new(&outcome).styled(style),
    ]
}
