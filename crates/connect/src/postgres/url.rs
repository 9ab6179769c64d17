//! PostgreSQL's URLs, as libpq spells them.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslNegotiation};

use crate::Parameters;
use crate::tls::{self, Mode};

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_HOST: &str = match (cfg!(target_os = "linux"), cfg!(unix)) {
    (true, _) => "/var/run/postgresql",
    (_, true) => "/tmp",
    _ => "localhost",
};

/// A URL. It displays without its password and its parameters.
#[derive(Clone)]
pub struct Url {
    /// Never empty.
    pub hosts: Vec<Host>,
    /// What the hosts have in common.
    pub config: Config,
    /// How long each host gets.
    pub connect_timeout: Option<Duration>,
    /// Whether only a host that takes writes will do.
    pub needs_primary: bool,
    /// How the connection is secured.
    pub tls: tls::Settings,
}

/// One of a URL's servers.
#[derive(Clone)]
pub struct Host {
    /// A name, an address or a socket's folder.
    pub name: String,
    /// Where to connect, in place of looking `name` up.
    pub address: Option<IpAddr>,
    /// Its port, which also names its socket.
    pub port: u16,
}

impl Url {
    /// Reads a URL. An error quotes no value.
    pub fn parse(url: &str) -> Result<Self, String> {
        let rest = (url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://")))
            .ok_or("a PostgreSQL URL starts with postgres:// or postgresql://")?;
        let mut parameters = Parameters::parse(rest)?;
        let hosts = parameters.hosts()?;
        let tls = parameters.tls()?;
        let config = parameters.config()?;
        if config.get_ssl_negotiation() == SslNegotiation::Direct && tls.mode < Mode::Require {
            return Err("`sslnegotiation=direct` needs `sslmode=require` or stricter".into());
        }
        let connect_timeout = parameters.seconds("connect_timeout")?;
        let targets = [("any", false), ("read-write", true), ("primary", true)];
        let needs_primary = parameters.choice("target_session_attrs", &targets)? == Some(true);
        parameters.finish()?;
        Ok(Self { hosts, config, connect_timeout, needs_primary, tls })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.config.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        let hosts = Vec::from_iter(self.hosts.iter().map(Host::to_string)).join(",");
        write!(f, "postgres://{user}{hosts}/{}", self.config.get_dbname().unwrap_or_default())
    }
}

impl Host {
    /// Whether it is reached by a Unix socket.
    pub fn is_socket(&self) -> bool {
        self.name.starts_with('/') && self.address.is_none()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.replace('/', "%2F") {
            name if name.contains(':') => write!(f, "[{name}]:{}", self.port),
            name => write!(f, "{name}:{}", self.port),
        }
    }
}

impl Parameters {
    fn hosts(&mut self) -> Result<Vec<Host>, String> {
        let (names, addresses) = (self.list("host"), self.list("hostaddr"));
        let mut ports = self.list("port");
        let count = names.len().max(addresses.len()).max(1);
        if let [port] = &ports[..] {
            ports = vec![port.clone(); count];
        }
        if [&names, &addresses, &ports].iter().any(|it| !it.is_empty() && it.len() != count) {
            return Err("the URL's hosts, addresses and ports differ in number".into());
        }
        let host = |index: usize| {
            let [name, address, port] = [&names, &addresses, &ports]
                .map(|list| list.get(index).map(String::as_str).filter(|it| !it.is_empty()));
            let port = port.map_or(Some(DEFAULT_PORT), |it| it.parse().ok().filter(|it| *it > 0));
            Ok(Host {
                name: name.or(address).unwrap_or(DEFAULT_HOST).to_owned(),
                address: (address.map(str::parse).transpose())
                    .map_err(|_| "`hostaddr` must be an IP address")?,
                port: port.ok_or("the URL's port must be a number from 1 to 65535")?,
            })
        };
        (0..count).map(host).collect()
    }

    fn tls(&mut self) -> Result<tls::Settings, String> {
        let modes = [
            ("disable", Mode::Disable),
            ("allow", Mode::Allow),
            ("prefer", Mode::Prefer),
            ("require", Mode::Require),
            ("verify-ca", Mode::VerifyCa),
            ("verify-full", Mode::VerifyFull),
        ];
        let (mode, authorities) = match (self.choice("sslmode", &modes)?, self.text("sslrootcert"))
        {
            (None | Some(Mode::VerifyFull), Some(file)) if file == "system" => {
                (Mode::VerifyFull, None)
            }
            (_, Some(file)) if file == "system" => {
                return Err("`sslrootcert=system` needs `sslmode=verify-full`".into());
            }
            (mode, file) => (mode.unwrap_or(Mode::Prefer), file.map(Into::into)),
        };
        let identity = self.identity("sslcert", "sslkey")?;
        Ok(tls::Settings { mode, authorities, added_authorities: Vec::new(), identity })
    }

    fn config(&mut self) -> Result<Config, String> {
        let mut config = Config::new();
        let fallback = self.text("fallback_application_name");
        let application = self.text("application_name").or(fallback);
        config.application_name(application.as_deref().unwrap_or("toolweir"));
        self.text("user").map(|it| config.user(it));
        self.text("password").map(|it| config.password(it));
        self.text("dbname").map(|it| config.dbname(it));
        self.text("options").map(|it| config.options(it));
        self.choice("keepalives", &[("0", false), ("1", true)])?.map(|it| config.keepalives(it));
        self.seconds("keepalives_idle")?.map(|it| config.keepalives_idle(it));
        self.seconds("keepalives_interval")?.map(|it| config.keepalives_interval(it));
        self.number("keepalives_count")?.map(|it| config.keepalives_retries(it));
        let timeout = self.number::<u32>("tcp_user_timeout")?;
        timeout.map(|it| config.tcp_user_timeout(Duration::from_millis(it.into())));
        let bindings = [
            ("disable", ChannelBinding::Disable),
            ("prefer", ChannelBinding::Prefer),
            ("require", ChannelBinding::Require),
        ];
        self.choice("channel_binding", &bindings)?.map(|it| config.channel_binding(it));
        let ways = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
        self.choice("sslnegotiation", &ways)?.map(|it| config.ssl_negotiation(it));
        // These ask for what happens anyway.
        self.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        self.text("client_encoding");
        Ok(config)
    }
}
