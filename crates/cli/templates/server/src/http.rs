//! Serving HTTP, and who may call.

use std::env::{self, VarError};
use std::net::SocketAddr;

use tokio::net::TcpListener;
use toolweir::auth::{Bearer, Issuer, Key};
use toolweir::{Callers, HttpOptions, Scopes, Server, shutdown_signal};

use crate::Failure;

/// The environment variable that holds a static bearer key, for a team with no issuer.
const KEY_VARIABLE: &str = "MCP_KEY";

#[derive(clap::Args)]
pub struct Access {
    /// The URL that clients are given, such as https://mcp.example.com/mcp
    #[arg(long, value_name = "URL", requires = "http")]
    public_url: Option<String>,
    /// Accept this OAuth issuer's access tokens. A static key is read from MCP_KEY
    #[arg(long, value_name = "URL", requires = "public_url")]
    issuer: Option<String>,
    /// The claim of a token that names the caller's tenant
    #[arg(long, value_name = "CLAIM", requires = "issuer")]
    tenant_claim: Option<String>,
}

pub async fn serve(server: &Server, address: SocketAddr, access: Access) -> Result<(), Failure> {
    let options = HttpOptions {
        public_url: access.public_url.clone(),
        ..HttpOptions::default()
    };
    let service = server.http(callers(access)?, &options)?;
    service
        .check_address(address)
        .map_err(|error| format!("{error}; pass --issuer, or set {KEY_VARIABLE}"))?;
    let listener = TcpListener::bind(address)
        .await
        .map_err(|error| format!("cannot listen on {address}: {error}"))?;
    tracing::info!("listening on http://{}/mcp", listener.local_addr()?);
    Ok(service.serve(listener, shutdown_signal()).await?)
}

/// With neither an issuer nor a key, every caller is the local user, and only loopback is served.
fn callers(access: Access) -> Result<Callers, Failure> {
    let keys = match env::var(KEY_VARIABLE) {
        Ok(secret) => vec![Key::new("team", secret, Scopes::All)],
        Err(VarError::NotPresent) => Vec::new(),
        Err(VarError::NotUnicode(_)) => return Err(format!("{KEY_VARIABLE} is not text").into()),
    };
    let issuer = access.issuer.map(|url| Issuer {
        tenant_claim: access.tenant_claim,
        ..Issuer::new(url)
    });
    if issuer.is_none() && keys.is_empty() {
        return Ok(Callers::local());
    }
    Ok(Callers::bearer(Bearer {
        issuer,
        keys,
        ..Bearer::default()
    }))
}
