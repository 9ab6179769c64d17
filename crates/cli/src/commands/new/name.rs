//! The names that suit a package, a program, a folder and a scope at once.

const LONGEST: usize = 64;

/// The folders beside a program in `target/debug`.
const CARGO_FOLDERS: [&str; 4] = ["build", "deps", "examples", "incremental"];

/// What follows `toolweir` in the names of the library's packages. A lock file cannot hold two
/// local packages of one name and version.
const LIBRARY_PARTS: [&str; 8] =
    ["", "-connect", "-core", "-legacy", "-protocol", "-store", "-telemetry", "-transport"];

pub fn parse(name: &str) -> Result<String, String> {
    let is_allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_');
    let fault = if name.contains(['/', '\\']) {
        "give a name and not a path: the project is made in the working folder"
    } else if !name.starts_with(|c: char| c.is_ascii_lowercase()) || !name.chars().all(is_allowed) {
        "a name starts with a letter, and has only a-z, 0-9, - and _, such as my-server"
    } else if name.len() > LONGEST {
        return Err(format!("a name has at most {LONGEST} characters"));
    } else if CARGO_FOLDERS.contains(&name) {
        "cargo keeps that name for a folder of its own"
    } else if name.strip_prefix("toolweir").is_some_and(|part| LIBRARY_PARTS.contains(&part)) {
        "one of the library's packages has that name"
    } else if is_windows_device(name) {
        "no folder can have that name on Windows"
    } else {
        return Ok(name.to_owned());
    };
    Err(fault.to_owned())
}

fn is_windows_device(name: &str) -> bool {
    matches!(name, "aux" | "con" | "nul" | "prn")
        || matches!(
            name.as_bytes(),
            [b'c', b'o', b'm', b'1'..=b'9'] | [b'l', b'p', b't', b'1'..=b'9']
        )
}
