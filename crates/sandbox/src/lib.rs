//! [`Rights`] to files and the network, and two ways to enforce them with Landlock and seccomp:
//! [`confine`] for this process, and `Sandbox` for the programs that it starts.

#[cfg(target_os = "linux")]
mod linux;
mod reserved;
mod rights;

#[cfg(target_os = "linux")]
pub use linux::{Sandbox, confine, keep_descriptors_from_programs};
pub use reserved::{Reserved, real_path};
pub use rights::{Denial, Grant, Grants, Network, Rights, SYSTEM_FOLDERS};

/// Fails, as only Linux has a way to do it.
#[cfg(not(target_os = "linux"))]
pub fn confine(_: &Rights) -> Result<(), String> {
    Err("that needs Linux".into())
}
