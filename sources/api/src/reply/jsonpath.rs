//! Evaluating JSONPath (RFC 9535) on indexed JSON.
//!
//! The parser's own crate evaluates too, but on a tree that rounds numbers, and with no bound on
//! the work, which a caller's query could make exponential.

use std::borrow::Cow;
use std::cmp::Ordering;

use foldhash::HashMap;
use jsonpath_rust::parser::model::{
    Comparable, Comparison, Filter, FilterAtom, FnArg, Literal, Segment, Selector, SingularQuery,
    SingularQuerySegment, Test, TestFunction,
};
use regex::{Regex, RegexBuilder};
use toolweir::protocol::json::{JsonRef, JsonType};

/// The values that a query may look at, for each byte of the reply and besides.
const STEPS_A_BYTE: usize = 1;
const STEPS: usize = 200_000;
/// What compiling one pattern counts for.
const PATTERN_STEPS: usize = 20_000;

type Outcome<T> = Result<T, String>;

pub(super) struct Evaluation<'a> {
    root: JsonRef<'a>,
    steps: usize,
    patterns: HashMap<String, Option<Regex>>,
}

#[derive(PartialEq)]
enum Operand<'a> {
    Nothing,
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(Cow<'a, str>),
    /// A list or an object, with its size and its canonical JSON.
    Structure(usize, Vec<u8>),
}

impl<'a> Evaluation<'a> {
    pub fn new(root: JsonRef<'a>) -> Self {
        Self { root, steps: STEPS + STEPS_A_BYTE * root.raw().len(), patterns: HashMap::default() }
    }

    fn spend(&mut self, steps: usize) -> Outcome<()> {
        self.steps = self
            .steps
            .checked_sub(steps)
            .ok_or("The jsonpath takes too much work on this reply.")?;
        Ok(())
    }

