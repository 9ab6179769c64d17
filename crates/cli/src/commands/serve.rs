//! `toolweir serve`

use std::io::{IsTerminal, stdin, stdout};
use std::net::SocketAddr;

use toolweir::shutdown_signal;

use crate::http::{is_loopback, listen};
use crate::reload::{Listening, Reloader, Watching};
use crate::{Failure, Setup};

pub async fn run(setup: &mut Setup, http: Option<SocketAddr>) -> Result<(), Failure> {
    let serving = async {
        match http {
            Some(address) => over_http(setup, address).await,
            None => over_stdio(setup).await,
        }
    };
    let second_signal = async {
        shutdown_signal().await;
        shutdown_signal().await;
    };
    tokio::select! {
        biased;
        () = second_signal => Err(Failure::Failed("stopped before calls in progress had finished".into())),
        result = serving => result,
    }
}

async fn over_stdio(setup: &mut Setup) -> Result<(), Failure> {
    if stdin().is_terminal() {
        tracing::info!(
            "waiting for an MCP host on standard input; `toolweir demo` shows what one sends"
        );
    }
    // Hosts start several copies of one server, and only the first can have the address.
    if let Err(Failure::Failed(cause)) = setup.telemetry.serve_metrics().await {
        tracing::warn!("no metrics are served: {cause}");
    }
    let watching = Watching::start(Reloader::new(setup, None)?)?;
    let caller = setup.caller.clone();
    let served = setup.server.serve_streams(caller, stdin(), stdout(), shutdown_signal()).await;
    watching.finish().await;
    Ok(served?)
}

async fn over_http(setup: &mut Setup, address: SocketAddr) -> Result<(), Failure> {
    // All that can be refused is, before anything listens.
    setup.http.service(&setup.server, address)?;
    let tls = setup.http.tls().map_err(|it| setup.config.locate_in("http", it))?;
    if !is_loopback(address) {
        setup.probe_store().await.map_err(Failure::Failed)?;
        setup.audit.flush().await.map_err(Failure::Failed)?;
    }
    let metrics = setup.telemetry.serve_metrics().await?;
    let listener = listen(address).await?;
    // Only now is the port known, if the system chose it.
    let address = listener.local_addr()?;
    let service = setup.http.service(&setup.server, address)?;
    let listening = Listening { service: service.clone(), tls: tls.clone() };
    let watching = Watching::start(Reloader::new(setup, Some(listening))?)?;
    tracing::info!("listening on {}", setup.http.url(address));
    metrics.inspect(|it| tracing::info!("metrics are at http://{it}/metrics"));
    let served = match tls {
        Some(tls) => service.serve_tls(listener, &tls, shutdown_signal()).await,
        None => service.serve(listener, shutdown_signal()).await,
    };
    watching.finish().await;
    Ok(served?)
}
