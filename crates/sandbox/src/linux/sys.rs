//! The system calls that no safe crate wraps: seccomp's notifications, and `close_range`.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use libc::{c_long, seccomp_data, seccomp_notif, seccomp_notif_resp};
use rustix::io::Errno;
use seccompiler::sock_filter;

/// Keeps the descriptors that this process inherited, other than the standard three, from being
/// inherited again. A sandbox has no say over what is already open.
pub fn keep_descriptors_from_programs() -> io::Result<()> {
    // SAFETY: with this flag nothing is closed, so every owner keeps its descriptor.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })
        .map(drop)
}

/// Installs a filter on this thread, and gives the descriptor that its notifications come to.
pub(super) fn install_with_listener(filter: &[sock_filter]) -> io::Result<OwnedFd> {
    let len = filter.len().try_into().map_err(io::Error::other)?;
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut().cast() };
    // A signal must not interrupt a call that is already being carried out for it.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel only reads `program` and its `len` instructions, which have its layout.
    let listener = checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })?;
    // SAFETY: the call returned a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as RawFd) })
}

/// The next call that waits for an answer.
pub(super) fn receive(listener: BorrowedFd<'_>) -> io::Result<seccomp_notif> {
    let data = seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut call = seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: this request writes one `seccomp_notif`.
    let status =
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) };
    checked(status.into()).map(|_| call)
}

/// Ends a call with `result`. The kernel does not carry it out.
pub(super) fn respond(listener: BorrowedFd<'_>, id: u64, result: Result<(), Errno>) {
    let error = result.err().map_or(0, |it| -it.raw_os_error());
    let mut response = seccomp_notif_resp { id, val: 0, error, flags: 0 };
    // SAFETY: this request reads one `seccomp_notif_resp`. It fails only if the caller has died.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) };
}

fn checked(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