    pub fn query(&mut self, segments: &[Segment], from: JsonRef<'a>) -> Outcome<Vec<JsonRef<'a>>> {
        segments.iter().try_fold(vec![from], |nodes, segment| {
            let mut found = Vec::new();
            nodes.into_iter().try_for_each(|node| self.segment(segment, node, &mut found))?;
            Ok(found)
        })
    }

    fn segment(
        &mut self,
        segment: &Segment,
        node: JsonRef<'a>,
        found: &mut Vec<JsonRef<'a>>,
    ) -> Outcome<()> {
        match segment {
            Segment::Selector(one) => self.selector(one, node, found),
            Segment::Selectors(all) => all.iter().try_for_each(|it| self.selector(it, node, found)),
            Segment::Descendant(inner) => {
                self.segment(inner, node, found)?;
                children(node).try_for_each(|child| self.segment(segment, child, found))
            }
        }
    }

    fn selector(
        &mut self,
        selector: &Selector,
        node: JsonRef<'a>,
        found: &mut Vec<JsonRef<'a>>,
    ) -> Outcome<()> {
        // Each of these may pass over all the children, which costs less than keeping one.
        let before = found.len();
        self.spend(1 + node.count() / 8)?;
        match selector {
            Selector::Name(name) => found.extend(member(node, name)),
            Selector::Index(index) => found.extend(element(node, *index)),
            Selector::Wildcard => found.extend(children(node)),
            Selector::Slice(start, end, step) => {
                found.extend(slice(node, *start, *end, step.unwrap_or(1)))
            }
            Selector::Filter(filter) => {
                for child in children(node) {
                    found.extend(self.holds(filter, child)?.then_some(child));
                }
            }
        }
        self.spend(found.len() - before)
    }

    fn holds(&mut self, filter: &Filter, node: JsonRef<'a>) -> Outcome<bool> {
        self.spend(1)?;
        match filter {
            Filter::Or(all) => {
                all.iter().try_fold(false, |any, it| Ok(any || self.holds(it, node)?))
            }
            Filter::And(all) => {
                all.iter().try_fold(true, |every, it| Ok(every && self.holds(it, node)?))
            }
            Filter::Atom(FilterAtom::Filter { expr, not }) => Ok(self.holds(expr, node)? != *not),
            Filter::Atom(FilterAtom::Test { expr, not }) => Ok(*not
                != match &**expr {
                    Test::Function(function) => {
                        self.function(function, node)? == Operand::Bool(true)
                    }
                    query => !self.nodes(query, node)?.is_empty(),
                }),
            Filter::Atom(FilterAtom::Comparison(comparison)) => {
                use Ordering::{Equal, Greater, Less};
                let (left, right, wanted): (_, _, &[_]) = match &**comparison {
                    Comparison::Eq(left, right) => (left, right, &[Some(Equal)]),
                    Comparison::Ne(left, right) => {
                        (left, right, &[Some(Less), Some(Greater), None])
                    }
                    Comparison::Gt(left, right) => (left, right, &[Some(Greater)]),
                    Comparison::Gte(left, right) => (left, right, &[Some(Greater), Some(Equal)]),
                    Comparison::Lt(left, right) => (left, right, &[Some(Less)]),
                    Comparison::Lte(left, right) => (left, right, &[Some(Less), Some(Equal)]),
                };
                Ok(wanted.contains(&order(
                    &self.comparable(left, node)?,
                    &self.comparable(right, node)?,
                )))
            }
        }
    }

    fn nodes(&mut self, test: &Test, node: JsonRef<'a>) -> Outcome<Vec<JsonRef<'a>>> {
        match test {
            Test::RelQuery(segments) => self.query(segments, node),
            Test::AbsQuery(query) => self.query(&query.segments, self.root),
            Test::Function(_) => Ok(Vec::new()),
        }
    }

    fn comparable(&mut self, comparable: &Comparable, node: JsonRef<'a>) -> Outcome<Operand<'a>> {
        let (mut value, steps) = match comparable {
            Comparable::Literal(literal) => return Ok(literal.into()),
            Comparable::Function(function) => return self.function(function, node),
            Comparable::SingularQuery(SingularQuery::Current(steps)) => (node, steps),
            Comparable::SingularQuery(SingularQuery::Root(steps)) => (self.root, steps),
        };
        for step in steps {
            self.spend(1 + value.count() / 8)?;
            let next = match step {
                SingularQuerySegment::Name(name) => member(value, name),
                SingularQuerySegment::Index(index) => element(value, *index),
            };
            let Some(next) = next else { return Ok(Operand::Nothing) };
            value = next;
        }
        self.operand(value)
    }

    fn operand(&mut self, value: JsonRef<'a>) -> Outcome<Operand<'a>> {
        self.spend(value.raw().len() / 16)?;
        Ok(match value.kind() {
            JsonType::Null => Operand::Null,
            JsonType::Boolean => Operand::Bool(value.as_bool() == Some(true)),
            JsonType::String => Operand::Text(value.as_str().unwrap_or_default()),
            JsonType::Array | JsonType::Object => {
                let mut json = Vec::new();
                value.write_canonical(&mut json);
                Operand::Structure(value.count(), json)
            }
            _ => (value.as_integer().map(Operand::Integer))
                .or_else(|| value.as_number()?.as_f64().map(Operand::Float))
                .unwrap_or(Operand::Nothing),
        })
    }

    fn argument(&mut self, argument: &FnArg, node: JsonRef<'a>) -> Outcome<Operand<'a>> {
        match argument {
            FnArg::Literal(literal) => Ok(literal.into()),
            FnArg::Filter(filter) => self.holds(filter, node).map(Operand::Bool),
            FnArg::Test(test) => match (&**test, &self.nodes(test, node)?[..]) {
                (Test::Function(function), _) => self.function(function, node),
                (_, [only]) => self.operand(*only),
                _ => Ok(Operand::Nothing),
            },
        }
    }

    fn function(&mut self, function: &TestFunction, node: JsonRef<'a>) -> Outcome<Operand<'a>> {
        let count = |it: usize| Operand::Integer(it as i128);
        let (text, pattern, (open, close)) = match function {
            TestFunction::Search(text, pattern) => (text, pattern, ("", "")),
            TestFunction::Match(text, pattern) => (text, pattern, ("^(?:", ")$")),
            TestFunction::Value(argument) => return self.argument(argument, node),
            TestFunction::Count(FnArg::Test(test)) => {
                return Ok(count(self.nodes(test, node)?.len()));
            }
            TestFunction::Length(argument) => {
                return Ok(match self.argument(argument, node)? {
                    Operand::Text(text) => count(text.chars().count()),
                    Operand::Structure(size, _) => count(size),
                    _ => Operand::Nothing,
                });
            }
            _ => {
                return Err(
                    "The jsonpath's functions are length, count, value, match and search.".into()
                );
            }
        };
        let (Operand::Text(text), Operand::Text(pattern)) =
            (self.argument(text, node)?, self.argument(pattern, node)?)
        else {
            return Ok(Operand::Bool(false));
        };
        let pattern = format!("{open}{pattern}{close}");
        self.spend(if self.patterns.contains_key(&pattern) { 0 } else { PATTERN_STEPS })?;
        let compiled = self
            .patterns
            .entry(pattern)
            .or_insert_with_key(|it| RegexBuilder::new(it).size_limit(256 << 10).build().ok());
        let compiled = compiled
            .as_ref()
            .ok_or("The jsonpath has a regular expression that is invalid or too large.")?;
        Ok(Operand::Bool(compiled.is_match(&text)))
    }
}

impl From<&Literal> for Operand<'_> {
    fn from(literal: &Literal) -> Self {
        match literal {
            Literal::Int(integer) => Self::Integer((*integer).into()),
            Literal::Float(float) => Self::Float(*float),
            Literal::String(text) => Self::Text(text.clone().into()),
            Literal::Bool(truth) => Self::Bool(*truth),
            Literal::Null => Self::Null,
        }
    }
}

fn order(left: &Operand<'_>, right: &Operand<'_>) -> Option<Ordering> {
    match (left, right) {
        (Operand::Integer(left), Operand::Integer(right)) => Some(left.cmp(right)),
        (Operand::Integer(left), Operand::Float(right)) => (*left as f64).partial_cmp(right),
        (Operand::Float(left), Operand::Integer(right)) => left.partial_cmp(&(*right as f64)),
        (Operand::Float(left), Operand::Float(right)) => left.partial_cmp(right),
        // The syntax has no literal for such a number, so it is written as text.
        (Operand::Integer(left), Operand::Text(right))
            if left.unsigned_abs() >= 10_u128.pow(15) =>
        {
            Some(left.cmp(&right.parse().ok()?))
        }
        (Operand::Text(left), Operand::Text(right)) => Some(left.cmp(right)),
        _ => (left == right).then_some(Ordering::Equal),
    }
}

fn children(node: JsonRef<'_>) -> impl Iterator<Item = JsonRef<'_>> {
    node.elements().chain(node.members().map(|(_, it)| it))
}

fn member<'a>(node: JsonRef<'a>, name: &str) -> Option<JsonRef<'a>> {
    node.members().find(|(it, _)| it == name).map(|(_, it)| it)
}

fn element(node: JsonRef<'_>, index: i64) -> Option<JsonRef<'_>> {
    let from_start = if index < 0 { index + node.count() as i64 } else { index };
    node.elements().nth(usize::try_from(from_start).ok()?)
}

/// The start and the end of a forward slice of something that is `size` long.
pub(super) fn bounds(start: Option<i64>, end: Option<i64>, size: usize) -> (usize, usize) {
    let within =
        |at: i64| (if at < 0 { at + size as i64 } else { at }).clamp(0, size as i64) as usize;
    (start.map_or(0, within), end.map_or(size, within))
}

fn slice(node: JsonRef<'_>, start: Option<i64>, end: Option<i64>, step: i64) -> Vec<JsonRef<'_>> {
    let mut all = Vec::from_iter(node.elements().filter(|_| step != 0));
    // Going backwards is going forwards from the other end, where each index is its complement.
    let (start, end) =
        if step < 0 { (start.map(|it| !it), end.map(|it| !it)) } else { (start, end) };
    if step < 0 {
        all.reverse();
    }
    let (start, end) = bounds(start, end, all.len());
    all.into_iter().take(end).skip(start).step_by(step.unsigned_abs().max(1) as usize).collect()
}
