//! Telling a statement's code from its strings and comments, as each database does.
//!
//! Text that a database reads in more than one way, by its version or its settings, is refused.

use crate::dialect::Dialect;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Word,
    /// A name in quotes.
    Quoted,
    Literal,
    /// `:name`
    Named,
    /// `?` or `$1`
    Positional,
    Symbol,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it is this keyword or symbol.
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    /// The name that it stands for, if any.
    pub fn name(&self) -> Option<&str> {
        match self.kind {
            Kind::Word => Some(self.text),
            Kind::Quoted => self.text.get(1..self.text.len() - 1),
            _ => None,
        }
    }
}

/// The tokens of one statement, without its comments and any closing semicolons.
pub(crate) fn statement(dialect: Dialect, sql: &str) -> Result<Vec<Token<'_>>, String> {
    if sql.contains('\0') {
        return Err("the SQL holds a NUL character".into());
    }
    let mut lexer = Lexer { dialect, bytes: sql.as_bytes(), at: 0, brackets: 0, escapes: false };
    let mut tokens = Vec::with_capacity(32);
    while lexer.at < sql.len() {
        let start = lexer.at;
        let kind =
            lexer.next().map_err(|problem| format!("{problem}, {}", position(sql, start)))?;
        tokens.extend(kind.map(|kind| Token { kind, text: &sql[start..lexer.at], start }));
    }
    while tokens.pop_if(|it| it.is(";")).is_some() {}
    match tokens.iter().any(|it| it.is(";")) {
        true => Err("there must be only one statement".into()),
        false if tokens.is_empty() => Err("there is no statement".into()),
        false => Ok(tokens),
    }
}

/// Says where the byte at `offset` is, and what follows it.
pub(crate) fn position(sql: &str, offset: usize) -> String {
    let (before, after) = sql.split_at(sql.floor_char_boundary(offset));
    let near: String = after.chars().take_while(|c| *c != '\n').take(40).collect();
    let near = if near.is_empty() { near } else { format!(", near `{near}`") };
    format!("at position {}{near}", before.chars().count() + 1)
}

struct Lexer<'a> {
    dialect: Dialect,
    bytes: &'a [u8],
    at: usize,
    /// How many of PostgreSQL's `[` are open.
    brackets: usize,
    /// Whether the last token was PostgreSQL's `E'…'`, which a string on the next line continues.
    escapes: bool,
}

