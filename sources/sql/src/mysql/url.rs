//! MySQL's URLs, with the TLS modes of its client.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use mysql_async::{ClientIdentity, Conn, DriverError, Error, IoError, Opts, OptsBuilder, SslOpts};
use parking_lot::Mutex;
use toolweir_connect::Parameters;
use toolweir_connect::tls::{self, Mode};

use crate::driver::PATIENCE;

const DEFAULT_PORT: u16 = 3306;

/// Bytes in one row or one statement, which the driver holds whole. It is just under the largest
/// piece of one, so that a huge row is refused at its first header.
const LONGEST_PACKET: usize = (16 << 20) - 2;

/// How long a server without TLS is not asked for it again. It logs each handshake that is given
/// up, and blocks a host after enough of them.
const REMEMBERED: Duration = Duration::from_secs(600);

const MODES: [(&str, Mode); 5] = [
    ("DISABLED", Mode::Disable),
    ("PREFERRED", Mode::Prefer),
    ("REQUIRED", Mode::Require),
    ("VERIFY_CA", Mode::VerifyCa),
    ("VERIFY_IDENTITY", Mode::VerifyFull),
];

/// It displays without its password and its parameters.
pub(super) struct Url {
    pub patience: Duration,
    pub tls_files: Vec<PathBuf>,
    options: Opts,
    /// What to try if the server has no TLS.
    fallback: Option<Opts>,
    fell_back_at: Mutex<Option<Instant>>,
}

impl Url {
    pub fn parse(rest: &str, ca_file: Option<PathBuf>) -> Result<Self, String> {
        let mut parameters = Parameters::parse(rest)?;
        let host = parameters.text("host").unwrap_or("localhost".into());
        if host.contains(',') {
            return Err("a MySQL URL names one host".into());
        }
        let port = parameters
            .number("port")
            .map_err(|_| "the URL's port must be a number from 1 to 65535")?;
        let plain = OptsBuilder::default()
            .ip_or_hostname(host)
            .tcp_port(port.unwrap_or(DEFAULT_PORT))
            .user(parameters.text("user"))
            .pass(parameters.text("password"))
            .db_name(parameters.text("dbname"))
            .socket(parameters.text("socket"))
            .prefer_socket(false)
            .max_allowed_packet(Some(LONGEST_PACKET))
            .wait_timeout(Some(3600))
            .client_found_rows(true);
        // Text is always exchanged as UTF-8.
        parameters.text("charset");
        let patience = parameters.seconds("connect-timeout")?.unwrap_or(PATIENCE);
        let tls = tls_settings(&mut parameters, ca_file)?;
        parameters.finish()?;
        let (mode, tls_files, plain) = (tls.mode, tls.files(), Opts::from(plain));
        if mode == Mode::Disable || plain.socket().is_some() {
            return Ok(Self {
                patience,
                tls_files,
                options: plain,
                fallback: None,
                fell_back_at: Mutex::default(),
            });
        }
        let options = OptsBuilder::from_opts(plain.clone()).ssl_opts(driver_tls(tls)?).into();
        Ok(Self {
            patience,
            tls_files,
            options,
            fallback: (mode == Mode::Prefer).then_some(plain),
            fell_back_at: Mutex::default(),
        })
    }

    pub async fn connect(&self) -> Result<Conn, Error> {
        let Some(plain) = &self.fallback else { return Conn::new(self.options.clone()).await };
        if self.fell_back_at.lock().is_none_or(|it| it.elapsed() > REMEMBERED) {
            match Conn::new(self.options.clone()).await {
                Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) => {
                    *self.fell_back_at.lock() = Some(Instant::now())
                }
                Err(Error::Io(IoError::Tls(_))) => {}
                connected => return connected,
            }
        }
        Conn::new(plain.clone()).await.inspect_err(|_| *self.fell_back_at.lock() = None)
    }
}

fn tls_settings(
    parameters: &mut Parameters,
    ca_file: Option<PathBuf>,
) -> Result<tls::Settings, String> {
    let authorities = parameters.text("ssl-ca").map(PathBuf::from);
    let written =
        ["ssl-mode", "sslMode", "sslmode"].into_iter().find_map(|name| parameters.text(name));
    let mode = match written.map(|it| it.to_uppercase()).as_deref() {
        None if authorities.is_some() => Mode::VerifyCa,
        None => Mode::Prefer,
        // As `ssl=true` is read.
        Some("REQUIRE") => Mode::Require,
        Some(word) => {
            MODES.iter().find(|(it, _)| *it == word).map(|(_, mode)| *mode).ok_or_else(|| {
                format!("`ssl-mode` must be one of: {}", MODES.map(|(word, _)| word).join(", "))
            })?
        }
    };
    let added_authorities = ca_file.into_iter().filter(|_| mode >= Mode::VerifyCa).collect();
    Ok(tls::Settings {
        mode,
        authorities,
        added_authorities,
        identity: parameters.identity("ssl-cert", "ssl-key")?,
    })
}

fn driver_tls(settings: tls::Settings) -> Result<SslOpts, String> {
    let (trusted, verifies) = (settings.trusted()?, settings.verifies_server());
    if verifies && trusted.is_empty() {
        return Err(
            "there is no authority to check the server's certificate by; set `ssl-ca`".into()
        );
    }
    // A file that cannot be used is then found at the start.
    settings.client(Vec::new())?;
    let identity = settings
        .identity
        .map(|(certificate, key)| ClientIdentity::new(certificate.into(), key.into()));
    Ok(SslOpts::default()
        .with_root_certs(trusted.iter().map(|it| it.to_vec().into()).collect())
        .with_disable_built_in_roots(verifies)
        .with_danger_accept_invalid_certs(!verifies)
        .with_danger_skip_domain_validation(settings.mode != Mode::VerifyFull)
        .with_client_identity(identity))
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let it = &self.options;
        let server = match it.socket() {
            Some(path) => path.replace('/', "%2F"),
            None => format!("{}:{}", it.ip_or_hostname(), it.tcp_port()),
        };
        write!(
            f,
            "mysql://{}@{server}/{}",
            it.user().unwrap_or_default(),
            it.db_name().unwrap_or_default()
        )
    }
}
