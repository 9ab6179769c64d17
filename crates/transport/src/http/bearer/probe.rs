//! Trying the issuers out, before any caller depends on them.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::Bearer;
use super::fetch::Fetcher;
use super::issuer::Trusted;
use super::scopes::ScopeRules;

/// Someone is waiting for the outcome, however patient the server itself is.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(10);

impl Bearer {
    /// Fetches each issuer's keys, and has it introspect a made-up token, all at once. An issuer
    /// has its `timeout` to answer, up to ten seconds.
    ///
    /// Gives each step under its issuer's table, such as `auth.issuers.partner`, with what it found
    /// or why it failed. Neither holds a secret.
    pub async fn probe(&self) -> Vec<(String, Result<String, String>)> {
        let shared = ScopeRules::new(self).and_then(|scopes| {
            Ok((Arc::new(scopes), Arc::new(Fetcher::new(self.ca_file.as_deref())?)))
        });
        let running = Vec::from_iter(self.all_issuers().map(|(name, settings)| {
            // No token is judged, so no audience is needed.
            let issuer = (shared.clone())
                .and_then(|(scopes, fetcher)| Trusted::new(name, settings, "", &scopes, &fetcher));
            let steps = tokio::spawn(async move { Ok(issuer?.probe().await) });
            (Self::table(name), AbortOnDropHandle::new(steps))
        }));
        let mut outcomes = Vec::new();
        for (table, steps) in running {
            let steps = steps.await.unwrap_or_else(|error| Err(error.to_string()));
            let steps = steps.unwrap_or_else(|cause| vec![Err(cause)]);
            outcomes.extend(steps.into_iter().map(|it| (table.clone(), it)));
        }
        outcomes
    }
}
