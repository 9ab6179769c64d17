//! One legacy client, from `initialize` on.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use toolweir_core::store::{Batch, Record, StoreError, Verdict, Version};
use toolweir_core::{Caller, Engine, Exchange, Outbox, Reply, Subscription, ToolError};
use toolweir_protocol::notification::{self, Filter};
use toolweir_protocol::{LogLevel, Message, RequestId, Response, RpcError};

use crate::Handshake;
use crate::sessions::Keys;
use crate::shape::ListShaper;

/// How long an answer or a cancellation waits in the store for the process that needs it.
const MAIL_LIFETIME: Duration = Duration::from_secs(60);

/// A legacy session. It is never authentication: each message brings its own caller.
pub struct Session {
    pub(crate) engine: Engine,
    pub(crate) handshake: Handshake,
    pub(crate) lists: Arc<ListShaper>,
    /// Set over HTTP, where any process on the same store may serve the session.
    pub(crate) shared: Option<(Keys, SystemTime)>,
    pub(crate) ended: CancellationToken,
    pub(crate) calls: Mutex<Calls>,
    settings: Mutex<(Settings, Option<Version>)>,
    /// The stream of changes, if one is open here. Held while the settings are applied to it.
    listener: tokio::sync::Mutex<Weak<Listener>>,
}

/// What a client can change after `initialize`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub ended: bool,
    pub log_level: Option<LogLevel>,
    pub subscriptions: BTreeSet<String>,
}

/// What is in progress in this process.
#[derive(Default)]
pub(crate) struct Calls {
    /// The client's requests that are still running.
    pub running: HashMap<RequestId, CancellationToken>,
    /// Our requests that the client has yet to answer.
    pub asked: HashMap<RequestId, oneshot::Sender<Response>>,
}

struct Listener {
    subscription: Subscription,
    replaced: CancellationToken,
}

pub(crate) fn store_down(error: StoreError) -> RpcError {
    let error = ToolError::from(error);
    RpcError::new(toolweir_protocol::ErrorKind::Unavailable, error.to_string())
}

impl Session {
    /// A session that lives as long as its connection, as on stdio.
    pub fn local(engine: &Engine, handshake: Handshake) -> Arc<Self> {
        Self::new(engine, handshake, Arc::default(), None)
    }

    pub(crate) fn new(
        engine: &Engine,
        handshake: Handshake,
        lists: Arc<ListShaper>,
        shared: Option<(Keys, SystemTime)>,
    ) -> Arc<Self> {
        Arc::new(Self {
            engine: engine.clone(),
            handshake,
            lists,
            shared,
            ended: CancellationToken::new(),
            calls: Mutex::default(),
            settings: Mutex::default(),
            listener: tokio::sync::Mutex::default(),
        })
    }

    /// Takes one message. `streams` says whether messages can precede its reply.
    pub fn receive(self: &Arc<Self>, message: Message, caller: Caller, streams: bool) -> Exchange {
        let (session, outbox) = (Arc::clone(self), streams.then(Outbox::default));
        Exchange::new(outbox.clone(), async move {
            match message {
                Message::Batch(parts) => {
                    Box::pin(session.batch(parts, &caller, outbox.as_ref())).await
                }
                single => session.single(single, &caller, outbox.as_ref()).await,
            }
        })
    }

    /// Hands an answer or a cancellation to the call that it is for. If that is not in this
    /// process, gives the message back as JSON.
    pub(crate) fn deliver(&self, message: Message) -> Option<Vec<u8>> {
        let mut calls = self.calls.lock();
        match message {
            Message::Response(response) => match calls.asked.remove(response.id.as_ref()?) {
                Some(asker) => asker.send(response).ok().and(None),
                None => Some(response.bytes().to_vec()),
            },
            Message::Notification(it) => match calls.running.remove(it.cancels.as_ref()?) {
                Some(call) => {
                    call.cancel();
                    None
                }
                None => Some(notification::cancelled(&it.cancels?, false)),
            },
            Message::Request(_) | Message::Batch(_) => None,
        }
    }

    /// The same, passing it through the store if another process may have the call.
    pub(crate) async fn route(&self, message: Message) -> Result<(), RpcError> {
        if let (Some(json), Some((keys, _))) = (self.deliver(message), &self.shared) {
            let post = Batch::new().put_for(keys.new_mail(), json, MAIL_LIFETIME);
            let _ = self.engine.store().commit(post).await.map_err(store_down)?;
        }
        Ok(())
    }

