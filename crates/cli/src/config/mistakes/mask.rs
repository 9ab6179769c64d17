//! Showing a config's text without its secrets. Whatever is not known to be harmless is masked.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::outline::{Entry, Kind, Outline, Step};
use super::syntax::SMART_QUOTES;
use crate::config::schema::Shape;

pub const MASK: &str = "***";

/// The keys whose text may be shown, besides switches, amounts and choices.
const OPEN_KEYS: &str = "allowed_hosts allowed_origins audience base_url ca_file confirm \
    content_type cwd description dir encoding env_file exclude hidden_paths idempotency_header \
    include initial_scopes instructions issuer jwks_url match message method metrics name \
    public_url purpose_claim read_paths reads require reveal root scope_claim scope_prefix scopes \
    source spec stdin subject_claim tenant tenant_claim tenant_setting tls_cert token_url type uri \
    write_paths";

const LONGEST_SHOWN: usize = 160;
/// Anything shorter may well be a word of a message by chance.
const SHORTEST_SCRUBBED: usize = 7;

impl Outline<'_> {
    /// The masked text of `line`, and the part of it that stands for the bytes `at`.
    pub(super) fn masked_line(
        &self,
        line: &Range<usize>,
        at: &Range<usize>,
    ) -> (String, Range<usize>) {
        let (mut shown, mut marked) = (String::new(), None::<Range<usize>>);
        let mut follows_equals = false;
        // From the start of the file, as the line may begin within a string.
        let tokens = Source::new(self.text).lex().skip_while(|it| it.span().end() <= line.start);
        for token in tokens {
            let mut span = token.span().start()..token.span().end();
            let written = self.written(&span);
            let piece = match token.kind() {
                TokenKind::Comment | TokenKind::Newline | TokenKind::Eof => break,
                _ if span.start < line.start => MASK.into(),
                TokenKind::MlBasicString | TokenKind::MlLiteralString => masked_string(written, 3),
                _ if self.shows_value_at(&span) => written.into(),
                TokenKind::BasicString | TokenKind::LiteralString => masked_string(written, 1),
                TokenKind::Atom if !follows_equals && self.shows_key(written) => written.into(),
                TokenKind::Atom if self.syntax_error.is_none() => MASK.into(),
                // Nothing tells where text that is no TOML ends.
                TokenKind::Atom => {
                    span.end = line.end;
                    let quote = written.chars().next().filter(|it| SMART_QUOTES.contains(it));
                    String::from_iter(quote) + MASK
                }
                _ => written.into(),
            };
            if token.kind() != TokenKind::Whitespace {
                follows_equals = token.kind() == TokenKind::Equals;
            }
            if span.start < at.end.max(at.start + 1) && at.start < span.end {
                let start = marked.map_or(shown.len(), |it| it.start);
                marked = Some(start..shown.len() + piece.len());
            }
            shown += &piece;
            if span.end >= line.end {
                break;
            }
        }
        shown.truncate(shown.trim_end().len());
        let marked = marked.unwrap_or(usize::MAX..usize::MAX);
        let marked = marked.start.min(shown.len())..marked.end.min(shown.len());
        (shown, marked)
    }

    fn shows_value_at(&self, token: &Range<usize>) -> bool {
        let holds = |it: &&Entry| {
            !matches!(it.kind, Kind::Table | Kind::List)
                && it.value.start <= token.start
                && token.end <= it.value.end
        };
        let Some(entry) = self.entries.iter().find(holds) else { return false };
        let written = self.written(&entry.value);
        // Past a missing quote or bracket, one key's value can swallow another's.
        let is_certain = self.syntax_error.as_ref().is_none_or(|error| {
            error.span().is_some_and(|it| token.start <= it.start)
                && entry.value == *token
                && !entry.is_item()
                && is_closed(written, 1)
        });
        let is_open = entry.kind == Kind::Switch || entry.is_open();
        is_certain && (is_open && is_harmless(written) || is_variable(written))
    }

    /// Whether a key can be told from a secret that was pasted in its place.
    pub(super) fn shows_key(&self, key: &str) -> bool {
        let doubt_from = (self.syntax_error.as_ref())
            .map_or(usize::MAX, |it| self.line_around(it.span().map_or(0, |it| it.start)).start);
        let vouches = |it: &Entry| {
            // A source's name is in each of its tools' names.
            (it.is_source() && is_plain(key)) || (it.key.start < doubt_from && is_words(key))
        };
        self.entries.iter().any(|it| it.name() == key && vouches(it))
            || Shape::tables().iter().any(|(_, table)| table.key(key).is_some())
    }

    pub(super) fn shown_path(&self, path: &[Step]) -> String {
        let shown = path.iter().map(|step| match step {
            Step::Key(key) => format!(".{}", if self.shows_key(key) { key } else { MASK }),
            Step::Item(at) => format!("[{at}]"),
        });
        String::from_iter(shown).trim_start_matches('.').into()
    }

    /// Masks what a message about `culprit` quotes of the config, unless that may be shown.
    pub(super) fn scrubbed(&self, message: &str, culprit: Option<&Entry>) -> String {
        let is_hidden = |entry: &Entry, text: &str| {
            let is_culprit = culprit.is_some_and(|it| it.path == entry.path);
            // A lone `{name}` is a parameter.
            let is_parameter = text.starts_with('{') && is_plain(text.trim_matches(['{', '}']));
            !is_harmless(text) || (is_culprit && !entry.is_open() && !is_parameter)
        };
        let values = self.entries.iter().filter_map(|it| it.text().filter(|x| is_hidden(it, x)));
        let keys = BTreeSet::from_iter(self.entries.iter().map(Entry::name));
        let hidden = values.chain(keys.into_iter().filter(|it| !self.shows_key(it))).map(str::trim);
        let mut hidden = Vec::from_iter(hidden.filter(|it| it.len() >= SHORTEST_SCRUBBED));
        // One may be a part of another.
        hidden.sort_by_key(|it| std::cmp::Reverse(it.len()));
        hidden.into_iter().fold(message.into(), |message: String, secret| {
            let quoted = format!("{secret:?}");
            // Taken for a path, a URL loses a slash.
            let as_path = PathBuf::from_iter(Path::new(secret).components()).display().to_string();
            let spellings = [secret, &quoted[1..quoted.len() - 1], &as_path];
            let spellings = spellings.into_iter().filter(|it| it.len() >= SHORTEST_SCRUBBED);
            spellings.fold(message, |message, it| message.replace(it, MASK))
        })
    }
}

