//! The parts of a database's URL.
//!
//! Drivers' own parsers take the rest of a password for the host once they meet an `@`. This one
//! refuses a URL in which a password's end is in doubt, and its errors quote no value.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;

const ENCODE: &str = "in a user name, password or parameter, write `@` as %40, `/` as %2F, `?` as \
                      %3F, `&` as %26 and `%` as %25";

/// A URL's parts under libpq's names for them. Each is removed as it is understood.
pub struct Parameters {
    values: BTreeMap<String, String>,
    /// Whether the query has a password, so that an unknown name may be the rest of it.
    query_is_secret: bool,
}

impl Parameters {
    /// Reads what follows a URL's `://`.
    pub fn parse(rest: &str) -> Result<Self, String> {
        let (credentials, rest) = rest.split_once('@').unwrap_or(("", rest));
        let has_query = credentials.split_once('?').is_some_and(|(_, query)| query.contains('='));
        if rest.contains('@') || credentials.contains('/') || has_query {
            return Err(format!("the URL can be read in more than one way; {ENCODE}"));
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) =
            hosts.split(',').map(split_port).collect::<Result<_, _>>()?;
        let (hosts, ports) = (hosts.join(","), ports.join(","));

        let mut values = BTreeMap::new();
        let names = ["user", "password", "host", "port", "dbname"];
        for (name, value) in names.into_iter().zip([user, password, &hosts, &ports, database]) {
            values.insert(name.to_owned(), decode(value)?);
        }
        let mut query_is_secret = false;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = (pair.split_once('='))
                .ok_or_else(|| format!("a parameter of the URL has no `=`; {ENCODE}"))?;
            let (name, value) = match (decode(name)?, decode(value)?) {
                (name, value) if name == "ssl" && value == "true" => {
                    ("sslmode".into(), "require".into())
                }
                pair => pair,
            };
            query_is_secret |= name.to_lowercase().contains("password");
            values.insert(name, value);
        }
        Ok(Self { values, query_is_secret })
    }

    /// Takes a value, unless it is empty.
    pub fn text(&mut self, name: &str) -> Option<String> {
        self.values.remove(name).filter(|value| !value.is_empty())
    }

    /// Takes a whole number.
    pub fn number<T: FromStr>(&mut self, name: &str) -> Result<Option<T>, String> {
        let number = self.text(name).map(|text| text.parse()).transpose();
        number.map_err(|_| format!("`{name}` must be a whole number"))
    }

    /// Takes a time. Zero leaves it at its default.
    pub fn seconds(&mut self, name: &str) -> Result<Option<Duration>, String> {
        let seconds = self.number::<u16>(name)?.filter(|seconds| *seconds > 0);
        Ok(seconds.map(|seconds| Duration::from_secs(seconds.into())))
    }

    /// Takes one of several words.
    pub fn choice<T: Copy>(
        &mut self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, String> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| *word == text).ok_or_else(|| {
            let words = Vec::from_iter(choices.iter().map(|(word, _)| *word));
            format!("`{name}` must be one of: {}", words.join(", "))
        })?;
        Ok(Some(chosen.1))
    }

    /// Takes values that are parted by commas.
    pub fn list(&mut self, name: &str) -> Vec<String> {
        self.text(name).iter().flat_map(|text| text.split(',')).map(str::to_owned).collect()
    }

    /// Takes the files of a client's certificate and of its key.
    pub fn identity(
        &mut self,
        certificate: &str,
        key: &str,
    ) -> Result<Option<(PathBuf, PathBuf)>, String> {
        match (self.text(certificate), self.text(key)) {
            (Some(certificate), Some(key)) => Ok(Some((certificate.into(), key.into()))),
            (None, None) => Ok(None),
            _ => Err(format!("`{certificate}` and `{key}` must be given together")),
        }
    }

    /// Refuses whatever has not been taken.
    pub fn finish(self) -> Result<(), String> {
        match self.values.keys().next() {
            None => Ok(()),
            Some(_) if self.query_is_secret => {
                Err(format!("the URL has a parameter that is not supported; {ENCODE}"))
            }
            Some(name) => Err(format!("the URL's parameter `{name}` is not supported")),
        }
    }
}

fn split_port(host: &str) -> Result<(&str, &str), &'static str> {
    let Some(bracketed) = host.strip_prefix('[') else {
        return Ok(host.split_once(':').unwrap_or((host, "")));
    };
    (bracketed.split_once("]:").or_else(|| Some((bracketed.strip_suffix(']')?, ""))))
        .ok_or("an IPv6 address in the URL lacks its `]`")
}

fn decode(text: &str) -> Result<String, String> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    (percent_decode_str(text).decode_utf8().ok())
        .filter(|decoded| text.split('%').skip(1).all(is_escape) && !decoded.contains('\0'))
        .map(Cow::into_owned)
        .ok_or_else(|| format!("the URL has a `%` that does not encode a character; {ENCODE}"))
}
