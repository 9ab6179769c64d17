//! A statement as the driver has to be given it.

use std::borrow::Cow;
use std::fmt::Write;

use crate::dialect::Dialect;
use crate::lexer::{self, Kind};
use crate::param::Param;
use crate::statement::MYSQL_EXACT_TEXT;

/// The digits of a `DECIMAL`, and those of them that can follow its point.
const PRECISION: usize = 65;
const SCALE: usize = 30;

/// The scale of a number that the server would read as a `DECIMAL` if it stood in the statement.
pub(super) fn decimal_scale(param: &Param) -> Option<usize> {
    let Param::Number(digits) = param else { return None };
    let (whole, fraction) = digits.trim_start_matches('-').split_once('.').unwrap_or((digits, ""));
    let is_integer = digits.parse::<i64>().is_ok() || digits.parse::<u64>().is_ok();
    let fits = fraction.len() <= SCALE && whole.len() + fraction.len() <= PRECISION;
    (fits && !is_integer && !digits.contains(['e', 'E'])).then_some(fraction.len())
}

/// The driver cannot bind a decimal, so its digits are cast. It also looks for `:name` in the text,
/// and there overlooks a quote that directly follows `-` or `/`.
pub(super) fn for_driver<'s>(sql: &'s str, values: &[Param]) -> Cow<'s, str> {
    if !sql.contains(':') && values.iter().all(|it| decimal_scale(it).is_none()) {
        return sql.into();
    }
    // The lexer refuses comments that the server runs, such as the source's own.
    let masked = sql.replace(MYSQL_EXACT_TEXT, &format!("{:1$}", "?", MYSQL_EXACT_TEXT.len()));
    let (mut text, mut copied, mut values) = (String::new(), 0, values.iter());
    for token in lexer::statement(Dialect::Mysql, &masked).unwrap_or_default() {
        if token.kind == Kind::Positional
            && let Some(scale) = values.next().and_then(decimal_scale)
        {
            let _ = write!(
                text,
                "{} CAST(? AS DECIMAL({PRECISION}, {scale}))",
                &sql[copied..token.start]
            );
            copied = token.end();
        } else if token.text.starts_with(['\'', '"', '`'])
            && sql[..token.start].ends_with(['-', '/'])
        {
            // A bare space would make a comment of `--`.
            let _ = write!(text, "{}/**/ ", &sql[copied..token.start]);
            copied = token.start;
        }
    }
    (text + &sql[copied..]).into()
}

/// Whether this is an instant with an offset from UTC, which MariaDB drops with only a warning.
pub(super) fn has_offset(param: &Param) -> bool {
    let Param::Text(text) = param else { return false };
    let is_instant = matches!(
        text.as_bytes(),
        [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', .., b'+' | b'-', _, _, b':', _, _]
    );
    is_instant && !text.ends_with("00:00")
}
