//! The system calls that are refused or handed to the warden, and the seccomp filter that does it.

use std::io;

use libc::{c_long, sock_filter};

use super::call::{Place, Ruling, Syscall};
use super::metadata::TimeFormat;
use super::{Warden, ruleset};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
/// This call, `setxattrat`, and all later ones are refused, since any might change a file.
const FIRST_UNKNOWN_CALL: u32 = 463;
const SYS_FCHMODAT2: c_long = 452;
const F_SETOWN_EX: u32 = 15;
const FIOSETOWN: u32 = 0x8901;
const SIOCSPGRP: u32 = 0x8902;
/// `FS_IOC_SETFLAGS`, `FS_IOC_SETVERSION`, `FS_IOC_FSSETXATTR` and `FS_IOC_ENABLE_VERITY` change a
/// file through a descriptor that is open only for reading.
const FILE_CHANGING_IOCTLS: [u32; 4] = [0x4008_6602, 0x4008_7602, 0x401c_5820, 0x4080_6685];

type SyscallHandler = fn(&Warden, &Syscall) -> io::Result<Ruling>;

pub(super) struct FilterRule {
    number: c_long,
    condition: Condition,
    action: FilterAction,
}

/// A test of the lower half of the argument at this index.
#[derive(Clone, Copy)]
enum Condition {
    Always,
    Is(usize, u32),
    IsNot(usize, u32),
    HasBit(usize, u32),
}

enum FilterAction {
    Refuse(i32),
    Ask(SyscallHandler),
}

fn refuse(number: c_long, condition: Condition, error: i32) -> FilterRule {
    FilterRule {
        number,
        condition,
        action: FilterAction::Refuse(error),
    }
}

fn ask(number: c_long, handler: SyscallHandler) -> FilterRule {
    ask_if(number, Condition::Always, handler)
}

fn ask_if(number: c_long, condition: Condition, handler: SyscallHandler) -> FilterRule {
    FilterRule {
        number,
        condition,
        action: FilterAction::Ask(handler),
    }
}

/// A call that no rule matches is left to the kernel and Landlock.
pub(super) fn rules(abi: u32) -> Vec<FilterRule> {
    let mut rules = file_rules();
    #[cfg(target_arch = "x86_64")]
    rules.extend(older_file_rules());
    rules.extend(socket_rules());
    rules.extend(neighbour_rules());
    if abi < ruleset::SCOPES_SIGNALS {
        rules.extend(signal_rules());
    }
    rules
}

#[rustfmt::skip]
fn file_rules() -> Vec<FilterRule> {
    use Condition::{Always, Is};
    use libc::*;

    let from_cwd = Is(0, AT_FDCWD as u32);
    let mut rules = vec![
        ask(SYS_openat, |w, c| w.open(c, Place::at(c, 0), c.int(2), c.int(3))),
        ask_if(SYS_newfstatat, from_cwd, |w, c| w.look_up(c, Place::at(c, 0))),
        ask_if(SYS_statx, from_cwd, |w, c| w.look_up(c, Place::at(c, 0))),
        ask_if(SYS_faccessat, from_cwd, |w, c| w.access(c, Place::at(c, 0), c.int(2))),
        ask_if(SYS_faccessat2, from_cwd, |w, c| w.access(c, Place::at(c, 0), c.int(2))),
        ask_if(SYS_linkat, from_cwd, |w, c| w.link(c, Place::at(c, 0), Place::at(c, 2))),
        ask_if(SYS_unlinkat, from_cwd, |w, c| w.unlink(c, Place::at(c, 0))),
        ask_if(SYS_ioctl, Is(1, TIOCGPTPEER as u32), |_, c| super::lookups::open_terminal(c)),
        ask(SYS_fchmod, |w, c| w.chmod(c, Place::descriptor(c), 1)),
        ask(SYS_fchmodat, |w, c| w.chmod(c, Place::at(c, 0), 2)),
        ask(SYS_FCHMODAT2, |w, c| w.chmod(c, Place::at(c, 0).with_flags(c.int(3)), 2)),
        ask(SYS_fchown, |w, c| w.chown(c, Place::descriptor(c), 1)),
        ask(SYS_fchownat, |w, c| w.chown(c, Place::at(c, 0).with_flags(c.int(4)), 2)),
        ask(SYS_utimensat, |w, c| {
            w.set_times(c, Place::at(c, 0).with_flags(c.int(3)), 2, TimeFormat::Nanoseconds)
        }),
        // With io_uring, a program could do all of the above, and use sockets, unseen by the filter.
        refuse(SYS_io_uring_setup, Always, ENOSYS),
    ];
    // Programs take this answer calmly, since many disks have no extended attributes.
    for number in SYS_setxattr..=SYS_fremovexattr {
        rules.push(refuse(number, Always, ENOTSUP));
    }
    rules.extend(FILE_CHANGING_IOCTLS.map(|request| refuse(SYS_ioctl, Is(1, request), ENOTTY)));
    rules
}