impl Entry {
    /// Whether its key is one that has no use for a secret.
    fn is_open(&self) -> bool {
        let is_listed = OPEN_KEYS.split(' ').any(|it| it == self.name())
            // An endpoint's path can be a webhook's.
            || (self.top(), self.name()) == ("audit", "path");
        self.shape_of_key().is_some_and(|shape| is_listed || shape.is_closed())
    }
}

/// Keeps the quotes, of which there are `width` at each end.
fn masked_string(written: &str, width: usize) -> String {
    let quotes = written.get(..width).unwrap_or_default();
    let ends_here = is_closed(written, width) && !written.contains('\n');
    format!("{quotes}{MASK}{}", if ends_here { quotes } else { "" })
}

fn is_closed(written: &str, width: usize) -> bool {
    let parts = written.split_at_checked(width);
    parts.is_some_and(|(quotes, rest)| quotes.starts_with(['"', '\'']) && rest.ends_with(quotes))
}

/// Whether text has no sign of a credential: a URL's password or query, `password=`, or a PEM block.
fn is_harmless(text: &str) -> bool {
    let authority =
        text.split_once("://").and_then(|(_, rest)| rest.split(['/', '"', '\'']).next());
    let port = authority.and_then(|it| it.rsplit(']').next()?.split_once(':')).map(|it| it.1);
    let comparisons = [" ==", "!=", "<=", ">="];
    let rest = comparisons.iter().fold(text.to_owned(), |text, it| text.replace(it, ""));
    text.len() <= LONGEST_SHOWN
        && port.is_none_or(|it| it.parse::<u16>().is_ok())
        && !rest.contains(|it: char| "@?#=".contains(it) || it.is_control())
        && !text.contains("-----")
}

/// Whether a string, with its quotes, is one `${NAME}`.
fn is_variable(written: &str) -> bool {
    let name = written.trim_matches(['"', '\'']).strip_prefix("${");
    name.and_then(|it| it.strip_suffix('}')).is_some_and(is_words)
}

pub fn is_plain(name: &str) -> bool {
    name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
}

/// Whether a name reads as a few words, such as `max_rows`, `X-Api-Key`, `baseUrl` or `S3_URL`. A
/// generated secret does not.
pub fn is_words(name: &str) -> bool {
    let count = |text: &str, is: fn(&u8) -> bool| text.bytes().filter(is).count();
    let is_word = |word: &str| {
        let longest = if count(word, u8::is_ascii_digit) == 0 { 14 } else { 6 };
        let has_one_case = count(word, u8::is_ascii_lowercase) == 0;
        word.len() <= longest && (has_one_case || count(word, u8::is_ascii_uppercase) <= 1)
    };
    let longest = if count(name, u8::is_ascii_lowercase) == 0 { 48 } else { 24 };
    is_plain(name)
        && name.len() <= longest
        && count(name, u8::is_ascii_digit) <= 1
        && name.split(['_', '-']).all(is_word)
}
