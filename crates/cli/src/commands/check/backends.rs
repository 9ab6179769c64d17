//! Trying what the server depends on. Each attempt has a deadline of its own.

use toolweir_sql::{Need, Sql};

use super::Args;
use super::report::{Place, Probe, Source};
use crate::{Failure, Setup};

/// Adds what the backend of the source `name` says to its report.
pub async fn source(setup: &Setup, name: &str, report: &mut Source, args: Args) {
    if let Some(database) = setup.sources.databases.iter().find(|it| it.name() == name) {
        let tried = report.databases.insert(Vec::new());
        if !(args.offline && is_remote(database)) {
            *tried = database.check(setup.caller.tenant()).await;
            report.needs_tenant = tried.is_empty();
        }
    }
    if let Some(api) = setup.sources.apis().iter().find(|it| it.name() == name && !args.offline) {
        report.probes.extend(api.probe().await.into_iter().map(Probe::new));
    }
}

pub async fn issuers(setup: &Setup, args: Args) -> Result<Vec<Probe>, Failure> {
    Ok(match setup.config.bearer()?.filter(|_| !args.offline) {
        Some(bearer) => bearer.probe().await.into_iter().map(Probe::new).collect(),
        None => Vec::new(),
    })
}

pub async fn store(setup: &Setup, args: Args) -> Place {
    let is_left = args.offline && setup.config.has_remote_store();
    Place::new(&setup.store_name, if is_left { Ok(()) } else { setup.probe_store().await })
}

pub async fn audit(setup: &Setup) -> Place {
    Place::new(setup.audit.name(), setup.audit.flush().await)
}

pub fn is_remote(database: &Sql) -> bool {
    database.needs().any(|it| matches!(it, Need::Server { .. }))
}
