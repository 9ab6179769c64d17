//! Requests to issuers, and finding their endpoints (RFC 8414 and OpenID Connect Discovery).

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response, Url, header};
use serde_json::Value;

use super::claims::{Claims, shown};
use crate::http::negotiate::JSON;
use crate::http::outbound::{Outbound, explain, is_near, place};

const LARGEST_REPLY: usize = 1 << 20;

pub(super) struct Fetcher(Outbound);

impl Fetcher {
    pub fn new(ca_file: Option<&Path>) -> Result<Self, String> {
        Outbound::new(ca_file).map(Self)
    }

    pub async fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder, String> {
        Ok(self.0.client(url).await?.request(method, url.clone()).header(header::ACCEPT, JSON))
    }

    pub async fn get(&self, url: &Url) -> Result<Claims, String> {
        read(send(self.request(Method::GET, url).await?, url).await?).await
    }
}

pub(super) async fn send(request: RequestBuilder, url: &Url) -> Result<Response, String> {
    request.send().await.map_err(|error| format!("{}: {}", place(url), explain(error)))
}

/// The JSON object in a successful response.
pub(super) async fn read(mut response: Response) -> Result<Claims, String> {
    let (place, mut body) = (place(response.url()), Vec::new());
    if !response.status().is_success() {
        return Err(format!("{place} answered {}", response.status()));
    }
    while let Some(piece) =
        response.chunk().await.map_err(|error| format!("{place}: {}", explain(error)))?
    {
        if body.len() + piece.len() > LARGEST_REPLY {
            return Err(format!("{place} answered with more than {LARGEST_REPLY} bytes"));
        }
        body.extend_from_slice(&piece);
    }
    serde_json::from_slice(&body).map_err(|_| format!("{place} did not answer with a JSON object"))
}

/// Gives up on `work` after `limit`.
pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    tokio::time::timeout(limit, work)
        .await
        .unwrap_or_else(|_| Err(format!("no answer within {limit:?}")))
}

/// Reads a URL that nobody on the way can tamper with. It is not quoted, as it may hold a password.
pub(super) fn secure_url(setting: &str, text: &str) -> Result<Url, String> {
    let url = (Url::parse(text).ok().filter(|_| !text.contains(char::is_whitespace)))
        .ok_or_else(|| format!("{setting} must be a URL, such as \"https://login.example.com\""))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(format!("{setting} must not hold a user name or a password"));
    }
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_near(&url) => Ok(url),
        _ => Err(format!("{setting} must be https, unless it is on loopback")),
    }
}

/// One of an issuer's endpoints: configured, or to be looked up in its metadata.
pub(super) struct Place {
    pub fetcher: Arc<Fetcher>,
    pub configured: Option<Url>,
    /// The issuer's identifier, as it was written and as a URL.
    pub issuer: (String, Url),
    /// The endpoint's name in the metadata.
    pub field: &'static str,
}

impl Place {
    pub async fn find(&self) -> Result<Url, String> {
        if let Some(url) = &self.configured {
            return Ok(url.clone());
        }
        let mut problems = Vec::new();
        for url in self.documents() {
            match self.fetcher.get(&url).await.and_then(|document| self.named_in(&document, &url)) {
                Ok(endpoint) => return Ok(endpoint),
                Err(problem) => problems.push(problem),
            }
        }
        Err(problems.join("; "))
    }

    /// Where the metadata may be, in the order that MCP gives.
    fn documents(&self) -> Vec<Url> {
        let (_, issuer) = &self.issuer;
        let path = issuer.path().trim_end_matches('/');
        let mut paths = vec![
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("/.well-known/openid-configuration{path}"),
            format!("{path}/.well-known/openid-configuration"),
        ];
        paths.dedup();
        let at = |path: &String| {
            let mut url = issuer.clone();
            url.set_path(path);
            url
        };
        paths.iter().map(at).collect()
    }

    fn named_in(&self, document: &Claims, url: &Url) -> Result<Url, String> {
        let ((identifier, issuer), field) = (&self.issuer, self.field);
        let named = document.get("issuer").unwrap_or(&Value::Null);
        if named != identifier {
            return Err(format!("{url} is for the issuer {}, not {identifier:?}", shown(named)));
        }
        let text = document
            .get(field)
            .and_then(Value::as_str)
            .ok_or_else(|| format!("{url} has no {field}"))?;
        let endpoint = secure_url(&format!("the {field} in {url}"), text)?;
        if is_near(&endpoint) && !is_near(issuer) {
            return Err(format!("the {field} in {url} is on loopback, but the issuer is not"));
        }
        Ok(endpoint)
    }
}
