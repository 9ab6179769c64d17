//! Work on a large message, done where it holds up no other connection.

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use toolweir_core::{Event, Exchange};
use toolweir_protocol::{ErrorKind, Message, RpcError};

use super::refusal::Refused;

/// A smaller message takes a millisecond or two at worst.
pub(super) const BYTES: usize = 128 << 10;

/// One for each core. More at once would only add memory.
static TURNS: LazyLock<Arc<Semaphore>> = LazyLock::new(|| {
    Semaphore::new(std::thread::available_parallelism().map_or(1, NonZeroUsize::get)).into()
});

/// The right to a thread, from a message's parsing to its first poll.
pub(super) struct Turn(#[expect(dead_code, reason = "it is only held")] OwnedSemaphorePermit);

pub(super) async fn parse(bytes: Bytes, depth: usize) -> Result<(Message, Turn), Refused> {
    let turn = Turn(Arc::clone(&TURNS).acquire_owned().await.map_err(|_| stopping())?);
    let (message, turn) = on_thread(move || (Message::parse(bytes, depth), turn)).await?;
    Ok((message?, turn))
}

impl Turn {
    /// Runs `exchange` up to its first event. The first poll validates the arguments, and is all
    /// that many calls need.
    pub async fn begin(self, mut exchange: Exchange) -> Result<(Event, Exchange), Refused> {
        let (polled, mut exchange) = on_thread(move || {
            let _turn = self;
            (exchange.poll_next(&mut Context::from_waker(Waker::noop())), exchange)
        })
        .await?;
        match polled {
            Poll::Ready(event) => Ok((event, exchange)),
            Poll::Pending => Ok((exchange.next().await, exchange)),
        }
    }
}

async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refused> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work)).await.map_err(|error| {
        match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(_) => stopping(),
        }
    })
}

fn stopping() -> Refused {
    RpcError::new(ErrorKind::Unavailable, "The server is stopping").into()
}
