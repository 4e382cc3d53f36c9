//! The wall for Linux with no user namespaces: Landlock for files, and seccomp for the rest.
//!
//! This program starts again as the warden, which stays outside the wall and starts the walled
//! program. Landlock does not cover sockets or a file's mode and times, so the kernel hands those
//! calls to the warden. Another thread could change what the warden has read in the caller's
//! memory, so the warden carries such a call out itself.

mod call;
mod filter;
mod lookups;
mod metadata;
mod neighbours;
mod ruleset;
mod sockets;
mod tcp_table;

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex, mpsc};

use rustix::process::{self, DumpableBehavior, Pid, Resource, Signal};
use tokio::signal::unix::{SignalKind, signal};

use self::call::SeccompListener;
use self::ruleset::{PathRights, Right};
use self::sockets::OwnSockets;
use super::processes::{self, Family};
use super::{Access, NetworkReach, SandboxPolicy};
use crate::base::process::{Env, exit_code};

/// The first argument with which this program is started as the warden.
pub(super) const FLAG: &str = "--landlock";
/// Before this version, Landlock lets any file be truncated.
const OLDEST_ABI: u32 = 3;
/// A parallel build makes more calls than one thread can answer.
const ANSWERING_THREADS: usize = 4;

/// The kernel's version of Landlock, or why that cannot serve.
pub(super) fn abi() -> Result<u32, String> {
    match ruleset::kernel_abi() {
        Ok(abi) if abi >= OLDEST_ABI => Ok(abi),
        Ok(abi) => Err(format!(
            "this kernel has ABI {abi}, and ABI {OLDEST_ABI} (Linux 6.2) is needed"
        )),
        Err(error) => Err(format!("this kernel does not offer it: {error}")),
    }
}

/// The warden's arguments, up to the walled program.
pub(super) fn arguments(policy: &SandboxPolicy, abi: u32) -> Vec<OsString> {
    let mut args: Vec<OsString> = vec![FLAG.into(), "abi".into(), abi.to_string().into()];
    for rule in &policy.rules {
        let right = match rule {
            Access::Read(_) => "read",
            Access::Write(_) => "write",
            _ => "hide",
        };
        args.extend([right.into(), rule.path().into()]);
    }
    match &policy.network {
        NetworkReach::Nothing | NetworkReach::Loopback => {}
        NetworkReach::LocalPorts(ports) => {
            for port in ports {
                args.extend(["port".into(), port.to_string().into()]);
            }
        }
        NetworkReach::Everything => args.extend(["network".into(), "all".into()]),
    }
    args.push("--".into());
    args
}

/// What the warden knows when it answers a call.
#[derive(Default)]
struct Warden {
    abi: u32,
    rights: PathRights,
    is_online: bool,
    /// The ports of loopback that may be connected to, whoever listens there.
    open_ports: Vec<u16>,
    /// The folder that stands for `/dev/shm`, where semaphores and shared memory have their names.
    shared_memory: Option<File>,
    own_sockets: Mutex<OwnSockets>,
    /// The ids of the System V segments that were made for the sandbox.
    own_segments: Mutex<HashSet<i32>>,
}

impl Warden {
    /// Reads what [`arguments`] wrote, and gives the walled program's words too.
    fn from_arguments(mut args: &[OsString]) -> Option<(Warden, &[OsString])> {
        let mut warden = Warden::default();
        while *args.first()? != "--" {
            let ([name, value], rest) = args.split_first_chunk()?;
            match name.to_str()? {
                "abi" => warden.abi = value.to_str()?.parse().ok()?,
                "read" => warden.rights.add(value.as_ref(), Right::Read),
                "write" => warden.rights.add(value.as_ref(), Right::Write),
                "hide" => warden.rights.add(value.as_ref(), Right::Nothing),
                "port" => warden.open_ports.push(value.to_str()?.parse().ok()?),
                "network" => warden.is_online = true,
                _ => return None,
            }
            args = rest;
        }
        Some((warden, &args[1..]))
    }

    /// Both walls bind only the thread that raises them, and all that it starts. So a thread of
    /// its own starts the program, and the others stay free to answer.
    fn start(self: &Arc<Self>, mut command: Command) -> io::Result<Pid> {
        let rules = Arc::new(filter::rules(self.abi));
        let program = filter::compile(&rules);
        // SAFETY: it is a bare system call, which neither allocates nor locks.
        unsafe {
            // With no terminal, the program cannot type into the user's.
            command.pre_exec(|| Ok(process::setsid().map(drop)?));
        }
        let (sender, receiver) = mpsc::channel();
        let warden = self.clone();
        let starter = std::thread::spawn(move || {
            ruleset::enter(&warden.rights, warden.abi, warden.is_online)
                .map_err(io::Error::other)?;
            let _ = sender.send(SeccompListener::install(&program)?);
            let child = command.spawn().map_err(|error| {
                let program = command.get_program().display();
                io::Error::other(format!("cannot run {program}: {error}"))
            })?;
            Ok(Pid::from_child(&child))
        });
        if let Ok(listener) = receiver.recv() {
            let listener = Arc::new(listener);
            for _ in 0..ANSWERING_THREADS {
                let (warden, listener, rules) = (self.clone(), listener.clone(), rules.clone());
                std::thread::spawn(move || listener.serve(&warden, &rules));
            }
        }
        starter.join().expect("starting does not panic")
    }
}

/// Takes the arguments that follow [`FLAG`], and gives the walled program's exit code.
#[tokio::main(flavor = "current_thread")]
pub(super) async fn run(args: &[OsString], env: &Env) -> io::Result<u8> {
    let Some((mut warden, [program, args @ ..])) = Warden::from_arguments(args) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    // The warden gives up root's powers too, since it acts for the program.
    drop_capabilities()?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let family = Family::adopt()?;
    let mut child_ended = signal(SignalKind::child())?;
    let mut owner_died = signal(SignalKind::terminate())?;
    process::set_parent_process_death_signal(Some(Signal::TERM))?;
    if let Some(temporary) = env.get("TMPDIR").map(Path::new)
        && warden.rights.at(&temporary.canonicalize()?) == Right::Write
    {
        // It is removed with the folder above it.
        warden.shared_memory = Some(File::open(tempfile::tempdir_in(temporary)?.keep())?);
    }

    let warden = Arc::new(warden);
    let mut command = Command::new(program);
    command.args(args);
    let child = warden.start(command)?;
    // The warden has copies of many processes' sockets. The program keeps the user's limit.
    let mut open_files = process::getrlimit(Resource::Nofile);
    open_files.current = open_files.maximum;
    let _ = process::setrlimit(Resource::Nofile, open_files);
    let status = loop {
        tokio::select! {
            _ = owner_died.recv() => break Signal::TERM.as_raw(),
            _ = child_ended.recv() => {
                if let Some(status) = processes::reap(Some(child)) {
                    break status;
                }
            }
        }
    };
    family.end();
    warden.remove_segments();
    Ok(exit_code(ExitStatus::from_raw(status)))
}

fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, none) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: both arrays have the layout that this version of the call reads.
    checked(unsafe { libc::syscall(libc::SYS_capset, &mut header, &none) }).map(drop)
}

/// The result of a system call that gives -1 when it fails.
fn checked(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}
