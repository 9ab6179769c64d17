//! Making a connection, to the first of a URL's hosts that takes writes.

use std::future::poll_fn;
use std::time::Duration;

use tokio_postgres::{AsyncMessage, Client};
use tokio_util::task::AbortOnDropHandle;
use toolweir_connect::postgres::{Connector, Host, Refusal};

use super::failure::{Failure, within};
use super::{PATIENCE, schema};

/// Dropping a connection closes it, even if the server has stopped answering.
pub(super) struct Connection {
    pub client: Client,
    /// Ends when the connection does.
    pub driver: AbortOnDropHandle<()>,
}

impl Connection {
    /// A round trip. Each notification that the server sent before its answer has been heard.
    pub async fn ping(&self, time: Duration) -> Result<(), Failure> {
        within(time, self.client.batch_execute("")).await
    }
}

/// A connection to a store of the current format. `hear` gets each notification's payload.
pub(super) async fn connect(
    connector: &Connector,
    hear: impl FnMut(&str) + Clone + Send + Sync + 'static,
) -> Result<Connection, Failure> {
    let attempt = |host| connect_to(connector, host, hear.clone());
    let connection = connector.first_host(PATIENCE, attempt).await.map_err(Failure::Other)?;
    schema::prepare(&connection.client).await?;
    Ok(connection)
}

async fn connect_to(
    connector: &Connector,
    host: &Host,
    mut hear: impl FnMut(&str) + Send + 'static,
) -> Result<Connection, Refusal> {
    let attempt = |way| async move {
        let mut config = connector.url.config.clone();
        config.host(&host.name).port(host.port).ssl_mode(way);
        host.address.map(|address| config.hostaddr(address));
        Ok(config.connect(connector.tls.clone()).await?)
    };
    let (client, mut wire) = connector.negotiate(host, attempt).await?;
    let driver = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(Ok(message)) = poll_fn(|cx| wire.poll_message(cx)).await {
            if let AsyncMessage::Notification(notification) = message {
                hear(notification.payload());
            }
        }
    }));
    // Even a read must not go to a standby, which may be behind.
    let writable = "SELECT current_setting('transaction_read_only') = 'off'";
    if !client.query_typed_one(writable, &[]).await?.try_get::<_, bool>(0)? {
        return Err(Refusal::Other("it is read-only".into()));
    }
    Ok(Connection { client, driver })
}
