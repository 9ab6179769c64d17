//! Keeping a path parameter from spelling another operation's path.
//!
//! `GET /users/{name}` with the name `export` is served as `GET /users/export`, which may be
//! excluded or have rules of its own. Many servers also decode `%2F` before they route, so the
//! name `ann/keys` could reach `GET /users/{name}/keys`.

use foldhash::HashMap;
use percent_encoding::percent_decode_str;
use wildmatch::WildMatchPattern;

use crate::operation::Identity;
use crate::template::{Template, Variable};

/// Every operation that is described, served or not, by its number of segments.
pub(crate) struct Routes(HashMap<usize, Vec<Route>>);

struct Route {
    method: String,
    path: String,
    segments: Vec<Segment>,
}

enum Segment {
    Fixed(String),
    /// With `*` for each variable, and the length of the text around those.
    Open(WildMatchPattern<'*', '\0'>, usize),
}

impl Segment {
    /// Many routers ignore case.
    fn takes(&self, part: &str) -> bool {
        match self {
            Self::Fixed(text) => text.eq_ignore_ascii_case(part),
            Self::Open(pattern, fixed) => *fixed == 0 || pattern.matches(part),
        }
    }

    /// Of two paths that both fit, the one with the first higher rank is served.
    fn rank(&self) -> usize {
        if let Self::Open(_, fixed) = self { *fixed } else { usize::MAX }
    }
}

impl Route {
    fn new(Identity { method, path, .. }: &Identity) -> Self {
        let run = |(fixed, variable): (&str, Option<Variable<'_>>)| {
            format!("{fixed}{}", variable.map_or("", |it| it.shape.unwrap_or("*")))
        };
        let pattern = String::from_iter(Template::new(path).runs().map(run));
        let segment = |it: &str| match it.contains('*') {
            true => {
                Segment::Open(WildMatchPattern::new_case_insensitive(it), it.replace('*', "").len())
            }
            false => Segment::Fixed(it.into()),
        };
        Self {
            method: method.clone(),
            path: path.clone(),
            segments: segments(&pattern).map(segment).collect(),
        }
    }
}

impl Routes {
    pub fn new(all: &[Identity]) -> Self {
        let mut routes = HashMap::<_, Vec<_>>::default();
        for route in all.iter().map(Route::new) {
            routes.entry(route.segments.len()).or_default().push(route);
        }
        Self(routes)
    }

    /// The path of an operation that the API could serve in place of `ours`, once that is `filled`.
    pub fn rival(&self, ours: &Identity, filled: &str) -> Option<&str> {
        if !ours.path.contains('{') {
            return None;
        }
        let decoded =
            Vec::from_iter(segments(filled).map(|it| percent_decode_str(it).decode_utf8_lossy()));
        let whole = Vec::from_iter(decoded.iter().map(|it| &**it));
        let is_preferred = |other: &&Route| {
            let ranks = |it: &Route| Vec::from_iter(it.segments.iter().map(Segment::rank));
            other.path != ours.path && ranks(other) > ranks(&Route::new(ours))
        };
        let rival = self.fitting(&ours.method, &whole).find(is_preferred).or_else(|| {
            let parts = whole
                .iter()
                .any(|it| it.contains('/'))
                .then(|| whole.iter().flat_map(|it| it.split('/')))?;
            let parts = Vec::from_iter(
                parts.enumerate().filter(|(at, it)| *at == 0 || !it.is_empty()).map(|it| it.1),
            );
            self.fitting(&ours.method, &parts).find(|it| it.path != ours.path)
        });
        rival.map(|it| &*it.path)
    }

    fn fitting<'r>(&'r self, method: &str, parts: &[&str]) -> impl Iterator<Item = &'r Route> {
        let fits = |(segment, part): (&Segment, &&str)| segment.takes(part);
        let routes = self.0.get(&parts.len()).into_iter().flatten();
        routes.filter(move |it| it.method == method && it.segments.iter().zip(parts).all(fits))
    }
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.trim_end_matches('/').split('/')
}
