//! Columns that fit a terminal. Nothing is cut: a long cell wraps, and where columns would be too
//! narrow to read, each cell gets a line of its own.

use std::borrow::Cow;
use std::io::{Result, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::{BOLD, DIM, inert_line};

const GAP: usize = 2;
/// No column is squeezed to less than this.
const NARROWEST: usize = 12;

pub struct Cell {
    text: String,
    style: Style,
    is_number: bool,
}

impl Cell {
    /// The text may be anyone's, as it is made inert.
    pub fn new(text: &str) -> Self {
        Self { text: inert_line(text).into_owned(), style: Style::new(), is_number: false }
    }

    /// One that sets its column to the right.
    pub fn number(text: &str) -> Self {
        Self { is_number: true, ..Self::new(text) }
    }

    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    fn lines(&self, width: usize) -> Vec<Cow<'_, str>> {
        match self.text.width() <= width {
            true => vec![self.text.as_str().into()],
            false => textwrap::wrap(&self.text, width),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Column {
    width: usize,
    has_numbers: bool,
}

pub struct Table {
    width: usize,
    indent: usize,
    headings: Vec<Cell>,
    /// What each column would need to hold every cell so far on one line.
    columns: Vec<Column>,
    rows: Vec<Vec<Cell>>,
    has_written: bool,
}

impl Table {
    /// A table for a terminal of this width.
    pub fn new(width: usize) -> Self {
        let (indent, headings, columns, rows, has_written) = Default::default();
        Self { width, indent, headings, columns, rows, has_written }
    }

    pub fn headed<'a>(mut self, headings: impl IntoIterator<Item = &'a str>) -> Self {
        self.headings = self.measure(headings.into_iter().map(|it| Cell::new(it).styled(BOLD)));
        self
    }

    pub fn indented(self, indent: usize) -> Self {
        Self { indent, width: self.width.saturating_sub(indent), ..self }
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = Cell>) {
        let row = self.measure(cells);
        self.rows.push(row);
    }

    /// How many rows wait to be written.
    pub fn waiting(&self) -> usize {
        self.rows.len()
    }

    /// Writes the rows that wait. More may follow, in columns that are at least as wide.
    pub fn write(&mut self, out: &mut impl Write) -> Result<()> {
        let columns = self.fit();
        for row in std::mem::take(&mut self.rows) {
            let is_first = !std::mem::replace(&mut self.has_written, true);
            match &columns {
                Some(columns) if is_first => {
                    self.write_across(out, columns, &self.headings)?;
                    self.write_across(out, columns, &row)?;
                }
                Some(columns) => self.write_across(out, columns, &row)?,
                None if is_first => self.write_down(out, &row)?,
                None => writeln!(out).and_then(|()| self.write_down(out, &row))?,
            }
        }
        Ok(())
    }

    fn measure(&mut self, cells: impl IntoIterator<Item = Cell>) -> Vec<Cell> {
        let row = Vec::from_iter(cells);
        self.columns.resize(self.columns.len().max(row.len()), Column::default());
        for (column, cell) in self.columns.iter_mut().zip(&row) {
            column.width = column.width.max(cell.text.width());
            column.has_numbers |= cell.is_number;
        }
        row
    }

    /// Narrows the widest columns until all fit, if they can.
    fn fit(&self) -> Option<Vec<Column>> {
        let within = |most: usize| {
            self.columns.iter().map(move |it| Column { width: it.width.min(most), ..*it })
        };
        let fits = |most: &usize| {
            let taken = within(*most).filter(|it| it.width > 0).map(|it| it.width + GAP);
            taken.sum::<usize>() <= self.width + GAP
        };
        (NARROWEST..=self.width).rev().find(fits).map(|most| within(most).collect())
    }

    fn write_across(&self, out: &mut impl Write, columns: &[Column], row: &[Cell]) -> Result<()> {
        let cells = row.iter().zip(columns).filter(|(_, column)| column.width > 0);
        let cells = Vec::from_iter(cells.map(|(it, column)| (it.lines(column.width), it, column)));
        for number in 0..cells.iter().map(|(lines, ..)| lines.len()).max().unwrap_or(0) {
            // Spaces are owed until there is text after them, so that no line ends in any.
            let mut owed = self.indent;
            for (lines, Cell { style, .. }, column) in &cells {
                let text = lines.get(number).map_or("", |it| it);
                let spare = column.width.saturating_sub(text.width());
                let before = if column.has_numbers { spare } else { 0 };
                owed += before;
                if !text.is_empty() {
                    write!(out, "{}{style}{text}{style:#}", " ".repeat(std::mem::take(&mut owed)))?;
                }
                owed += spare - before + GAP;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn write_down(&self, out: &mut impl Write, row: &[Cell]) -> Result<()> {
        let longest = self.headings.iter().map(|it| it.text.width()).max().unwrap_or(0);
        let label = Column { width: longest.min(self.width / 2), has_numbers: false };
        let rest = self.width.saturating_sub(label.width + if longest > 0 { GAP } else { 0 });
        let columns = [label, Column { width: rest.max(2), has_numbers: false }];
        for (index, cell) in row.iter().enumerate().filter(|(_, it)| !it.text.is_empty()) {
            let heading = self.headings.get(index).map_or("", |it| &it.text);
            let pair = [Cell::new(heading).styled(DIM), Cell::new(&cell.text).styled(cell.style)];
            self.write_across(out, &columns, &pair)?;
        }
        Ok(())
    }
}
