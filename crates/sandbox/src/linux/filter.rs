//! The seccomp filters.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use libc::{BPF_ABS, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_int, c_long};
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::{referee, sys};
use crate::Network;

/// `mseal`. What came later can also change a file's attributes, and is reported as missing, as
/// are the x32 forms of all calls.
const NEWEST_CALL: u32 = 462;

/// They reach other processes, the user's keys or the kernel, or act without a system call.
const FORBIDDEN: &[c_long] = &[
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_delete_module,
    libc::SYS_finit_module,
    libc::SYS_init_module,
    libc::SYS_io_uring_setup,
    libc::SYS_kexec_load,
    libc::SYS_keyctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_open_by_handle_at,
    libc::SYS_perf_event_open,
    libc::SYS_pidfd_getfd,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_ptrace,
    libc::SYS_request_key,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_setns,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];

/// They type into a terminal, or change a file that is only open for reading.
const FORBIDDEN_IOCTLS: [u32; 8] = [
    libc::TIOCSTI as u32,
    libc::TIOCLINUX as u32,
    libc::FS_IOC_SETFLAGS as u32,
    libc::FS_IOC_SETVERSION as u32,
    0x4008_6604, // EXT4_IOC_SETVERSION
    0x401c_5820, // FS_IOC_FSSETXATTR
    0x4080_6685, // FS_IOC_ENABLE_VERITY
    0x800c_6613, // FS_IOC_SET_ENCRYPTION_POLICY
];

/// Each call with the cases in which it matches. With none, it always does.
type Rules = BTreeMap<c_long, Vec<Vec<Test>>>;

/// An argument's number, and a comparison with its lower half.
type Test = (u8, SeccompCmpOp, u32);

/// Binds every thread of this process.
pub(super) fn confine_process(network: Network) -> Result<(), String> {
    let mut rules = forbidden(network);
    rules.extend([libc::SYS_execve, libc::SYS_execveat].map(|call| (call, Vec::new())));
    rules.insert(libc::SYS_socket, other_sockets(network));
    seccompiler::apply_filter_all_threads(&refusing(rules)?).map_err(explain)
}

/// Binds this thread, and whatever it starts. Some of their calls then wait for the [`referee`],
/// who hears of them through the result.
pub(super) fn confine_thread(network: Network) -> Result<OwnedFd, String> {
    seccompiler::apply_filter(&refusing(forbidden(network))?).map_err(explain)?;
    let mut rules = Rules::from_iter(referee::calls().map(|call| (call, Vec::new())));
    rules.insert(libc::SYS_socket, other_sockets(network));
    // seccompiler has no name for this action, so another holds its place.
    let mut program = compile(rules, SeccompAction::Trace(0)).map_err(explain)?;
    let is_placeholder = |it: &&mut sock_filter| **it == answer(libc::SECCOMP_RET_TRACE);
    program.iter_mut().filter(is_placeholder).for_each(|it| it.k = libc::SECCOMP_RET_USER_NOTIF);
    sys::install_with_listener(&program).map_err(|error| match error.raw_os_error() {
        Some(libc::EBUSY) => "another sandbox already supervises this process".into(),
        _ => explain(error),
    })
}

fn forbidden(network: Network) -> Rules {
    let mut rules = Rules::from_iter(FORBIDDEN.iter().map(|call| (*call, Vec::new())));
    rules.insert(libc::SYS_ioctl, FORBIDDEN_IOCTLS.map(|it| vec![(1, Eq, it)]).into());
    // Another process's limits could be lowered until it fails.
    rules.insert(libc::SYS_prlimit64, vec![vec![(0, Ne, 0)]]);
    let new_user = libc::CLONE_NEWUSER as u32;
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        rules.insert(call, vec![vec![(0, MaskedEq(new_user.into()), new_user)]]);
    }
    let mut pairs = vec![vec![(0, Ne, libc::AF_UNIX as u32)]];
    if network != Network::All {
        // One end of such a pair can still send to any address.
        let unconnected = [libc::SOCK_DGRAM, libc::SOCK_RAW];
        pairs.extend(unconnected.map(|kind| vec![(1, MaskedEq(0xf), kind as u32)]));
    }
    rules.insert(libc::SYS_socketpair, pairs);
    rules
}

/// Name lookup asks netlink for the machine's own addresses.
fn other_sockets(network: Network) -> Vec<Vec<Test>> {
    let families: &[c_int] = match network {
        Network::None => return Vec::new(),
        Network::Ip => &[libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK],
        Network::All => &[libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK, libc::AF_UNIX],
    };
    vec![families.iter().map(|family| (0, Ne, *family as u32)).collect()]
}

fn refusing(rules: Rules) -> Result<BpfProgram, String> {
    let jump = |test, k, jt, jf| sock_filter { code: (BPF_JMP | test | BPF_K) as u16, jt, jf, k };
    // A filter cannot see the flags of `clone3`, so programs are made to fall back to `clone`.
    let missing = [
        sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: 0 },
        jump(BPF_JGT, NEWEST_CALL, 1, 0),
        jump(BPF_JEQ, libc::SYS_clone3 as u32, 0, 1),
        answer(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];
    let refused = compile(rules, SeccompAction::Errno(libc::EPERM as u32)).map_err(explain)?;
    Ok(missing.into_iter().chain(refused).collect())
}

fn answer(action: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: action }
}

fn compile(rules: Rules, action: SeccompAction) -> Result<BpfProgram, BackendError> {
    let condition = |(index, comparison, value): Test| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value.into())
    };
    let rule = |tests: Vec<Test>| {
        SeccompRule::new(tests.into_iter().map(condition).collect::<Result<_, _>>()?)
    };
    let rules = rules.into_iter().map(|(call, cases)| {
        Ok((call, cases.into_iter().map(rule).collect::<Result<_, BackendError>>()?))
    });
    let rules = rules.collect::<Result<_, BackendError>>()?;
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Allow, action, architecture)?.try_into()
}

fn explain(error: impl std::fmt::Display) -> String {
    format!("seccomp: {error}")
}
