//! Server processes: the binary, or this program where the binary lacks what is to be served.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::runtime::Builder;

use crate::site::{Site, Source};

/// Killed when dropped.
pub struct Host(pub Child);

impl Host {
    pub fn on_stdio(site: &Site, sources: &[Source]) -> Result<Self> {
        Ok(Self(serving(site, sources)?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?))
    }

    pub fn on_http(site: &Site, sources: &[Source]) -> Result<(Self, SocketAddr)> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut host = Self(serving(site, sources)?.arg(format!("--http={address}")).spawn()?);
        while TcpStream::connect(address).is_err() {
            if let Some(status) = host.0.try_wait()? {
                bail!("the server ended with {status}");
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok((host, address))
    }

    /// On Linux.
    pub fn resident_kib(&self) -> Result<f64> {
        let sums = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", self.0.id()))?;
        let line = sums.lines().find_map(|it| it.strip_prefix("Rss:")).context("no Rss")?;
        Ok(line.trim_end_matches("kB").trim().parse()?)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A subcommand of the binary, if that has `source`.
pub fn binary(subcommand: &str, site: &Site, source: Source) -> Result<Option<Command>> {
    let Some(config) = site.config(source)? else { return Ok(None) };
    let mut command = Command::new(std::env::current_exe()?.with_file_name("toolweir"));
    command.args([subcommand, "--config"]).arg(config).arg("--state-dir").arg(site.state());
    command.env("TOOLWEIR_LOG", "warn");
    Ok(Some(command))
}

fn serving(site: &Site, sources: &[Source]) -> Result<Command> {
    if let [source] = sources
        && let Some(command) = binary("serve", site, *source)?
    {
        return Ok(command);
    }
    let mut command = Command::new(std::env::current_exe()?);
    command.args(sources.iter().map(|it| format!("--serve={}", it.name())));
    command.arg(format!("--size={}", site.size)).arg("--data").arg(&site.folder);
    Ok(command)
}

/// Serves on the runtime that the binary would choose.
pub fn serve(site: &Site, sources: &[Source], address: Option<SocketAddr>) -> Result<()> {
    let mut runtime =
        if address.is_some() { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = runtime.enable_all().build()?;
    let server = site.server(sources, &runtime)?;
    Ok(runtime.block_on(async {
        match address {
            Some(address) => server.serve_http(tokio::net::TcpListener::bind(address).await?).await,
            None => server.serve_stdio().await,
        }
    })?)
}
