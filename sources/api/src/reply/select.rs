//! The `jsonpath` argument.

use jsonpath_rust::parser::model::{self, Segment};
use toolweir::protocol::excerpt;
use toolweir::protocol::json::{Document, JsonRef, JsonType, MAX_DEPTH, Object};

use super::fit::{Fitter, Window, below};
use super::jsonpath::{Evaluation, bounds};
use crate::json;

const LONGEST: usize = 1000;
/// The parser backtracks at each filter and function, at a cost that multiplies.
const MOST_FILTERS: usize = 6;

pub(crate) struct Selector(Vec<Segment>);

pub(super) enum Selected<'a> {
    /// One value, or a slice of one, with the path that leads to it.
    One { value: JsonRef<'a>, path: String, window: Window },
    /// Every match, the first of them as a list, and the list in the reply that they run through.
    Many { all: Vec<JsonRef<'a>>, first: Document, through: Option<(JsonRef<'a>, String)> },
}

impl Selector {
    /// `None` for one that keeps everything.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        let text = text.trim();
        let calls = text.split('(').filter(|it| it.ends_with(char::is_alphabetic)).count();
        if text.len() > LONGEST || calls + text.matches('?').count() > MOST_FILTERS {
            return Err(format!(
                "it is over the limit of {LONGEST} bytes, or of {MOST_FILTERS} filters and functions"
            ));
        }
        let rooted = match text.chars().next() {
            None => return Ok(None),
            Some('$') => text.into(),
            Some('.' | '[') => format!("${text}"),
            Some(_) => format!("$.{text}"),
        };
        let query = jsonpath_rust::parser::parse_json_path(&rooted).map_err(|_| {
            "it is no JSONPath (RFC 9535), such as $.items[0:5].name, $[*]['id','name'] or $[?@.state=='open']; put a number of over 15 digits in quotes"
        })?;
        Ok((!query.segments.is_empty()).then_some(Self(query.segments)))
    }

    pub(super) fn is_slice(&self) -> bool {
        matches!(self.0[..], [Segment::Selector(model::Selector::Slice(..))])
    }

    /// Whether its work is bounded by the size of the reply alone.
    pub fn is_light(&self) -> bool {
        let is_plain = |it: &model::Selector| !matches!(it, model::Selector::Filter(_));
        self.0.iter().all(|segment| match segment {
            Segment::Selector(one) => is_plain(one),
            Segment::Selectors(all) => all.iter().all(|it| matches!(it, model::Selector::Name(_))),
            Segment::Descendant(_) => false,
        })
    }

    pub(super) fn select<'a>(
        &self,
        root: JsonRef<'a>,
        room: usize,
    ) -> Result<Selected<'a>, String> {
        let mut evaluation = Evaluation::new(root);
        let is_step = |it: &&Segment| {
            matches!(it, Segment::Selector(model::Selector::Name(_) | model::Selector::Index(_)))
        };
        let (steps, rest) = self.0.split_at(self.0.iter().take_while(is_step).count());
        let (mut value, mut path) = (root, "$".to_owned());
        for step in steps {
            let next = evaluation.query(std::slice::from_ref(step), value)?.pop();
            value = next.ok_or_else(|| nothing_at(&path, value))?;
            path = match step {
                Segment::Selector(model::Selector::Name(name)) => below(&path, name),
                Segment::Selector(model::Selector::Index(index)) => format!("{path}[{index}]"),
                _ => path,
            };
        }
        let window = match rest {
            [] => Window::ALL,
            [Segment::Selector(model::Selector::Wildcard)] if value.kind() == JsonType::Array => {
                Window::ALL
            }
            [Segment::Selector(model::Selector::Slice(start, end, None | Some(1)))]
                if is_sliced(value) =>
            {
                let (start, end) = bounds(
                    *start,
                    *end,
                    value.as_str().map_or(value.count(), |it| it.chars().count()),
                );
                Window { start, end: end.max(start) }
            }
            _ if value.kind() == JsonType::String => return Err(nothing_at(&path, value)),
            _ => {
                let is_in_order = matches!(
                    rest[0],
                    Segment::Selector(
                        model::Selector::Wildcard | model::Selector::Slice(_, _, None | Some(1))
                    )
                );
                let through =
                    (is_in_order && value.kind() == JsonType::Array).then_some((value, path));
                let (all, first) = many(&mut evaluation, rest, value, room)?;
                return Ok(Selected::Many { all, first, through });
            }
        };
        Ok(Selected::One { value, path, window })
    }
}

fn is_sliced(value: JsonRef<'_>) -> bool {
    matches!(value.kind(), JsonType::Array | JsonType::Object | JsonType::String)
}

fn many<'a>(
    evaluation: &mut Evaluation<'a>,
    segments: &[Segment],
    from: JsonRef<'a>,
    room: usize,
) -> Result<(Vec<JsonRef<'a>>, Document), String> {
    let name = |it: &model::Selector| {
        if let model::Selector::Name(name) = it { Some(name.clone()) } else { None }
    };
    // A flat list of several fields would not say which is whose, or which was missing.
    let (segments, fields) = match segments {
        [before @ .., Segment::Selectors(last)] => last
            .iter()
            .map(name)
            .collect::<Option<Vec<_>>>()
            .map_or((segments, None), |it| (before, Some(it))),
        _ => (segments, None),
    };
    let mut matches = evaluation.query(segments, from)?;
    matches.retain(|it| {
        fields
            .as_ref()
            .is_none_or(|all| it.members().any(|(name, _)| all.iter().any(|it| *it == name)))
    });
    let (mut list, mut written) = (vec![b'['], 0_usize);
    for found in &matches {
        if list.len() > room {
            break;
        }
        list.extend((written > 0).then_some(b','));
        written += 1;
        let Some(fields) = &fields else {
            json::write(&mut list, *found);
            continue;
        };
        let mut object = Object::open(&mut list);
        for (name, member) in found.members().filter(|(name, _)| fields.iter().any(|it| it == name))
        {
            json::write(object.escaped_key(&name), member);
        }
        object.close();
    }
    list.push(b']');
    let first = Document::parse(list.into(), MAX_DEPTH).map_err(|it| it.to_string())?;
    Ok((matches, first))
}

fn nothing_at(path: &str, value: JsonRef<'_>) -> String {
    let names =
        Vec::from_iter(value.members().take(60).map(|(name, _)| excerpt(&name).into_owned()));
    let has = match value.kind() {
        JsonType::Object => format!("has {}", names.join(", ")),
        JsonType::Array => format!("is a list of {}", value.count()),
        other => format!("is of the type {other}"),
    };
    format!("The jsonpath matches nothing: {path}, in the reply's body, {has}.")
}

impl Selected<'_> {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Many { all, .. } if all.is_empty())
    }

    pub fn write(&self, fitter: &mut Fitter<'_>, room: usize) {
        match self {
            Self::One { value, path, window } => {
                fitter.write_all(*value, Some(path), *window, room)
            }
            Self::Many { all, first, through } => {
                fitter.write_matches(first.root(), all.len(), room, |kept| {
                    let Some((list, path)) = through else {
                        return "narrow it with a filter".into();
                    };
                    let precedes =
                        |item: &JsonRef<'_>| item.raw().as_ptr() <= all[kept].raw().as_ptr();
                    let next = list.elements().take_while(precedes).count().saturating_sub(1);
                    format!("to go on, start it with {path}[{next}:]")
                })
            }
        }
    }
}
