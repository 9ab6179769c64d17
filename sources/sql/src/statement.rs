//! Statements, checked and ready to send.

use std::fmt::Write as _;

use toolweir::protocol::excerpt;

use crate::binding::{ISSUER, SUBJECT, TENANT};
use crate::dialect::Dialect;
use crate::lexer::{self, Kind, Token};

const CHANGING_VERBS: &[&str] = &["INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE"];

/// Bytes in a free-form statement.
const LONGEST: usize = 256 * 1024;

/// MySQL's usual collations take "Acme " for "acme". Each server reads one of these comments.
pub(crate) const MYSQL_EXACT_TEXT: &str =
    "(CONVERT(? USING utf8mb4) COLLATE /*M! utf8mb4_nopad_bin */ /*!80017 utf8mb4_0900_bin */)";

/// A statement that the server's owner wrote.
pub(crate) struct Statement {
    /// With the database's own placeholders.
    pub text: String,
    /// The name of each of them, in order.
    pub slots: Vec<String>,
    /// Whether the rows that the database says it affected are all that it changes itself.
    pub is_counted: bool,
    /// Whether it might end its own transaction.
    pub may_commit: bool,
}

impl Statement {
    pub fn new(dialect: Dialect, sql: &str, write: bool) -> Result<Self, String> {
        let tokens = lexer::statement(dialect, sql)?;
        let verb = verb(&tokens);
        let changes = verb.is_any(CHANGING_VERBS);
        if write && !changes && !verb.is_any(&["WITH", "SELECT", "CALL"]) {
            return Err(format!(
                "a write must start with {}, WITH, SELECT or CALL",
                CHANGING_VERBS.join(", ")
            ));
        }
        if !write && !verb.is_any(dialect.reading_verbs()) {
            let verbs = dialect.reading_verbs().join(", ");
            return Err(format!(
                "a read must start with one of {verbs}; only a tool with `write = true` changes data"
            ));
        }
        let (text, slots) = with_placeholders(dialect, sql, &tokens)?;
        let may_commit = dialect == Dialect::Mysql && verb.is("CALL");
        Ok(Self { text, slots, is_counted: is_counted(&tokens), may_commit })
    }

    pub fn uses(&self, name: &str) -> bool {
        self.slots.iter().any(|it| it == name)
    }
}

/// A statement without what follows its last token, so that more can be written after it.
pub(crate) fn trimmed(dialect: Dialect, sql: &str) -> Result<&str, String> {
    Ok(up_to_end(sql, &lexer::statement(dialect, sql)?))
}

fn up_to_end<'a>(sql: &'a str, tokens: &[Token<'_>]) -> &'a str {
    &sql[..tokens.last().map_or(0, Token::end)]
}

/// `tokens` is not empty.
fn verb<'a>(tokens: &[Token<'a>]) -> Token<'a> {
    *tokens.iter().find(|it| !it.is("(")).unwrap_or(&tokens[0])
}

