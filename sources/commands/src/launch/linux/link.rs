//! The server's side: its helper, and the runners that are waiting for work.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net;
use std::path::PathBuf;
use std::process::Child;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio_util::sync::CancellationToken;

use super::wire::{self, HelperOrders, Ready};
use super::{HELPER, start};
use crate::launch::{Ending, Output, Started};
use crate::params::Words;
use crate::recipe::Recipe;

/// How long an exit waits for the helper, which goes on removing files by itself after that.
const PATIENCE: Duration = Duration::from_secs(3);

pub(in crate::launch) struct Link {
    orders: HelperOrders,
    helper: Mutex<Option<Helper>>,
    /// For each recipe. There are never more than its runs at once.
    idle: Vec<Mutex<Vec<Runner>>>,
}

struct Helper {
    process: Child,
    socket: net::UnixStream,
}

struct Runner {
    socket: UnixStream,
    /// What has come of its next message.
    line: Vec<u8>,
    scratch: PathBuf,
}

impl Link {
    pub fn new(recipes: Vec<Recipe>) -> Self {
        let idle = recipes.iter().map(|_| Mutex::default()).collect();
        let temporary = toolweir_sandbox::real_path(&std::env::temp_dir());
        Self { orders: HelperOrders { recipes, temporary }, helper: Mutex::new(None), idle }
    }

    pub fn start(&self) -> io::Result<()> {
        self.with_helper(|_| Ok(()))
    }

    pub fn stop(&self) {
        drop(self.helper.lock().take());
    }

    fn with_helper(&self, work: impl FnOnce(&Helper) -> io::Result<()>) -> io::Result<()> {
        let mut slot = self.helper.lock();
        let has_died = slot.take_if(|it| !matches!(it.process.try_wait(), Ok(None))).is_some();
        if let Some(helper) = &*slot {
            return work(helper);
        }
        let (socket, theirs) = net::UnixStream::pair()?;
        let process = start(HELPER, &self.orders, theirs.into()).map_err(|error| {
            // A confined server cannot start another.
            io::Error::other(match has_died || error.kind() == io::ErrorKind::PermissionDenied {
                true => "the process that starts commands has gone; restart the server".into(),
                false => format!("cannot start the process that starts commands: {error}"),
            })
        })?;
        work(slot.insert(Helper { process, socket }))
    }

    async fn runner(&self, index: usize) -> Result<Runner, String> {
        if let Some(runner) =
            std::iter::from_fn(|| self.idle[index].lock().pop()).find(Runner::is_fit)
        {
            return Ok(runner);
        }
        let ask = || {
            let (socket, theirs) = net::UnixStream::pair()?;
            let line = wire::line(&index)?;
            self.with_helper(|it| wire::send(&it.socket, &line, &[theirs.as_fd()]).map(drop))?;
            socket.set_nonblocking(true)?;
            UnixStream::from_std(socket)
        };
        let mut runner = Runner {
            socket: ask().map_err(|it| it.to_string())?,
            line: Vec::new(),
            scratch: PathBuf::new(),
        };
        runner.scratch = runner
            .receive::<Ready>()
            .await
            .ok_or("its runner ended at once; see the server's log")??;
        Ok(runner)
    }

    pub async fn probe(&self, index: usize) -> Result<(), String> {
        self.runner(index).await.map(drop)
    }

    pub async fn launch<'a>(
        &'a self,
        index: usize,
        words: &Words,
        has_input: bool,
        stop: &'a CancellationToken,
    ) -> Result<Started<'a>, String> {
        let mut runner = self.runner(index).await?;
        let send = async {
            let mut theirs = Vec::<OwnedFd>::new();
            let mut output = || {
                let (ours, other) = io::pipe()?;
                theirs.push(other.into());
                io::Result::Ok(Box::new(Receiver::from_owned_fd(ours.into())?) as Output)
            };
            let (outputs, mut stdin) = ([output()?, output()?], None);
            if has_input {
                let (other, ours) = io::pipe()?;
                theirs.push(other.into());
                stdin = Some(Box::new(Sender::from_owned_fd(ours.into())?) as _);
            }
            runner.send(&wire::line(words)?, &theirs).await?;
            io::Result::Ok((stdin, outputs))
        };
        let (stdin, outputs) = send.await.map_err(|it| it.to_string())?;
        Ok(Started { stdin, outputs, ending: Box::pin(self.ending(index, runner, stop)) })
    }

    async fn ending(&self, index: usize, mut runner: Runner, stop: &CancellationToken) -> Ending {
        let reply = match stop.run_until_cancelled(runner.receive()).await {
            Some(reply) => reply,
            None => {
                let _ = runner.socket.shutdown().await;
                runner.receive().await.map(|(ending, _): (Ending, bool)| (ending, false))
            }
        };
        let (ending, is_fit) = reply.unwrap_or((Ending::Lost, false));
        if is_fit {
            self.idle[index].lock().push(runner);
        }
        ending
    }
}

impl Runner {
    /// Systems remove temporary folders that have been idle for some days. A confined server can see
    /// that one is there, but not into it.
    fn is_fit(&self) -> bool {
        self.scratch.is_dir()
            && self
                .socket
                .try_read(&mut [0])
                .is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
    }

    async fn send(&mut self, line: &[u8], descriptors: &[OwnedFd]) -> io::Result<()> {
        let (socket, with) = (&self.socket, Vec::from_iter(descriptors.iter().map(AsFd::as_fd)));
        let sent = socket.async_io(Interest::WRITABLE, || wire::send(socket, line, &with)).await?;
        self.socket.write_all(&line[sent..]).await
    }

    /// `None` if the runner has gone. Nothing is lost if this is dropped.
    async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        while !self.line.ends_with(b"\n") {
            self.line.reserve(256);
            self.socket.read_buf(&mut self.line).await.ok().filter(|read| *read > 0)?;
        }
        serde_json::from_slice(&std::mem::take(&mut self.line)).ok()
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Write);
        let _ = self.socket.set_read_timeout(Some(PATIENCE));
        if self.socket.read(&mut [0]).is_ok() {
            let _ = self.process.wait();
        }
    }
}
