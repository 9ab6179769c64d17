//! A session's one stream of change notifications.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use toolweir_core::{Caller, Exchange, Outbox, Reply, Subscription, random_bytes};
use toolweir_protocol::RpcError;
use toolweir_protocol::notification::Filter;

use crate::Session;
use crate::session::time_until;

/// The stream in this process.
#[derive(Default)]
pub(crate) struct Listening {
    current: Weak<Listener>,
    /// Why the last one could not start, if it could not.
    pub failure: Option<RpcError>,
}

struct Listener {
    /// The settings name the session's one stream, wherever it is.
    name: u64,
    subscription: Subscription,
    replaced: CancellationToken,
}

impl Session {
    /// Opens the stream of change notifications, in place of any other in any process. `None` if
    /// the server has none to send.
    pub fn listen(self: &Arc<Self>, caller: Caller) -> Option<Exchange> {
        let offers = self.engine.capabilities();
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
        let name = u64::from_be_bytes(random_bytes());
        self.change(|settings| {
            settings.listener = name;
            Ok(())
        })
        .await?;
        let mut listening = self.listening.lock().await;
        let started = async {
            let subscription = Subscription::open(&self.engine, caller)?;
            let listener =
                Arc::new(Listener { name, subscription, replaced: self.ended.child_token() });
            self.steer(&listener).await.map(|()| listener)
        };
        let started = started.await;
        listening.failure = started.as_ref().err().cloned();
        let listener = started?;
        if !listener.replaced.is_cancelled() {
            listening.current = Arc::downgrade(&listener);
        }
        Ok(listener)
    }

    /// Brings the stream in this process, if there is one, in line with the settings.
    pub(crate) async fn steer_listener(&self) -> Result<(), RpcError> {
        let listening = self.listening.lock().await;
        match listening.current.upgrade() {
            Some(listener) => self.steer(&listener).await,
            None => Ok(()),
        }
    }

    async fn steer(&self, listener: &Listener) -> Result<(), RpcError> {
        let settings = self.settings();
        if settings.listener != listener.name {
            listener.replaced.cancel();
            return Ok(());
        }
        // Legacy clients hear of every list that the server declares.
        let filter = Filter {
            tools_list_changed: true,
            prompts_list_changed: true,
            resources_list_changed: true,
            resource_subscriptions: settings.subscriptions.into_iter().collect(),
        };
        listener.subscription.follow(filter).await.map(drop)
    }
}
