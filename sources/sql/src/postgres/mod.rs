//! PostgreSQL.
//!
//! The driver logs in, and then hands its socket over. Its own queries would not do: they take
//! values in binary, which an unknown type cannot be read from, hold a row of any size, and name
//! their statements, which a pooler loses. A read here is one flight of unnamed statements.

mod catalog;
mod handshake;
mod role;
mod session;
mod types;
mod wire;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use session::Session;
use toolweir_connect::postgres::{Connector, Refusal, Url};

use crate::driver::{Catalog, Connection, Demands, Driver, Fault, Need, PATIENCE};

/// PostgreSQL cuts a longer name short, and two tenants' could then be one.
const LONGEST_NAME: usize = 63;

pub(crate) struct Postgres(Arc<Place>);

struct Place {
    connector: Connector,
    demands: Demands,
}

impl Postgres {
    pub fn new(url: &str, demands: &Demands) -> Result<Self, String> {
        let mut url = Url::parse(url)?;
        if [url.config.get_user(), url.config.get_dbname()]
            .iter()
            .flatten()
            .any(|it| it.len() > LONGEST_NAME)
        {
            return Err(format!("the name of a role or a database is over {LONGEST_NAME} bytes"));
        }
        // Other modes check no certificate, and an authority would make them start to.
        let added = demands.ca_file.clone().filter(|_| url.tls.verifies_server());
        url.tls.added_authorities.extend(added);
        url.needs_primary |= demands.writes && url.hosts.len() > 1;
        Ok(Self(Arc::new(Place { connector: Connector::new(url)?, demands: demands.clone() })))
    }
}

impl Place {
    async fn log_in(self: &Arc<Self>) -> Result<Session, Fault> {
        let attempt = move |host| async move {
            let (stream, canceller) = handshake::log_in(&self.connector, host).await?;
            Session::start(Arc::clone(self), stream, canceller)
                .await
                .map_err(|it| Refusal::Other(it.cause()))
        };
        self.connector.first_host(PATIENCE, attempt).await.map_err(Fault::Down)
    }
}

impl Driver for Postgres {
    fn address(&self) -> String {
        self.0.connector.url.to_string()
    }

    fn need(&self) -> Need {
        Need::Server { tls_files: self.0.connector.url.tls.files() }
    }

    fn catalog(&self) -> &'static Catalog {
        &catalog::CATALOG
    }

    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, Fault>> {
        Box::pin(async {
            let session = self.0.log_in().await?;
            match &session.standing.bypass {
                Some(bypass) => Err(Fault::Refused(bypass.clone())),
                None => Ok(Box::new(session) as _),
            }
        })
    }
}
