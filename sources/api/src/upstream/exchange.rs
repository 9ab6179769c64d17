//! One attempt at a request: through its redirects, to the end of its body.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::header::{CONTENT_TYPE, COOKIE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Method, Response, StatusCode, Url};
use toolweir::outbound::explain;

use super::credential::Grant;
use super::{Base, Credential, Cut, Reply, Request, Upstream};
use crate::Api;
use crate::description::LARGEST;

const MOST_REDIRECTS: usize = 5;
const LONGEST_ERROR: usize = 64 << 10;
/// A stream is left this long before the deadline, so that what it has sent still gets out.
const LAST_MOMENT: Duration = Duration::from_millis(250);
/// A read leaves a stream of events once it has been silent for this long.
const SILENCE: Duration = Duration::from_secs(2);
const DESCRIPTION_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Broken {
    pub cause: String,
    pub was_sent: bool,
}

impl From<reqwest::Error> for Broken {
    fn from(error: reqwest::Error) -> Self {
        Self { was_sent: !error.is_connect() && !error.is_builder(), cause: explain(error) }
    }
}

impl Upstream {
    pub(super) async fn exchange(
        &self,
        request: &Request,
        base: &Base,
        grant: &Arc<Grant>,
        deadline: Instant,
    ) -> Result<Reply, Broken> {
        let client = self
            .outbound
            .client(base.url())
            .await
            .map_err(|cause| Broken { cause, was_sent: false })?;
        let (mut url, mut method, mut body) =
            (request.url.clone(), &request.method, request.body.as_ref());
        let mut redirects = 0;
        let mut response = loop {
            grant.sign(&mut url);
            let mut outgoing = reqwest::Request::new(method.clone(), url);
            *outgoing.headers_mut() = request.headers.clone();
            for (name, value) in self.headers.iter().chain(&grant.headers) {
                // The cookies that are parameters follow those that are a credential.
                let others = request.headers.get(name).filter(|_| name == COOKIE);
                let all = others.map(|it| [value.as_bytes(), b"; ", it.as_bytes()].concat());
                let all = all.and_then(|it| HeaderValue::from_bytes(&it).ok());
                outgoing.headers_mut().insert(name, all.unwrap_or_else(|| value.clone()));
            }
            *outgoing.body_mut() = body.cloned().map(Into::into);
            let response = client.execute(outgoing).await?;
            let next = location(&response, request.is_read).filter(|it| base.holds(it));
            let Some(next) = next.filter(|_| redirects < MOST_REDIRECTS) else { break response };
            if response.status() == StatusCode::SEE_OTHER && method != Method::HEAD {
                (method, body) = (&Method::GET, None);
            }
            (url, redirects) = (next, redirects + 1);
        };

        let (status, mut body) = (response.status(), Vec::new());
        let headers = std::mem::take(response.headers_mut());
        let most = if status.is_success() { self.max_reply } else { LONGEST_ERROR };
        let cut = match streams(&headers) {
            Some(is_endless) => {
                let silence = (is_endless && request.is_read).then_some(SILENCE);
                Box::pin(read_stream(&mut response, &mut body, most, deadline, silence)).await
            }
            None => read(&mut response, &mut body, most).await,
        };
        // Only a read is worth repeating for its body. Otherwise the status says what happened.
        let cut = match cut {
            Err(error) if status.is_success() && request.is_read => return Err(error.into()),
            cut => cut.unwrap_or(Some(Cut::BrokenOff)),
        };
        Ok(Reply { status, headers, body, cut, follows_doubt: false, grant: Arc::clone(grant) })
    }
}

/// Where to send the request next. After any other redirect than these two, an effect would
/// either be repeated or be turned into a read that looks like its success.
fn location(response: &Response, is_read: bool) -> Option<Url> {
    let status = response.status().as_u16();
    let is_followed = [307, 308].contains(&status) || is_read && [301, 302, 303].contains(&status);
    let location = response.headers().get(LOCATION).filter(|_| is_followed)?;
    response.url().join(str::from_utf8(location.as_bytes()).ok()?).ok()
}

/// Whether the body is a series of records, and if so, whether it usually has no end.
fn streams(headers: &HeaderMap) -> Option<bool> {
    let media_type = headers.get(CONTENT_TYPE)?.to_str().ok()?;
    let has = |words: &[&str]| words.iter().any(|it| media_type.contains(it));
    let is_endless = has(&["event-stream", "stream=watch"]);
    (is_endless || has(&["ndjson", "jsonl", "json-seq"])).then_some(is_endless)
}

pub(super) async fn read(
    response: &mut Response,
    body: &mut Vec<u8>,
    most: usize,
) -> reqwest::Result<Option<Cut>> {
    while let Some(piece) = response.chunk().await? {
        if !append(body, &piece, most) {
            return Ok(Some(Cut::TooLarge));
        }
    }
    Ok(None)
}

async fn read_stream(
    response: &mut Response,
    body: &mut Vec<u8>,
    most: usize,
    deadline: Instant,
    silence: Option<Duration>,
) -> reqwest::Result<Option<Cut>> {
    let last = deadline.checked_sub(LAST_MOMENT).unwrap_or(deadline);
    loop {
        let until = silence.map_or(last, |it| last.min(Instant::now() + it));
        match tokio::time::timeout_at(until.into(), response.chunk()).await {
            Ok(piece) => match piece? {
                Some(piece) if !append(body, &piece, most) => return Ok(Some(Cut::TooLarge)),
                Some(_) if Instant::now() < last => {}
                Some(_) => return Ok(Some(Cut::StillStreaming)),
                None => return Ok(None),
            },
            Err(_) => return Ok(Some(Cut::StillStreaming)),
        }
    }
}

/// Whether all of `piece` had room.
fn append(body: &mut Vec<u8>, piece: &[u8], most: usize) -> bool {
    let room = most - body.len();
    body.extend_from_slice(&piece[..piece.len().min(room)]);
    piece.len() <= room
}

/// The description at `url`. The credential goes with it only to the configured base URL's origin.
pub(crate) async fn fetch_description(
    api: &Api,
    url: &Url,
    base: Option<&Base>,
) -> Result<Vec<u8>, String> {
    // Its connections may belong to a runtime that is gone by the time of the first call.
    let upstream = Upstream { max_reply: LARGEST, ..Upstream::new(api)? };
    let is_at_base = base.is_some_and(|it| it.url().origin() == url.origin());
    let credential =
        Credential::new(&if is_at_base { api.auth.clone() } else { Default::default() })?;
    let origin = Base::new(&url.origin().ascii_serialization())?;
    let (headers, body) = Default::default();
    let request = Request {
        method: Method::GET,
        url: url.clone(),
        headers,
        body,
        is_read: true,
        may_repeat: true,
    };
    let deadline = Instant::now() + DESCRIPTION_PATIENCE;
    let reply = tokio::time::timeout_at(
        deadline.into(),
        upstream.send(&request, &origin, &credential, deadline),
    );
    let reply = reply.await.map_err(|_| format!("no answer within {DESCRIPTION_PATIENCE:?}"))?;
    match reply.map_err(|it| it.to_string())? {
        Reply { status, .. } if status.is_redirection() => {
            Err(format!("it answered {status}, to another origin or without end"))
        }
        Reply { status, .. } if !status.is_success() => Err(format!("it answered {status}")),
        Reply { cut: Some(_), .. } => Err(format!("it is over the limit of {LARGEST} bytes")),
        Reply { body, .. } => Ok(body),
    }
}
