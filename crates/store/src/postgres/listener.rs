//! The task that turns notifications into events, on a connection of its own, while anyone watches.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::sync::{Notify, broadcast};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use toolweir_core::store::{Event, Watch};

use super::connect::Connection;
use super::failure::{Failure, within};
use super::pool::Pool;
use super::worker::{Inbox, Reply, Worker};
use super::{PATIENCE, write};

/// How often the connection is tested, and how long it, or a notification, gets to answer.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// The pause between attempts to connect.
const RETRY: Duration = Duration::from_millis(500);
/// Where notifications do not arrive: how often watchers are told to look for themselves.
const POLL: Duration = Duration::from_secs(1);
/// And after how many such times listening is tried again.
const POLLS: usize = 60;

/// The bytes that end a key in what `toolweir.apply` announces.
const PUT: u8 = 0xFF;
const DELETED: u8 = 0xFE;

type Events = broadcast::Receiver<Event>;

#[derive(Default)]
pub(super) struct Listener(Worker<(), Events>);

impl Listener {
    pub async fn subscribe(&self, pool: &Arc<Pool>) -> Result<Events, Failure> {
        let start = |inbox| {
            let (pool, events) = (Arc::clone(pool), broadcast::Sender::new(Watch::BACKLOG));
            Task { pool, inbox, events, newcomers: Vec::new(), has_warned: false }.run()
        };
        self.0.ask((), start).await
    }
}

struct Task {
    pool: Arc<Pool>,
    inbox: Inbox<(), Events>,
    events: broadcast::Sender<Event>,
    /// Those who have asked to watch, and have no answer yet.
    newcomers: Vec<Reply<Events>>,
    has_warned: bool,
}

impl Task {
    async fn run(mut self) {
        loop {
            while !self.is_wanted() {
                let Some(((), reply)) = self.inbox.recv().await else { return };
                self.newcomers.push(reply);
            }
            match within(PATIENCE, self.listen()).await {
                Ok(Some(connection)) => self.follow(connection).await,
                Ok(None) => self.poll().await,
                Err(cause) => {
                    for reply in self.newcomers.drain(..) {
                        let _ = reply.send(Err(cause.clone()));
                    }
                    if self.is_wanted() {
                        self.warn(format_args!(
                            "cannot follow the store's changes, and will keep trying: {cause}"
                        ));
                        self.pause_until(Instant::now() + RETRY).await;
                    }
                }
            }
        }
    }

    /// A listening connection, or `None` if it is alive and yet deaf.
    async fn listen(&self) -> Result<Option<Connection>, Failure> {
        let heard = Arc::new(Notify::new());
        let mut decoder = Decoder { events: self.events.clone(), pending: Vec::new() };
        let signal = Arc::clone(&heard);
        let hear = move |payload: &str| {
            decoder.hear(payload);
            signal.notify_waiters();
        };
        let connection = super::connect::connect(&self.pool.connector, hear).await?;
        connection.client.batch_execute("LISTEN toolweir").await?;
        // A pooler that lends connections by the transaction accepts LISTEN, and delivers nothing.
        let echo = heard.notified();
        self.pool.read("NOTIFY toolweir, '0 '", &[]).await?;
        match timeout(HEARTBEAT, echo).await {
            Ok(()) => Ok(Some(connection)),
            // This shows that it is alive, and may spare the pooler notifications meant for nobody.
            Err(_) => within(HEARTBEAT, connection.client.batch_execute("UNLISTEN toolweir"))
                .await
                .map(|()| None),
        }
    }

    /// Returns when the connection is lost, or nobody watches.
    async fn follow(&mut self, mut connection: Connection) {
        // Only now can a watcher that reads afresh be sure to hear of whatever comes after.
        let _ = self.events.send(Event::Missed);
        self.has_warned = false;
        // The ping also catches up, so that a newcomer hears of nothing from before its time.
        while self.is_wanted() && connection.ping(HEARTBEAT).await.is_ok() {
            self.admit();
            tokio::select! {
                () = self.pause_until(Instant::now() + HEARTBEAT) => {}
                _ = &mut connection.driver => return,
            }
        }
        drop(connection);
        if self.is_wanted() {
            // A server that takes connections only to drop them must not be hammered.
            sleep(RETRY / 10).await;
        }
    }

    async fn poll(&mut self) {
        self.warn(format_args!(
            "the store's notifications do not arrive, as behind a pooler in transaction mode, \
             so its changes are looked for every {POLL:?}"
        ));
        for _ in 0..POLLS {
            let _ = self.events.send(Event::Missed);
            let next = Instant::now() + POLL;
            while Instant::now() < next {
                self.admit();
                self.pause_until(next).await;
            }
        }
    }

    /// Waits until `time`, or for someone to ask to watch.
    async fn pause_until(&mut self, time: Instant) {
        if let Ok(Some(((), reply))) = timeout_at(time, self.inbox.recv()).await {
            self.newcomers.push(reply);
        }
        while let Ok(((), reply)) = self.inbox.try_recv() {
            self.newcomers.push(reply);
        }
    }

    fn admit(&mut self) {
        for reply in self.newcomers.drain(..) {
            let _ = reply.send(Ok(self.events.subscribe()));
        }
    }

    fn is_wanted(&self) -> bool {
        self.events.receiver_count() > 0 || self.newcomers.iter().any(|reply| !reply.is_closed())
    }

    fn warn(&mut self, text: impl std::fmt::Display) {
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("{text}");
        }
    }
}

/// Reads a commit's keys from its notifications, which arrive together and in order.
#[derive(Clone)]
struct Decoder {
    events: broadcast::Sender<Event>,
    /// The start of a key that the next notification goes on with.
    pending: Vec<u8>,
}

impl Decoder {
    fn hear(&mut self, payload: &str) {
        if self.decode(payload).is_none() {
            self.pending = Vec::new();
            let _ = self.events.send(Event::Missed);
        }
    }

    fn decode(&mut self, payload: &str) -> Option<()> {
        let (part, text) = payload.split_once(' ')?;
        if part == "0" {
            self.pending = Vec::new();
        }
        let bytes = STANDARD.decode(text.replace('\n', "")).ok()?;
        for piece in bytes.split_inclusive(|byte| matches!(*byte, PUT | DELETED)) {
            self.pending.extend_from_slice(piece);
            if let Some(end) = self.pending.pop_if(|byte| matches!(*byte, PUT | DELETED)) {
                let key = str::from_utf8(&self.pending).ok()?.into();
                let _ = self.events.send(if end == PUT {
                    Event::Put(key)
                } else {
                    Event::Deleted(key)
                });
                self.pending.clear();
            }
        }
        (self.pending.len() <= write::MAX_BYTES).then_some(())
    }
}
