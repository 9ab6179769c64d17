//! Enforcement: Landlock for files and signals, and seccomp for what Landlock cannot see.

mod filter;
mod referee;
mod ruleset;
mod sandbox;
#[allow(unsafe_code)]
mod sys;
mod system;

use landlock::ABI;
pub use sandbox::Sandbox;
pub use sys::keep_descriptors_from_programs;

use crate::{Grant, Rights};

/// Confines this process to `rights` for good, and keeps it from starting programs.
///
/// Landlock binds only the calling thread and those that it starts, so call this before there are
/// others. Where one half cannot be enforced the other still is, and the error says which.
pub fn confine(rights: &Rights) -> Result<(), String> {
    // The kernel knows a file in /proc as the same one only for as long as it is open.
    std::mem::forget(std::fs::File::open("/proc/self"));
    let mut grants = rights.grants();
    // A file that is written with no name gets one by way of /proc/self/fd.
    grants.paths.push(("/proc".into(), Grant::List));
    let files = ruleset::build(&grants, ABI::V1).and_then(ruleset::enforce);
    let calls = filter::confine_process(rights.network);
    match (files, calls) {
        (Ok(()), Ok(())) => Ok(()),
        (Err(cause), Ok(())) => Err(format!("files are not confined: {cause}")),
        (Ok(()), Err(cause)) => Err(format!("programs and the network are not confined: {cause}")),
        (Err(one), Err(other)) => Err(format!("{one}; {other}")),
    }
}
