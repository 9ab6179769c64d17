//! One HTTP request, from its headers to its response.

use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderName, HeaderValue};
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use http_body::Body;
use tokio_util::sync::CancellationToken;
use toolweir_core::{Caller, Engine, Event, Exchange, Reply};
use toolweir_legacy::{Era, Sessions, before_initialize};
use toolweir_protocol::headers::{PROTOCOL_VERSION, SESSION_ID};
use toolweir_protocol::{ErrorKind, Message, Method as Rpc, RpcError};

use super::negotiate::{Accepts, EVENTS, JSON, RequestHeaders, carries_json};
use super::perimeter::{self, Perimeter};
use super::{Callers, HttpOptions, ReplyBody, body};

type Answer = Response<ReplyBody>;

pub(super) struct Endpoint {
    pub engine: Engine,
    pub callers: Callers,
    pub winding_down: CancellationToken,
    pub idle_timeout: Duration,
    perimeter: Perimeter,
    sessions: Sessions,
    keep_alive: Duration,
}

impl Endpoint {
    pub fn new(engine: &Engine, callers: Callers, options: &HttpOptions) -> Result<Self, String> {
        let (keep_alive, idle_timeout) = (options.keep_alive, options.idle_timeout);
        if keep_alive.is_zero() || keep_alive >= idle_timeout || idle_timeout.as_secs() > 24 * 3600
        {
            return Err(
                "keep_alive must be above zero and below idle_timeout, which is at most a day"
                    .into(),
            );
        }
        Ok(Self {
            engine: engine.clone(),
            perimeter: Perimeter::new(options, callers.is_local())?,
            callers,
            winding_down: CancellationToken::new(),
            sessions: Sessions::new(engine),
            keep_alive,
            idle_timeout,
        })
    }

    /// `on_loopback` says that the listener is known to be on loopback.
    pub async fn answer<B>(&self, request: Request<B>, on_loopback: bool) -> Answer
    where
        B: Body<Data = Bytes, Error: Send> + Unpin + Send + 'static,
    {
        let (request, mut body) = request.into_parts();
        let awaits_continue = !body.is_end_stream() && request.headers.contains_key(header::EXPECT);
        let (mut response, origin) = match self.perimeter.admit(&request, on_loopback) {
            Ok(origin) => {
                (self.route(request, &mut body).await.unwrap_or_else(|it| refusal(&it)), origin)
            }
            Err(error) => (refusal(&error), None),
        };
        if !awaits_continue {
            body::discard(body);
        }
        if let Some(origin) = origin {
            perimeter::allow_origin(response.headers_mut(), origin);
        }
        response
    }

    async fn route<B>(&self, request: Parts, body: &mut B) -> Result<Answer, RpcError>
    where
        B: Body<Data = Bytes> + Unpin,
    {
        // A browser sends its preflight without credentials.
        if request.method == Method::OPTIONS {
            let mut response = empty(StatusCode::NO_CONTENT);
            perimeter::allow_preflight(response.headers_mut(), &request.headers);
            return Ok(response);
        }
        let caller = (self.callers.identify(&request)).ok_or_else(|| {
            RpcError::new(ErrorKind::Unauthenticated, "The request has no valid credential")
        })?;
        let accepts = Accepts::of(&request.headers);
        let headers = RequestHeaders(request.headers);
        if request.method != Method::POST {
            return Box::pin(self.legacy_method(&request.method, &headers, caller, accepts)).await;
        }
        if !accepts.json && !accepts.events {
            return Ok(rejected(
                StatusCode::NOT_ACCEPTABLE,
                format!("Accept must allow {JSON} or {EVENTS}"),
            ));
        }
        if !carries_json(&headers.0) {
            return Ok(rejected(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                format!("Content-Type must be {JSON}"),
            ));
        }

        let limits = self.engine.limits();
        let message = match Message::parse(body::read(body, limits).await?, limits.depth) {
            Ok(message) => message,
            Err(rejection) => return Ok(json(rejection.into())),
        };
        let is_request = matches!(message, Message::Request(_));
        let exchange = match Era::of(&self.engine, Some(&message), headers.first(PROTOCOL_VERSION))
        {
            Era::Modern => {
                crate::modern(&self.engine, message, caller, Some(headers), accepts.events)
            }
            Era::Legacy => {
                match Box::pin(self.legacy_post(message, &headers, caller, accepts)).await {
                    Ok(exchange) => exchange,
                    Err(response) => return Ok(response),
                }
            }
        };
        Ok(self.respond(exchange, accepts, is_request).await)
    }