/// The forms that later processors no longer have.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
fn older_file_rules() -> Vec<FilterRule> {
    use libc::*;

    vec![
        ask(SYS_open, |w, c| w.open(c, Place::path(c, 0), c.int(1), c.int(2))),
        ask(SYS_stat, |w, c| w.look_up(c, Place::path(c, 0))),
        ask(SYS_lstat, |w, c| w.look_up(c, Place::path(c, 0))),
        ask(SYS_access, |w, c| w.access(c, Place::path(c, 0), c.int(1))),
        ask(SYS_link, |w, c| w.link(c, Place::path(c, 0), Place::path(c, 1))),
        ask(SYS_unlink, |w, c| w.unlink(c, Place::path(c, 0))),
        ask(SYS_chmod, |w, c| w.chmod(c, Place::path(c, 0), 1)),
        ask(SYS_chown, |w, c| w.chown(c, Place::path(c, 0), 1)),
        ask(SYS_lchown, |w, c| w.chown(c, Place::path(c, 0).with_flags(AT_SYMLINK_NOFOLLOW), 1)),
        ask(SYS_utime, |w, c| w.set_times(c, Place::path(c, 0), 1, TimeFormat::Seconds)),
        ask(SYS_utimes, |w, c| w.set_times(c, Place::path(c, 0), 1, TimeFormat::Microseconds)),
        ask(SYS_futimesat, |w, c| w.set_times(c, Place::at(c, 0), 2, TimeFormat::Microseconds)),
    ]
}

fn socket_rules() -> Vec<FilterRule> {
    use Condition::{HasBit, Is};
    use libc::*;

    // With this flag a socket connects as it sends.
    let fast_open = MSG_FASTOPEN as u32;
    let mut rules = vec![
        ask(SYS_socket, Warden::socket),
        ask(SYS_socketpair, Warden::socket_pair),
        ask(SYS_bind, Warden::bind),
        ask(SYS_listen, Warden::listen),
        ask(SYS_connect, Warden::connect),
        refuse(SYS_sendto, HasBit(3, fast_open), EOPNOTSUPP),
        refuse(SYS_sendmsg, HasBit(2, fast_open), EOPNOTSUPP),
        refuse(SYS_sendmmsg, HasBit(3, fast_open), EOPNOTSUPP),
    ];
    for (_, name) in super::sockets::DIVERTING_OPTIONS {
        rules.push(ask_if(
            SYS_setsockopt,
            Is(2, name as u32),
            Warden::set_option,
        ));
    }
    rules
}

/// The calls that could reach the user's other programs. Under bubblewrap, namespaces stop them.
#[rustfmt::skip]
fn neighbour_rules() -> Vec<FilterRule> {
    use Condition::{Always, Is, IsNot};
    use libc::*;

    use super::neighbours::aim_at;

    const IOPRIO_WHO_PROCESS: u32 = 1;
    let mut rules = vec![
        ask(SYS_shmget, Warden::get_segment),
        ask(SYS_shmat, Warden::use_segment),
        ask(SYS_shmctl, Warden::use_segment),
        refuse(SYS_setpriority, IsNot(0, 0), EPERM),
        ask_if(SYS_setpriority, IsNot(1, 0), |_, c| aim_at(c.int(1))),
        ask_if(SYS_ioprio_set, Is(0, IOPRIO_WHO_PROCESS), |_, c| aim_at(c.int(1))),
        refuse(SYS_ioprio_set, Always, EPERM),
    ];
    for number in [
        SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setattr, SYS_sched_setparam,
        SYS_sched_setscheduler,
    ] {
        rules.push(ask_if(number, IsNot(0, 0), |_, c| aim_at(c.int(0))));
    }
    for number in [
        SYS_add_key, SYS_keyctl, SYS_request_key, SYS_mq_open, SYS_mq_unlink, SYS_msgget,
        SYS_msgctl, SYS_msgrcv, SYS_msgsnd, SYS_semget, SYS_semctl, SYS_semop, SYS_semtimedop,
    ] {
        rules.push(refuse(number, Always, ENOSYS));
    }
    rules
}