    /// Opens the stream of change notifications, in place of any that is open here. `None` if the
    /// server has none to send.
    pub fn listen(self: &Arc<Self>, caller: Caller) -> Option<Exchange> {
        let offers = self.engine.discovery().capabilities;
        let lists = [offers.tools, offers.prompts, offers.resources];
        lists.into_iter().flatten().find(|list| list.list_changed || list.subscribe)?;
        let (session, outbox) = (Arc::clone(self), Outbox::default());
        Some(Exchange::new(Some(outbox.clone()), async move {
            let listener = match session.new_listener(&caller).await {
                Ok(listener) => listener,
                Err(error) => return Some(Reply::failure(None, &error)),
            };
            outbox.open();
            let forward =
                listener.replaced.run_until_cancelled(listener.subscription.forward(&outbox, None));
            let left =
                session.shared.as_ref().map_or(Duration::MAX, |(_, expiry)| time_until(*expiry));
            let _ = tokio::time::timeout(left, forward).await;
            None
        }))
    }

    async fn new_listener(&self, caller: &Caller) -> Result<Arc<Listener>, RpcError> {
        let mut current = self.listener.lock().await;
        let subscription = Subscription::open(&self.engine, caller)?;
        subscription.follow(self.filter()).await?;
        let listener = Arc::new(Listener { subscription, replaced: self.ended.child_token() });
        if let Some(older) = std::mem::replace(&mut *current, Arc::downgrade(&listener)).upgrade() {
            older.replaced.cancel();
        }
        Ok(listener)
    }

    /// Legacy clients hear of every list that the server declares.
    fn filter(&self) -> Filter {
        Filter {
            tools_list_changed: true,
            prompts_list_changed: true,
            resources_list_changed: true,
            resource_subscriptions: self.settings.lock().0.subscriptions.iter().cloned().collect(),
        }
    }

    pub(crate) fn log_level(&self) -> LogLevel {
        self.settings.lock().0.log_level.unwrap_or(LogLevel::Info)
    }

    /// Ends the session in every process, and with it its calls and streams.
    pub async fn end(&self) -> Result<(), RpcError> {
        self.change(|settings| {
            *settings = Settings { ended: true, ..Settings::default() };
            Ok(())
        })
        .await
    }

    pub(crate) async fn change(
        &self,
        edit: impl Fn(&mut Settings) -> Result<(), RpcError>,
    ) -> Result<(), RpcError> {
        let Some((keys, expiry)) = &self.shared else {
            edit(&mut self.settings.lock().0)?;
            return self.apply().await;
        };
        loop {
            let (stored, version) = self.stored(keys).await?;
            let mut settings = stored.clone();
            edit(&mut settings)?;
            if settings == stored || stored.ended {
                break;
            }
            let json = serde_json::to_vec(&settings).expect("settings serialize");
            let batch = Batch::new().expect(keys.settings(), version).put_for(
                keys.settings(),
                json,
                time_until(*expiry),
            );
            if self.engine.store().commit(batch).await.map_err(store_down)? == Verdict::Applied {
                break;
            }
        }
        self.refresh().await
    }

    async fn stored(&self, keys: &Keys) -> Result<(Settings, Option<Version>), RpcError> {
        let record = self.engine.store().get(keys.settings()).await.map_err(store_down)?;
        let read = |record: Record| match serde_json::from_slice(&record.value) {
            Ok(settings) => Ok((settings, Some(record.version))),
            Err(error) => Err(store_down(StoreError::new(format_args!("{}: {error}", record.key)))),
        };
        record.map_or(Ok(Default::default()), read)
    }

    /// Reads the settings from the store, where another process may have changed them.
    pub(crate) async fn refresh(&self) -> Result<(), RpcError> {
        let Some((keys, _)) = &self.shared else { return Ok(()) };
        let stored = self.stored(keys).await?;
        {
            // Two refreshes may finish out of order.
            let mut settings = self.settings.lock();
            if stored.1 > settings.1 {
                *settings = stored;
            }
        }
        self.apply().await
    }

    async fn apply(&self) -> Result<(), RpcError> {
        if self.settings.lock().0.ended {
            self.ended.cancel();
        }
        let current = self.listener.lock().await;
        if let Some(listener) = current.upgrade() {
            listener.subscription.follow(self.filter()).await?;
        }
        Ok(())
    }
}

fn time_until(moment: SystemTime) -> Duration {
    moment.duration_since(SystemTime::now()).unwrap_or_default()
}
