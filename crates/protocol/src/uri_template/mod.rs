//! Matching addresses against RFC 6570 templates: expansion in reverse.
//!
//! A template becomes one regular expression, so matching takes linear time. Where an address
//! has several readings, earlier variables take as little as they can.

mod syntax;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::OnceLock;

use percent_encoding::{percent_decode_str, utf8_percent_encode};
use regex::Regex;
use syntax::{Operator, Part, Variable};

pub use syntax::TemplateError;

/// A template of up to this many bytes cannot reach the limits on a pattern's size or nesting.
const SURELY_COMPILES: usize = 128;

/// A variable's value, decoded exactly once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Matched {
    /// One string.
    Text(String),
    /// A list.
    List(Vec<String>),
    /// Names with values.
    Pairs(Vec<(String, String)>),
}

/// What one capture group holds.
#[derive(Debug)]
enum Group {
    /// The value of a variable that is known by its position.
    Positional(Operator, Variable),
    /// `name=value` pairs, in any order.
    Named(Operator),
}

/// A compiled URI template.
#[derive(Debug)]
pub struct UriTemplate {
    pattern: String,
    /// Compiled when it is first needed, as that is most of what a template costs.
    compiled: OnceLock<Option<Regex>>,
    prefix: String,
    groups: Vec<Group>,
    variables: Vec<(Operator, Variable)>,
    literal_len: usize,
}

impl UriTemplate {
    /// Checks and compiles a template.
    pub fn parse(template: &str) -> Result<Self, TemplateError> {
        let mut pattern = String::from("^");
        let (mut groups, mut variables, mut literal_len) = (Vec::new(), Vec::new(), 0);
        for part in syntax::parse(template)? {
            match part {
                Part::Literal(text) => {
                    literal_len += text.len();
                    push_literal(&mut pattern, text);
                }
                Part::Expression(operator, names) => {
                    push_expression(&mut pattern, &mut groups, operator, &names);
                    variables.extend(names.into_iter().map(|name| (operator, name)));
                }
            }
        }
        pattern.push('$');
        let prefix = template.chars().take_while(|it| it.is_ascii() && *it != '{').collect();
        let is_small = template.len() <= SURELY_COMPILES;
        let compiled = OnceLock::new();
        let parsed = Self { pattern, compiled, prefix, groups, variables, literal_len };
        match is_small || parsed.regex().is_some() {
            true => Ok(parsed),
            false => Err(TemplateError("it is too large".into())),
        }
    }

    fn regex(&self) -> Option<&Regex> {
        self.compiled.get_or_init(|| Regex::new(&self.pattern).ok()).as_ref()
    }

    /// What each address that it matches starts with.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The names of the variables, in order.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(|(_, variable)| variable.name.as_str())
    }

    /// How much of the template is fixed text. Of two that match, the higher is more specific.
    pub fn specificity(&self) -> usize {
        self.literal_len
    }

    /// The variables that expand to `uri`, if any do. A comma can separate items or be text, so
    /// `is_list` says which variables are lists; exploded ones always are.
    pub fn matches(
        &self,
        uri: &str,
        is_list: impl Fn(&str) -> bool,
    ) -> Option<BTreeMap<String, Matched>> {
        let captures = self.regex()?.captures(uri)?;
        let mut bindings = Bindings::default();
        for (group, text) in self.groups.iter().zip(captures.iter().skip(1)) {
            let Some(text) = text.map(|found| found.as_str()) else { continue };
            match group {
                Group::Positional(operator, variable) if variable.explode => {
                    bindings.bind(variable, exploded(text, operator.separator)?)?;
                }
                Group::Positional(_, variable) => {
                    bindings.bind(variable, plain(text, is_list(&variable.name))?)?;
                }
                Group::Named(operator) => {
                    for pair in text.split(operator.separator).filter(|pair| !pair.is_empty()) {
                        self.bind_named(&mut bindings, *operator, pair, &is_list)?;
                    }
                }
            }
        }
        Some(bindings.0.into_iter().map(|(name, (value, _))| (name, value)).collect())
    }

    fn bind_named(
        &self,
        bindings: &mut Bindings,
        operator: Operator,
        pair: &str,
        is_list: impl Fn(&str) -> bool,
    ) -> Option<()> {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let mut candidates = (self.variables.iter())
            .filter(|(other, _)| other.named && other.separator == operator.separator)
            .map(|(_, variable)| variable);
        match candidates.clone().find(|variable| variable.name == name) {
            Some(variable) if variable.explode => {
                bindings.extend(variable, Matched::List(vec![decode(value)?]))
            }
            Some(variable) => bindings.bind(variable, plain(value, is_list(name))?),
            // Only an exploded map expands to names that the template does not spell out.
            None => {
                let map = candidates.rfind(|variable| variable.explode)?;
                bindings.extend(map, Matched::Pairs(vec![(decode(name)?, decode(value)?)]))
            }
        }
    }
}

