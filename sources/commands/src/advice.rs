//! Which setting a command that failed may have run into.
//!
//! The sandbox sees refused sockets itself. Landlock reports nothing, so refused files are found in
//! what the command printed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toolweir_sandbox::{Denial, Grant, Rights, SYSTEM_FOLDERS, real_path};

use crate::recipe::Recipe;

const SIGNS: [&str; 8] = [
    "permission denied",
    "operation not permitted",
    "permissionerror",
    "eacces",
    "eperm",
    // Programs that put a refusal in words of their own.
    "not a git repository",
    "readonly database",
    "unable to open database",
];

/// Failures whose messages name no path, and what each needs.
const KNOWN: [(&str, &str); 2] = [
    ("semlock", "Python's multiprocessing needs /dev/shm in `write_paths`."),
    ("uv_resident_set_memory", "Node.js needs /proc in `read_paths` to see its own memory."),
];

/// A program that looked for its settings in the empty home folder.
const HOME_SIGNS: [&str; 2] = ["rustup could not choose", "please tell me who you are"];

const SOCKET_SIGNS: [&str; 4] = ["sock", "connect", "listen", "bind"];

/// How many refused paths are named.
const MOST_PATHS: usize = 3;

/// Sentences on the settings of `table`, if the sandbox seems to be why its command failed.
pub(crate) fn advice(
    table: &str,
    recipe: &Recipe,
    denials: &BTreeSet<Denial>,
    output: &[&str],
) -> Vec<String> {
    let Some(rights) = &recipe.rights else { return Vec::new() };
    let is_sign = |line: &&str| has_any(line, &SIGNS);
    // Rust's programs put the cause below the path.
    let output = Vec::from_iter(output.iter().map(|it| it.replace("\n\nCaused by:\n", " ")));
    let lines = Vec::from_iter(output.iter().flat_map(|it| it.lines()).filter(is_sign));
    let changed = denials.iter().filter_map(|denial| match denial {
        Denial::Change(path) => Some(PathBuf::from(path)),
        Denial::Ip | Denial::UnixSocket => None,
    });
    let named =
        lines.iter().take(100).flat_map(|line| paths_in(line, &recipe.cwd, rights)).take(100);
    let program = recipe.program().map(|it| real_path(&it)).unwrap_or_default();
    let is_refused = |path: &PathBuf| *path != program && !is_writable(path, rights);
    let paths = BTreeSet::from_iter(named.chain(changed).filter(is_refused));
    let mut advice = Vec::from_iter(paths.iter().take(MOST_PATHS).map(|it| about(it, rights)));

    if denials.contains(&Denial::Ip) {
        advice.push("It may not use the network; `network = \"ip\"` allows that.".into());
    } else if !lines.is_empty() {
        if advice.is_empty() {
            advice.push(
                "It may read only its folder, the system's and `read_paths`, and write only \
                 $TMPDIR and `write_paths`."
                    .into(),
            );
            advice.extend(rights.write.iter().find_map(|it| crowded(it, rights)));
        }
        // The C library tries one whenever it looks up a user, and does without.
        if denials.contains(&Denial::UnixSocket)
            && output.iter().any(|it| has_any(it, &SOCKET_SIGNS))
        {
            advice.push("It may not use Unix sockets; `network = true` allows that.".into());
        }
    }
    let says = |signs: &[&str]| output.iter().any(|it| has_any(it, signs));
    let known = KNOWN.iter().filter(|(sign, _)| !lines.is_empty() && says(&[sign]));
    advice.extend(known.map(|(_, sentence)| String::from(*sentence)));
    if !recipe.sets("HOME") && says(&HOME_SIGNS) {
        advice.push("Its HOME is an empty folder, unless `env` names HOME.".into());
    }
    if !denials.contains(&Denial::Ip) {
        advice.extend(stranded(&program, rights));
    }
    if !advice.is_empty() {
        advice.insert(0, format!("It runs in a sandbox, which [{table}] in the config sets up."));
    }
    advice
}

fn has_any(text: &str, signs: &[&str]) -> bool {
    let text = text.to_ascii_lowercase();
    signs.iter().any(|sign| text.contains(sign))
}

/// The paths in a message, but for the system's, which mostly say who is speaking.
fn paths_in(line: &str, cwd: &Path, rights: &Rights) -> impl Iterator<Item = PathBuf> {
    let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’:,;()[]".contains(c));
    let paths = words.filter(|it| it.contains(char::is_alphanumeric)).filter_map(|word| {
        let path = real_path(&cwd.join(word));
        let is_path = word.starts_with('/') || word.contains(['/', '.']) && path.exists();
        match word.starts_with("/proc/") || path.starts_with("/proc") {
            true => Some("/proc".into()),
            false => (is_path || rights.write.contains(&path)).then_some(path),
        }
    });
    paths.filter(|it| !is_system(it))
}

/// Creating, replacing or removing anything takes the folder that it is in.
fn is_writable(path: &Path, rights: &Rights) -> bool {
    rights.may_write(holder(path))
        || !rights.write.contains(path) && path.exists() && rights.may_write(path)
}

fn holder(path: &Path) -> &Path {
    path.ancestors().skip(1).find(|it| it.exists()).unwrap_or(path)
}

fn is_system(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

fn about(path: &Path, rights: &Rights) -> String {
    let shown = path.display();
    let mut granted =
        path.ancestors().filter(|it| rights.write.iter().any(|root| it.starts_with(root)));
    if rights.reserved.covering(path, Grant::Read).is_some() {
        format!(
            "{shown} is hidden: it is in `hidden_paths`, or is the server's own. Of those, only \
             the config can be opened, by naming it in `read_paths`."
        )
    } else if rights.reserved.covering(path, Grant::Write).is_some() {
        format!("{shown} is the server's own, so it cannot be changed.")
    } else if let Some(sentence) = granted.find_map(|it| crowded(it, rights)) {
        sentence
    } else if path == "/proc" {
        "It may not read about processes; add /proc to `read_paths`.".into()
    } else if rights.write.contains(path) && !path.exists() {
        format!(
            "{shown} is in `write_paths`, but must exist first; a `/` at its end makes it a folder."
        )
    } else if rights.write.contains(path) || !path.exists() {
        let folder = holder(path).display();
        format!(
            "It may not create, replace or remove {shown}; that takes {folder} in `write_paths`."
        )
    } else if rights.may_read(path) {
        format!("It may not change {shown}; add that to `write_paths`.")
    } else {
        format!("It may not reach {shown}; add that to `read_paths`, or to `write_paths`.")
    }
}

fn crowded(folder: &Path, rights: &Rights) -> Option<String> {
    let reserved = rights.reserved.within(folder, Grant::Write).next()?;
    Some(format!(
        "Nothing can be added to or removed from {} itself, as it holds {}; move that out, or \
         name a folder below it in `write_paths`.",
        folder.display(),
        reserved.display(),
    ))
}

/// A program may always read its own file, but seldom needs only that.
fn stranded(program: &Path, rights: &Rights) -> Option<String> {
    (program.is_file() && !is_system(program) && !rights.may_read(program)).then(|| {
        format!(
            "If {} needs the files installed with it, add those to `read_paths`.",
            program.display()
        )
    })
}
