//! What `${NAME}` reads: the environment, and then the file that `server.env_file` names.

use std::cell::RefCell;
use std::collections::BTreeMap;

pub type Variables = BTreeMap<String, String>;

const UNSET: (&str, &str) = ("the environment variable ", " is not set");

thread_local! {
    /// serde passes no context to a value. The process's own environment is left alone, so that no
    /// child inherits these secrets.
    static FROM_FILE: RefCell<Variables> = const { RefCell::new(Variables::new()) };
}

/// Runs `read` with these variables behind the environment's.
pub fn with<T>(variables: Variables, read: impl FnOnce() -> T) -> T {
    FROM_FILE.set(variables);
    let result = read();
    FROM_FILE.take();
    result
}

pub fn get(name: &str) -> Option<String> {
    std::env::var(name).ok().or_else(|| FROM_FILE.with_borrow(|all| all.get(name).cloned()))
}

/// Replaces each `${NAME}` with what `get` gives, and leaves `$${` as `${`.
pub fn expand(
    written: &str,
    mut get: impl FnMut(&str) -> Option<String>,
) -> Result<String, String> {
    let (mut text, mut rest) = (String::new(), written);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            text += &format!("{before}${{");
            rest = after;
            continue;
        }
        let (name, after) = (after.split_once('}').filter(|(name, _)| is_name(name.trim())))
                .ok_or("`${` must be followed by a variable's name and `}`; write `$${` for the text itself")?;
        let name = name.trim();
        let value = get(name).ok_or_else(|| unset(name))?;
        text += &format!("{before}{value}");
        rest = after;
    }
    Ok(text + rest)
}

pub fn unset(name: &str) -> String {
    [UNSET.0, name, UNSET.1].concat()
}

/// The variable that an error of [`expand`] misses, if that is what it says.
pub fn unset_variable(error: &str) -> Option<&str> {
    error.strip_prefix(UNSET.0)?.strip_suffix(UNSET.1)
}

pub fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
}

/// Reads lines of `NAME=value`. Nothing in a value is expanded, as secrets hold `$` and `\`.
pub fn parse(text: &str) -> Result<Variables, String> {
    let lines = text.split(['\n', '\r']).map(str::trim).zip(1..);
    let variable =
        |(line, number)| assignment(line).ok_or_else(|| format!("line {number} is not NAME=value"));
    lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(variable).collect()
}

/// The text that [`parse`] reads as these variables.
pub fn write(variables: &Variables) -> Result<String, String> {
    let line = |(name, value): (&String, &String)| {
        let quote = ['\'', '"'].into_iter().find(|it| !value.contains([*it, '\n', '\r']));
        let line = quote.map_or(format!("{name}={value}"), |it| format!("{name}={it}{value}{it}"));
        match parse(&line).is_ok_and(|it| it.get(name) == Some(value)) {
            true => Ok(line + "\n"),
            false => Err(format!(
                "{name} cannot be kept in a file of variables, for its line breaks or quotes"
            )),
        }
    };
    variables.iter().map(line).collect()
}

fn assignment(line: &str) -> Option<(String, String)> {
    let (name, written) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let value = match written.trim_start().split_at_checked(1) {
        Some((quote @ ("\"" | "'"), rest)) => {
            let (value, after) = rest.split_once(quote)?;
            (after.is_empty() || after.trim_start().starts_with('#')).then_some(value)?
        }
        _ => written.split(" #").next()?.trim(),
    };
    is_name(name.trim()).then(|| (name.trim().into(), value.into()))
}
