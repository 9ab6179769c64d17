//! What every Rust peer runs on: the command line, the allocator, the runtime and the listener.

use std::error::Error;

use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::Service;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::runtime;

pub type BoxError = Box<dyn Error + Send + Sync>;
pub type Outcome = Result<(), Box<dyn Error>>;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub fn run(stdio: impl FnOnce() -> Outcome, http: impl AsyncFnOnce(&str) -> Outcome) -> Outcome {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.as_slice() {
        [] => stdio(),
        [flag, address] if flag == "--http" => block_on(http(address)),
        _ => Err(concat!("usage: ", env!("CARGO_PKG_NAME"), " [--http ADDR]").into()),
    }
}

pub fn block_on(serving: impl Future<Output = Outcome>) -> Outcome {
    // On one core this flavour matches the multi-threaded one over HTTP and beats it over stdio.
    runtime::Builder::new_current_thread().enable_all().build()?.block_on(serving)
}

pub async fn listen<S, B>(address: &str, service: S) -> Outcome
where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
    }
}
