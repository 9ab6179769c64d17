//! Changes to a file's mode, owner and times, which Landlock allows anywhere.
//!
//! Such a call waits while the referee opens the file, checks where it is, and makes the change
//! itself. The caller's own call never runs, so swapping its path meanwhile gains nothing.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long, seccomp_notif};
use rustix::fs::{self, AtFlags, CWD, Gid, Mode, OFlags, ResolveFlags, Timespec, Timestamps, Uid};
use rustix::io::{Errno, Result};

use super::sys;
use crate::{Denial, Rights};

const SYS_FCHMODAT2: c_long = 452;
const LONGEST_PATH: usize = 4096;

/// The names that mean the caller's own files, and where those are in its folder in /proc.
const OWN: [(&str, &str); 6] = [
    ("/proc/self", ""),
    ("/proc/thread-self", ""),
    ("/dev/fd", "fd"),
    ("/dev/stdin", "fd/0"),
    ("/dev/stdout", "fd/1"),
    ("/dev/stderr", "fd/2"),
];

/// How a call names its file, in its first arguments.
#[derive(Clone, Copy)]
enum Naming {
    Descriptor,
    Path {
        flags: i32,
    },
    /// A folder's descriptor and a path, and the number of the argument that has flags.
    At {
        flags: Option<usize>,
    },
}

/// What it changes, in the arguments after those.
#[derive(Clone, Copy)]
enum Change {
    Mode,
    Owner,
    /// With this many nanoseconds in a unit of their fractions, if they have any.
    Times(Option<i64>),
}

const CHANGES: &[(c_long, Naming, Change)] = &[
    (libc::SYS_fchmod, Naming::Descriptor, Change::Mode),
    (libc::SYS_fchmodat, Naming::At { flags: None }, Change::Mode),
    (SYS_FCHMODAT2, Naming::At { flags: Some(3) }, Change::Mode),
    (libc::SYS_fchown, Naming::Descriptor, Change::Owner),
    (libc::SYS_fchownat, Naming::At { flags: Some(4) }, Change::Owner),
    (libc::SYS_utimensat, Naming::At { flags: Some(3) }, Change::Times(Some(1))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Naming::Path { flags: 0 }, Change::Mode),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Naming::Path { flags: 0 }, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Naming::Path { flags: AT_SYMLINK_NOFOLLOW }, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Naming::Path { flags: 0 }, Change::Times(None)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Naming::Path { flags: 0 }, Change::Times(Some(1000))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Naming::At { flags: None }, Change::Times(Some(1000))),
];

/// These fail as on a file system that has no extended attributes, which programs expect.
const ATTRIBUTE_CHANGES: [c_long; 6] = [
    libc::SYS_fremovexattr,
    libc::SYS_fsetxattr,
    libc::SYS_lremovexattr,
    libc::SYS_lsetxattr,
    libc::SYS_removexattr,
    libc::SYS_setxattr,
];

/// The calls that always wait for the referee. Those for a forbidden socket do too, to be noted.
pub(super) fn calls() -> impl Iterator<Item = c_long> {
    CHANGES.iter().map(|(call, ..)| *call).chain(ATTRIBUTE_CHANGES)
}

/// Answers one waiting call.
pub(super) fn answer(listener: BorrowedFd<'_>, rights: &Rights) -> Option<Denial> {
    let call = Call(sys::receive(listener).ok()?);
    let (result, denial) = match call.judge(rights) {
        Ok(None) => (Ok(()), None),
        Ok(denial) => (Err(Errno::ACCESS), denial),
        Err(error) => (Err(error), None),
    };
    sys::respond(listener, call.0.id, result);
    denial
}

struct Call(seccomp_notif);

