//! The ready-made server: an accept loop around the endpoint.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::{HeaderValue, Request, Response, header};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use toolweir_core::Error;

use super::endpoint::{Endpoint, not_found};
use super::perimeter::beyond_loopback;
use super::socket::{Activity, Socket};
use super::{HttpService, ReplyBody};

/// At shutdown, how long an idle connection stays open for a request that is on its way. A proxy
/// cannot send that request again, so it is answered, and the answer closes the connection.
const LINGER: Duration = Duration::from_millis(250);
/// After that, how long a connection with no request in progress may be silent.
const LAST_CALL: Duration = Duration::from_secs(2);

impl HttpService {
    /// Checks that it is safe to serve at `address`, as [`Self::serve`] does first.
    pub fn check_address(&self, address: SocketAddr) -> Result<(), Error> {
        if self.0.is_local && !address.ip().to_canonical().is_loopback() {
            return Err(Error::Setting(beyond_loopback(&format!("the address {address}"))));
        }
        Ok(())
    }

    /// Serves the endpoint at `/mcp`, with `/healthz`, `/readyz` and any
    /// [well-known paths](Self::well_known_paths), until `stop` completes.
    ///
    /// After any [`drain`](super::HttpOptions::drain), it then stops accepting, ends subscriptions
    /// gracefully, and waits for calls and tasks in progress.
    pub async fn serve(
        &self,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        self.accept(listener, connection, stop).await
    }

    pub(super) async fn accept<F: Future<Output = ()> + Send + 'static>(
        &self,
        listener: TcpListener,
        serve: impl Fn(Arc<Endpoint>, TcpStream, bool) -> F,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let address = listener.local_addr()?;
        self.check_address(address)?;
        self.0.door.load().gate.warm_up();
        let on_loopback = address.ip().to_canonical().is_loopback();
        let mut connections = JoinSet::new();
        let mut stop = pin!(async {
            stop.await;
            self.0.readiness.drain();
            tokio::time::sleep(self.0.options.drain).await;
        });
        self.0.engine.attach();
        let take = |connections: &mut JoinSet<()>, socket: TcpStream| {
            let _ = socket.set_nodelay(true);
            connections.spawn(serve(Arc::clone(&self.0), socket, on_loopback));
        };
        loop {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((socket, _)) => take(&mut connections, socket),
                    // Out of descriptors, as a rule. Some will come free.
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
        backlog(listener).into_iter().for_each(|socket| take(&mut connections, socket));
        self.wind_down();
        let engine = &self.0.engine;
        let closed = async { while connections.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(engine.longest_timeout() + LINGER + LAST_CALL, closed).await;
        tokio::join!(engine.finish_tasks(), engine.settle());
        engine.flush_audit().await;
        Ok(())
    }
}

/// Closes the listener, and gives the connections that closing it would have reset.
fn backlog(listener: TcpListener) -> Vec<TcpStream> {
    const MOST: usize = 4096;
    let Ok(listener) = listener.into_std() else { return Vec::new() };
    let waiting: Vec<_> = listener.incoming().map_while(Result::ok).take(MOST).collect();
    drop(listener);
    let adopt = |socket: std::net::TcpStream| {
        socket.set_nonblocking(true).and_then(|()| TcpStream::from_std(socket)).ok()
    };
    waiting.into_iter().filter_map(adopt).collect()
}

pub(super) async fn connection(
    endpoint: Arc<Endpoint>,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    on_loopback: bool,
) {
    // A child of its own, so that connections do not share a lock each time they wake.
    let winding_down = endpoint.winding_down.child_token();
    let activity = Activity::default();
    let service = hyper::service::service_fn(|request| {
        route(&endpoint, request, on_loopback, &activity, &winding_down)
    });
    let mut closing = pin!(async {
        winding_down.cancelled().await;
        tokio::time::sleep(LINGER).await;
    });
    let socket = TokioIo::new(Socket { stream, activity: &activity });
    let mut served =
        pin!(http1::Builder::new().header_read_timeout(None).serve_connection(socket, service));
    let mut ceased = pin!(activity.ceased(endpoint.options.idle_timeout));
    let mut is_stopping = false;
    loop {
        tokio::select! {
            biased;
            result = &mut served => return result.unwrap_or_else(|error| tracing::debug!("a connection ended: {error}")),
            () = &mut ceased => return,
            () = &mut closing, if !is_stopping => served.as_mut().graceful_shutdown(),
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
    winding_down: &CancellationToken,
) -> Result<Response<ReplyBody>, Infallible> {
    activity.serving.store(true, Relaxed);
    let mut response = match request.uri().path() {
        "/mcp" | "/mcp/" => endpoint.answer(request, on_loopback).await,
        "/healthz" => Response::new(ReplyBody::whole("ok\n")),
        "/readyz" => {
            Box::pin(endpoint.readiness.answer(&endpoint.engine, request.uri().query())).await
        }
        _ => endpoint.well_known(&request).unwrap_or_else(not_found),
    };
    if winding_down.is_cancelled() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    activity.serving.store(false, Relaxed);
    activity.streaming.store(response.body().is_stream(), Relaxed);
    Ok(response)
}