fn starts_word(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

fn is_in_name(byte: u8) -> bool {
    starts_word(byte) || byte.is_ascii_digit()
}

impl Lexer<'_> {
    fn peek(&self, ahead: usize) -> u8 {
        self.bytes.get(self.at + ahead).copied().unwrap_or(0)
    }

    fn skip(&mut self, count: usize, while_so: impl Fn(u8) -> bool) {
        self.at += count;
        while self.bytes.get(self.at).is_some_and(|byte| while_so(*byte)) {
            self.at += 1;
        }
    }

    /// Passes a token, or else a space or a comment.
    fn next(&mut self) -> Result<Option<Kind>, &'static str> {
        use Dialect::{Mysql, Postgres};
        let dialect = self.dialect;
        let in_line = |byte| byte != b'\n' && (byte != b'\r' || dialect != Postgres);
        match (self.peek(0), self.peek(1)) {
            (b' ' | b'\t'..=b'\r', _) => self.at += 1,
            (b'-', b'-') if dialect != Mysql || matches!(self.peek(2), 0..=b' ' | 0x7F) => {
                self.skip(2, in_line)
            }
            (b'#', _) if dialect == Mysql => self.skip(1, in_line),
            (b'/', b'*') => self.comment()?,
            _ => return self.token().map(Some),
        }
        Ok(None)
    }

    fn token(&mut self) -> Result<Kind, &'static str> {
        use Dialect::{Mysql, Postgres, Sqlite};
        let continues_escapes = std::mem::take(&mut self.escapes);
        match (self.dialect, self.peek(0), self.peek(1)) {
            (Postgres, b'e' | b'E', b'\'') => {
                (self.at, self.escapes) = (self.at + 1, true);
                self.quoted(b'\'', Kind::Literal)
            }
            (_, b'\'', _) => {
                self.escapes = continues_escapes;
                self.quoted(b'\'', Kind::Literal)
            }
            (Postgres, b'u' | b'U', b'&') if self.peek(2) == b'"' => {
                Err("write the name without Unicode escapes")
            }
            (_, b'"', _) => self.quoted(b'"', Kind::Quoted),
            (Sqlite | Mysql, b'`', _) => self.quoted(b'`', Kind::Quoted),
            (Sqlite, b'[', _) => self.quoted(b']', Kind::Quoted),
            (Mysql, b'\\', _) => Err("a backslash is outside any string"),
            (Postgres, b'$', b'0'..=b'9') | (Sqlite | Mysql, b'?', _) => {
                self.run(Kind::Positional, |it| it.is_ascii_digit())
            }
            (Sqlite, b'$' | b'@', _) => self.run(Kind::Positional, is_in_name),
            (Postgres, b'$', _) => self.dollar_quoted(),
            (_, b':', b':') => {
                self.at += 2;
                Ok(Kind::Symbol)
            }
            (_, b':', next) if starts_word(next) && !self.is_in_slice() => {
                self.run(Kind::Named, is_in_name)
            }
            (_, b'0'..=b'9', _) | (_, b'.', b'0'..=b'9') => Ok(self.number()),
            (_, first, _) if starts_word(first) => {
                self.run(Kind::Word, |it| is_in_name(it) || it == b'$')
            }
            (dialect, symbol, _) => {
                match symbol {
                    b'[' if dialect == Postgres => self.brackets += 1,
                    b']' => self.brackets = self.brackets.saturating_sub(1),
                    _ => {}
                }
                self.run(Kind::Symbol, |_| false)
            }
        }
    }

    fn run(&mut self, kind: Kind, goes_on: impl Fn(u8) -> bool) -> Result<Kind, &'static str> {
        self.skip(1, goes_on);
        Ok(kind)
    }

    /// Whether this colon is that of `array[low:high]`.
    fn is_in_slice(&self) -> bool {
        let before = self.bytes[..self.at].last();
        self.brackets > 0 && before.is_some_and(|it| is_in_name(*it) || b")]\"".contains(it))
    }

    /// A word may follow a number at once, as in `1.e1INTO`.
    fn number(&mut self) -> Kind {
        self.skip(1, |it| it.is_ascii_digit() || it == b'.');
        let sign = usize::from(matches!(self.peek(1), b'+' | b'-'));
        if matches!(self.peek(0), b'e' | b'E') && self.peek(1 + sign).is_ascii_digit() {
            self.skip(1 + sign, |it| it.is_ascii_digit());
        }
        Kind::Literal
    }

    fn quoted(&mut self, closing: u8, kind: Kind) -> Result<Kind, &'static str> {
        let may_escape = self.dialect == Dialect::Mysql && closing != b'`';
        self.at += 1;
        while self.at < self.bytes.len() {
            let (byte, next) = (self.peek(0), self.peek(1));
            self.at += 1;
            match byte {
                // `sql_mode` decides whether that ends the string.
                b'\\' if may_escape && next == closing => {
                    return Err("write a quote within quotes twice, and not after a backslash");
                }
                b'\\' if may_escape || self.escapes => self.at += 1,
                _ if byte != closing => {}
                _ if next == closing && closing != b']' => self.at += 1,
                _ => return Ok(kind),
            }
        }
        Err("a quote is not closed")
    }

    fn dollar_quoted(&mut self) -> Result<Kind, &'static str> {
        let rest = &self.bytes[self.at..];
        let tag = rest[1..].iter().take_while(|it| is_in_name(**it)).count();
        if self.peek(1 + tag) != b'$' {
            return self.run(Kind::Symbol, |_| false);
        }
        let (quote, rest) = rest.split_at(tag + 2);
        let mut dollars = (0..rest.len()).filter(|at| rest[*at] == b'$');
        let length = dollars
            .find(|at| rest[*at..].starts_with(quote))
            .ok_or("a dollar quote is not closed")?;
        self.at += length + 2 * quote.len();
        Ok(Kind::Literal)
    }

    fn comment(&mut self) -> Result<(), &'static str> {
        let inside = &self.bytes[self.at + 2..];
        if self.dialect == Dialect::Mysql && matches!(inside, [b'!', ..] | [b'M' | b'm', b'!', ..])
        {
            return Err("a comment that the server runs is not allowed");
        }
        let mut depth = 1;
        self.at += 2;
        while depth > 0 {
            let (change, width) = match (self.peek(0), self.peek(1)) {
                (0, _) => return Err("a comment is not closed"),
                (b'*', b'/') => (-1, 2),
                (b'/', b'*') if self.dialect == Dialect::Postgres => (1, 2),
                _ => (0, 1),
            };
            (depth, self.at) = (depth + change, self.at + width);
        }
        Ok(())
    }
}
