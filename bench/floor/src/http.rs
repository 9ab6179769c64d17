//! Plain hyper, choosing a reply by the `Mcp-Name` header.

use std::io;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use crate::replies::Replies;

pub async fn serve(address: &str) -> io::Result<()> {
    let replies = &*Box::leak(Box::new(Replies::new()));
    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let service = service_fn(move |request| respond(replies, request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(
    replies: &'static Replies,
    request: Request<Incoming>,
) -> hyper::Result<Response<Full<Bytes>>> {
    let reply = match request.headers().get("mcp-name").map(HeaderValue::as_bytes) {
        None => &replies.list,
        Some(b"order") => &replies.order,
        Some(b"blob") => &replies.blob,
        Some(_) => &replies.echo,
    };
    // Every real server has to read the body, so that belongs to the floor.
    request.into_body().collect().await?;
    let mut response = Response::new(Full::new(Bytes::from_static(reply.as_bytes())));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}