impl Call {
    fn judge(&self, rights: &Rights) -> Result<Option<Denial>> {
        let (number, arguments) = (c_long::from(self.0.data.nr), &self.0.data.args);
        if number == libc::SYS_socket {
            return match arguments[0] as i32 {
                libc::AF_INET | libc::AF_INET6 => Ok(Some(Denial::Ip)),
                libc::AF_UNIX => Ok(Some(Denial::UnixSocket)),
                _ => Err(Errno::ACCESS),
            };
        }
        let (_, naming, change) = CHANGES.iter().find(|it| it.0 == number).ok_or(Errno::NOTSUP)?;
        let (file, values) = match *naming {
            Naming::Descriptor => (self.descriptor(arguments[0] as i32)?, &arguments[1..]),
            Naming::Path { flags } => (self.file(AT_FDCWD, arguments[0], flags)?, &arguments[1..]),
            Naming::At { .. } if arguments[1] == 0 && matches!(change, Change::Times(_)) => {
                (self.descriptor(arguments[0] as i32)?, &arguments[2..])
            }
            Naming::At { flags } => {
                let flags = flags.map_or(0, |at| arguments[at] as i32);
                (self.file(arguments[0] as i32, arguments[1], flags)?, &arguments[2..])
            }
        };
        let link = format!("/proc/self/fd/{}", file.as_raw_fd());
        let place = std::fs::read_link(&link).map_err(|_| Errno::ACCESS)?;
        // A pipe has no place, and neither has a file that is only in memory.
        if place.is_absolute() && !rights.may_write(&place) && fs::fstat(&file)?.st_nlink > 0 {
            return Ok(Some(Denial::Change(place.to_string_lossy().into_owned())));
        }
        let id = |value: u64| Some(value as u32).filter(|id| *id != u32::MAX);
        match *change {
            Change::Mode => fs::chmod(&link, Mode::from_bits_truncate(values[0] as u32)),
            Change::Owner => {
                let (user, group) = (id(values[0]).map(Uid::from_raw), id(values[1]));
                fs::chownat(&file, "", user, group.map(Gid::from_raw), AtFlags::EMPTY_PATH)
            }
            Change::Times(unit) => {
                fs::utimensat(CWD, &link, &self.times(values[0], unit)?, AtFlags::empty())
            }
        }
        .map(|()| None)
    }

    fn descriptor(&self, number: i32) -> Result<OwnedFd> {
        let name = if number == AT_FDCWD { "cwd".into() } else { format!("fd/{number}") };
        self.open_own(name, OFlags::empty()).map_err(|error| match error {
            Errno::NOENT => Errno::BADF,
            other => other,
        })
    }

    fn file(&self, folder: i32, address: u64, flags: i32) -> Result<OwnedFd> {
        let mut bytes = [0; LONGEST_PATH];
        let read = self.read(address, &mut bytes)?;
        let end = bytes[..read].iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?;
        let path = Path::new(OsStr::from_bytes(&bytes[..end]));
        let follow = match flags & AT_SYMLINK_NOFOLLOW {
            0 => OFlags::empty(),
            _ => OFlags::NOFOLLOW,
        };
        let own = OWN.iter().find_map(|(name, own)| {
            Some(PathBuf::from_iter(Path::new(own).iter().chain(path.strip_prefix(name).ok()?)))
        });
        // Any other way to /proc/self would lead to the referee's files, and not the caller's.
        let find = |folder: BorrowedFd<'_>| {
            let flags = follow | OFlags::PATH | OFlags::CLOEXEC;
            fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)
        };
        match own {
            Some(name) => self.open_own(name, follow),
            None if path.is_absolute() => find(CWD),
            None if end == 0 && flags & AT_EMPTY_PATH != 0 => self.descriptor(folder),
            None => find(self.descriptor(folder)?.as_fd()),
        }
    }

    fn times(&self, address: u64, unit: Option<i64>) -> Result<Timestamps> {
        let mut words = [[0; 8]; 4];
        let given = words[..if unit.is_some() { 4 } else { 2 }].as_flattened_mut();
        if address != 0 && self.read(address, given)? < given.len() {
            return Err(Errno::FAULT);
        }
        let words = words.map(i64::from_ne_bytes);
        let [last_access, last_modification] = [0, 1].map(|at| match unit {
            _ if address == 0 => Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW },
            Some(unit) => {
                Timespec { tv_sec: words[2 * at], tv_nsec: words[2 * at + 1].saturating_mul(unit) }
            }
            None => Timespec { tv_sec: words[at], tv_nsec: 0 },
        });
        Ok(Timestamps { last_access, last_modification })
    }

    /// Reads the caller's memory, up to the end of what is mapped.
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<usize> {
        let memory = File::open(self.own("mem")).map_err(|_| Errno::PERM)?;
        memory.read_at(bytes, address).map_err(|_| Errno::FAULT)
    }

    fn open_own(&self, name: impl AsRef<Path>, flags: OFlags) -> Result<OwnedFd> {
        fs::open(self.own(name), flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
    }

    fn own(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.0.pid.to_string()).join(name)
    }
}
