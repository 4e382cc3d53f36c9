//! Makes the file system look as it does with mounts: a file that is not shown is absent, `/proc`
//! has only the sandbox's processes, and `/dev/shm` is its own.
//!
//! Landlock alone would let `stat` find `~/.cargo/config.toml` and `open` fail on it, which stops
//! Cargo. The wall does not rest on these answers: a call that proceeds still meets Landlock.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::Warden;
use super::call::{Place, Ruling, Syscall, handle_path, proc_field};
use super::neighbours::is_inside;
use super::ruleset::Right;

impl Warden {
    pub(super) fn look_up(&self, call: &Syscall, place: Place) -> io::Result<Ruling> {
        match call.path(place) {
            Ok(path) if self.is_hidden_file(&path) => Err(Errno::NOENT.into()),
            _ => Ok(Ruling::Proceed),
        }
    }

    /// The kernel's `access` knows nothing of Landlock, and tools ask it whether a cache is read-only.
    pub(super) fn access(&self, call: &Syscall, place: Place, mode: i32) -> io::Result<Ruling> {
        if mode & libc::W_OK != 0
            && let Ok(real) = call
                .pin(place)
                .and_then(|file| handle_path(&file).read_link())
            && self.rights.at(&real) == Right::Read
        {
            return Err(Errno::ROFS.into());
        }
        self.look_up(call, place)
    }

    pub(super) fn open(
        &self,
        call: &Syscall,
        place: Place,
        flags: i32,
        mode: i32,
    ) -> io::Result<Ruling> {
        let Ok(mut path) = call.path(place) else {
            return Ok(Ruling::Proceed);
        };
        // `ps` opens a process's folder first, and then the files in that.
        if path.is_relative()
            && place.base != libc::AT_FDCWD
            && let Ok(base) = call.link_to(place.base).read_link()
        {
            path = base.join(path);
        }
        let flags = OFlags::from_bits_retain(flags as u32);
        let file = if flags.contains(OFlags::PATH) {
            None
        } else if let Some((folder, name)) = self.in_shared_memory(&path) {
            // Commands can write the folder, so a link or a pipe may be in it.
            let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK;
            let mode = Mode::from_bits_truncate(mode as u32);
            Some(rustix::fs::openat(folder, name, flags, mode)?)
        } else if let Ok(entry) = path.strip_prefix("/proc")
            && !flags.intersects(OFlags::WRONLY | OFlags::RDWR)
        {
            open_in_proc(call, entry)?
        } else if !flags.contains(OFlags::CREATE) && self.is_hidden_file(&path) {
            return Err(Errno::NOENT.into());
        } else if !flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::CREATE) {
            // `grep -r` and `tar` open a folder without saying that it is one.
            self.open_split_folder(call, place, flags)
        } else {
            None
        };
        Ok(file.map_or(Ruling::Proceed, |file| Ruling::Descriptor {
            file,
            flags: flags.bits() as i32,
        }))
    }

    pub(super) fn link(&self, call: &Syscall, old: Place, new: Place) -> io::Result<Ruling> {
        let (Some((folder, old)), Some((_, new))) =
            (self.shared_name(call, old), self.shared_name(call, new))
        else {
            return Ok(Ruling::Proceed);
        };
        rustix::fs::linkat(folder, old, folder, new, AtFlags::empty())?;
        Ok(Ruling::Done(0))
    }

    pub(super) fn unlink(&self, call: &Syscall, place: Place) -> io::Result<Ruling> {
        let Some((folder, name)) = self.shared_name(call, place) else {
            return Ok(Ruling::Proceed);
        };
        rustix::fs::unlinkat(folder, name, AtFlags::empty())?;
        Ok(Ruling::Done(0))
    }

    /// A folder that holds something hidden has no Landlock rule, since a rule would cover the
    /// hidden part too. So the warden opens it, and the caller can list it.
    fn open_split_folder(&self, call: &Syscall, place: Place, flags: OFlags) -> Option<OwnedFd> {
        let follows = if flags.contains(OFlags::NOFOLLOW) {
            libc::AT_SYMLINK_NOFOLLOW
        } else {
            0
        };
        let folder = call.pin(place.with_flags(follows)).ok()?;
        let handle = handle_path(&folder);
        if !handle.is_dir() || !self.rights.is_split(&handle.read_link().ok()?) {
            return None;
        }
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        rustix::fs::openat(folder, ".", flags, Mode::empty()).ok()
    }

    fn shared_name(&self, call: &Syscall, place: Place) -> Option<(&File, OsString)> {
        self.in_shared_memory(&call.path(place).ok()?)
    }

    fn in_shared_memory(&self, path: &Path) -> Option<(&File, OsString)> {
        if path.parent()? != Path::new("/dev/shm") {
            return None;
        }
        Some((self.shared_memory.as_ref()?, path.file_name()?.into()))
    }

    /// Folders are left as they are, since the way to each shown path leads through some.
    fn is_hidden_file(&self, path: &Path) -> bool {
        // In these two, the warden would see its own descriptors and not the caller's.
        let is_own_view = path.starts_with("/dev") || path.starts_with("/proc");
        if path.is_relative() || is_own_view || self.rights.at(path) != Right::Nothing {
            return false;
        }
        path.metadata().is_ok_and(|found| !found.is_dir())
            && path
                .canonicalize()
                .is_ok_and(|real| self.rights.at(&real) == Right::Nothing)
    }
}

/// Opens an entry of `/proc` for reading. It gives `None` for a link such as `self/fd/3`, since the
/// kernel must judge where that leads.
fn open_in_proc(call: &Syscall, entry: &Path) -> io::Result<Option<OwnedFd>> {
    let mut parts = entry.components();
    let Some(Component::Normal(first)) = parts.next() else {
        return Ok(None);
    };
    let own_folder = || proc_field(&call.proc("status"), "Tgid").map(PathBuf::from);
    let start = match first.to_str().unwrap_or_default() {
        "self" => own_folder()?,
        "thread-self" => call.proc(""),
        "mounts" | "net" => call.proc("").join(first),
        name => match name.parse() {
            Ok(process) if !is_inside(process) => return Err(Errno::NOENT.into()),
            _ => first.into(),
        },
    };
    let mut path = Path::new("/proc").join(start);
    for part in parts {
        if !matches!(part, Component::Normal(_)) {
            return Ok(None);
        }
        path.push(part);
    }
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let how = ResolveFlags::NO_SYMLINKS;
    Ok(rustix::fs::openat2(rustix::fs::CWD, path, flags, Mode::empty(), how).ok())
}

/// Opens the other end of a pseudo-terminal that the caller has made. No rule can grant that,
/// since the user's own terminals lie in the same folder.
pub(super) fn open_terminal(call: &Syscall) -> io::Result<Ruling> {
    let index = proc_field(&call.proc(&format!("fdinfo/{}", call.int(0))), "tty-index")?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(Ruling::Descriptor {
        file: rustix::fs::open(format!("/dev/pts/{index}"), flags, Mode::empty())?,
        flags: call.int(2),
    })
}
