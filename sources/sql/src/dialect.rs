//! How the databases differ in their SQL.

use std::collections::HashSet;
use std::sync::LazyLock;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
    Mysql,
}

/// Functions whose effect outlasts a rollback or reaches other sessions, and those that run SQL
/// from a string, where it could not be seen. A `*` stands for any ending.
const POSTGRES_UNSAFE: &[&str] = &[
    "connectby",
    "crosstab*",
    "dblink*",
    "http_delete",
    "http_get",
    "http_head",
    "http_patch",
    "http_post",
    "http_put",
    "lo_export",
    "lo_import",
    "pg_advisory_lock*",
    "pg_advisory_xact_lock*",
    "pg_background_launch*",
    "pg_cancel_backend",
    "pg_logical_emit_message",
    "pg_terminate_backend",
    "pg_try_advisory_*",
    "query_to_xml*",
    "set_config",
    "setseed",
    "ts_rewrite",
    "ts_stat",
    "xpath_table",
];

/// These show what the role runs in other databases, directly or by a table's name in a string.
const POSTGRES_ACTIVITY: &[&str] = &[
    "database_to_xml*",
    "pg_stat_activity",
    "pg_stat_get_activity",
    "pg_stat_get_backend_activity",
    "pg_stat_statements*",
    "schema_to_xml*",
    "table_to_xml*",
];

const MYSQL_UNSAFE: &[&str] = &["get_lock", "load_file", "sys_eval", "sys_exec"];

/// The words that some database reserves, and that a table or a column could well be named.
const RESERVED: &str = "add all alter analyze and any array as asc authorization before between binary both by call \
    cascade case cast change char character check collate column commit condition constraint continue convert \
    create cross cube current_date current_time current_timestamp current_user cursor database databases dec decimal \
    default delete desc describe distinct div do double drop each else empty end escape except exists exit explain \
    false fetch float for force foreign freeze from full function generated get grant group groups having if ignore \
    in index inner insert int integer intersect interval into is join key keys kill lag lateral lead leading leave \
    left like limit lines load localtime lock long loop match mod natural not nothing null numeric of offset on only \
    option or order out outer over partition precision primary procedure purge range rank read reads real recursive \
    references release rename repeat replace require restrict return returning revoke right row rows schema \
    schemas select separator session_user set show signal similar some spatial specific sql ssl stored system table \
    then to trailing transaction trigger true undo union unique unlock unsigned update usage use user using values \
    verbose virtual when where while window with write";

static RESERVED_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| RESERVED.split(' ').collect());

impl Dialect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
            Self::Mysql => "MySQL",
        }
    }

    /// The words that a read starts with. Any other statement could leave its transaction.
    pub fn reading_verbs(self) -> &'static [&'static str] {
        match self {
            Self::Sqlite => &["SELECT", "WITH", "VALUES", "EXPLAIN", "PRAGMA"],
            Self::Postgres => &["SELECT", "WITH", "VALUES", "TABLE", "EXPLAIN", "SHOW"],
            Self::Mysql => {
                &["SELECT", "WITH", "VALUES", "TABLE", "EXPLAIN", "SHOW", "DESCRIBE", "DESC"]
            }
        }
    }

    /// Whether free-form SQL must not name this. The database's own checks come first: this only
    /// closes what they leave open to every role.
    pub fn forbids(self, name: &str, may_be_call: bool, has_neighbours: bool) -> bool {
        let fits = |pattern: &&str| match pattern.strip_suffix('*') {
            Some(start) => name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start)),
            None => name.eq_ignore_ascii_case(pattern),
        };
        match self {
            Self::Sqlite => false,
            Self::Postgres => {
                may_be_call && POSTGRES_UNSAFE.iter().any(fits)
                    || has_neighbours && POSTGRES_ACTIVITY.iter().any(fits)
            }
            Self::Mysql => may_be_call && MYSQL_UNSAFE.iter().any(fits),
        }
    }

    pub fn quoted(self, name: &str) -> String {
        match self {
            Self::Mysql => format!("`{}`", name.replace('`', "``")),
            Self::Sqlite | Self::Postgres => format!("\"{}\"", name.replace('"', "\"\"")),
        }
    }

    /// A name as a statement must spell it.
    pub fn spelled(self, name: &str) -> String {
        let keeps_case = self != Self::Postgres;
        let is_letter =
            |c: char| c == '_' || c.is_ascii_lowercase() || keeps_case && c.is_ascii_uppercase();
        match name.starts_with(is_letter)
            && name.chars().all(|c| is_letter(c) || c.is_ascii_digit())
            && !RESERVED_WORDS.contains(&*name.to_ascii_lowercase())
        {
            true => name.into(),
            false => self.quoted(name),
        }
    }

    pub fn as_text(self, expression: &str) -> String {
        format!("CAST({expression} AS {})", if self == Self::Mysql { "CHAR" } else { "TEXT" })
    }
}
