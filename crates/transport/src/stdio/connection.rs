//! Dispatching the messages of one stdio client.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolweir_core::audit::Transport;
use toolweir_core::{Caller, Engine, Event, Exchange, Reply};
use toolweir_legacy::{Era, Handshake, Session, before_initialize};
use toolweir_protocol::headers::NoHeaders;
use toolweir_protocol::{
    ErrorKind, Message, Method, Rejection, Request, RequestId, RpcError, notification,
};

use super::output::Output;

pub(super) struct Connection {
    engine: Engine,
    caller: Caller,
    output: Arc<Output>,
    tasks: TaskTracker,
    /// The modern requests that are still running. A legacy session keeps track of its own.
    running: Mutex<HashMap<RequestId, AbortHandle>>,
    winding_down: CancellationToken,
    out_of_time: CancellationToken,
}

pub(super) type Received = Result<Message, Rejection>;

pub(super) struct Legacy {
    session: Arc<Session>,
    /// The task that sends its stream of changes.
    listener: Option<AbortHandle>,
}

/// Whose exchange it is, with the request's id if it is for one.
#[derive(Clone)]
enum Party {
    Modern(Option<RequestId>),
    Legacy(Option<RequestId>),
    /// The session's stream of changes, which answers no request.
    Listener,
}

impl Connection {
    pub fn new(engine: &Engine, caller: Caller, output: Arc<Output>) -> Self {
        Self {
            engine: engine.clone(),
            caller,
            output,
            tasks: TaskTracker::new(),
            running: Mutex::default(),
            winding_down: CancellationToken::new(),
            out_of_time: CancellationToken::new(),
        }
    }

    #[inline]
    pub fn parse(&self, line: Vec<u8>) -> Received {
        Message::parse(line.into(), self.engine.limits().depth)
    }

    /// Sends the replies so far. A reader does this before it waits, and not after each one.
    pub fn flush(&self) {
        self.output.flush();
    }

    /// A pipe can wait, so at a limit it is slowed down and not refused.
    #[inline]
    pub fn has_room_for(&self, message: &Received) -> bool {
        match message {
            Ok(Message::Notification(_) | Message::Response(_)) => true,
            Ok(Message::Request(_)) => {
                self.engine.check_room(&self.caller).is_ok() && self.output.has_room()
            }
            _ => self.output.has_room(),
        }
    }

    pub async fn room_for(&self, message: &Received) {
        self.output.flush();
        self.output.room().await;
        if let Ok(Message::Request(_)) = message {
            self.engine.room(&self.caller).await;
        }
    }

    /// Says whether more messages are taken.
    #[inline]
    pub fn receive(self: &Arc<Self>, message: Received, legacy: &mut Option<Legacy>) -> bool {
        match message {
            _ if self.tasks.is_closed() => return false,
            Ok(message) => self.dispatch(message, legacy),
            Err(rejection) => self.answer(None, &rejection.into()),
        }
        true
    }

    fn push(&self, line: &[u8]) {
        self.output.push(line);
    }

    fn answer(&self, request: Option<&Request>, reply: &Reply) {
        crate::audit(&self.engine, Transport::Stdio, Some(&self.caller), request, reply.error);
        self.push(&reply.body);
    }

    fn dispatch(self: &Arc<Self>, message: Message, legacy: &mut Option<Legacy>) {
        if let Message::Notification(it) = &message
            && let Some(task) = it.cancels.as_ref().and_then(|id| self.running.lock().remove(id))
        {
            tracing::debug!(id = ?it.cancels, reason = ?it.reason, "cancelled");
            return task.abort();
        }
        let id = message.request_id().cloned();
        let caller = self.caller.clone();
        match (Era::of(&self.engine, Some(&message), None), message, legacy.as_mut()) {
            (Era::Modern, message, _) => {
                let exchange =
                    crate::modern(&self.engine, message, caller, None::<NoHeaders>, true);
                self.start(exchange, Party::Modern(id));
            }
            (_, Message::Request(request), _) if request.method == Method::Initialize => {
                self.initialize(&request, legacy);
            }
            (_, message, Some(legacy)) => {
                self.keep_listening(legacy);
                self.start(legacy.session.receive(message, caller, true), Party::Legacy(id));
            }
            (_, message, None) => {
                before_initialize(&message).iter().for_each(|it| self.answer(message.request(), it))
            }
        }
    }

