//! `toolweir check`

mod backends;
mod report;
mod rights;
mod show;
mod sources;

use std::collections::BTreeMap;

use report::{Report, Source};

use crate::{Failure, Setup, args, print};

pub const NO_BASE_URL: &str =
    "the description names no host, so calls will fail; give --base-url, or set base_url";

#[derive(clap::Args, Clone, Copy)]
pub struct Args {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Try nothing that is remote: no API, issuer or database server
    #[arg(long)]
    pub offline: bool,
}

pub async fn run(setup: &Setup, flags: &args::Sources, args: Args) -> Result<(), Failure> {
    let (inspector, mut sources) = (setup.inspector()?, BTreeMap::new());
    // Compiling a large API's schemas holds the thread, so it is over before any deadline runs.
    for name in &setup.sources.names {
        sources.insert(name.clone(), sources::describe(setup, flags, &inspector, name).await?);
    }
    let tried = sources.iter_mut().map(|(name, it)| backends::source(setup, name, it, args));
    let (_, issuers, store, audit) = tokio::join!(
        futures_util::future::join_all(tried),
        backends::issuers(setup, args),
        backends::store(setup, args),
        backends::audit(setup),
    );
    let issuers = issuers?;
    let ok = store.ok && audit.ok && issuers.iter().all(|it| it.ok);
    let report = Report {
        ok: ok && sources.values().all(Source::is_ok),
        offline: args.offline,
        server: setup.server.name().into(),
        rights: setup.confinement.as_ref(),
        tokens: sources.values().map(|it| it.tokens).sum(),
        store,
        audit,
        issuers,
        sources,
    };
    if args.json { print::json(&report) } else { show::report(&report) }?;
    if report.ok { Ok(()) } else { Err(Failure::Reported) }
}
