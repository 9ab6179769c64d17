//! Why an operation failed, and what that says about trying again.

use std::time::Duration;

use tokio_postgres::error::Severity;
use toolweir_connect::postgres::describe;

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Failure {
    /// The connection broke. What was sent on it may or may not have been done.
    #[error("{0}")]
    Lost(String),
    /// The server rolled a statement back because of the data in it.
    #[error("{0}")]
    BadData(String),
    #[error("no answer within {0:?}")]
    Silent(Duration),
    #[error("{0}")]
    Other(String),
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let message = describe(&error);
        let Some(refusal) = error.as_db_error() else { return Self::Lost(message) };
        match (refusal.parsed_severity(), refusal.code().code().get(..2)) {
            (Some(Severity::Fatal | Severity::Panic), _) => Self::Lost(message),
            // The classes for bad values, broken constraints, exceeded limits and raised errors.
            (_, Some("22" | "23" | "54" | "P0")) => Self::BadData(message),
            _ => Self::Other(message),
        }
    }
}

/// Gives up on `work` after `time`.
pub(super) async fn within<T, E: Into<Failure>>(
    time: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, Failure> {
    tokio::time::timeout(time, work).await.map_err(|_| Failure::Silent(time))?.map_err(Into::into)
}
