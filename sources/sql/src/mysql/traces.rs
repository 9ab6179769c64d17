//! Telling the reads that can leave nothing on a connection.
//!
//! The driver cannot send ahead, so resetting a connection and setting it up again takes three round
//! trips to a statement's one. Between two such reads, that is left out.

use std::collections::HashSet;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error};

use crate::dialect::Dialect;
use crate::lexer;

/// What has code behind its name. An account sees all such things that it may use.
const STORED: &str = "/*M! SET STATEMENT max_statement_time = 0.25 FOR */
    SELECT /*+ MAX_EXECUTION_TIME(250) */ table_name FROM information_schema.tables
    WHERE table_type IN ('VIEW', 'SEQUENCE') UNION SELECT routine_name FROM information_schema.routines";

/// What sets or shows something of the session's.
const STATEFUL: [&str; 11] = [
    "found_rows",
    "get_lock",
    "information_schema",
    "last_insert_id",
    "lastval",
    "nextval",
    "performance_schema",
    "procedure",
    "row_count",
    "setval",
    "into",
];

/// The names by which a statement can leave a trace or find one, in lower case. Absent if they are
/// not all known.
pub(super) struct Traces(Option<HashSet<String>>);

impl Traces {
    pub async fn load(connection: &mut Conn) -> Result<Self, Error> {
        let stored: Vec<String> = match connection.query(STORED).await {
            Ok(stored) if connection.get_warnings() == 0 => stored,
            Ok(_) | Err(Error::Server(_)) => return Ok(Self(None)),
            Err(error) => return Err(error),
        };
        let names = stored.iter().map(String::as_str).chain(STATEFUL);
        Ok(Self(names.map(|it| is_simple(it).then(|| it.to_ascii_lowercase())).collect()))
    }

    pub fn are_absent_from(&self, sql: &str) -> bool {
        // The source's own comments for the server hold only a collation.
        let sql = sql.replace(crate::statement::MYSQL_EXACT_TEXT, "?");
        let (Some(names), Ok(tokens)) = (&self.0, lexer::statement(Dialect::Mysql, &sql)) else {
            return false;
        };
        let is_inert = |name: &str| name.is_ascii() && !names.contains(&name.to_ascii_lowercase());
        tokens[0].is_any(&["SELECT", "WITH"])
            && tokens.iter().all(|it| !it.is("@") && it.name().is_none_or(is_inert))
    }
}

/// Whether a statement can spell a name only as the lexer reads it. The server takes `é` for `e`.
fn is_simple(name: &str) -> bool {
    !name.starts_with(|c: char| c.is_ascii_digit() || c == '$')
        && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_$".contains(&it))
}
