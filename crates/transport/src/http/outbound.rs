//! Requests to the places that an operator has configured.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

pub use reqwest::Url;
use reqwest::{Certificate, Client, redirect};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use tokio::sync::OnceCell;

use super::pem;
use super::perimeter::is_loopback;

/// HTTP clients that follow no redirect, as one could lead a credential, or our trust, to a place
/// that nobody configured. They are built on first use, because loading the system's authorities
/// is slow.
pub struct Outbound {
    authorities: Vec<CertificateDer<'static>>,
    /// For loopback, which is never reached through a proxy.
    near: OnceCell<Client>,
    far: OnceCell<Client>,
}

impl Outbound {
    /// Trusts the authorities in `ca_file`, besides the system's.
    pub fn new(ca_file: Option<&Path>) -> Result<Self, String> {
        let mut authorities = Vec::new();
        if let Some(path) = ca_file {
            authorities = pem::certificates("ca_file", path)?;
            if RootCertStore::empty().add_parsable_certificates(authorities.clone()).1 > 0 {
                return Err(format!("ca_file: {} holds a malformed certificate", path.display()));
            }
        }
        Ok(Self { authorities, near: OnceCell::new(), far: OnceCell::new() })
    }

    /// The client for requests to `url`.
    pub async fn client(&self, url: &Url) -> Result<&Client, String> {
        let is_near = is_near(url);
        let build = async || {
            let authorities = self.authorities.clone();
            let built = tokio::task::spawn_blocking(move || client(&authorities, is_near)).await;
            built.map_err(|error| error.to_string())?.map_err(explain)
        };
        if is_near { &self.near } else { &self.far }.get_or_try_init(build).await
    }
}

fn client(authorities: &[CertificateDer<'_>], is_near: bool) -> reqwest::Result<Client> {
    let authorities = authorities.iter().map(|it| Certificate::from_der(it));
    let authorities = authorities.collect::<Result<Vec<_>, _>>()?;
    let builder = || {
        let builder = Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .user_agent(concat!("toolweir/", env!("CARGO_PKG_VERSION")));
        if is_near { builder.no_proxy() } else { builder }
    };
    // A bare container has no authorities of its own, and loopback needs none.
    (builder().tls_certs_merge(authorities.clone()).build())
        .or_else(|_| builder().tls_certs_only(authorities).build())
}

/// Whether `url` is on loopback.
pub fn is_near(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback)
}

/// A URL without its user and its query, which may hold a secret.
pub fn place(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// An error with its causes, and without its URL.
pub fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