    fn initialize(self: &Arc<Self>, request: &Request, legacy: &mut Option<Legacy>) {
        let (handshake, trail) =
            Handshake::open(&self.engine, Transport::Stdio, &self.caller, request);
        trail.end(handshake.as_ref().err().map(|error| error.kind));
        let handshake = match handshake {
            Ok(handshake) => handshake,
            Err(error) => return self.push(&error.to_response(Some(&request.id))),
        };
        self.push(&handshake.reply(&self.engine, request).body);
        if let Some(older) = legacy.take().and_then(|it| it.listener) {
            older.abort();
        }
        self.keep_listening(
            legacy.insert(Legacy {
                session: Session::local(&self.engine, handshake),
                listener: None,
            }),
        );
    }

    /// Starts the session's stream of changes, and starts it again if it failed, as it does while
    /// the store is down.
    fn keep_listening(self: &Arc<Self>, legacy: &mut Legacy) {
        if legacy.listener.as_ref().is_none_or(AbortHandle::is_finished) {
            let changes = legacy.session.listen(self.caller.clone());
            legacy.listener = changes.and_then(|it| self.start(it, Party::Listener));
        }
    }

    /// Runs an exchange here for as long as it need not wait, and then as a task.
    #[inline]
    fn start(self: &Arc<Self>, mut exchange: Exchange, party: Party) -> Option<AbortHandle> {
        let mut has_room = true;
        while has_room
            && let Poll::Ready(event) = exchange.poll_next(&mut Context::from_waker(Waker::noop()))
        {
            if !party.emit(event, |line| has_room = self.output.push(line)) {
                return None;
            }
        }
        // The lock is held until the task is registered, so that it cannot unregister first.
        let mut running = self.running.lock();
        let task = self.tasks.spawn(Arc::clone(self).go_on(exchange, party.clone())).abort_handle();
        if let Party::Modern(Some(id)) = party {
            running.insert(id, task.clone());
        }
        Some(task)
    }

    async fn go_on(self: Arc<Self>, mut exchange: Exchange, party: Party) {
        let mut wound_down = false;
        loop {
            let event = tokio::select! {
                biased;
                () = self.out_of_time.cancelled() => Event::Finished(party.id().map(stopped)),
                () = self.winding_down.cancelled(), if !wound_down => {
                    exchange.wind_down();
                    wound_down = true;
                    continue;
                }
                event = self.output.paced(&mut exchange) => event,
            };
            let goes_on = party.emit(event, |line| _ = self.output.push(line));
            self.output.flush();
            if !goes_on {
                break;
            }
        }
        if let Party::Modern(Some(id)) = &party {
            let mut running = self.running.lock();
            if running.get(id).is_some_and(|task| task.id() == tokio::task::id()) {
                running.remove(id);
            }
        }
    }

    /// Ends subscriptions, gives calls `grace` to finish, and waits for effects that have started.
    pub async fn finish(&self, grace: Duration) {
        self.tasks.close();
        self.winding_down.cancel();
        self.output.flush();
        let all_done = async || tokio::time::timeout(grace, self.tasks.wait()).await.is_ok();
        let mut finishing = pin!(async {
            // An effect is waited for in any case, so its client may as well get its result.
            if !(all_done().await || (self.engine.settle().await && all_done().await)) {
                self.out_of_time.cancel();
                self.tasks.wait().await;
            }
            self.engine.settle().await;
        });
        if tokio::time::timeout(grace, &mut finishing).await.is_err() {
            self.engine.close_calls();
            finishing.await;
        }
    }
}

fn stopped(id: &RequestId) -> Reply {
    let message = "The server stopped before this finished; an effect may still have happened";
    Reply::failure(Some(id), &RpcError::new(ErrorKind::Unavailable, message))
}

impl Party {
    fn id(&self) -> Option<&RequestId> {
        match self {
            Self::Modern(id) | Self::Legacy(id) => id.as_ref(),
            Self::Listener => None,
        }
    }

    /// Turns an event into lines. Returns whether the exchange goes on.
    #[inline]
    fn emit(&self, event: Event, mut push: impl FnMut(&[u8])) -> bool {
        match (event, self) {
            (Event::Opened, _) => return true,
            (Event::Message(message), _) => {
                push(&message);
                return true;
            }
            (Event::Finished(None), _) => {}
            (Event::Finished(Some(reply)), Self::Listener) => {
                tracing::warn!(
                    "changes cannot be announced for now: {}",
                    String::from_utf8_lossy(&reply.body)
                );
            }
            (Event::Finished(Some(reply)), _) => {
                push(&reply.body);
                // With no stream to close, this is how a server tears a subscription down.
                if let (true, Some(id)) = (reply.ends_subscription, self.id()) {
                    push(&notification::cancelled(id, true));
                }
            }
        }
        false
    }
}
