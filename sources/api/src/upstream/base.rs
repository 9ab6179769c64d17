//! The base URL, which no request leaves.

use percent_encoding::percent_decode_str;
use reqwest::Url;

pub(crate) struct Base(Url);

impl Base {
    /// No error quotes the URL, as it may hold a password.
    pub fn new(text: &str) -> Result<Self, &'static str> {
        let url = http_url(text)?;
        match url.query().or(url.fragment()) {
            Some(_) => Err("cannot have a query; a key goes in `auth.query`"),
            None => Ok(Self(url)),
        }
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// Without a slash at the end.
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    /// The URL with this path and query after the base's own path, if that stays within it.
    pub fn with(&self, target: &str) -> Option<Url> {
        Url::parse(&format!("{}{target}", self.as_str())).ok().filter(|it| self.holds(it))
    }

    pub fn holds(&self, url: &Url) -> bool {
        // The text starts with the scheme, any user, the host and the port, each in one spelling.
        let rest = url.as_str().strip_prefix(self.as_str());
        rest.is_some_and(|it| it.is_empty() || it.starts_with(['/', '?', '#']))
            && !climbs(url.path())
    }
}

pub(crate) fn http_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|it| ["http", "https"].contains(&it.scheme()));
    let url = url
        .filter(|_| !text.contains(['{', '}']))
        .ok_or("must be a URL, such as https://api.example.com")?;
    match url.username().is_empty() && url.password().is_none() {
        true => Ok(url),
        false => Err("cannot hold a user or a password; those go in `auth.basic`"),
    }
}

/// Whether some server or proxy could read `.` or `..` in this part of a path. Many decode `%2F`
/// first, take `\` for `/`, or drop what follows a `;`.
pub(crate) fn climbs(path: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    decoded
        .split(['/', '\\'])
        .any(|step| matches!(step.split(';').next().map(str::trim), Some("." | "..")))
}