/// Whether the statement is one change, and holds no other in a `WITH`.
fn is_counted(tokens: &[Token<'_>]) -> bool {
    let (mut depth, mut changes) = (0, false);
    for (at, token) in tokens.iter().enumerate() {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        let is_function = tokens.get(at + 1).is_some_and(|it| it.is("("));
        let is_lock = tokens[..at].last().is_some_and(|it| it.is_any(&["FOR", "KEY"]));
        if token.is_any(CHANGING_VERBS) && !is_function && !is_lock {
            if depth > 0 {
                return false;
            }
            changes = true;
        }
    }
    changes
}

fn with_placeholders(
    dialect: Dialect,
    sql: &str,
    tokens: &[Token<'_>],
) -> Result<(String, Vec<String>), String> {
    if let Some(token) = tokens.iter().find(|it| it.kind == Kind::Positional) {
        return Err(format!("write a parameter as `:name`, {}", lexer::position(sql, token.start)));
    }
    let (mut text, mut copied) = (String::new(), 0);
    let mut slots = Vec::new();
    for (at, token) in tokens.iter().enumerate().filter(|(_, it)| it.kind == Kind::Named) {
        text += &sql[copied..token.start];
        copied = token.end();
        // The placeholder must not run into a word.
        text.extend(text.ends_with(|c: char| c.is_alphanumeric() || c == '_').then_some(' '));
        // PostgreSQL gives a slot one type, so each use has its own, unless it is in the same words:
        // `GROUP BY` must repeat an expression exactly.
        let before = Vec::from_iter(
            tokens[at.saturating_sub(2)..at].iter().map(|it| it.text.to_lowercase()),
        );
        let (name, is_tested) = (&token.text[1..], is_null_test(tokens, at));
        let slot = (name, is_tested, before);
        let known =
            slots.iter().position(|it| *it == slot).filter(|_| dialect == Dialect::Postgres);
        let number = 1 + known.unwrap_or(slots.len());
        slots.extend(known.is_none().then_some(slot));
        let _ = match (dialect, (name, is_tested)) {
            // PostgreSQL finds no type for `$1 IS NULL`, so that gets a slot and a type of its own.
            (Dialect::Postgres, (_, true)) => write!(text, "${number}::text"),
            (Dialect::Postgres, _) => write!(text, "${number}"),
            (Dialect::Mysql, (TENANT | SUBJECT | ISSUER, _)) => text.write_str(MYSQL_EXACT_TEXT),
            _ => text.write_char('?'),
        };
    }
    text += &up_to_end(sql, tokens)[copied..];
    Ok((text, slots.into_iter().map(|(name, ..)| name.into()).collect()))
}

/// Whether the token `at` is all that an `IS NULL` or an `IS NOT NULL` tests.
fn is_null_test(tokens: &[Token<'_>], at: usize) -> bool {
    let starts = ["(", "WHERE", "AND", "OR", "NOT", "WHEN", "ON", "HAVING"];
    let mut after = tokens[at + 1..].iter().take(3).filter(|it| !it.is("NOT"));
    tokens[..at].last().is_some_and(|it| it.is_any(&starts))
        && ["IS", "NULL"].into_iter().all(|word| after.next().is_some_and(|it| it.is(word)))
}

/// A statement that a caller wrote.
pub(crate) enum FreeForm<'a> {
    /// It may be run, in a read-only transaction.
    Read(&'a str),
    /// It must not be, for this reason. It may only be misspelled.
    Other(&'a str, String),
}

impl<'a> FreeForm<'a> {
    /// `has_neighbours` says that other tenants have databases on the same server.
    pub fn new(dialect: Dialect, sql: &'a str, has_neighbours: bool) -> Result<Self, String> {
        if sql.len() > LONGEST {
            return Err(format!(
                "the SQL is over the limit of {LONGEST} bytes; pass long values in `params`"
            ));
        }
        let tokens = lexer::statement(dialect, sql)?;
        let (verb, text) = (verb(&tokens), up_to_end(sql, &tokens));
        if !verb.is_any(dialect.reading_verbs()) {
            let (verbs, verb) = (dialect.reading_verbs().join(", "), excerpt(verb.text));
            return Ok(Self::Other(
                text,
                format!("this tool is read-only, and runs {verbs}, but not `{verb}`"),
            ));
        }
        let refused = tokens.iter().enumerate().find(|(at, token)| {
            is_unsafe_clause(dialect, &tokens, *at)
                || token.name().is_some_and(|name| {
                    dialect.forbids(name, may_be_call(&tokens, *at), has_neighbours)
                })
        });
        match refused {
            Some((_, token)) => {
                Err(format!("this tool is read-only, and does not allow `{}`", excerpt(token.text)))
            }
            None => Ok(Self::Read(text)),
        }
    }
}

/// PostgreSQL also calls a function as `argument.name`.
fn may_be_call(tokens: &[Token<'_>], at: usize) -> bool {
    tokens.get(at + 1).is_some_and(|it| it.is("("))
        || tokens[..at].last().is_some_and(|it| it.text.ends_with('.'))
}

/// Whether the token `at` starts what a read-only transaction does not stop.
fn is_unsafe_clause(dialect: Dialect, tokens: &[Token<'_>], at: usize) -> bool {
    let (token, follows) =
        (tokens[at], |words| tokens[..at].last().is_some_and(|it| it.is_any(words)));
    let selects_into = token.is("INTO") && !follows(CHANGING_VERBS);
    match dialect {
        Dialect::Sqlite => false,
        // `EXPLAIN ANALYZE` fills a new table or a view all the same.
        Dialect::Postgres => {
            selects_into || token.is("CREATE") || token.is("MATERIALIZED") && follows(&["REFRESH"])
        }
        // These show the hash of the account's password.
        Dialect::Mysql => {
            selects_into
                || token.is("GRANTS") && follows(&["SHOW"])
                || token.is("USER") && follows(&["CREATE"])
        }
    }
}