/// Each variable's value so far, and whether that is only its start.
#[derive(Default)]
struct Bindings(BTreeMap<String, (Matched, bool)>);

impl Bindings {
    /// A variable may appear twice, perhaps once as a prefix. Both places must agree.
    fn bind(&mut self, variable: &Variable, value: Matched) -> Option<()> {
        let mut new = (value, false);
        if let (Matched::Text(text), Some(prefix)) = (&new.0, variable.prefix) {
            let length = text.chars().count();
            new.1 = (length <= prefix).then_some(length == prefix)?;
        }
        let is_start_of = |short: &(Matched, bool), long: &Matched| match (short, long) {
            ((Matched::Text(start), true), Matched::Text(whole)) => whole.starts_with(start),
            _ => false,
        };
        match self.0.get(&variable.name) {
            Some(old) if old.0 == new.0 || is_start_of(&new, &old.0) => return Some(()),
            Some(old) if !is_start_of(old, &new.0) => return None,
            _ => self.0.insert(variable.name.clone(), new),
        };
        Some(())
    }

    fn extend(&mut self, variable: &Variable, more: Matched) -> Option<()> {
        match (self.0.get_mut(&variable.name), more) {
            (Some((Matched::List(items), _)), Matched::List(more)) => items.extend(more),
            (Some((Matched::Pairs(pairs), _)), Matched::Pairs(more)) => pairs.extend(more),
            (_, more) => self.bind(variable, more)?,
        }
        Some(())
    }
}

fn push_literal(pattern: &mut String, text: &str) {
    for character in text.chars() {
        let raw = character.to_string();
        if character.is_ascii() {
            pattern.push_str(&regex::escape(&raw));
        } else {
            // Expansion encodes these, but clients also send them as they are.
            let encoded = utf8_percent_encode(&raw, percent_encoding::CONTROLS);
            let _ = write!(pattern, "(?:{raw}|(?i:{encoded}))");
        }
    }
}

fn push_expression(
    pattern: &mut String,
    groups: &mut Vec<Group>,
    operator: Operator,
    variables: &[Variable],
) {
    let first = regex::escape(operator.first);
    if operator.named {
        let excluded = if operator.separator == ';' { "/?#" } else { "#" };
        let _ = write!(pattern, "(?:{first}([^{excluded}]*?))?");
        groups.push(Group::Named(operator));
        return;
    }
    let separator = regex::escape(&operator.separator.to_string());
    for (index, variable) in variables.iter().enumerate() {
        let class = match (operator.reserved, variable.explode && operator.separator == '/') {
            (true, _) => ".",
            (false, true) => "[^?#]",
            (false, false) => "[^/?#]",
        };
        let lead = if index == 0 { &first } else { &separator };
        let _ = write!(pattern, "(?:{lead}({class}*?)");
        groups.push(Group::Positional(operator, variable.clone()));
    }
    pattern.push_str(&")?".repeat(variables.len()));
}

fn decode(text: &str) -> Option<String> {
    percent_decode_str(text).decode_utf8().ok().map(Into::into)
}

fn plain(text: &str, is_list: bool) -> Option<Matched> {
    if !is_list {
        return decode(text).map(Matched::Text);
    }
    let items = text.split(',').filter(|_| !text.is_empty());
    items.map(decode).collect::<Option<_>>().map(Matched::List)
}

fn exploded(text: &str, separator: char) -> Option<Matched> {
    let items = text.split(separator);
    let Some(pairs) = items.clone().map(|item| item.split_once('=')).collect::<Option<Vec<_>>>()
    else {
        return items.map(decode).collect::<Option<_>>().map(Matched::List);
    };
    let decoded = pairs.into_iter().map(|(name, value)| Some((decode(name)?, decode(value)?)));
    decoded.collect::<Option<_>>().map(Matched::Pairs)
}
