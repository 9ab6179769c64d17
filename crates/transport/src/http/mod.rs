//! Streamable HTTP: one endpoint that answers a POST with JSON, or with a stream for that request.

#[cfg(feature = "oauth")]
pub mod bearer;
mod body;
mod callers;
mod endpoint;
mod gate;
mod large;
mod listener;
mod log;
mod negotiate;
#[cfg(feature = "outbound")]
pub mod outbound;
#[cfg(any(feature = "outbound", feature = "tls"))]
mod pem;
mod perimeter;
mod readiness;
mod refusal;
mod socket;
mod stream;
#[cfg(feature = "tls")]
mod tls;

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

pub use callers::Callers;
use endpoint::Endpoint;
use gate::Gate;
use http::{Request, Response};
use refusal::Refusal;
pub use stream::ReplyBody;
#[cfg(feature = "tls")]
pub use tls::Tls;
use toolweir_core::{Engine, Error};

/// Who may reach an HTTP endpoint. By default only loopback hosts and origins may.
#[derive(Debug, Clone)]
pub struct HttpOptions {
    /// The address that clients use, if a proxy stands in between. Its host and origin are allowed.
    /// With an issuer, it is also what tokens must be for.
    pub public_url: Option<String>,
    /// More values for the `Host` header: a name, for any port, or `name:port`.
    pub allowed_hosts: Vec<String>,
    /// The web pages that may call, such as `https://app.example.com`.
    pub allowed_origins: Vec<String>,
    /// How often a silent stream sends a comment, so that proxies keep it open: 15 seconds.
    pub keep_alive: Duration,
    /// How long the ready-made server keeps a connection that is idle or has stopped reading:
    /// between this and twice this. The default, 75 seconds, is above the 60 of most load
    /// balancers, so that they close first and never send into a closing socket.
    pub idle_timeout: Duration,
    /// How long the ready-made server goes on serving once it is told to stop, with `/readyz`
    /// failing, so that a load balancer can take it out first. By default, no time at all.
    pub drain: Duration,
}

impl Default for HttpOptions {
    fn default() -> Self {
        let (allowed_hosts, allowed_origins) = Default::default();
        Self {
            public_url: None,
            allowed_hosts,
            allowed_origins,
            keep_alive: Duration::from_secs(15),
            idle_timeout: Duration::from_secs(75),
            drain: Duration::ZERO,
        }
    }
}

/// The MCP endpoint as a `tower` service, which answers on whatever path it is mounted at.
/// [`HttpService::serve`] makes a whole server of it.
#[derive(Clone)]
pub struct HttpService(Arc<Endpoint>);

impl HttpService {
    /// Checks the options, and makes the service.
    pub fn new(engine: &Engine, callers: Callers, options: &HttpOptions) -> Result<Self, Error> {
        if callers.have_tenants() {
            engine.expect_tenants()?;
        }
        engine.attach();
        Endpoint::new(engine, callers, options).map(|it| Self(Arc::new(it))).map_err(Error::Setting)
    }

    /// The paths at which clients look for the service's OAuth metadata: its own, and then the
    /// root one. An app that mounts the service must route these to it too. Without an issuer
    /// there are none.
    pub fn well_known_paths(&self) -> &[String] {
        &self.0.well_known_paths
    }

    /// Prepares to replace the callers with others of the same kind, as when a key is revoked. If
    /// this fails, nothing has changed.
    pub fn reload(&self, callers: Callers) -> Result<CallersReload, Error> {
        let (endpoint, has_tenants) = (&self.0, callers.have_tenants());
        let gate = Gate::new(callers, &endpoint.options).map_err(Error::Setting)?;
        if gate.is_local() != endpoint.is_local
            || gate.well_known_paths() != endpoint.well_known_paths
        {
            let problem = "callers cannot start or cease to need a token, or an issuer, while the server runs";
            return Err(Error::Setting(problem.into()));
        }
        if has_tenants {
            endpoint.engine.expect_tenants()?;
        }
        Ok(CallersReload { endpoint: Arc::clone(endpoint), gate })
    }

    /// Ends open streams gracefully, as an app's own graceful shutdown must before it can finish.
    pub fn wind_down(&self) {
        self.0.winding_down.cancel();
    }
}

/// Callers that have passed every check, from [`HttpService::reload`].
#[must_use = "a reload does nothing until it is applied"]
pub struct CallersReload {
    endpoint: Arc<Endpoint>,
    gate: Gate,
}

impl CallersReload {
    /// Judges each request by the new callers from now on. Calls in progress finish. Subscriptions
    /// end gracefully, so that their clients show a credential again.
    pub fn apply(self) {
        self.endpoint.replace_gate(self.gate);
    }
}

impl<B> tower_service::Service<Request<B>> for HttpService
where
    B: http_body::Body<Data = bytes::Bytes, Error: Send> + Unpin + Send + 'static,
{
    type Response = Response<ReplyBody>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let endpoint = Arc::clone(&self.0);
        Box::pin(async move {
            // Mounted, the service cannot know its listener, and a `Host` header proves nothing.
            if endpoint.is_local {
                let message = "A mounted service needs callers other than `Callers::local`";
                return Ok(endpoint
                    .refuse(*Refusal::http(http::StatusCode::INTERNAL_SERVER_ERROR, message)));
            }
            if let Some(metadata) = endpoint.well_known(&request) {
                return Ok(metadata);
            }
            Ok(endpoint.answer(request, false).await)
        })
    }
}
