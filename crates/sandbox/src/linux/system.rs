//! What every program needs of the system.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::{Network, Rights, SYSTEM_FOLDERS, real_path};

/// What programs size themselves by. The rest of /proc shows other processes' command lines.
const MACHINE: [&str; 12] = [
    "/proc/cpuinfo",
    "/proc/filesystems",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/sys",
    "/proc/uptime",
    "/proc/version",
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
];

pub(super) fn add_to(rights: &mut Rights) {
    if rustix::process::geteuid().is_root() {
        hide_private(Path::new("/etc"), rights);
    }
    rights.read.extend(SYSTEM_FOLDERS.iter().chain(&MACHINE).map(|it| real_path(it.as_ref())));
    if rights.network != Network::None {
        rights.read.insert(real_path("/etc/resolv.conf".as_ref()));
    }
}

/// Root would otherwise read the machine's password hashes and private keys.
fn hide_private(folder: &Path, rights: &mut Rights) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
        if metadata.mode() & 0o004 == 0 {
            let is_named = rights.read.iter().chain(&rights.write).any(|it| it.starts_with(&path));
            if !is_named {
                rights.reserved.hide(&path);
            }
        } else if metadata.is_dir() {
            hide_private(&path, rights);
        }
    }
}
