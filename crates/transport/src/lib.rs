//! How messages reach the pipeline: stdio and, with the feature `http`, Streamable HTTP.

#[cfg(feature = "http")]
pub mod http;
pub mod stdio;

use toolweir_core::{Caller, Engine, Exchange, Origin, Reply};
use toolweir_protocol::headers::Headers;
use toolweir_protocol::{ErrorKind, Message, RpcError};

/// Starts the exchange for a message of the modern era, in which only requests have an answer.
#[inline]
fn modern<H: Headers + 'static>(
    engine: &Engine,
    message: Message,
    caller: Caller,
    headers: Option<H>,
    streams: bool,
) -> Exchange {
    let refusal = match message {
        Message::Request(request) => {
            return engine.exchange(request, Origin { caller, headers, streams });
        }
        Message::Batch(_) => Some(RpcError::no_batches()),
        // Over HTTP a refusal is only a status. On stdio it would be a response to a response.
        Message::Response(_) => headers
            .map(|_| RpcError::new(ErrorKind::InvalidRequest, "The server has asked nothing")),
        Message::Notification(_) => None,
    };
    Exchange::finished(refusal.map(|error| Reply::failure(None, &error)))
}
