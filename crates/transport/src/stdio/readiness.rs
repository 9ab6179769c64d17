//! Waiting for standard input on the runtime, beside the backends that requests wait for.
//!
//! On a runtime with one thread, a request that waits for a database then wakes no second thread,
//! which would cost as much as the rest of the request.

#[cfg(target_os = "linux")]
pub(super) use linux::Readiness;

#[cfg(target_os = "linux")]
mod linux {
    use std::any::Any;
    use std::io::{self, Stdin};
    use std::os::fd::AsFd;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use tokio::net::unix::pipe::Receiver;
    use tokio::runtime::{Handle, RuntimeFlavor};

    /// A copy of the descriptor, which is only ever waited on.
    pub struct Readiness(Receiver);

    impl Readiness {
        /// For `input` if it is standard input, and no regular file, which cannot be waited for.
        pub fn of(input: &dyn Any) -> Option<Self> {
            let is_alone = Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread;
            let stdin = (is_alone && input.is::<Stdin>()).then(io::stdin)?;
            stdin
                .as_fd()
                .try_clone_to_owned()
                .and_then(Receiver::from_owned_fd_unchecked)
                .ok()
                .map(Self)
        }

        /// Waits until one read will not block. Other tasks get a turn in any case.
        pub async fn wait(&self) -> io::Result<()> {
            if self.0.try_io(|| self.check()).is_ok() {
                tokio::task::yield_now().await;
                return Ok(());
            }
            loop {
                self.0.readable().await?;
                if self.0.try_io(|| self.check()).is_ok() {
                    return Ok(());
                }
            }
        }

        /// Making the descriptor non-blocking would also change it for whoever else shares it.
        fn check(&self) -> io::Result<()> {
            match poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&Timespec::default()))? {
                0 => Err(io::ErrorKind::WouldBlock.into()),
                _ => Ok(()),
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) enum Readiness {}

#[cfg(not(target_os = "linux"))]
impl Readiness {
    pub fn of(_: &dyn std::any::Any) -> Option<Self> {
        None
    }

    pub async fn wait(&self) -> std::io::Result<()> {
        match *self {}
    }
}
