//! What an unknown key was meant to be.

use crate::config::schema::Shape;

/// Names that other programs have, and the keys that they may stand for here.
const SYNONYMS: [(&str, &str); 8] = [
    ("args cmd command program run", "argv commands"),
    ("directory dir folder path root", "root dir cwd"),
    ("database db dsn host password port uri url user", "url base_url public_url sql"),
    ("apikey key token", "bearer secret"),
    ("openapi swagger", "spec api"),
    ("policies rule rules", "policy"),
    ("readonly writable", "write"),
    ("folders repo repos", "files"),
];

/// How many other tables are named for a key that is in the wrong one.
const MOST_TABLES: usize = 3;

pub fn advice(unknown: &str, table: Shape) -> String {
    let (keys, plain) = (table.keys().map(|(key, _)| key), simplified(unknown));
    let is_listed = |list: &str, word: &str| list.split(' ').any(|it| it == word);
    let synonym = || {
        let mut meanings = SYNONYMS.iter().filter(|(others, _)| is_listed(others, &plain));
        meanings.find_map(|(_, ours)| keys.clone().find(|key| is_listed(ours, key)))
    };
    let homes = homes(&plain);
    // As `timeout_ms` or `public` would be. A key that is right elsewhere is more likely misplaced.
    let extended = || {
        let mut keys = keys.clone().filter(|_| homes.is_empty() && plain.len() > 3);
        keys.find(|key| plain.starts_with(&simplified(key)) || simplified(key).starts_with(&plain))
    };
    match nearest(unknown, keys.clone()).or_else(synonym).or_else(extended) {
        Some(key) => format!("did you mean `{key}`?"),
        None if homes.is_empty() => {
            format!("the keys here are {}", Vec::from_iter(keys).join(", "))
        }
        None if homes.len() > MOST_TABLES => {
            format!("it belongs in another table, such as {}", homes[..MOST_TABLES].join(" or "))
        }
        None => format!("it belongs {}", homes.join(" or ")),
    }
}

/// The known word that `written` is a slip for, if any.
pub fn nearest<'k>(written: &str, known: impl Iterator<Item = &'k str>) -> Option<&'k str> {
    let written = simplified(written);
    let most = (written.len() / 4).clamp(1, 3);
    let similar = known.filter(|it| it.len().abs_diff(written.len()) <= 2 * most);
    let scored = similar.map(|it| (strsim::osa_distance(&written, &simplified(it)), it));
    scored.filter(|(distance, _)| *distance <= most).min().map(|(_, it)| it)
}

/// Where a config can have this key.
fn homes(plain: &str) -> Vec<String> {
    let has_it = |table: &Shape| table.keys().any(|(key, _)| simplified(key) == plain);
    let place = |(header, _): (String, _)| match header.is_empty() {
        true => "above the first header, or in one of its own".into(),
        false => format!("in {header}"),
    };
    Shape::tables().into_iter().filter(|it| has_it(&it.1)).map(place).collect()
}

/// The same for `baseUrl`, `base-url` and `BASE_URL`.
fn simplified(key: &str) -> String {
    key.to_lowercase().replace(['_', '-', ' '], "")
}
