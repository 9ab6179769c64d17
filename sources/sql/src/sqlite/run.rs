//! Running one statement, and writing its values.

use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, Null, ValueRef};
use rusqlite::{CachedStatement, ErrorCode, ToSql};

use super::file::CONFINED;
use super::file::Handle;
use crate::dialect::Dialect;
use crate::driver::Fault;
use crate::param::Param;
use crate::rows::{Column, Room, Rows};
use crate::{cell, lexer};

pub(super) enum Failure {
    Sqlite(rusqlite::Error),
    Own(Fault),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

pub(super) fn fault(failure: Failure, can_write: bool) -> Fault {
    match failure {
        Failure::Own(fault) => fault,
        Failure::Sqlite(rusqlite::Error::SqlInputError { msg, offset, .. }) => {
            Fault::Sql(msg, offset.try_into().ok())
        }
        Failure::Sqlite(error) => match error.sqlite_error_code() {
            // No column is withheld, but the authorizer cannot be asked about such a name.
            _ if error.to_string().ends_with("is prohibited") => {
                Fault::Refused("That reads a column whose name is not valid UTF-8.".into())
            }
            Some(ErrorCode::AuthorizationForStatementDenied) if !can_write => read_only(),
            Some(ErrorCode::ReadOnly) if !can_write => Fault::Sql(
                format!(
                    "{error}; reading a file in WAL mode, or after a crash, needs a folder that can be written; {CONFINED}"
                ),
                None,
            ),
            _ => Fault::Sql(error.to_string(), None),
        },
    }
}

fn read_only() -> Fault {
    Fault::Refused("This is read-only, and does not allow that statement.".into())
}

pub(super) fn prepare<'a>(handle: &'a Handle, sql: &str) -> Result<CachedStatement<'a>, Failure> {
    let statement = handle.database.prepare_cached(sql)?;
    if handle.can_write || statement.readonly() {
        Ok(statement)
    } else {
        Err(Failure::Own(read_only()))
    }
}

pub(super) fn read(
    handle: &Handle,
    sql: &str,
    values: &[Param],
    room: Room,
) -> Result<Rows, Fault> {
    handle.patiently(|| {
        let mut rows = Rows::new(room);
        statement(handle, sql, values, &mut rows).map(|()| rows)
    })
}

/// Leaves the transaction open, unless the statement fails.
pub(super) fn write(
    handle: &Handle,
    sql: &str,
    values: &[Param],
    room: Room,
) -> Result<Rows, Fault> {
    handle.patiently(|| Ok(handle.database.execute_batch("BEGIN IMMEDIATE")?))?;
    let mut rows = Rows::new(room);
    match statement(handle, sql, values, &mut rows) {
        Ok(()) => Ok(rows),
        Err(failure) => end(handle, false).and(Err(fault(failure, true))),
    }
}

pub(super) fn end(handle: &Handle, commit: bool) -> Result<(), Fault> {
    let database = &handle.database;
    let ended =
        if commit { handle.patiently(|| Ok(database.execute_batch("COMMIT")?)) } else { Ok(()) };
    if !database.is_autocommit() {
        // If this fails, the handle is not clean, and closing it does the same.
        let _ = database.execute_batch("ROLLBACK");
        return ended;
    }
    // A commit that a lock or a constraint refuses leaves its transaction open.
    ended.map_err(|fault| match fault {
        Fault::Sql(cause, _) => Fault::Uncertain(format!("The commit failed: {cause}.")),
        other => other,
    })
}

pub(super) fn statement(
    handle: &Handle,
    sql: &str,
    values: &[Param],
    rows: &mut Rows,
) -> Result<(), Failure> {
    let result = run(handle, sql, values, rows);
    let is_in_schema = |error: &rusqlite::Error| {
        let message = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
            other => other.to_string(),
        };
        let name =
            message.split_once("no such column: \"").and_then(|(_, it)| it.split('"').next());
        name.is_some_and(|it| !sql.contains(&format!("\"{it}\"")))
    };
    if !matches!(&result, Err(Failure::Sqlite(error)) if is_in_schema(error)) {
        return result;
    }
    // A view or a trigger has a string in double quotes. The statement's own names must stay names.
    *rows = Rows::new(rows.room);
    handle.database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, true)?;
    let result = run(handle, &in_backticks(sql), values, rows);
    handle.database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    result
}

