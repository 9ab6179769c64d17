//! The benchmark's tools on rmcp, in its fastest setting.

mod tools;

use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rmcp::ServiceExt;
use rmcp::transport::io::stdio_pipes;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;
use tokio::runtime;

use crate::tools::Bench;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn Error>> {
    // On one core this flavour matches the multi-threaded one over HTTP and beats it over stdio.
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.as_slice() {
        [] => runtime.block_on(serve_stdio()),
        [flag, address] if flag == "--http" => runtime.block_on(serve_http(address)),
        _ => Err("usage: bench-rmcp [--http ADDR]".into()),
    }
}

async fn serve_stdio() -> Result<(), Box<dyn Error>> {
    Bench.serve(stdio_pipes()).await?.waiting().await?;
    Ok(())
}

async fn serve_http(address: &str) -> Result<(), Box<dyn Error>> {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let sessions = Arc::new(NeverSessionManager::default());
    // Borrowed for good: going through its tower impl would clone the config for every request.
    let mcp = &*Box::leak(Box::new(StreamableHttpService::new(|| Ok(Bench), sessions, config)));
    let respond = move |request| async move { Ok::<_, Infallible>(mcp.handle(request).await) };
    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let service = service_fn(respond);
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
