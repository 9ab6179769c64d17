//! TLS for the ready-made server.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use toolweir_core::Error;

use super::endpoint::Endpoint;
use super::listener::connection;
use super::{HttpService, pem};

/// The longest that a handshake may take, unless the idle timeout is shorter.
const HANDSHAKE: Duration = Duration::from_secs(10);

/// A certificate and its key, for [`HttpService::serve_tls`].
#[derive(Clone)]
pub struct Tls(Arc<ArcSwap<ServerConfig>>);

impl Tls {
    /// Reads two PEM files: the certificate followed by its chain, and the unencrypted private key.
    pub fn from_files(certificate: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self, Error> {
        let config = server_config(certificate.as_ref(), key.as_ref()).map_err(Error::Setting)?;
        Ok(Self(Arc::new(ArcSwap::from_pointee(config))))
    }

    /// Has this and its clones show `renewed` from the next handshake on.
    pub fn renew(&self, renewed: &Self) {
        self.0.store(renewed.0.load_full());
    }

    async fn secure(self, endpoint: Arc<Endpoint>, stream: TcpStream, on_loopback: bool) {
        let acceptor = TlsAcceptor::from(self.0.load_full());
        let handshake = tokio::time::timeout(
            HANDSHAKE.min(endpoint.options.idle_timeout),
            acceptor.accept(stream),
        );
        match endpoint.winding_down.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => connection(endpoint, stream, on_loopback).await,
            Some(Ok(Err(error))) => tracing::debug!("a TLS handshake failed: {error}"),
            Some(Err(_)) => tracing::debug!("a TLS handshake took too long"),
            None => {}
        }
    }
}

fn server_config(certificate: &Path, key: &Path) -> Result<ServerConfig, String> {
    let chain = pem::certificates("tls_cert", certificate)?;
    let secret = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| pem::explain("tls_key", key, "unencrypted private key", &error))?;
    let (certificate, key) = (certificate.display(), key.display());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                format!("tls_key: {key} is not the key of the first certificate in {certificate}")
            }
            other => format!("tls_cert and tls_key: cannot use {certificate} with {key}: {other}"),
        })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

impl HttpService {
    /// The same as [`Self::serve`], over TLS 1.2 or 1.3.
    pub async fn serve_tls(
        &self,
        listener: TcpListener,
        tls: &Tls,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let secure =
            |endpoint, stream, on_loopback| tls.clone().secure(endpoint, stream, on_loopback);
        self.accept(listener, secure, stop).await
    }
}
