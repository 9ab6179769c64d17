//! Messages between the processes: a line of JSON, with descriptors attached to its first byte.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::recipe::Recipe;

const ROOM: usize = rustix::cmsg_space!(ScmRights(3));

/// What the helper is started with. It is then sent a recipe's index and a socket for each runner.
#[derive(Serialize, Deserialize)]
pub(super) struct HelperOrders {
    pub recipes: Vec<Recipe>,
    /// Where temporary folders are made.
    pub temporary: PathBuf,
}

/// What a runner is started with. It first says whether it is [`Ready`]. It is then sent the words
/// of each run, with its output, its errors and any input, and answers with how that ended. Shutting
/// the socket stops a run.
#[derive(Serialize, Deserialize)]
pub(super) struct RunnerOrders {
    pub recipe: Recipe,
    pub scratch: PathBuf,
}

/// A runner's temporary folder, or why it cannot work.
pub(super) type Ready = Result<PathBuf, String>;

pub(super) fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// Sends as much of `bytes` as there is room for.
pub(super) fn send(socket: impl AsFd, bytes: &[u8], with: &[BorrowedFd<'_>]) -> io::Result<usize> {
    let mut room = [MaybeUninit::uninit(); ROOM];
    let mut attached = SendAncillaryBuffer::new(&mut room);
    attached.push(SendAncillaryMessage::ScmRights(with));
    Ok(sendmsg(socket, &[IoSlice::new(bytes)], &mut attached, SendFlags::NOSIGNAL)?)
}

/// Waits for a message. `None` once the other side has gone.
pub(super) fn receive<T: DeserializeOwned>(
    socket: impl AsFd,
) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
    let (mut line, mut descriptors, mut piece) = (Vec::new(), Vec::new(), [0; 4096]);
    while !line.ends_with(b"\n") {
        let mut room = [MaybeUninit::uninit(); ROOM];
        let mut attached = RecvAncillaryBuffer::new(&mut room);
        let buffers = &mut [IoSliceMut::new(&mut piece)];
        let read = match recvmsg(&socket, buffers, &mut attached, RecvFlags::CMSG_CLOEXEC) {
            Err(rustix::io::Errno::INTR) => continue,
            Err(rustix::io::Errno::CONNRESET) => 0,
            received => received?.bytes,
        };
        if read == 0 {
            return Ok(None);
        }
        for message in attached.drain() {
            if let RecvAncillaryMessage::ScmRights(more) = message {
                descriptors.extend(more);
            }
        }
        line.extend_from_slice(&piece[..read]);
    }
    Ok(Some((serde_json::from_slice(&line)?, descriptors)))
}
