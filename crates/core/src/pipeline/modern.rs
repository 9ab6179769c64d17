//! The 2026-07-28 edge of the pipeline: a request's own `_meta` in, the result's wrapper out.

use toolweir_protocol::headers::{self, Headers};
use toolweir_protocol::json::{JsonRef, Object};
use toolweir_protocol::{
    CacheScope, ClientCapabilities, ErrorKind, Method, Outcome, Request, RequestId, Revision,
    RpcError, keys, notification,
};

use super::Peer;
use super::lists::fixed_list_hint;
use crate::audit::{Trail, Transport};
use crate::{Caller, Engine, Exchange, Outbox, Reply, Subscription};

/// What a transport knows about a request.
pub struct Origin<H> {
    /// How it came in.
    pub transport: Transport,
    /// Who sent it.
    pub caller: Caller,
    /// Its HTTP headers, if it came with any.
    pub headers: Option<H>,
    /// Whether messages can be sent to the client before the reply.
    pub streams: bool,
}

impl Engine {
    /// Starts a modern request. Nothing from any other request has a bearing on it.
    pub fn exchange<H: Headers + 'static>(&self, request: Request, origin: Origin<H>) -> Exchange {
        let meta = &request.meta;
        let notifies = meta.progress_token.is_some()
            || meta.log_level.is_some()
            || request.method == Method::Listen;
        let outbox = (notifies && origin.streams).then(Outbox::default);
        let (engine, revision) = (self.clone(), Some(Revision::MODERN));
        let trail =
            Trail::begin(self, origin.transport, Some(&origin.caller), revision, Some(&request));
        Exchange::new(outbox.clone(), async move {
            let headers = origin.headers.as_ref().map(|headers| headers as &dyn Headers);
            let outcome =
                engine.judge(&request, &origin.caller, headers, outbox.as_ref(), &trail).await;
            let reply = outcome.and_then(|outcome| {
                let body = engine.respond_modern(&request, &outcome, &trail)?;
                let ends_subscription = matches!(outcome, Outcome::SubscriptionEnded);
                Ok(Reply { ends_subscription, ..Reply::success(body) })
            });
            trail.end(reply.as_ref().err().map(|error| error.kind));
            Some(reply.unwrap_or_else(|error| Reply::failure(Some(&request.id), &error)))
        })
    }

    #[inline]
    pub(crate) fn respond_modern(
        &self,
        request: &Request,
        outcome: &Outcome,
        trail: &Trail,
    ) -> Result<Vec<u8>, RpcError> {
        self.respond(request, outcome, trail, |outcome, result| {
            self.wrap(&request.id, outcome, result)
        })
    }

    async fn judge(
        &self,
        request: &Request,
        caller: &Caller,
        headers: Option<&dyn Headers>,
        outbox: Option<&Outbox>,
        trail: &Trail,
    ) -> Result<Outcome, RpcError> {
        if request.method == Method::Initialize && !request.meta.is_modern() {
            // An older client cannot move forward by itself, so this may be all its user sees.
            let requested = request.param("protocolVersion").and_then(JsonRef::as_str);
            if let Some(requested) = requested.filter(|it| it != Revision::MODERN.as_str()) {
                return Err(RpcError::unsupported_version(&requested));
            }
        }
        let version = request.meta.modern_version()?;
        if let Some(headers) = headers {
            headers::check(headers, request, version)?;
        }
        if version != Revision::MODERN.as_str() {
            return Err(RpcError::unsupported_version(version));
        }
        match request.method {
            Method::Discover => {
                self.charge(caller)?;
                let mut hint = fixed_list_hint(caller);
                if self.is_reloadable() {
                    hint.ttl = std::time::Duration::ZERO;
                }
                return Ok(Outcome::Discovery(self.discovery(), hint));
            }
            Method::Listen => return Box::pin(self.listen(request, caller, outbox)).await,
            _ => {}
        }
        let (answers, state) = match request.is_retry {
            true => (
                request.object_param("inputResponses")?,
                request.optional_param::<String>("requestState")?,
            ),
            false => (None, None),
        };
        let peer = Peer {
            caller,
            capabilities: request.meta.capabilities,
            log_level: request.meta.log_level,
            headers,
            outbox,
            answers,
            state: state.as_deref(),
            trail,
        };
        self.run(request, &peer).await
    }

    async fn listen(
        &self,
        request: &Request,
        caller: &Caller,
        outbox: Option<&Outbox>,
    ) -> Result<Outcome, RpcError> {
        let outbox = outbox.ok_or_else(|| {
            RpcError::new(
                ErrorKind::InvalidRequest,
                "A subscription needs `Accept: text/event-stream`",
            )
        })?;
        self.charge(caller)?;
        let follows_tasks = request.object_param("notifications")?.and_then(|it| it.get("taskIds"));
        if follows_tasks.is_some() && !request.meta.capabilities.contains(ClientCapabilities::TASKS)
        {
            return Err(RpcError::missing_capability(ClientCapabilities::TASKS));
        }
        let wanted = request.required_param("notifications")?;
        let subscription = Subscription::open(self, caller)?;
        outbox.send(notification::acknowledged(&request.id, &subscription.follow(wanted).await?));
        subscription.forward(outbox, Some(&request.id)).await;
        Ok(Outcome::SubscriptionEnded)
    }

    /// Adds what every modern result has, so that no handler can leave it out.
    #[inline]
    fn wrap(&self, id: &RequestId, outcome: &Outcome, result: &mut Object<'_>) {
        match outcome {
            Outcome::InputRequired(_) => result.raw("resultType", r#""input_required""#),
            Outcome::TaskCreated(_) => result.raw("resultType", r#""task""#),
            _ => result.raw("resultType", r#""complete""#),
        }
        if let Some(hint) = outcome.cache_hint() {
            result.value("ttlMs", &hint.ttl.as_millis().min(1 << 53));
            match hint.scope {
                CacheScope::Public => result.raw("cacheScope", r#""public""#),
                CacheScope::Private => result.raw("cacheScope", r#""private""#),
            }
        }
        result.object("_meta", |meta| {
            for (key, value) in
                outcome.meta().into_iter().flatten().filter(|it| it.0 != keys::SERVER_INFO)
            {
                meta.escaped_key(key).extend_from_slice(value.to_string().as_bytes());
            }
            meta.raw(keys::SERVER_INFO, self.identity_json());
            if let Outcome::SubscriptionEnded = outcome {
                id.write(meta.key(keys::SUBSCRIPTION_ID));
            }
        });
    }
}
