//! What the server signs in to an API with.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use toolweir::outbound::Outbound;

use super::oauth::Tokens;
use super::secrets::Secrets;
use crate::{Auth, Basic};

pub(crate) enum Credential {
    Fixed(Arc<Grant>),
    Renewed(Arc<Tokens>),
}

/// A credential as it goes on a request.
pub(crate) struct Grant {
    pub headers: HeaderMap,
    query: Vec<(String, String)>,
    pub secrets: Secrets,
}

impl Auth {
    pub(crate) fn is_empty(&self) -> bool {
        self.schemes() == 0 && self.header.is_empty() && self.query.is_empty()
    }

    fn schemes(&self) -> usize {
        [self.bearer.is_some(), self.basic.is_some(), self.oauth.is_some()]
            .into_iter()
            .filter(|it| *it)
            .count()
    }
}

impl Credential {
    pub fn new(auth: &Auth) -> Result<Self, String> {
        let is_written = auth.header.keys().any(|it| it.eq_ignore_ascii_case("authorization"));
        if auth.schemes() + usize::from(is_written) > 1 {
            return Err(
                "it takes only one of bearer, basic, oauth and an Authorization header".into()
            );
        }
        let grant = Grant::new(auth)?;
        Ok(match &auth.oauth {
            Some(oauth) => Self::Renewed(Arc::new(Tokens::new(auth, oauth)?)),
            None => Self::Fixed(Arc::new(grant)),
        })
    }

    /// The grant to use now. `refused` is one that the API would not take.
    pub async fn grant(
        &self,
        outbound: &Arc<Outbound>,
        refused: Option<&Arc<Grant>>,
    ) -> Result<Arc<Grant>, String> {
        match self {
            Self::Fixed(grant) => Ok(Arc::clone(grant)),
            Self::Renewed(tokens) => Box::pin(tokens.grant(outbound, refused)).await,
        }
    }
}

impl Grant {
    /// Secrets are trimmed, as one that was read from a file often ends in a line end.
    pub(super) fn new(auth: &Auth) -> Result<Self, String> {
        let (mut headers, mut secrets) = (HeaderMap::new(), Vec::new());
        let mut set = |name: HeaderName, text: String| {
            let mut value = HeaderValue::try_from(&text)
                .map_err(|_| format!("{name} holds a control character"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
            // Such as the keys in `token KEY`, in `Token a="KEY", b="KEY"` or in several cookies.
            for word in text.split([';', ',']).filter_map(|it| it.split_whitespace().last()) {
                let value = word.split_once('=').map(|(_, it)| it.trim_matches('"'));
                secrets.extend([word].into_iter().chain(value).map(String::from));
            }
            secrets.push(text);
            Ok::<_, String>(())
        };
        let filled = |what: &str, secret: &str| match secret.trim() {
            "" => Err(format!("{what} is empty")),
            secret => Ok(secret.to_owned()),
        };
        if let Some(token) = &auth.bearer {
            let token = filled("bearer", token)?;
            set(
                AUTHORIZATION,
                format!("Bearer {}", token.strip_prefix("Bearer ").unwrap_or(&token)),
            )?;
        }
        if let Some(Basic { username, password }) = &auth.basic {
            set(
                AUTHORIZATION,
                format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}"))),
            )?;
        }
        for (name, key) in &auth.header {
            let header =
                HeaderName::try_from(name).map_err(|_| format!("{name:?} is no header's name"))?;
            set(header, filled(name, key)?)?;
        }
        let query = auth.query.iter().map(|(name, key)| Ok((name.clone(), filled(name, key)?)));
        let query = query.collect::<Result<Vec<_>, String>>()?;
        secrets.extend(query.iter().flat_map(|(name, key)| [format!("{name}={key}"), key.clone()]));
        // Some APIs take the key as the user's name, with no password to speak of.
        let basic = auth
            .basic
            .iter()
            .map(|it| if it.password.len() > 1 { &it.password } else { &it.username });
        secrets.extend(basic.chain(auth.oauth.iter().map(|it| &it.client_secret)).cloned());
        Ok(Self { headers, query, secrets: Secrets::new(secrets)? })
    }

    /// Adds the keys that travel in the query, unless a redirect has kept them.
    pub fn sign(&self, url: &mut Url) {
        for (name, key) in &self.query {
            if !url.query_pairs().any(|(other, _)| other == *name) {
                url.query_pairs_mut().append_pair(name, key);
            }
        }
    }
}
