//! The words of requests and of operations, in a form in which they can meet.

use heck::ToSnakeCase;
use rust_stemmers::{Algorithm, Stemmer};

const MOST_WORDS: usize = 32;

const FILLER: &str = "a about all am an and any are as at be been by can could did do does for from has have \
    how if in into is it its of on onto or please should so some someone something that the their them there \
    these this those to up want was we were what when where which who whose will with would you your";

/// Words that say little of which operation is meant, however seldom one API uses them.
pub(super) const GENERAL: &str = "get list retrieve read show return create add make post set update edit patch \
    replace delete remove new detail info information multiple single specific existing given";

/// On each line, what people say, and then the words that APIs use for it.
const SAYINGS: &str = "\
    show see view display read fetch retrieve find look check what which who: get list retrieve read
    get: retrieve read list
    list enumerate browse history: list
    make new open start publish post submit register write send leave: create add post
    create: add post
    add put attach give grant append: add create set
    edit change modify rename alter patch adjust close reopen mark make: update edit patch set
    update set configure: update edit patch set replace create
    delete remove erase destroy drop clear revoke kick: delete remove
    find look query filter: search list
    stop abort kill halt: cancel stop
    run trigger launch execute invoke: run dispatch create
    retry restart again: rerun retry
    ask: request
    ticket bug defect: issue
    file document: content
    reply discussion remark: comment
    picture photo: image
    folder: directory
    company: organization
    profile: user
    newest recent last: latest
    people person account member: user member
    i me my mine myself our: authenticated current own me";

/// Phrases that mean something other than their words.
const IDIOMS: [(&str, &str); 8] = [
    ("logged in", "authenticated user"),
    ("signed in", "authenticated user"),
    ("who am i", "get authenticated current user"),
    ("turn off", "disable"),
    ("turn on", "enable"),
    ("set up", "create"),
    ("look up", "get"),
    ("how many", "count list"),
];

pub(super) struct Words(Stemmer);

impl Words {
    pub fn new() -> Self {
        Self(Stemmer::create(Algorithm::English))
    }

    /// The words of `text` in lower case, with `camelCase` taken apart.
    pub fn split(text: &str) -> impl Iterator<Item = String> {
        let runs = text.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
        // Chinese and Japanese put no spaces between words, so each character stands for one.
        let runs =
            runs.flat_map(|it| it.split_inclusive(|it| ('\u{3040}'..='\u{9fff}').contains(&it)));
        runs.flat_map(|run| {
            // `PRs` and `URLs` are plurals, and not two words.
            let is_one = run.trim_end_matches('s').chars().all(char::is_uppercase);
            let words = if is_one { run.to_lowercase() } else { run.to_snake_case() };
            Vec::from_iter(words.split('_').map(String::from))
        })
    }

    /// The words of a request.
    pub fn of_request(text: &str) -> Vec<String> {
        let words = Vec::from_iter(Self::split(text).take(MOST_WORDS));
        let spaced = format!(" {} ", words.join(" "));
        let plain = IDIOMS.iter().fold(spaced, |all, (idiom, it)| {
            all.replace(&format!(" {idiom} "), &format!(" {it} "))
        });
        let mut seen = std::collections::BTreeSet::new();
        plain.split_whitespace().filter(|it| seen.insert(*it)).map(String::from).collect()
    }

    pub fn is_filler(word: &str) -> bool {
        word == "s" || FILLER.split(' ').any(|it| it == word)
    }

    pub fn stem(&self, word: &str) -> String {
        self.0.stem(word).into()
    }

    /// The stems that an API may use where a person says `word`.
    pub fn meanings(&self, word: &str) -> Vec<String> {
        let (stem, lines) = (self.stem(word), SAYINGS.lines().filter_map(|it| it.split_once(':')));
        let said =
            lines.filter(|(sayings, _)| sayings.split_whitespace().any(|it| self.stem(it) == stem));
        said.flat_map(|(_, meanings)| meanings.split_whitespace()).map(|it| self.stem(it)).collect()
    }
}

/// The verbs that a method stands for, on a collection or on one of its members.
pub(super) fn verbs_of(method: &str, is_on_member: bool) -> &'static str {
    match (method, is_on_member) {
        ("GET", true) => "get",
        ("GET", false) => "get list",
        ("POST", false) => "create",
        ("POST" | "PUT" | "PATCH", _) => "update",
        ("DELETE", _) => "delete",
        _ => "",
    }
}
