//! Trying an API out, without calling any of its operations.

use std::time::Duration;

use futures_util::future::{join, join_all};
use reqwest::Method;
use toolweir::outbound::{Outbound, explain};

use crate::Service;
use crate::service::Tenancy;
use crate::upstream::{Base, Credential};

const LONGEST_WAIT: Duration = Duration::from_secs(5);

impl Service {
    /// Sends `OPTIONS` to the base URL, with no credential, and gets a token for each OAuth client,
    /// all at once. Each has the source's time limit, up to five seconds.
    ///
    /// Gives each step under its setting, such as `base_url` or `tenants.acme.auth.oauth`, with what
    /// it found or why it failed. Neither holds a secret.
    pub async fn probe(&self) -> Vec<(String, Result<String, String>)> {
        let (shared, outbound) = (&self.shared, &self.shared.upstream.outbound);
        let patience = shared.timeout.unwrap_or(shared.limits.timeout).min(LONGEST_WAIT);
        let reached = shared.base.iter().map(async |base| {
            let cannot = |cause| format!("{} cannot be reached: {cause}", base.as_str());
            ("base_url".to_owned(), reach(base, outbound, patience).await.map_err(cannot))
        });
        let Tenancy { common, own, .. } = &shared.tenancy;
        let own = own.iter().map(|(tenant, it)| (format!("tenants.{tenant}.auth"), it));
        let clients = common.iter().map(|it| ("auth".to_owned(), it)).chain(own);
        let tokens = clients.filter_map(|(setting, credential)| {
            let Credential::Renewed(tokens) = &**credential else { return None };
            Some(async move { (setting + ".oauth", tokens.probe(outbound, patience).await) })
        });
        let (reached, mut tokens) = join(join_all(reached), join_all(tokens)).await;
        tokens.sort();
        [reached, tokens].concat()
    }
}

/// Any answer shows that the API is there, unless a gateway says that it is not.
async fn reach(base: &Base, outbound: &Outbound, patience: Duration) -> Result<String, String> {
    let request = outbound.client(base.url()).await?.request(Method::OPTIONS, base.url().clone());
    match request.timeout(patience).send().await.map(|it| it.status()) {
        Ok(status) if (502..=504).contains(&status.as_u16()) => {
            Err(format!("it answered {status}"))
        }
        Ok(_) => Ok(format!("{} answers", base.as_str())),
        Err(error) if error.is_timeout() => Err(format!("no answer within {patience:?}")),
        Err(error) => Err(explain(error)),
    }
}
