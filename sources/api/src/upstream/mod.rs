//! Sending a request to the API: its credential, redirects, retries and limits.

mod base;
mod credential;
mod exchange;
mod health;
mod oauth;
mod secrets;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

pub(crate) use base::{Base, climbs, http_url};
use bytes::Bytes;
pub(crate) use credential::Credential;
use credential::Grant;
pub(crate) use exchange::fetch_description;
use exchange::{Broken, read};
use health::{Health, Sign};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Method, StatusCode, Url};
use toolweir::ToolError;
use toolweir::outbound::Outbound;

use crate::Api;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// A longer wait is the caller's to choose.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Upstream {
    name: String,
    pub outbound: Arc<Outbound>,
    headers: HeaderMap,
    health: Health,
    retries: u32,
    pub max_reply: usize,
}

pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    pub is_read: bool,
    pub may_repeat: bool,
}

pub(crate) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub cut: Option<Cut>,
    /// Whether an earlier attempt may have been carried out.
    pub follows_doubt: bool,
    /// What it was asked with, whose secrets it may repeat.
    pub grant: Arc<Grant>,
}

/// Why a body was not read to its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cut {
    TooLarge,
    StillStreaming,
    BrokenOff,
}

impl Upstream {
    pub fn new(api: &Api) -> Result<Self, String> {
        let header = |(name, value): (&String, &String)| {
            let header =
                HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
            let header = header.ok_or_else(|| format!("headers: {name:?} is no valid header"))?;
            match header.0.as_str() {
                "authorization" | "cookie" => {
                    Err(format!("headers: {name} is a secret, so it goes in auth.header"))
                }
                _ => Ok(header),
            }
        };
        if api.concurrency == 0 {
            return Err("concurrency must be at least 1".into());
        }
        Ok(Self {
            name: api.name.clone(),
            outbound: Arc::new(Outbound::new(api.ca_file.as_deref())?),
            headers: api.headers.iter().map(header).collect::<Result<_, _>>()?,
            health: Health::new(&api.name, api.concurrency),
            retries: api.retries,
            max_reply: api.max_reply,
        })
    }

    /// Gives the API's last reply, whatever its status.
    pub async fn send(
        &self,
        request: &Request,
        base: &Base,
        credential: &Credential,
        deadline: Instant,
    ) -> Result<Reply, ToolError> {
        let unsent = |cause| self.failure("was not called", cause).without_effect();
        let mut place = self.health.admit(deadline).await.map_err(unsent)?;
        let mut grant = credential.grant(&self.outbound, None).await.map_err(unsent)?;
        let (mut retries, mut may_renew, mut doubt) = (0, true, false);
        let outcome = loop {
            let outcome = self.exchange(request, base, &grant, deadline).await;
            let status = outcome.as_ref().ok().map(|it| it.status);
            // A request that was refused for its token was not carried out.
            if status == Some(StatusCode::UNAUTHORIZED) && std::mem::take(&mut may_renew) {
                let renewed = credential.grant(&self.outbound, Some(&grant)).await;
                if let Some(renewed) = renewed.ok().filter(|it| !Arc::ptr_eq(it, &grant)) {
                    grant = renewed;
                    continue;
                }
            }
            let may_retry = request.may_repeat && retries < self.retries;
            let wait = wait_after(&outcome, retries)
                .filter(|it| may_retry && Instant::now() + *it < deadline);
            let Some(wait) = wait else { break outcome };
            doubt |= outcome.map_or_else(|it| it.was_sent, |it| it.status.is_server_error());
            tokio::time::sleep(wait).await;
            retries += 1;
        };
        place.sign = Some(match outcome.as_ref().map(|it| it.status.as_u16()) {
            Err(_) | Ok(502..=504) => Sign::Down,
            Ok(500..) => Sign::Erring,
            Ok(_) => Sign::Well,
        });
        match outcome {
            Ok(reply) => Ok(Reply { follows_doubt: doubt, ..reply }),
            Err(Broken { cause, was_sent }) if was_sent || doubt => {
                Err(self.failure("gave no whole answer", cause).outcome_unknown())
            }
            Err(Broken { cause, .. }) => {
                Err(self.failure("cannot be reached", cause).without_effect())
            }
        }
    }

    fn failure(&self, what: &str, cause: String) -> ToolError {
        ToolError::unavailable(format!("The API {} {what}: {cause}.", self.name))
    }
}

/// How long to wait before trying again, if that could help.
fn wait_after(outcome: &Result<Reply, Broken>, retries: u32) -> Option<Duration> {
    let asked = match outcome {
        Ok(reply) if ![408, 429, 502, 503, 504].contains(&reply.status.as_u16()) => return None,
        Ok(reply) => reply.headers.get(RETRY_AFTER).and_then(retry_after),
        Err(_) => None,
    };
    // The jitter keeps callers that failed together from coming back together.
    let backoff = (FIRST_BACKOFF * 2_u32.pow(retries.min(5))).mul_f64(0.5 + fastrand::f64());
    match asked {
        Some(asked) => (asked <= LONGEST_WAIT).then(|| asked + backoff / 2),
        None => Some(backoff),
    }
}

fn retry_after(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?.trim();
    let in_seconds =
        text.parse().ok().map(|it| Duration::try_from_secs_f64(it).unwrap_or(Duration::MAX));
    in_seconds
        .or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok())
}
