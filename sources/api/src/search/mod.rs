//! Ranking operations for a request in plain words.
//!
//! This is BM25 over weighted fields. A large API has many operations that hold all of a request's
//! words, so those whose title and path hold little else come first.

mod words;

use foldhash::HashMap;
use words::{GENERAL, Words, verbs_of};

use crate::operation::Operation;

/// How much a word counts in each field.
const TITLE: f32 = 1.0;
const ID: f32 = 0.8;
const PATH: f32 = 0.5;
const TAG: f32 = 0.4;
const METHOD: f32 = 0.5;
const DESCRIPTION: f32 = 0.25;
const ARGUMENT: f32 = 0.25;
/// How much a word counts that only stands for the one that was said.
const MEANING: f32 = 0.7;
const SHORTENED: f32 = 0.8;
/// How soon more mentions stop adding.
const SATURATION: f32 = 0.6;
/// The most that a general word counts for, where rarer ones reach about 7.
const GENERAL_RARITY: f32 = 1.5;

type Term = u32;

pub(crate) struct Index {
    words: Words,
    terms: HashMap<String, Term>,
    rarity: Vec<f32>,
    entries: Vec<Entry>,
    /// The runs of title words that each set of initials stands for, with how often each occurs.
    initials: HashMap<String, HashMap<Vec<Term>, usize>>,
}

struct Entry {
    /// Sorted by term.
    weights: Vec<(Term, f32)>,
    title: Vec<Term>,
    path: Vec<Term>,
    prior: f32,
}

/// One word of a request: the terms that would do for it, each with how well.
type Wish = Vec<(Term, f32)>;

impl Index {
    pub fn new(operations: &[Operation]) -> Self {
        let (terms, rarity, entries, initials) = Default::default();
        let mut index = Self { words: Words::new(), terms, rarity, entries, initials };
        let mut known = HashMap::default();
        operations.iter().for_each(|it| index.add(it, &mut known));
        let mut counts = vec![0.0_f32; index.terms.len()];
        for (term, weight) in index.entries.iter().flat_map(|it| &it.weights) {
            counts[*term as usize] += (weight / PATH).min(1.0);
        }
        let all = operations.len() as f32;
        index.rarity = counts.iter().map(|it| (1.0 + (all - it + 0.5) / (it + 0.5)).ln()).collect();
        for term in GENERAL.split(' ').filter_map(|it| index.terms.get(&index.words.stem(it))) {
            index.rarity[*term as usize] = index.rarity[*term as usize].min(GENERAL_RARITY);
        }
        index
    }

    /// `known` has each word that has been seen, with its term unless it is filler.
    fn add(&mut self, operation: &Operation, known: &mut HashMap<String, Option<Term>>) {
        let mut read = |text: &str| {
            let term = |word: String| {
                let term = known.entry(word.clone()).or_insert_with(|| {
                    let next = self.terms.len() as Term;
                    (!Words::is_filler(&word))
                        .then(|| *self.terms.entry(self.words.stem(&word)).or_insert(next))
                });
                Some((word.chars().next()?, (*term)?))
            };
            Vec::from_iter(Words::split(text).filter_map(term))
        };
        let Operation { identity, summary, description, .. } = operation;
        let opening = crate::prose::shorten(description, 300);
        let title = [summary, &opening, &identity.id].into_iter().find(|it| !it.is_empty());
        let title = read(title.and_then(|it| it.split(". ").next()).unwrap_or_default());
        let fixed = Vec::from_iter(identity.path.split('/').filter(|it| !it.starts_with('{')));
        let (path, is_on_member) = (read(&fixed.join(" ")), identity.path.ends_with('}'));
        let fields = [
            (title.clone(), TITLE),
            (read(&identity.id), ID),
            (path.clone(), PATH),
            (read(&identity.tags.join(" ")), TAG),
            (read(verbs_of(&identity.method, is_on_member)), METHOD),
            (read(&opening), DESCRIPTION),
            (read(&operation.argument_words), ARGUMENT),
        ];
        let mut weights = std::collections::BTreeMap::new();
        for (mut words, weight) in fields {
            words.sort_unstable_by_key(|(_, term)| *term);
            words.dedup_by_key(|(_, term)| *term);
            words.into_iter().for_each(|(_, term)| *weights.entry(term).or_default() += weight);
        }
        for run in title.windows(2).chain(title.windows(3)) {
            let (letters, terms) = run.iter().copied().unzip();
            *self.initials.entry(letters).or_default().entry(terms).or_default() += 1;
        }
        // Short paths are an API's main things, and long ones their details.
        // A request with no verb most likely asks to see something.
        let prior = if operation.is_read { 1.05 } else { 1.0 }
            * if operation.is_deprecated { 0.7 } else { 1.0 }
            / (1.0 + 0.03 * fixed.len() as f32);
        let [title, path] =
            [title, path].map(|all| all.into_iter().map(|(_, term)| term).collect());
        self.entries.push(Entry { weights: weights.into_iter().collect(), title, path, prior });
    }

