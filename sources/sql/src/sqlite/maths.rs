//! SQLite's mathematical functions, which its own client has and the embedded build lacks.

use rusqlite::Connection;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value, ValueRef};

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

/// These give an integer back as it is.
const ROUNDING: [(&str, Unary); 4] =
    [("ceil", f64::ceil), ("ceiling", f64::ceil), ("floor", f64::floor), ("trunc", f64::trunc)];

const UNARY: [(&str, Unary); 20] = [
    ("acos", f64::acos),
    ("acosh", f64::acosh),
    ("asin", f64::asin),
    ("asinh", f64::asinh),
    ("atan", f64::atan),
    ("atanh", f64::atanh),
    ("cos", f64::cos),
    ("cosh", f64::cosh),
    ("degrees", f64::to_degrees),
    ("exp", f64::exp),
    ("ln", |it| positive(it).ln()),
    ("log", |it| positive(it).log10()),
    ("log10", |it| positive(it).log10()),
    ("log2", |it| positive(it).log2()),
    ("radians", f64::to_radians),
    ("sin", f64::sin),
    ("sinh", f64::sinh),
    ("sqrt", f64::sqrt),
    ("tan", f64::tan),
    ("tanh", f64::tanh),
];

const BINARY: [(&str, Binary); 5] = [
    ("atan2", f64::atan2),
    ("log", |base, it| positive(it).ln() / positive(base.ln())),
    ("mod", |it, by| it % by),
    ("pow", f64::powf),
    ("power", f64::powf),
];

pub(super) fn register(database: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    database.create_scalar_function("pi", 0, flags, |_| Ok(std::f64::consts::PI))?;
    for (name, apply) in ROUNDING {
        database.create_scalar_function(name, 1, flags, move |call| match call.get_raw(0) {
            ValueRef::Integer(whole) => Ok(Value::Integer(whole)),
            _ => Ok(number(call, 0).map(apply).into()),
        })?;
    }
    for (name, apply) in UNARY {
        database
            .create_scalar_function(name, 1, flags, move |call| Ok(number(call, 0).map(apply)))?;
    }
    for (name, apply) in BINARY {
        let of_both = move |call: &Context<'_>| Some(apply(number(call, 0)?, number(call, 1)?));
        database.create_scalar_function(name, 2, flags, move |call| Ok(of_both(call)))?;
    }
    Ok(())
}

/// SQLite makes a null of a result that is not a number.
fn positive(number: f64) -> f64 {
    if number > 0.0 { number } else { f64::NAN }
}

fn number(call: &Context<'_>, at: usize) -> Option<f64> {
    match call.get_raw(at) {
        ValueRef::Integer(whole) => Some(whole as f64),
        ValueRef::Real(real) => Some(real),
        ValueRef::Text(text) => {
            str::from_utf8(text).ok()?.trim().parse().ok().filter(|it: &f64| it.is_finite())
        }
        _ => None,
    }
}
