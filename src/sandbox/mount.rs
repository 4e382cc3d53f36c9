//! An overlay that lasts beyond one sandbox, and that this process can write through too.
//!
//! A mount needs a namespace, and a namespace needs a process. So a holder mounts the overlay and
//! then waits for its standard input to close. Sandboxes start inside the holder's namespaces.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::overlay::{Overlay, RIGHT_TO_MOUNT};
use super::{Sandbox, Wall};
use crate::base::process::Launch;

/// The first arguments with which this program is started as the holder, and to join it.
pub(super) const HOLD_FLAG: &str = "--hold-overlay";
pub(super) const JOIN_FLAG: &str = "--join-overlay";

/// Dropping it takes the overlay away, once no sandbox uses it.
#[derive(Debug)]
pub(crate) struct Mount {
    bubblewrap: Child,
    /// The holder's folder in `/proc`.
    holder: PathBuf,
    merged: PathBuf,
}

impl Sandbox {
    /// Shows `lower` with the changes in `upper`. A sandbox that is started with the mount finds
    /// the result at the path of `upper`. It fails where the machine has no overlays.
    pub(crate) fn mount_overlay(
        &self,
        lower: &Path,
        upper: &Path,
        work: &Path,
    ) -> io::Result<Mount> {
        let Wall::Bubblewrap { program, .. } = &self.wall else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        let upper = upper.canonicalize()?;
        let mut bubblewrap = Command::new(program)
            .args(RIGHT_TO_MOUNT.split(' '))
            .arg(&self.own_program)
            .arg(HOLD_FLAG)
            .args([lower, &upper, work])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Ctrl-C must not reach the holder, since the run still looks at its files afterwards.
            .process_group(0)
            .spawn()?;
        let mut id = String::new();
        let stdout = bubblewrap.stdout.take().expect("stdout is piped");
        if BufReader::new(stdout).read_line(&mut id)? == 0 {
            let complaint = bubblewrap.wait_with_output()?.stderr;
            return Err(io::Error::other(String::from_utf8_lossy(&complaint).trim()));
        }
        let holder = Path::new("/proc").join(id.trim());
        let below_root = upper.strip_prefix("/").unwrap_or(&upper);
        let mount = Mount {
            bubblewrap,
            merged: holder.join("root").join(below_root),
            holder,
        };
        // A security module can keep this process out of the holder's files.
        File::open(mount.path())?;
        Ok(mount)
    }
}

impl Mount {
    /// The merged folder, as this process can open it. An absolute link in it, and so
    /// `canonicalize`, leads out of the mount.
    pub(crate) fn path(&self) -> &Path {
        &self.merged
    }

    /// The same launch, started inside the holder's namespaces.
    pub(super) fn join(&self, own_program: &Path, launch: Launch) -> Launch {
        let mut args = vec![JOIN_FLAG.into(), self.holder.clone().into()];
        args.push(launch.program.into());
        args.extend(launch.args);
        Launch {
            program: own_program.into(),
            args,
            ..launch
        }
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        // Waiting closes the holder's standard input first.
        let _ = self.bubblewrap.wait();
    }
}

/// Takes the arguments that follow [`HOLD_FLAG`].
pub(super) fn hold(args: &[OsString]) -> io::Result<u8> {
    let overlay = Overlay::from_arguments(args.try_into().map_err(io::Error::other)?);
    std::fs::create_dir_all(overlay.kernel_folder())?;
    overlay.mount_on(&overlay.upper)?;
    // Without extended attributes, a removed folder could not be made again. The kernel mounts
    // the overlay on such a disk all the same.
    let flags = rustix::fs::XattrFlags::empty();
    rustix::fs::setxattr(&overlay.work, "user.trial", b"", flags)?;
    writeln!(io::stdout(), "{}", std::process::id())?;
    io::stdin().read_to_end(&mut Vec::new())?;
    Ok(0)
}

/// Takes the arguments that follow [`JOIN_FLAG`]. It returns only if it fails.
pub(super) fn join(args: &[OsString]) -> io::Result<u8> {
    let [holder, program, args @ ..] = args else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    for name in ["ns/user", "ns/mnt"] {
        enter_namespace(&File::open(Path::new(holder).join(name))?)?;
    }
    Err(Command::new(program).args(args).exec())
}

#[cfg(target_os = "linux")]
fn enter_namespace(namespace: &File) -> io::Result<()> {
    // SAFETY: the call takes an open descriptor, and touches no memory.
    match unsafe { libc::setns(std::os::fd::AsRawFd::as_raw_fd(namespace), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(target_os = "linux"))]
fn enter_namespace(_namespace: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
