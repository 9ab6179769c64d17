//! Reading a request's body, within the limits on size and time.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::Body;
use toolweir_core::Limits;
use toolweir_protocol::{ErrorKind, RpcError};

/// How long a refused body is still read, and thrown away.
const LINGER: Duration = Duration::from_secs(5);

pub(super) async fn read<B: Body<Data = Bytes> + Unpin>(
    body: &mut B,
    limits: &Limits,
) -> Result<Bytes, RpcError> {
    if body.size_hint().lower() > limits.request as u64 {
        return Err(RpcError::too_large(limits.request));
    }
    let mut reader =
        Reader { body, limit: limits.request, first: Bytes::new(), joined: Vec::new() };
    // A small body arrives with its headers, and needs no timer.
    if let Poll::Ready(whole) = poll_fn(|cx| Poll::Ready(reader.poll(cx))).await {
        return whole;
    }
    let rest = Box::pin(tokio::time::timeout(limits.timeout, poll_fn(|cx| reader.poll(cx))));
    rest.await
        .unwrap_or_else(|_| Err(broken(&format!("did not arrive within {:?}", limits.timeout))))
}

fn broken(how: &str) -> RpcError {
    RpcError::new(ErrorKind::InvalidRequest, format!("The request's body {how}"))
}

struct Reader<'a, B> {
    body: &'a mut B,
    limit: usize,
    /// The first piece, which is not copied unless a second follows.
    first: Bytes,
    joined: Vec<u8>,
}

impl<B: Body<Data = Bytes> + Unpin> Reader<'_, B> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, RpcError>> {
        while !self.body.is_end_stream() {
            let Some(frame) = ready!(Pin::new(&mut *self.body).poll_frame(cx)) else { break };
            let Ok(data) = frame.map_err(|_| broken("broke off"))?.into_data() else { continue };
            let size = self.first.len() + self.joined.len();
            if size + data.len() > self.limit {
                return Poll::Ready(Err(RpcError::too_large(self.limit)));
            }
            if size == 0 {
                self.first = data;
            } else {
                self.joined.extend_from_slice(&std::mem::take(&mut self.first));
                self.joined.extend_from_slice(&data);
            }
        }
        let joined = std::mem::take(&mut self.joined);
        Poll::Ready(Ok(if joined.is_empty() {
            std::mem::take(&mut self.first)
        } else {
            joined.into()
        }))
    }
}

/// Reads on for a moment after a refusal. Closing a socket with unread data resets it, and a
/// client that is still sending would then never see why it was refused.
pub(super) fn discard<B: Body<Data = Bytes, Error: Send> + Unpin + Send + 'static>(mut body: B) {
    if !body.is_end_stream() {
        tokio::spawn(tokio::time::timeout(LINGER, async move {
            while let Some(Ok(_)) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {}
        }));
    }
}