    /// Answers with JSON if the reply is all that there is to send, and otherwise with a stream.
    #[inline]
    async fn respond(&self, mut exchange: Exchange, accepts: Accepts, is_request: bool) -> Answer {
        match exchange.next().await {
            Event::Finished(Some(reply)) if accepts.json || status_of(&reply) != StatusCode::OK => {
                json(reply)
            }
            Event::Finished(None) if !is_request => empty(StatusCode::ACCEPTED),
            first => {
                let mut response = Response::new(ReplyBody::events(
                    first,
                    exchange,
                    self.keep_alive,
                    &self.winding_down,
                ));
                let headers = response.headers_mut();
                headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(EVENTS));
                // `no-transform` keeps a proxy's compression from holding events back.
                headers.insert(
                    header::CACHE_CONTROL,
                    HeaderValue::from_static("no-cache, no-transform"),
                );
                headers.insert(
                    HeaderName::from_static("x-accel-buffering"),
                    HeaderValue::from_static("no"),
                );
                response
            }
        }
    }

    /// Starts a legacy message's exchange, or answers it outright.
    async fn legacy_post(
        &self,
        message: Message,
        headers: &RequestHeaders,
        caller: Caller,
        accepts: Accepts,
    ) -> Result<Exchange, Answer> {
        let refuse = |error| json(Reply::failure(message.request_id(), &error));
        if let Message::Request(request) = &message
            && request.method == Rpc::Initialize
        {
            let (reply, session) =
                self.sessions.initialize(request, &caller).await.map_err(refuse)?;
            let mut response = self.respond(Exchange::finished(Some(reply)), accepts, true).await;
            let session = HeaderValue::try_from(session).expect("a session id is Base64");
            response.headers_mut().insert(HeaderName::from_static(SESSION_ID), session);
            return Err(response);
        }
        Sessions::check_version(headers.first(PROTOCOL_VERSION)).map_err(refuse)?;
        let Some(token) = headers.first(SESSION_ID) else {
            return Ok(Exchange::finished(before_initialize(&message)));
        };
        let session = self.sessions.find(token, &caller).await.map_err(refuse)?;
        // To these clients a closed connection is only that. They cancel with a notification.
        Ok(session.receive(message, caller, accepts.events).surviving_drop())
    }

    /// GET and DELETE, which exist only within a legacy session.
    async fn legacy_method(
        &self,
        method: &Method,
        headers: &RequestHeaders,
        caller: Caller,
        accepts: Accepts,
    ) -> Result<Answer, RpcError> {
        let version = headers.first(PROTOCOL_VERSION);
        let is_legacy = Era::of(&self.engine, None, version) == Era::Legacy;
        let (Some(token), &Method::GET | &Method::DELETE) =
            (headers.first(SESSION_ID).filter(|_| is_legacy), method)
        else {
            return Ok(only_post());
        };
        Sessions::check_version(version)?;
        let session = self.sessions.find(token, &caller).await?;
        if method == Method::DELETE {
            session.end().await?;
            return Ok(empty(StatusCode::OK));
        }
        if !accepts.events {
            return Ok(rejected(StatusCode::NOT_ACCEPTABLE, format!("Accept must allow {EVENTS}")));
        }
        let Some(changes) = session.listen(caller) else { return Ok(only_post()) };
        Ok(self.respond(changes, accepts, true).await)
    }
}

#[inline]
fn status_of(reply: &Reply) -> StatusCode {
    reply
        .error
        .and_then(|kind| StatusCode::from_u16(kind.http_status()).ok())
        .unwrap_or(StatusCode::OK)
}

#[inline]
fn json(reply: Reply) -> Answer {
    let status = status_of(&reply);
    let mut response = Response::new(ReplyBody::whole(reply.body));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, const { HeaderValue::from_static(JSON) });
    match status {
        StatusCode::UNAUTHORIZED => {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
        }
        StatusCode::SERVICE_UNAVAILABLE => {
            headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"))
        }
        _ => None,
    };
    response
}

fn refusal(error: &RpcError) -> Answer {
    json(Reply::failure(None, error))
}

/// A refusal for a reason that HTTP has a status of its own for.
pub(super) fn rejected(status: StatusCode, message: impl Into<String>) -> Answer {
    let mut response = refusal(&RpcError::new(ErrorKind::InvalidRequest, message));
    *response.status_mut() = status;
    response
}

fn only_post() -> Answer {
    let mut response = rejected(StatusCode::METHOD_NOT_ALLOWED, "Send each message as a POST");
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("POST, OPTIONS"));
    response
}

fn empty(status: StatusCode) -> Answer {
    let mut response = Response::new(ReplyBody::whole(Bytes::new()));
    *response.status_mut() = status;
    response
}