    /// The positions of the operations that have any of the request's words, the best first.
    pub fn rank(&self, request: &str) -> Vec<usize> {
        let wishes =
            Vec::from_iter(Words::of_request(request).iter().flat_map(|it| self.wishes(it)));
        let scores = self.entries.iter().map(|it| self.score(it, &wishes)).enumerate();
        let mut scored = Vec::from_iter(scores.filter(|(_, score)| *score > 0.0));
        scored.sort_by(|left, right| right.1.total_cmp(&left.1));
        scored.into_iter().map(|(at, _)| at).collect()
    }

    fn wishes(&self, word: &str) -> Vec<Wish> {
        let stem = self.words.stem(word);
        let meanings = self.words.meanings(word).into_iter();
        let mut wish =
            Wish::from_iter(meanings.filter_map(|it| Some((*self.terms.get(&it)?, MEANING))));
        if Words::is_filler(word) {
            return vec![wish];
        }
        let exact = self.terms.get(&stem).copied();
        if let (None, Some(undone)) = (exact, word.strip_prefix("un").filter(|it| it.len() > 2)) {
            return [self.wishes("remove"), self.wishes(undone)].concat();
        }
        wish.extend(exact.map(|it| (it, 1.0)));
        // As `repo` is of `repository`.
        let shortens = |short: &str, long: &str| {
            short.len() >= 3 && long.len() > short.len() && long.starts_with(short)
        };
        let related =
            self.terms.iter().filter(|(it, _)| shortens(&stem, it) || shortens(it, &stem));
        wish.extend(related.map(|(_, term)| (*term, SHORTENED)));

        let runs =
            self.initials.get(word.strip_suffix('s').filter(|it| it.len() > 1).unwrap_or(word));
        let commonest =
            runs.and_then(|it| it.iter().max_by_key(|(terms, count)| (**count, *terms)));
        let is_own_word = |count: usize| {
            exact.is_some_and(|term| {
                self.entries.iter().filter(|it| it.title.contains(&term)).count() * 4 >= count
            })
        };
        match commonest.filter(|(_, count)| **count >= 3 && !is_own_word(**count)) {
            Some((terms, _)) => {
                terms.iter().map(|it| [&[(*it, SHORTENED)][..], &wish].concat()).collect()
            }
            None => vec![wish],
        }
    }

    fn score(&self, entry: &Entry, wishes: &[Wish]) -> f32 {
        let rarity = |term: Term| self.rarity[term as usize];
        let mut score = 0.0;
        for wish in wishes {
            // A stand-in counts for no more than the word that was said.
            let said =
                wish.iter().find(|(_, fit)| *fit == 1.0).map_or(f32::MAX, |(it, _)| rarity(*it));
            let gain = |(term, fit): &(Term, f32)| {
                let (_, weight) =
                    entry.weights[entry.weights.binary_search_by_key(term, |it| it.0).ok()?];
                Some(fit * rarity(*term).min(said) * weight / (weight + SATURATION))
            };
            score += wish.iter().filter_map(gain).fold(0.0, f32::max);
        }
        let fit = |term: &Term| {
            wishes.iter().flatten().filter(|(it, _)| it == term).map(|it| it.1).fold(0.0, f32::max)
        };
        let covered = |terms: &[Term]| {
            let whole: f32 = terms.iter().map(|it| rarity(*it)).sum();
            terms.iter().map(|it| rarity(*it) * fit(it)).sum::<f32>() / whole.max(f32::EPSILON)
        };
        score * entry.prior * (1.0 + covered(&entry.title) + 0.5 * covered(&entry.path))
    }
}