fn in_backticks(sql: &str) -> String {
    let (mut text, tokens) =
        (sql.to_owned(), lexer::statement(Dialect::Sqlite, sql).unwrap_or_default());
    for token in tokens.iter().rev().filter(|it| it.text.starts_with('"')) {
        let name = token.name().unwrap_or_default().replace("\"\"", "\"");
        text.replace_range(token.start..token.end(), &Dialect::Mysql.quoted(&name));
    }
    text
}

fn run(handle: &Handle, sql: &str, values: &[Param], rows: &mut Rows) -> Result<(), Failure> {
    let mut statement = prepare(handle, sql)?;
    // A plan reads nothing, so it would not notice that the schema has changed.
    if statement.is_explain() != 0 {
        statement.discard();
        handle.database.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
        statement = prepare(handle, sql)?;
    }
    if statement.parameter_count() != values.len() {
        return Err(Failure::Own(Fault::of_params(statement.parameter_count(), values.len())));
    }
    let changes = !statement.readonly();
    let mut found = statement.query(rusqlite::params_from_iter(values))?;
    let mut kinds = Vec::new();
    while let Some(row) = found.next()? {
        // Only now, since the first step prepares it again if the schema has changed.
        if rows.columns.is_empty() {
            rows.set_columns(columns(row.as_ref()));
            kinds = vec![None; rows.columns.len()];
        }
        let values = (0..kinds.len()).map(|at| row.get_ref(at).unwrap_or(ValueRef::Null));
        let size = |(value, _): &(ValueRef<'_>, _)| match value {
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes.len(),
            _ => 0,
        };
        rows.push(values.zip(&mut kinds), size, |out, (value, kind)| write_value(out, value, kind))
            .map_err(Failure::Own)?;
        if rows.truncated && !changes {
            break;
        }
    }
    drop(found);
    if rows.columns.is_empty() {
        rows.set_columns(columns(&statement));
    }
    for (column, kind) in rows.columns.iter_mut().zip(kinds) {
        column.is_binary = kind == Some(BLOB);
        if column.type_name.is_empty() {
            column.type_name = kind.unwrap_or_default().into();
        }
    }
    rows.affected = handle.can_write.then(|| if changes { handle.database.changes() } else { 0 });
    Ok(())
}

fn columns(statement: &rusqlite::Statement<'_>) -> Vec<Column> {
    let column = |it: rusqlite::Column<'_>| Column {
        name: it.name().into(),
        type_name: it.decl_type().unwrap_or_default().to_ascii_lowercase().into(),
        is_binary: false,
    };
    statement.columns().map(column).collect()
}

const BLOB: &str = "blob";

/// Any column can hold any type. Its first value sets its `kind`, and a string that would then be
/// misread is put in an object that says what it is.
fn write_value(out: &mut Vec<u8>, value: ValueRef<'_>, kind: &mut Option<&'static str>) {
    let text = if let ValueRef::Text(bytes) = value { str::from_utf8(bytes).ok() } else { None };
    let own = match value {
        ValueRef::Null => return cell::null(out),
        ValueRef::Integer(_) => "integer",
        ValueRef::Real(_) => "real",
        _ if text.is_some() => "text",
        _ => BLOB,
    };
    let is_misread = (*kind.get_or_insert(own) == BLOB) != (own == BLOB);
    match value {
        ValueRef::Null => {}
        ValueRef::Integer(number) => cell::integer(out, number),
        ValueRef::Real(number) => cell::float(out, number),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            if is_misread {
                out.extend_from_slice(if text.is_some() { b"{\"text\":" } else { b"{\"base64\":" });
            }
            match text {
                Some(text) => cell::text(out, text),
                None => cell::binary(out, bytes),
            }
            out.extend(is_misread.then_some(b'}'));
        }
    }
}

impl ToSql for Param {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match (self, self.as_double()) {
            (_, Some(number)) => number.to_sql(slot),
            (Self::Null, _) => Null.to_sql(slot),
            (Self::Bool(value), _) => value.to_sql(slot),
            (Self::Integer(number), _) => number.to_sql(slot),
            (Self::Bytes(bytes), _) => bytes.to_sql(slot),
            (other, _) => other.text().to_sql(slot),
        }
    }
}
