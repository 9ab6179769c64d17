//! A path as a description writes it.

pub(crate) struct Template<'t> {
    pub path: &'t str,
    pub query: &'t str,
}

pub(crate) struct Variable<'t> {
    pub name: &'t str,
    /// The segments that it spans, as in `{name=projects/*}`.
    pub shape: Option<&'t str>,
}

impl<'t> Template<'t> {
    /// A fragment only tells apart operations that share a path, and `{?a,b}` repeats the query's
    /// parameters.
    pub fn new(written: &'t str) -> Self {
        let route = written.split('#').next().unwrap_or_default();
        let route = route.split("{?").next().unwrap_or_default();
        let (path, query) = route.split_once('?').unwrap_or((route, ""));
        Self { path, query }
    }

    /// The path's fixed runs, each with the variable that follows it.
    pub fn runs(&self) -> impl Iterator<Item = (&'t str, Option<Variable<'t>>)> + use<'t> {
        self.path.split_inclusive('}').map(|run| {
            let Some((fixed, variable)) = run.strip_suffix('}').and_then(|it| it.split_once('{'))
            else {
                return (run, None);
            };
            let (name, shape) = variable.split_once('=').unzip();
            (fixed, Some(Variable { name: name.unwrap_or(variable), shape }))
        })
    }
}
