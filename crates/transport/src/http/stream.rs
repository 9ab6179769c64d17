//! A response's body: one JSON value, or server-sent events.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::time::{Instant, Sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};
use toolweir_core::{Event, Exchange};

/// The body of the service's responses. Dropping a stream cancels its modern request.
pub struct ReplyBody {
    ready: Bytes,
    rest: Option<Box<Events>>,
}

struct Events {
    exchange: Exchange,
    keep_alive: Duration,
    silence: Pin<Box<Sleep>>,
    winding_down: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
}

impl ReplyBody {
    #[inline]
    pub(super) fn whole(bytes: impl Into<Bytes>) -> Self {
        Self { ready: bytes.into(), rest: None }
    }

    /// A stream that starts with `first` and goes on with the rest of `exchange`.
    pub(super) fn events(
        first: Event,
        exchange: Exchange,
        keep_alive: Duration,
        winding_down: &CancellationToken,
    ) -> Self {
        let events = Events {
            exchange,
            keep_alive,
            silence: Box::pin(tokio::time::sleep(keep_alive)),
            // A child of its own, so that streams do not share a lock each time they wake.
            winding_down: Some(Box::pin(winding_down.child_token().cancelled_owned())),
        };
        let mut body = Self { ready: Bytes::new(), rest: Some(Box::new(events)) };
        body.take(first);
        body
    }

    pub(super) fn is_stream(&self) -> bool {
        self.rest.is_some()
    }

    fn take(&mut self, event: Event) {
        let frame = |json: &[u8]| Bytes::from([b"event: message\ndata: ", json, b"\n\n"].concat());
        self.ready = match event {
            Event::Opened => comment(),
            Event::Message(message) => frame(&message),
            Event::Finished(reply) => {
                self.rest = None;
                reply.map_or_else(Bytes::new, |reply| frame(&reply.body))
            }
        };
    }
}

fn comment() -> Bytes {
    Bytes::from_static(b":\n\n")
}

impl Events {
    /// The next event. A keep-alive is one more `Opened`, which is written as a comment.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        if self.winding_down.take_if(|signal| signal.as_mut().poll(cx).is_ready()).is_some() {
            self.exchange.wind_down();
        }
        let event = match self.exchange.poll_next(cx) {
            Poll::Ready(event) => event,
            Poll::Pending => ready!(self.silence.as_mut().poll(cx).map(|()| Event::Opened)),
        };
        self.silence.as_mut().reset(Instant::now() + self.keep_alive);
        Poll::Ready(event)
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = Infallible;

    #[inline]
    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        while self.ready.is_empty() {
            let Some(events) = &mut self.rest else { return Poll::Ready(None) };
            let event = ready!(events.poll(cx));
            self.take(event);
        }
        Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.ready)))))
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.ready.is_empty() && self.rest.is_none()
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        match self.rest {
            None => SizeHint::with_exact(self.ready.len() as u64),
            Some(_) => SizeHint::default(),
        }
    }
}
