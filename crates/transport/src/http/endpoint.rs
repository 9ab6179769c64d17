//! One HTTP request, from its headers to its response.

use std::sync::Arc;

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::header::{self, HeaderName, HeaderValue};
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use http_body::Body;
use tokio_util::sync::CancellationToken;
use toolweir_core::audit::Transport;
use toolweir_core::{Caller, Engine, Event, Exchange, Reply};
use toolweir_legacy::{Era, Sessions, before_initialize};
use toolweir_protocol::headers::{PROTOCOL_VERSION, SESSION_ID};
use toolweir_protocol::{ErrorKind, Message, Method as Rpc, Rejection, Remedy, RpcError};

use super::gate::Gate;
use super::large::{self, Turn};
use super::negotiate::{Accepts, EVENTS, JSON, RequestHeaders, carries_json};
use super::perimeter::{self, Perimeter};
use super::readiness::Readiness;
use super::refusal::{self, Refusal, Refused};
use super::{Callers, HttpOptions, ReplyBody, body};

type Answer = Response<ReplyBody>;

pub(super) struct Endpoint {
    pub engine: Engine,
    pub door: ArcSwap<Door>,
    /// Whether the callers are the local user, which other callers cannot change.
    pub is_local: bool,
    pub well_known_paths: Vec<String>,
    pub options: HttpOptions,
    pub winding_down: CancellationToken,
    pub readiness: Readiness,
    perimeter: Perimeter,
    sessions: Sessions,
}

