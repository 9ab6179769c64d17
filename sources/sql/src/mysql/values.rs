//! Between MySQL's values and JSON.

use mysql_async::Value;
use mysql_async::consts::{ColumnFlags, ColumnType};

use crate::cell;
use crate::param::Param;
use crate::rows::Column;

/// The character set of whatever is not text.
const BINARY: u16 = 63;

pub(super) fn bound(param: &Param) -> Value {
    match (param, param.as_double()) {
        (Param::Null, _) => Value::NULL,
        (Param::Bool(value), _) => Value::Int((*value).into()),
        (Param::Integer(number), _) => Value::Int(*number),
        (Param::Number(digits), _) if let Ok(number) = digits.parse() => Value::Int(number),
        (Param::Number(digits), _) if let Ok(number) = digits.parse() => Value::UInt(number),
        (_, Some(number)) if super::text::decimal_scale(param).is_none() => Value::Double(number),
        (Param::Bytes(bytes), _) => Value::Bytes(bytes.clone()),
        (other, _) => Value::Bytes(other.text().into_owned().into_bytes()),
    }
}

pub(super) fn type_name(column: &mysql_async::Column) -> &'static str {
    use ColumnType::*;
    let is_binary = column.character_set() == BINARY;
    match column.column_type() {
        _ if column.flags().contains(ColumnFlags::ENUM_FLAG) => "enum",
        _ if column.flags().contains(ColumnFlags::SET_FLAG) => "set",
        MYSQL_TYPE_TINY => "tinyint",
        MYSQL_TYPE_SHORT => "smallint",
        MYSQL_TYPE_INT24 => "mediumint",
        MYSQL_TYPE_LONG => "int",
        MYSQL_TYPE_LONGLONG => "bigint",
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => "decimal",
        MYSQL_TYPE_FLOAT => "float",
        MYSQL_TYPE_DOUBLE => "double",
        MYSQL_TYPE_BIT => "bit",
        MYSQL_TYPE_YEAR => "year",
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => "date",
        MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2 => "time",
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2 => "datetime",
        MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => "timestamp",
        MYSQL_TYPE_JSON => "json",
        MYSQL_TYPE_GEOMETRY => "geometry",
        MYSQL_TYPE_NULL => "",
        _ if is_binary => "binary",
        MYSQL_TYPE_STRING => "char",
        MYSQL_TYPE_VARCHAR | MYSQL_TYPE_VAR_STRING => "varchar",
        _ => "text",
    }
}

pub(super) fn column(column: &mysql_async::Column) -> Column {
    let type_name = type_name(column);
    Column {
        name: column.name_str().into_owned(),
        type_name: type_name.into(),
        is_binary: matches!(type_name, "binary" | "geometry"),
    }
}

pub(super) fn size(value: &Value) -> usize {
    if let Value::Bytes(bytes) = value { bytes.len() } else { 0 }
}

/// `kind` is the column's [`type_name`], which is not worth finding again for each value.
#[inline]
pub(super) fn write(out: &mut Vec<u8>, value: &Value, column: &mysql_async::Column, kind: &str) {
    // As many digits as the column has. An expression may not say, and then shows all or none.
    let fraction = |micros: u32| match usize::from(column.decimals()) {
        digits @ 1..=6 => format!(".{micros:06}")[..=digits].to_owned(),
        _ if micros == 0 => String::new(),
        _ => format!(".{micros:06}"),
    };
    match *value {
        Value::NULL => cell::null(out),
        Value::Int(number) => cell::integer(out, number),
        Value::UInt(number) => cell::integer(out, number),
        Value::Float(number) => cell::float(out, number),
        Value::Double(number) => cell::float(out, number),
        Value::Date(year, month, day, hour, minute, second, micros) => {
            let date = format!("{year:04}-{month:02}-{day:02}");
            // Statements run in UTC. The zero date is no instant.
            let zone = if kind == "timestamp" && year > 0 { "+00:00" } else { "" };
            match kind {
                "date" => cell::text(out, &date),
                _ => cell::text(
                    out,
                    &format!("{date}T{hour:02}:{minute:02}:{second:02}{}{zone}", fraction(micros)),
                ),
            }
        }
        Value::Time(is_negative, days, hours, minute, second, micros) => {
            let (sign, hours) =
                (if is_negative { "-" } else { "" }, u64::from(days) * 24 + u64::from(hours));
            cell::text(
                out,
                &format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros)),
            );
        }
        Value::Bytes(ref bytes) => match kind {
            "binary" | "geometry" => cell::binary(out, bytes),
            "bit" => {
                cell::integer(out, bit_digits(bytes, column).unwrap_or_else(|| stored_bits(bytes)))
            }
            "json" => cell::json(out, &cell::decoded(bytes)),
            _ => cell::text(out, &cell::decoded(bytes)),
        },
    }
}

fn stored_bits(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte))
}

/// A column's bits come as they are stored, and those of some expressions as decimal digits. MariaDB
/// says which with a flag. MySQL does not, so there digits are what could not have been stored.
fn bit_digits(bytes: &[u8], column: &mysql_async::Column) -> Option<u64> {
    let width = column.column_length();
    let could_be_stored = bytes.len() == width.div_ceil(8) as usize
        && stored_bits(bytes).checked_shr(width).unwrap_or(0) == 0;
    decimal(bytes).filter(|_| column.flags().contains(ColumnFlags::BINARY_FLAG) || !could_be_stored)
}

/// Whether MySQL could have meant this value of a `bit` column in either way.
pub(super) fn is_ambiguous(value: &Value, column: &mysql_async::Column) -> bool {
    matches!(value, Value::Bytes(bytes) if column.org_table_ref().is_empty() && decimal(bytes).is_some() && bit_digits(bytes, column).is_none())
}

fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok().filter(|_| digits[0].is_ascii_digit())
}
