//! libpq's TLS modes, on rustls.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

/// When TLS is used, from the most lenient to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// Never.
    Disable,
    /// If the server insists.
    Allow,
    /// If the server offers it.
    Prefer,
    /// Always.
    Require,
    /// Always, with a certificate from a trusted authority.
    VerifyCa,
    /// The same, and for the server's name.
    VerifyFull,
}

/// What a URL says of TLS.
#[derive(Clone)]
pub struct Settings {
    /// When it is used.
    pub mode: Mode,
    /// The authorities to trust in place of the system's.
    pub authorities: Option<PathBuf>,
    /// Authorities to trust as well.
    pub added_authorities: Vec<PathBuf>,
    /// The client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Settings {
    /// Whether the mode asks for the server's certificate to be checked.
    pub fn verifies_server(&self) -> bool {
        self.mode >= Mode::VerifyCa
    }

    /// The files that it names.
    pub fn files(&self) -> Vec<PathBuf> {
        let identity = self.identity.iter().flat_map(|(certificate, key)| [certificate, key]);
        self.authorities.iter().chain(&self.added_authorities).chain(identity).cloned().collect()
    }

    /// The certificates of the authorities to trust.
    pub fn trusted(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let is_usable = |it: &CertificateDer<'_>| RootCertStore::empty().add(it.clone()).is_ok();
        let mut trusted = Vec::new();
        // Anyone can get a certificate from a public authority, so it means nothing without its name.
        if self.mode == Mode::VerifyFull && self.authorities.is_none() {
            trusted.extend(
                rustls_native_certs::load_native_certs().certs.into_iter().filter(is_usable),
            );
        }
        for path in self.authorities.iter().chain(&self.added_authorities) {
            let before = trusted.len();
            trusted.extend(certificates(path)?.into_iter().filter(is_usable));
            if trusted.len() == before {
                return Err(format!("{} holds no usable certificate", path.display()));
            }
        }
        Ok(trusted)
    }

    /// A client that trusts these authorities. With any, it checks the certificate in every mode.
    pub fn client(&self, trusted: Vec<CertificateDer<'static>>) -> Result<ClientConfig, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted);
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let verifier = Verifier {
            roots: (!roots.is_empty() || self.verifies_server()).then_some(roots),
            checks_name: self.mode == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| cause.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let secret = PrivateKeyDer::from_pem_file(key)
            .map_err(|cause| unreadable(key, "an unencrypted private key", cause))?;
        (builder.with_client_auth_cert(certificates(certificate)?, secret))
            .map_err(|cause| format!("cannot use {}: {cause}", key.display()))
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) })
        .map_err(|cause| unreadable(path, "a certificate", cause))
}

fn unreadable(path: &Path, expected: &str, cause: pem::Error) -> String {
    match cause {
        pem::Error::Io(cause) => format!("cannot read {}: {cause}", path.display()),
        // The other causes can quote the file.
        _ => format!("{} does not hold {expected} in PEM form", path.display()),
    }
}

/// Checks as much as the mode asks for. The handshake's signature is always checked.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, algorithms)?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