/// A gate, for as long as its callers are the ones in force.
pub(super) struct Door {
    pub gate: Gate,
    /// Ends the subscriptions that it let in.
    closing: CancellationToken,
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
        let (gate, winding_down) = (Gate::new(callers, options)?, CancellationToken::new());
        Ok(Self {
            engine: engine.clone(),
            perimeter: Perimeter::new(options, gate.is_local())?,
            is_local: gate.is_local(),
            well_known_paths: gate.well_known_paths().into(),
            options: options.clone(),
            door: ArcSwap::from_pointee(Door { gate, closing: winding_down.child_token() }),
            winding_down,
            sessions: Sessions::new(engine),
            readiness: Readiness::default(),
        })
    }

    pub fn replace_gate(&self, gate: Gate) {
        let door = Door { gate, closing: self.winding_down.child_token() };
        self.door.swap(Arc::new(door)).closing.cancel();
    }

    /// The answer to a request for the OAuth metadata.
    pub fn well_known<B>(&self, request: &Request<B>) -> Option<Answer> {
        self.door.load().gate.well_known(&self.engine, request)
    }

    /// `on_loopback` says that the listener is known to be on loopback.
    pub async fn answer<B>(&self, request: Request<B>, on_loopback: bool) -> Answer
    where
        B: Body<Data = Bytes, Error: Send> + Unpin + Send + 'static,
    {
        let (request, mut body) = request.into_parts();
        let awaits_continue = !body.is_end_stream() && request.headers.contains_key(header::EXPECT);
        let (routed, origin) = match self.perimeter.admit(&request, on_loopback) {
            Ok(origin) => (self.route(request, &mut body).await, origin),
            Err(error) => (Err(error.into()), None),
        };
        let mut response = routed.unwrap_or_else(|refusal| self.refuse(*refusal));
        if !awaits_continue {
            body::discard(body);
        }
        if let Some(origin) = origin {
            perimeter::allow_origin(response.headers_mut(), origin);
        }
        response
    }

    /// Answers a request that did not reach the pipeline. Every such refusal passes through here.
    #[cold]
    pub fn refuse(&self, refusal: Refusal) -> Answer {
        let Refusal { error, status, id, message, caller, token_problem } = refusal;
        let reply = Reply::failure(id.as_ref(), &error);
        self.audit(caller.as_ref(), message.as_ref(), reply.error);
        self.json(status, reply, token_problem)
    }

    fn audit(&self, caller: Option<&Caller>, message: Option<&Message>, error: Option<ErrorKind>) {
        crate::audit(
            &self.engine,
            Transport::Http,
            caller,
            message.and_then(Message::request),
            error,
        );
    }

    async fn route<B>(&self, mut request: Parts, body: &mut B) -> Result<Answer, Refused>
    where
        B: Body<Data = Bytes> + Unpin,
    {
        // A browser sends its preflight without credentials.
        if request.method == Method::OPTIONS {
            let mut response = empty(StatusCode::NO_CONTENT);
            perimeter::allow_preflight(
                response.headers_mut(),
                &request.headers,
                "POST, GET, DELETE",
            );
            return Ok(response);
        }
        let door = self.door.load();
        let caller = match door.gate.recognize(&mut request) {
            Some(caller) => caller,
            None => Box::pin(door.gate.verify(&mut request)).await?,
        };
        let accepts = Accepts::of(&request.headers);
        let headers = RequestHeaders(request.headers);
        if request.method != Method::POST {
            let answer =
                Box::pin(self.legacy_method(&request.method, &headers, &caller, accepts, &door));
            return answer.await.map_err(|it| it.of(&caller));
        }
        check_media(&headers, accepts).map_err(|it| it.of(&caller))?;

        let limits = self.engine.limits();
        let bytes = body::read(body, limits).await.map_err(|it| Refused::from(it).of(&caller))?;
        let parsed = match bytes.len() < large::BYTES {
            true => Message::parse(bytes, limits.depth).map(|it| (it, None)).map_err(Refused::from),
            false => Box::pin(large::parse(bytes, limits.depth)).await.map(|it| (it.0, Some(it.1))),
        };
        let (message, turn) = parsed.map_err(|it| it.of(&caller))?;
        let is_request = matches!(message, Message::Request(_));
        match Era::of(&self.engine, Some(&message), headers.first(PROTOCOL_VERSION)) {
            Era::Modern => {
                let until = match message.request() {
                    Some(request) if request.method == Rpc::Listen => &door.closing,
                    _ => &self.winding_down,
                };
                let exchange =
                    crate::modern(&self.engine, message, caller, Some(headers), accepts.events);
                self.respond(exchange, turn, accepts, is_request, until).await
            }
            Era::Legacy => {
                Box::pin(self.legacy_post(message, turn, &headers, caller, accepts)).await
            }
        }
    }

    /// Answers with JSON if the reply is all that there is to send, and otherwise with a stream.
    #[inline]
    async fn respond(
        &self,
        mut exchange: Exchange,
        turn: Option<Turn>,
        accepts: Accepts,
        is_request: bool,
        until: &CancellationToken,
    ) -> Result<Answer, Refused> {
        let (first, exchange) = match turn {
            None => (exchange.next().await, exchange),
            Some(turn) => Box::pin(turn.begin(exchange)).await?,
        };
        Ok(match first {
            Event::Finished(Some(reply)) if accepts.json || status_of(&reply) != StatusCode::OK => {
                self.json(status_of(&reply), reply, None)
            }
            Event::Finished(None) if !is_request => empty(StatusCode::ACCEPTED),
            first => {
                let mut response = Response::new(ReplyBody::events(
                    first,
                    exchange,
                    self.options.keep_alive,
                    until,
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
        })
    }

    #[inline]
    fn json(&self, status: StatusCode, reply: Reply, token_problem: Option<&str>) -> Answer {
        let mut response = json(status, reply.body);
        if status != StatusCode::OK
            && let Some((name, value)) = self.advice(status, reply.remedy.as_deref(), token_problem)
        {
            response.headers_mut().insert(name, value);
        }
        response
    }

    /// The header that says what would let a refused request through.
    #[cold]
    fn advice(
        &self,
        status: StatusCode,
        remedy: Option<&Remedy>,
        token_problem: Option<&str>,
    ) -> Option<(HeaderName, HeaderValue)> {
        Some(match (status, remedy) {
            (StatusCode::UNAUTHORIZED, _) => (
                header::WWW_AUTHENTICATE,
                self.door.load().gate.ask_for_token(&self.engine, token_problem),
            ),
            (StatusCode::METHOD_NOT_ALLOWED, _) => {
                (header::ALLOW, HeaderValue::from_static("POST, OPTIONS"))
            }
            (StatusCode::FORBIDDEN, Some(Remedy::Scope(scope))) => {
                (header::WWW_AUTHENTICATE, self.door.load().gate.ask_for_scope(scope))
            }
            (_, Some(Remedy::Wait(wait))) => {
                (header::RETRY_AFTER, (wait.as_millis().div_ceil(1000).max(1) as u64).into())
            }
            (StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE, _) => {
                (header::RETRY_AFTER, 1.into())
            }
            _ => return None,
        })
    }

    async fn legacy_post(
        &self,
        message: Message,
        turn: Option<Turn>,
        headers: &RequestHeaders,
        caller: Caller,
        accepts: Accepts,
    ) -> Result<Answer, Refused> {
        if let Some(request) = message.request().filter(|it| it.method == Rpc::Initialize) {
            let (reply, session) = self.sessions.initialize(request, &caller).await;
            let mut response = self
                .respond(Exchange::finished(Some(reply)), None, accepts, true, &self.winding_down)
                .await?;
            let session =
                session.map(|it| HeaderValue::try_from(it).expect("a session id is Base64"));
            response
                .headers_mut()
                .extend(session.map(|it| (HeaderName::from_static(SESSION_ID), it)));
            return Ok(response);
        }
        let session = async {
            Sessions::check_version(headers.first(PROTOCOL_VERSION))?;
            let Some(token) = headers.first(SESSION_ID) else { return Ok(None) };
            self.sessions.find(token, &caller).await.map(Some)
        };
        let is_request = message.request().is_some();
        let exchange = match session.await {
            // To these clients a closed connection is only that. They cancel with a notification.
            Ok(Some(session)) => session.receive(message, caller, accepts.events).surviving_drop(),
            Ok(None) => {
                let reply = before_initialize(&message);
                Exchange::finished(
                    reply.inspect(|it| self.audit(Some(&caller), Some(&message), it.error)),
                )
            }
            Err(error) => {
                let refusal = Refused::from(Rejection { id: message.request_id().cloned(), error });
                return Err(Box::new(Refusal { message: Some(message), ..*refusal }).of(&caller));
            }
        };
        self.respond(exchange, turn, accepts, is_request, &self.winding_down).await
    }

    /// GET and DELETE, which exist only within a legacy session.
    async fn legacy_method(
        &self,
        method: &Method,
        headers: &RequestHeaders,
        caller: &Caller,
        accepts: Accepts,
        door: &Door,
    ) -> Result<Answer, Refused> {
        let only_post =
            || Refusal::http(StatusCode::METHOD_NOT_ALLOWED, "Send each message as a POST");
        let version = headers.first(PROTOCOL_VERSION);
        let is_legacy = Era::of(&self.engine, None, version) == Era::Legacy;
        let (Some(token), &Method::GET | &Method::DELETE) =
            (headers.first(SESSION_ID).filter(|_| is_legacy), method)
        else {
            return Err(only_post());
        };
        Sessions::check_version(version)?;
        self.engine.charge(caller)?;
        let session = self.sessions.find(token, caller).await?;
        if method == Method::DELETE {
            session.end().await?;
            self.audit(Some(caller), None, None);
            return Ok(empty(StatusCode::OK));
        }
        if !accepts.events {
            return Err(Refusal::http(
                StatusCode::NOT_ACCEPTABLE,
                format!("Accept must allow {EVENTS}"),
            ));
        }
        let changes = session.listen(caller.clone()).ok_or_else(only_post)?;
        self.audit(Some(caller), None, None);
        self.respond(changes, None, accepts, true, &door.closing).await
    }
}

#[inline]
fn check_media(headers: &RequestHeaders, accepts: Accepts) -> Result<(), Refused> {
    if !accepts.json && !accepts.events {
        let message = format!("Accept must allow {JSON} or {EVENTS}");
        return Err(Refusal::http(StatusCode::NOT_ACCEPTABLE, message));
    }
    if !carries_json(&headers.0) {
        let message = format!("Content-Type must be {JSON}");
        return Err(Refusal::http(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    Ok(())
}

#[inline]
fn status_of(reply: &Reply) -> StatusCode {
    reply.error.map_or(StatusCode::OK, refusal::status_of)
}

#[inline]
fn json(status: StatusCode, body: Vec<u8>) -> Answer {
    let mut response = Response::new(ReplyBody::whole(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, const { HeaderValue::from_static(JSON) });
    response
}

/// The answer on a path that is not the endpoint's, where there is no MCP request to refuse.
pub(super) fn not_found() -> Answer {
    let error = RpcError::new(ErrorKind::InvalidRequest, "The MCP endpoint is /mcp");
    json(StatusCode::NOT_FOUND, error.to_response(None))
}

fn empty(status: StatusCode) -> Answer {
    let mut response = Response::new(ReplyBody::whole(Bytes::new()));
    *response.status_mut() = status;
    response
}
