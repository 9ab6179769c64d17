//! `N_schema`

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use toolweir::protocol::excerpt;
use toolweir::{Tool, ToolError, ToolResult, cursor};

use crate::backend::Backend;
use crate::binding::{Bound, Params};
use crate::dialect::Dialect;
use crate::param::Param;
use crate::rows::{Column, Room};
use crate::statement::Statement;
use crate::visit::Visit;

/// Room for the names of some 300,000 tables.
const CATALOG: Room = Room { rows: 1_000_000, page: 32 << 20, result: 32 << 20 };

/// With more tables than this, their columns would not fit in a page.
const FEW_TABLES: usize = 300;

/// Bytes of a comment, a default or a view's definition.
const LONGEST_TEXT: usize = 4000;

const PARTITION: &str = "partition";

pub(crate) struct Describer {
    backend: Arc<Backend>,
    tables: Bound,
    column_names: Bound,
    columns: Bound,
    facts: Bound,
}

struct Table {
    /// As a statement spells it.
    listed: String,
    schema: Option<String>,
    name: String,
    kind: Option<String>,
}

/// An element for the array with this name.
type Entry = (String, Value);

impl Describer {
    pub fn new(backend: &Arc<Backend>) -> Result<Self, String> {
        let params =
            Params::default().internal(["reach", "search", "schema", "table"].map(String::from));
        let bind = |sql| params.bind(Statement::new(backend.dialect(), sql, false)?, false);
        let catalog = backend.places.catalog;
        Ok(Self {
            backend: Arc::clone(backend),
            tables: bind(catalog.tables)?,
            column_names: bind(catalog.column_names)?,
            columns: bind(catalog.columns)?,
            facts: bind(catalog.facts)?,
        })
    }

    pub fn tool(self: &Arc<Self>) -> Tool {
        let (this, text) = (Arc::clone(self), json!({ "type": "string" }));
        let objects = json!({ "type": "array", "items": { "type": "object" } });
        Tool::read(format!("{}_schema", self.backend.name), move |visit| Arc::clone(&this).call(visit))
            .description("List tables, or those with search in their name. With table, describe its columns, keys and indexes.")
            .input_schema(json!({
                "type": "object",
                "properties": { "table": text, "search": text, "cursor": text },
                "additionalProperties": false,
            }))
            .output_schema(json!({
                "type": "object",
                "properties": { "tables": objects, "columns": objects, "next_cursor": text },
            }))
    }

    async fn call(self: Arc<Self>, mut visit: Visit) -> Result<ToolResult, ToolError> {
        let [table, search, cursor] = ["table", "search", "cursor"].map(|it| visit.take_text(it));
        let listing = json!([self.backend.name, table, search]).to_string();
        let after = cursor::resume(&listing, cursor.as_deref())?;
        let tables = self.tables(&mut visit).await?;
        let (mut result, next) = match table {
            Some(name) => self.describe(&mut visit, find(&tables, name.trim())?, after).await?,
            None => self.overview(&mut visit, tables, search.unwrap_or_default(), after).await?,
        };
        if let Some(next) = next {
            result["next_cursor"] = cursor::encode(&listing, &next).into();
        }
        Ok(ToolResult::structured(&result)?)
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        visit: &mut Visit,
        query: &Bound,
        arguments: &[(&str, &str)],
    ) -> Result<Vec<T>, ToolError> {
        visit.set_arguments(arguments.iter().map(|(name, value)| (*name, Param::from(*value))));
        let rows = query.read(&self.backend, visit, CATALOG).await?;
        if rows.truncated {
            return Err(ToolError::new(
                "The catalog is too large to read whole. Query it with SQL.",
            ));
        }
        if self.backend.dialect() != Dialect::Sqlite {
            return rows.parse();
        }
        // SQLite keeps names and definitions in whatever bytes it was given.
        let readable = |(cell, column): (Value, &Column)| {
            let base64 = cell["base64"].as_str().or(cell.as_str().filter(|_| column.is_binary));
            match base64.and_then(|it| BASE64_STANDARD.decode(it).ok()) {
                Some(bytes) => String::from_utf8_lossy(&bytes).into(),
                None => cell.get("text").cloned().unwrap_or(cell),
            }
        };
        let row = |it: Vec<Value>| {
            serde_json::from_value(it.into_iter().zip(&rows.columns).map(readable).collect())
        };
        Ok(rows.parse()?.into_iter().map(row).collect::<Result<_, _>>()?)
    }

    async fn tables(&self, visit: &mut Visit) -> Result<Vec<Table>, ToolError> {
        let dialect = self.backend.dialect();
        let table = |(schema, name, kind): (Option<String>, String, _)| {
            let parts = Vec::from_iter(schema.iter().chain([&name]).map(|it| dialect.spelled(it)));
            Table { listed: parts.join("."), schema, name, kind }
        };
        // An account that serves several tenants can see all their databases.
        let reach = [("reach", if self.backend.is_per_tenant { "database" } else { "server" })];
        let mut tables =
            Vec::from_iter(self.ask(visit, &self.tables, &reach).await?.into_iter().map(table));
        tables.sort_unstable_by(|left, right| left.listed.cmp(&right.listed));
        Ok(tables)
    }

