//! Reaching PostgreSQL: which of a URL's hosts, and whether by TLS.

mod url;

use std::error::Error as _;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
pub use tokio_postgres_rustls::MakeRustlsConnect;
pub use url::{Host, Url};

use crate::tls::Mode;

/// How long one of several hosts gets, unless the URL says otherwise.
const TURN: Duration = Duration::from_secs(2);

/// Why an attempt to connect failed. It displays without any password.
pub enum Refusal {
    /// In the driver's handshake.
    Driver(tokio_postgres::Error),
    /// Before it, or after it.
    Other(String),
}

/// A URL, with its certificates read.
pub struct Connector {
    /// Where it connects to.
    pub url: Url,
    /// What secures its connections.
    pub tls: MakeRustlsConnect,
    has_authorities: bool,
    /// The host to try first, so that one that hangs does not use up every operation's time.
    favourite: AtomicUsize,
}

impl Connector {
    /// Reads the files that `url` names.
    pub fn new(url: Url) -> Result<Self, String> {
        let trusted = url.tls.trusted()?;
        let has_authorities = !trusted.is_empty();
        let mut client = url.tls.client(trusted)?;
        client.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Self {
            url,
            tls: MakeRustlsConnect::new(client),
            has_authorities,
            favourite: AtomicUsize::new(0),
        })
    }

    /// What `attempt` gives for the first host at which it succeeds. A lone host gets `patience`.
    pub async fn first_host<'a, T, F>(
        &'a self,
        patience: Duration,
        attempt: impl Fn(&'a Host) -> F,
    ) -> Result<T, String>
    where
        F: Future<Output = Result<T, Refusal>>,
    {
        let hosts = &self.url.hosts;
        let time =
            self.url.connect_timeout.unwrap_or(if hosts.len() > 1 { TURN } else { patience });
        let first = self.favourite.load(Ordering::Relaxed);
        let mut causes = Vec::new();
        for (index, host) in hosts.iter().enumerate().cycle().skip(first).take(hosts.len()) {
            // If this attempt is abandoned, the next one starts with another host.
            self.favourite.store((index + 1) % hosts.len(), Ordering::Relaxed);
            let silent = |_| Err(Refusal::Other(format!("no answer within {time:?}")));
            match tokio::time::timeout(time, attempt(host)).await.unwrap_or_else(silent) {
                Ok(connection) => {
                    self.favourite.store(index, Ordering::Relaxed);
                    return Ok(connection);
                }
                Err(cause) if hosts.len() > 1 => causes.push(format!("{host}: {cause}")),
                Err(cause) => causes.push(cause.to_string()),
            }
        }
        Err(causes.join("; "))
    }

    /// Makes `attempt` with TLS or without, and then the other way if the URL's mode allows that.
    pub async fn negotiate<T, F>(
        &self,
        host: &Host,
        attempt: impl Fn(SslMode) -> F,
    ) -> Result<T, Refusal>
    where
        F: Future<Output = Result<T, Refusal>>,
    {
        let (way, fallback) = match host.is_socket() {
            true => (SslMode::Disable, None),
            false => self.ways().map_err(|cause| Refusal::Other(cause.into()))?,
        };
        match (attempt(way).await, fallback) {
            (Err(first), Some(way)) if first.may_depend_on_tls() => {
                attempt(way).await.map_err(|it| if it.may_depend_on_tls() { first } else { it })
            }
            (connected, _) => connected,
        }
    }

    /// How to connect over TCP, and what to try if the server will not have that.
    fn ways(&self) -> Result<(SslMode, Option<SslMode>), &'static str> {
        match (self.url.tls.mode, self.has_authorities) {
            (Mode::Disable, _) => Ok((SslMode::Disable, None)),
            (Mode::Allow, _) => Ok((SslMode::Disable, Some(SslMode::Require))),
            (Mode::Prefer, false) => Ok((SslMode::Prefer, Some(SslMode::Disable))),
            // A certificate that fails its check is no reason to go on in the clear.
            (Mode::Prefer, true) => Ok((SslMode::Prefer, None)),
            (Mode::VerifyCa | Mode::VerifyFull, false) => {
                Err("there is no authority to check its certificate by; set `sslrootcert`")
            }
            (Mode::Require | Mode::VerifyCa | Mode::VerifyFull, _) => Ok((SslMode::Require, None)),
        }
    }
}

impl Refusal {
    /// Anything but the server's own refusal for some reason other than `pg_hba.conf`.
    fn may_depend_on_tls(&self) -> bool {
        let Self::Driver(error) = self else { return false };
        error.code().is_none_or(|code| *code == SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
    }
}

impl From<tokio_postgres::Error> for Refusal {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Driver(error)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Driver(error) => f.write_str(&describe(error)),
            Self::Other(cause) => f.write_str(cause),
        }
    }
}

/// The driver's error with its cause, or the server's message alone, since its detail can quote a
/// record.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
