//! The names of tools and arguments, in the alphabet that hosts accept.

use foldhash::HashMap;
use sha2::{Digest, Sha256};

pub(crate) const LONGEST: usize = 64;

pub(crate) fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.len() <= LONGEST && name.chars().all(is_allowed)
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-".contains(character)
}

/// `name` with `_` for each run of other characters.
pub(crate) fn plain(name: &str) -> String {
    // `since<` and `since>` must still tell a model which is which.
    let spelled = name.replace('<', " lt ").replace('>', " gt ");
    let runs = spelled.split(|it| !is_allowed(it)).filter(|run| !run.is_empty());
    runs.collect::<Vec<_>>().join("_")
}

/// Whether an API might take the two for one name, as `org_id` and `OrgId`.
pub(crate) fn are_alike(left: &str, right: &str) -> bool {
    letters(left).eq(letters(right))
}

/// What names that are alike have in common.
pub(crate) fn letters(name: &str) -> impl Iterator<Item = char> {
    let kept = name.chars().filter(|it| it.is_alphanumeric());
    kept.flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// All that a field's name sets: `a[b][c]` is part of `a` and of `a[b]`.
pub(crate) fn stems(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('[').take(8).map(|(at, _)| &name[..at]).chain([name])
}

/// A tool's name for each operation, given as its id and its route. A name depends on the other
/// operations only where it would clash with theirs, and never on their order.
pub(crate) fn of_tools(source: &str, operations: &[(&str, String)]) -> Vec<String> {
    let wanted = |(id, route): &(&str, String)| {
        // Nothing is left of an id in another script.
        let name = Some(plain(id)).filter(|it| !it.is_empty()).unwrap_or_else(|| plain(route));
        format!("{source}_{name}")
    };
    let wanted = Vec::from_iter(operations.iter().map(wanted));
    let mut claims = HashMap::<&str, (usize, usize)>::default();
    for (name, (id, _)) in wanted.iter().zip(operations) {
        let (all, unchanged) = claims.entry(name).or_default();
        (*all, *unchanged) = (*all + 1, *unchanged + usize::from(is_plain(id)));
    }
    let name = |(name, (id, route)): (&String, &(&str, String))| {
        let (all, unchanged) = claims[name.as_str()];
        if name.len() <= LONGEST && (all == 1 || unchanged == 1 && is_plain(id)) {
            return name.clone();
        }
        let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(format!("{route} {id}")).into();
        format!("{name:.55}_{:08x}", u32::from_be_bytes([a, b, c, d]))
    };
    wanted.iter().zip(operations).map(name).collect()
}

/// A name for the parameter `name` in `place`, which `is_taken` does not know yet.
pub(crate) fn of_argument(name: &str, place: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let short = format!("{:.48}", plain(name));
    let first = [name.to_owned(), short.clone(), format!("{short}_{place}")];
    let mut candidates = first.into_iter().chain((2..).map(|it| format!("{short}_{place}_{it}")));
    candidates.find(|it| is_plain(it) && !is_taken(it)).unwrap_or_default()
}
