//! Keeping a path parameter from spelling another operation's path.
//!
//! `GET /users/{name}` with the name `export` is served as `GET /users/export`, which may be
//! excluded or have rules of its own. Many servers also decode `%2F` before they route, so the
//! name `ann/keys` could reach `GET /users/{name}/keys`.

use foldhash::HashMap;
use percent_encoding::percent_decode_str;

use crate::operation::Identity;

/// Every operation that is described, served or not, by its number of segments.
pub(crate) struct Routes(HashMap<usize, Vec<Route>>);

struct Route {
    method: String,
    path: String,
    /// `None` for one that holds a variable.
    segments: Vec<Option<String>>,
}

impl Routes {
    pub fn new(all: &[Identity]) -> Self {
        let mut routes = HashMap::<_, Vec<_>>::default();
        for Identity { method, path, .. } in all {
            let fixed = |it: &str| (!it.contains('{')).then(|| it.into());
            let segments = Vec::from_iter(segments(path).map(fixed));
            let route = Route { method: method.clone(), path: path.clone(), segments };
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
        // The first segment that is fixed in just one of the two decides.
        let variables = || segments(&ours.path).map(|it| it.contains('{'));
        let is_preferred = |it: &&Route| it.segments.iter().map(Option::is_none).lt(variables());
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

    /// Many routers ignore case.
    fn fitting<'r>(&'r self, method: &str, parts: &[&str]) -> impl Iterator<Item = &'r Route> {
        let fits = |(fixed, part): (&Option<String>, &&str)| {
            fixed.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(part))
        };
        let routes = self.0.get(&parts.len()).into_iter().flatten();
        routes.filter(move |it| it.method == method && it.segments.iter().zip(parts).all(fits))
    }
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/').split('/')
}