    async fn overview(
        &self,
        visit: &mut Visit,
        mut tables: Vec<Table>,
        search: String,
        after: Option<String>,
    ) -> Result<(Value, Option<String>), ToolError> {
        let search = search.replace(['"', '`', '*', '%'], "").to_lowercase();
        // A partition is described with its parent.
        tables.retain(|it| {
            it.kind.as_deref() != Some(PARTITION) && it.unquoted().to_lowercase().contains(&search)
        });
        let mut result = json!({ "total": tables.len(), "tables": [] });
        let entry = |table: &Table, columns: Option<String>| {
            (
                "tables".to_owned(),
                object([
                    ("name", Some(table.listed.clone())),
                    ("kind", table.kind.clone()),
                    ("columns", columns),
                ]),
            )
        };
        if after.is_none() && tables.len() <= FEW_TABLES {
            let mut columns = HashMap::<(Option<String>, String), Vec<String>>::new();
            let found: Vec<(_, _, String)> =
                self.ask(visit, &self.column_names, &[("search", &search)]).await?;
            for (schema, table, column) in found {
                columns
                    .entry((schema, table))
                    .or_default()
                    .push(self.backend.dialect().spelled(&column));
            }
            let of = |it: &Table| {
                columns.get(&(it.schema.clone(), it.name.clone())).map(|it| it.join(", "))
            };
            let mut whole = result.clone();
            if fill(&mut whole, tables.iter().map(|it| entry(it, of(it))), visit.page)?
                == tables.len()
            {
                return Ok((whole, None));
            }
        }
        result["note"] = "Pass search or table to see columns.".into();
        let rest = &tables[tables.partition_point(|it| Some(&it.listed) <= after.as_ref())..];
        let count = fill(&mut result, rest.iter().map(|it| entry(it, None)), visit.page)?;
        Ok((result, (count < rest.len()).then(|| rest[count - 1].listed.clone())))
    }

    async fn describe(
        &self,
        visit: &mut Visit,
        table: &Table,
        after: Option<String>,
    ) -> Result<(Value, Option<String>), ToolError> {
        let which =
            [("schema", table.schema.as_deref().unwrap_or_default()), ("table", &*table.name)];
        let columns: Vec<[Option<String>; 5]> = self.ask(visit, &self.columns, &which).await?;
        let facts: Vec<(String, Option<String>)> = self.ask(visit, &self.facts, &which).await?;
        let column = |[name, type_name, not_null, default, comment]: [Option<String>; 5]| {
            let mut column = object([
                ("name", name),
                ("type", type_name),
                ("default", default),
                ("comment", comment),
            ]);
            column["nullable"] = not_null.is_none().into();
            ("columns".to_owned(), column)
        };
        let mut result =
            object([("name", Some(table.listed.clone())), ("kind", table.kind.clone())]);
        let mut entries = Vec::from_iter(columns.into_iter().map(column));
        for (part, line) in facts {
            match (&*part, line.filter(|it| !it.is_empty()).map(shortened)) {
                (_, None) => {}
                ("comment" | "definition" | "partitioned_by", Some(text)) => {
                    result[&part] = text.into()
                }
                (_, Some(line)) => entries.push((part, line.into())),
            }
        }
        let (start, all) =
            (after.and_then(|it| it.parse().ok()).unwrap_or(0).min(entries.len()), entries.len());
        let end = start + fill(&mut result, entries.into_iter().skip(start), visit.page)?;
        Ok((result, (end < all).then(|| end.to_string())))
    }
}

impl Table {
    fn unquoted(&self) -> String {
        self.schema
            .as_ref()
            .map_or_else(|| self.name.clone(), |schema| format!("{schema}.{}", self.name))
    }
}

/// The table with this listed name, or else the only one that the name could mean.
fn find<'a>(tables: &'a [Table], name: &str) -> Result<&'a Table, ToolError> {
    let bare = name.replace(['"', '`'], "");
    let readings: [&dyn Fn(&Table) -> bool; 3] = [
        &|it| it.listed == name,
        &|it| it.name == name || it.name == bare || it.unquoted() == bare,
        &|it| it.name.eq_ignore_ascii_case(&bare) || it.unquoted().eq_ignore_ascii_case(&bare),
    ];
    let names = |found: &[&Table]| Vec::from_iter(found.iter().map(|it| &*it.listed)).join(", ");
    let matching = |reading: &dyn Fn(&Table) -> bool| {
        Vec::from_iter(tables.iter().filter(|it| reading(it)).take(10))
    };
    for reading in readings {
        match &matching(reading)[..] {
            [] => {}
            [table] => return Ok(table),
            several => {
                return Err(ToolError::new(format!("That could be any of: {}.", names(several))));
            }
        }
    }
    let part = bare.rsplit('.').next().unwrap_or_default().to_lowercase();
    let advice = match &matching(&|it| it.name.to_lowercase().contains(&part))[..] {
        [] => "Leave table out to list them.".into(),
        similar => format!("Similar: {}.", names(similar)),
    };
    Err(ToolError::new(format!("There is no table {}. {advice}", excerpt(name))))
}

/// Adds as many entries as fit in a page, and at least one. Says how many that was.
fn fill(
    result: &mut Value,
    entries: impl Iterator<Item = Entry>,
    page: usize,
) -> Result<usize, ToolError> {
    let (mut cost, mut count) = (cursor::WRAPPING + cursor::cost(result)?, 0);
    for (part, entry) in entries {
        cost += cursor::cost(&entry)?;
        if cost > page && count > 0 {
            break;
        }
        match &mut result[part] {
            Value::Array(elements) => elements.push(entry),
            absent => *absent = json!([entry]),
        }
        count += 1;
    }
    Ok(count)
}

/// An object of the members that are there.
fn object<const N: usize>(members: [(&str, Option<String>); N]) -> Value {
    let present = |(name, text): (&str, Option<String>)| {
        Some((name.into(), shortened(text.filter(|it| !it.is_empty())?).into()))
    };
    Map::from_iter(members.into_iter().filter_map(present)).into()
}

fn shortened(mut text: String) -> String {
    if text.len() > LONGEST_TEXT {
        let end = text.floor_char_boundary(LONGEST_TEXT);
        text.replace_range(end.., &format!("… ({} more bytes)", text.len() - end));
    }
    text
}
