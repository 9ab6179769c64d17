//! From the text of PostgreSQL's values to JSON.

use std::borrow::Cow;

use tokio_postgres::types::{Kind, Type};

use crate::cell;

/// For each type in `$1`: its name, what it comes down to through its domains and its array, and
/// what parts the elements of that array.
pub(super) const LOOKUP: &str = "
    WITH RECURSIVE chain(asked, base, depth, delimiter) AS (
        SELECT asked, asked, 0, '' FROM unnest($1::oid[]) asked
        UNION ALL
        SELECT asked, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, depth + 1,
            CASE typtype WHEN 'd' THEN delimiter ELSE typdelim::text END
        FROM chain JOIN pg_catalog.pg_type ON oid = base
        WHERE typtype = 'd' OR typoutput = 'pg_catalog.array_out'::regproc AND delimiter = ''
    )
    SELECT DISTINCT ON (asked) asked, pg_catalog.format_type(asked, NULL), base, delimiter
    FROM chain ORDER BY asked, depth DESC";

/// How a column's values are written.
#[derive(Clone)]
pub(super) struct Form {
    pub name: Cow<'static, str>,
    scalar: Scalar,
    /// Set for an array.
    delimiter: Option<char>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scalar {
    Bool,
    Integer,
    Float,
    Json,
    Binary,
    Timestamp,
    /// The database's own text, which is exact for every type.
    Text,
}

impl Form {
    pub fn built_in(oid: u32) -> Option<Self> {
        let own = Type::from_oid(oid)?;
        Some(match own.kind() {
            Kind::Array(element) if own.name().starts_with('_') => Self {
                name: format!("{}[]", element.name()).into(),
                scalar: Scalar::of(element),
                delimiter: Some(if *element == Type::BOX { ';' } else { ',' }),
            },
            _ => Self {
                name: own.name().to_owned().into(),
                scalar: Scalar::of(&own),
                delimiter: None,
            },
        })
    }

    /// From a row of [`LOOKUP`].
    pub fn found([oid, name, base, delimiter]: [String; 4]) -> Option<(u32, Self)> {
        let scalar = Type::from_oid(base.parse().ok()?).map_or(Scalar::Text, |it| Scalar::of(&it));
        Some((
            oid.parse().ok()?,
            Self { name: name.into(), scalar, delimiter: delimiter.chars().next() },
        ))
    }

    pub fn unknown() -> Self {
        Self { name: "".into(), scalar: Scalar::Text, delimiter: None }
    }

    pub fn is_binary(&self) -> bool {
        self.scalar == Scalar::Binary
    }

    pub fn write(&self, out: &mut Vec<u8>, value: Option<&[u8]>) {
        let Some(bytes) = value else { return cell::null(out) };
        let text = cell::decoded(bytes);
        match self.delimiter {
            None => self.scalar.write(out, &text),
            Some(delimiter) if text.starts_with('{') => self.write_array(out, &text, delimiter),
            // JSON has no place for bounds, as in `[0:1]={1,2}`.
            Some(_) => cell::text(out, &text),
        }
    }

    fn write_array(&self, out: &mut Vec<u8>, mut rest: &str, delimiter: char) {
        while let Some(first) = rest.chars().next() {
            let token;
            (token, rest) = rest.split_at(match first {
                '"' => cell::end_of_string(rest),
                _ if first == '{' || first == '}' || first == delimiter => first.len_utf8(),
                _ => rest.find([delimiter, '}']).unwrap_or(rest.len()),
            });
            match first {
                '{' => out.push(b'['),
                '}' => out.push(b']'),
                '"' => self.scalar.write(out, &unquoted(token)),
                _ if first == delimiter => out.push(b','),
                _ if token == "NULL" => cell::null(out),
                _ => self.scalar.write(out, token),
            }
        }
    }
}

fn unquoted(token: &str) -> String {
    let mut characters = token.strip_suffix('"').unwrap_or(token).chars().skip(1);
    std::iter::from_fn(|| {
        characters.next().and_then(|it| if it == '\\' { characters.next() } else { Some(it) })
    })
    .collect()
}

impl Scalar {
    fn of(own: &Type) -> Self {
        match *own {
            Type::BOOL => Self::Bool,
            Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => Self::Integer,
            Type::FLOAT4 | Type::FLOAT8 => Self::Float,
            Type::JSON | Type::JSONB => Self::Json,
            Type::BYTEA => Self::Binary,
            Type::TIMESTAMP | Type::TIMESTAMPTZ => Self::Timestamp,
            _ => Self::Text,
        }
    }

    fn write(self, out: &mut Vec<u8>, text: &str) {
        match self {
            Self::Bool => out.extend_from_slice(if text == "t" { b"true" } else { b"false" }),
            Self::Integer => cell::number(out, text),
            Self::Float if text.ends_with(|c: char| c.is_ascii_digit()) => {
                out.extend_from_slice(text.as_bytes())
            }
            Self::Json => cell::json(out, text),
            Self::Binary if let Some(bytes) = from_hex(text) => cell::binary(out, &bytes),
            // ISO 8601 has neither `infinity` nor `BC`.
            Self::Timestamp
                if let Some((date, time)) =
                    text.split_once(' ').filter(|_| !text.ends_with("BC")) =>
            {
                let lacks_minutes = matches!(time.as_bytes(), [.., b'+' | b'-', _, _]);
                cell::text(
                    out,
                    &[date, "T", time, if lacks_minutes { ":00" } else { "" }].concat(),
                );
            }
            _ => cell::text(out, text),
        }
    }
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digits = text.strip_prefix("\\x")?;
    (0..digits.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok())
        .collect()
}
