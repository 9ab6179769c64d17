//! A page of rows, written as JSON while they arrive.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolweir::protocol::json::Object;
use toolweir::{ToolError, ToolResult, cursor};

use crate::cell;
use crate::driver::Fault;

/// What a column's entry costs besides its name and its type.
const COLUMN_COST: usize = 48;

/// How much a result may hold. Bytes are those of both its copies, as [`cursor::cost`] counts them.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub rows: usize,
    pub page: usize,
    /// A first row may go past the page, up to this, as no value is ever cut.
    pub result: usize,
}

pub(crate) struct Column {
    pub name: String,
    pub type_name: Cow<'static, str>,
    pub is_binary: bool,
}

pub(crate) struct Rows {
    pub room: Room,
    pub columns: Vec<Column>,
    pub count: usize,
    pub truncated: bool,
    /// Set for a write.
    pub affected: Option<u64>,
    pub last_insert_id: Option<u64>,
    /// The rows, each followed by a comma.
    json: Vec<u8>,
    /// What the result costs with this many bytes of them.
    cost: usize,
    counted: usize,
}

impl Rows {
    pub fn new(room: Room) -> Self {
        let (columns, count, truncated, affected, last_insert_id, json) = Default::default();
        Self {
            room,
            columns,
            count,
            truncated,
            affected,
            last_insert_id,
            json,
            cost: cursor::WRAPPING,
            counted: 0,
        }
    }

    pub fn set_columns(&mut self, columns: Vec<Column>) {
        let cost = |it: &Column| COLUMN_COST + 2 * (it.name.len() + it.type_name.len());
        self.cost += columns.iter().map(cost).sum::<usize>();
        self.columns = columns;
    }

    /// Adds a row, unless the page is full. `write` appends one value. `size` says about how many
    /// bytes that takes, so that a huge one is never copied.
    pub fn push<T>(
        &mut self,
        values: impl IntoIterator<Item = T>,
        size: impl Fn(&T) -> usize,
        mut write: impl FnMut(&mut Vec<u8>, T),
    ) -> Result<(), Fault> {
        if self.truncated || self.count == self.room.rows {
            return self.leave_out();
        }
        let (start, out) = (self.json.len(), &mut self.json);
        out.push(b'[');
        for value in values {
            if out.len() - start + size(&value) > self.room.result {
                out.truncate(start);
                return self.leave_out();
            }
            write(out, value);
            out.push(b',');
        }
        out.pop_if(|last| *last == b',');
        out.extend_from_slice(b"],");
        let most = if self.count == 0 { self.room.result } else { self.room.page };
        // Each byte costs two or three. They are counted in long runs, once the difference matters.
        let uncounted = &out[self.counted..];
        if self.cost + 3 * uncounted.len() > most {
            let escapes = bytecount::count(uncounted, b'"') + bytecount::count(uncounted, b'\\');
            let cost = self.cost + 2 * uncounted.len() + escapes;
            if cost > most {
                out.truncate(start);
                return self.leave_out();
            }
            (self.cost, self.counted) = (cost, out.len());
        }
        self.count += 1;
        Ok(())
    }

    /// Notes that there is a row for which there is no room.
    pub fn leave_out(&mut self) -> Result<(), Fault> {
        self.truncated = true;
        if self.count == 0 { Err(self.too_large()) } else { Ok(()) }
    }

    pub fn too_large(&self) -> Fault {
        Fault::Refused(format!(
            "A row does not fit in the result limit of {} bytes. Select fewer columns, or part of a long value with substr().",
            self.room.result
        ))
    }

    fn write_rows(&self, out: &mut Vec<u8>) {
        out.push(b'[');
        out.extend_from_slice(self.json.strip_suffix(b",").unwrap_or_default());
        out.push(b']');
    }

    /// The rows, for the source's own use.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<Vec<T>, ToolError> {
        let mut json = Vec::new();
        self.write_rows(&mut json);
        Ok(serde_json::from_slice(&json)?)
    }

    /// `advice` says how to get what was left out.
    pub fn to_json(&self, advice: &str) -> Result<String, ToolError> {
        let mut json = Vec::with_capacity(self.json.len() + 64 * self.columns.len() + 256);
        let mut result = Object::open(&mut json);
        result.objects("columns", &self.columns, |column, entry| {
            entry.str("name", &column.name);
            entry.optional_str("type", Some(&*column.type_name).filter(|it| !it.is_empty()));
            entry.optional_str("encoding", column.is_binary.then_some("base64"));
        });
        self.write_rows(result.key("rows"));
        result.raw("truncated", if self.truncated { "true" } else { "false" });
        if self.truncated {
            result.str("note", &format!("There are more rows than these {}. {advice}", self.count));
        }
        result.optional("affected", self.affected.as_ref());
        if let Some(id) = self.last_insert_id {
            cell::integer(result.key("last_insert_id"), id);
        }
        result.close();
        Ok(String::from_utf8(json)?)
    }

    pub fn to_result(&self, advice: &str) -> Result<ToolResult, ToolError> {
        self.to_json(advice).map(ToolResult::of_json)
    }

    /// The schema of [`Self::to_result`].
    pub fn schema(write: bool) -> Value {
        let mut schema = json!({
            "type": "object",
            "properties": {
                "columns": { "type": "array", "items": { "type": "object" } },
                "rows": { "type": "array", "items": { "type": "array", "items": {} } },
                "truncated": { "type": "boolean" },
            },
            "required": ["columns", "rows", "truncated"],
        });
        if write {
            schema["properties"]["affected"] = json!({ "type": "integer" });
        }
        schema
    }
}
