//! Bearer authentication: the server as an OAuth resource server, and static keys.

mod cache;
mod claims;
mod fetch;
mod introspect;
mod issuer;
mod jose;
mod jwks;
mod keyring;
mod metadata;
mod probe;
mod scopes;
mod settings;
mod suppose;
mod verifier;

pub use settings::{Bearer, Introspection, Issuer, Key, Secret};
use toolweir_protocol::{ErrorKind, RpcError};
pub(super) use verifier::Verifier;

use super::log::warn_sparingly;
use super::refusal::Refused;

/// Why a token gave no caller.
#[derive(Clone)]
enum Failure {
    /// The token is no good. The client is told the problem, and only the log gets the detail.
    Invalid { problem: &'static str, detail: String },
    /// The token may be good, but its issuer cannot be asked.
    Unavailable(String),
}

impl Failure {
    fn invalid(problem: &'static str) -> Self {
        Self::detailed(problem, String::new())
    }

    fn detailed(problem: &'static str, detail: impl Into<String>) -> Self {
        Self::Invalid { problem, detail: detail.into() }
    }

    /// Logs the failure, and gives what the client is to be told.
    fn report(self) -> Refused {
        match self {
            Self::Invalid { problem, detail } => {
                let colon = if detail.is_empty() { "" } else { ": " };
                warn_sparingly(problem, format_args!("refused a token: {problem}{colon}{detail}"));
                let message = format!("The bearer token is refused: {problem}");
                let mut refusal = Refused::from(RpcError::new(ErrorKind::Unauthenticated, message));
                refusal.token_problem = Some(problem);
                refusal
            }
            Self::Unavailable(cause) => {
                warn_sparingly("issuer", format_args!("cannot verify a token: {cause}"));
                let message = "The token's issuer cannot be reached; try again shortly";
                RpcError::new(ErrorKind::Unavailable, message).into()
            }
        }
    }
}
