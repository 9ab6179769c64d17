//! The ready-made server: an accept loop around the endpoint.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use toolweir_core::Error;

use super::endpoint::{Endpoint, rejected};
use super::perimeter::beyond_loopback;
use super::socket::{Activity, Socket};
use super::{HttpService, ReplyBody};

/// At shutdown, how long a connection with no request in progress may be silent.
const LAST_CALL: Duration = Duration::from_secs(2);

impl HttpService {
    /// Checks that it is safe to serve at `address`, as [`Self::serve`] does first.
    pub fn check_address(&self, address: SocketAddr) -> Result<(), Error> {
        if self.0.callers.is_local() && !address.ip().to_canonical().is_loopback() {
            return Err(Error::Setting(beyond_loopback(&format!("the address {address}"))));
        }
        Ok(())
    }

    /// Serves the endpoint at `/mcp`, with `/healthz` and `/readyz`, until `stop` completes.
    ///
    /// It then stops accepting, ends subscriptions gracefully, and waits for calls in progress.
    pub async fn serve(
        &self,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let address = listener.local_addr()?;
        self.check_address(address)?;
        let on_loopback = address.ip().to_canonical().is_loopback();
        let mut connections = JoinSet::new();
        let mut stop = pin!(stop);
        loop {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((socket, _)) => drop(connections.spawn(connection(Arc::clone(&self.0), socket, on_loopback))),
                    // Out of descriptors, as a rule. Some will come free.
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
        drop(listener);
        self.wind_down();
        let engine = &self.0.engine;
        let closed = async { while connections.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(engine.longest_timeout() + LAST_CALL, closed).await;
        engine.settle().await;
        Ok(())
    }
}

async fn connection(endpoint: Arc<Endpoint>, stream: TcpStream, on_loopback: bool) {
    let _ = stream.set_nodelay(true);
    // A child of its own, so that connections do not share a lock each time they wake.
    let winding_down = endpoint.winding_down.child_token();
    let activity = Activity::default();
    let service =
        hyper::service::service_fn(|request| route(&endpoint, request, on_loopback, &activity));
    let socket = TokioIo::new(Socket { stream, activity: &activity });
    let mut served =
        pin!(http1::Builder::new().header_read_timeout(None).serve_connection(socket, service));
    let mut ceased = pin!(activity.ceased(endpoint.idle_timeout));
    let mut is_stopping = false;
    loop {
        tokio::select! {
            biased;
            result = &mut served => return result.unwrap_or_else(|error| tracing::debug!("a connection ended: {error}")),
            () = &mut ceased => return,
            () = winding_down.cancelled(), if !is_stopping => served.as_mut().graceful_shutdown(),
        }
        is_stopping = true;
        // A request that is being served may yet answer with a stream, which may be silent.
        if !activity.streaming.load(Relaxed) && !activity.serving.load(Relaxed) {
            ceased.set(activity.ceased(LAST_CALL));
        }
    }
}

async fn route(
    endpoint: &Endpoint,
    request: Request<Incoming>,
    on_loopback: bool,
    activity: &Activity,
) -> Result<Response<ReplyBody>, Infallible> {
    activity.serving.store(true, Relaxed);
    let response = match request.uri().path() {
        "/mcp" | "/mcp/" => endpoint.answer(request, on_loopback).await,
        "/healthz" | "/readyz" => Response::new(ReplyBody::whole("ok\n")),
        _ => rejected(StatusCode::NOT_FOUND, "The MCP endpoint is /mcp"),
    };
    activity.serving.store(false, Relaxed);
    activity.streaming.store(response.body().is_stream(), Relaxed);
    Ok(response)
}