#[rustfmt::skip]
fn signal_rules() -> Vec<FilterRule> {
    use Condition::{Always, Is};
    use libc::*;

    use super::neighbours::aim_at;

    let mut rules = vec![
        // These name their target where the warden cannot be sure of it.
        refuse(SYS_pidfd_send_signal, Always, ENOSYS),
        refuse(SYS_fcntl, Is(1, F_SETOWN_EX), EPERM),
        refuse(SYS_ioctl, Is(1, FIOSETOWN), EPERM),
        refuse(SYS_ioctl, Is(1, SIOCSPGRP), EPERM),
        ask_if(SYS_fcntl, Is(1, F_SETOWN as u32), |_, c| aim_at(c.int(2))),
    ];
    for number in [SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo] {
        rules.push(ask(number, |_, c| aim_at(c.int(0))));
    }
    rules
}

impl FilterRule {
    /// Who answers the call, if it is this rule that handed it over.
    pub(super) fn handler_for(&self, call: &Syscall) -> Option<SyscallHandler> {
        let holds = match self.condition {
            Condition::Always => true,
            Condition::Is(index, value) => call.int(index) as u32 == value,
            Condition::IsNot(index, value) => call.int(index) as u32 != value,
            Condition::HasBit(index, bit) => call.int(index) as u32 & bit != 0,
        };
        match self.action {
            FilterAction::Ask(handler) if holds && self.number == call.number() => Some(handler),
            _ => None,
        }
    }
}

/// The rules as a classic BPF program. The first that matches holds.
pub(super) fn compile(rules: &[FilterRule]) -> Vec<sock_filter> {
    use libc::{BPF_JEQ, BPF_JGE, BPF_JSET, ENOSYS, SECCOMP_RET_ERRNO};

    // The offsets in `seccomp_data`.
    let (number, architecture) = (load(0), load(4));
    let argument = |index: usize| load(16 + 8 * index as u32);
    let no_such_call = give(SECCOMP_RET_ERRNO | ENOSYS as u32);
    let mut program = vec![
        architecture,
        jump(BPF_JEQ, ARCHITECTURE, 1, 0),
        no_such_call,
        number,
        jump(BPF_JGE, FIRST_UNKNOWN_CALL, 0, 1),
        no_such_call,
    ];
    for rule in rules {
        let mut body = match rule.condition {
            Condition::Always => vec![],
            Condition::Is(index, value) => vec![argument(index), jump(BPF_JEQ, value, 0, 1)],
            Condition::IsNot(index, value) => vec![argument(index), jump(BPF_JEQ, value, 1, 0)],
            Condition::HasBit(index, bit) => vec![argument(index), jump(BPF_JSET, bit, 0, 1)],
        };
        body.push(give(match rule.action {
            FilterAction::Refuse(error) => SECCOMP_RET_ERRNO | error as u32,
            FilterAction::Ask(_) => libc::SECCOMP_RET_USER_NOTIF,
        }));
        program.extend([number, jump(BPF_JEQ, rule.number as u32, 0, body.len())]);
        program.extend(body);
    }
    program.push(give(libc::SECCOMP_RET_ALLOW));
    program
}

fn load(offset: u32) -> sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0)
}

/// Skips `if_true` or `if_false` instructions.
fn jump(test: u32, value: u32, if_true: usize, if_false: usize) -> sock_filter {
    instruction(libc::BPF_JMP | test, value, if_true, if_false)
}

fn give(verdict: u32) -> sock_filter {
    instruction(libc::BPF_RET, verdict, 0, 0)
}

fn instruction(code: u32, k: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: if_true as u8,
        jf: if_false as u8,
        k,
    }
}
