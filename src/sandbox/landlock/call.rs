//! A system call that waits for the warden: receiving it, reading its arguments, and answering it.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::filter::FilterRule;
use super::{Warden, checked};

pub(super) enum Ruling {
    /// The kernel carries the call out, under Landlock.
    Proceed,
    /// The warden has carried it out, with this result.
    Done(i64),
    /// The caller gets this descriptor, and its number as the result.
    Descriptor { file: OwnedFd, flags: i32 },
}

/// The descriptor on which the filter hands calls over.
pub(super) struct SeccompListener(OwnedFd);

impl SeccompListener {
    /// Binds this thread, and all that it starts, to the filter.
    pub(super) fn install(program: &[libc::sock_filter]) -> io::Result<SeccompListener> {
        let program = libc::sock_fprog {
            len: program.len() as u16,
            filter: program.as_ptr().cast_mut(),
        };
        // A signal must not restart a call that the warden has begun to carry out.
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: the kernel copies the program, and the descriptor is new.
        unsafe {
            let mode = libc::SECCOMP_SET_MODE_FILTER;
            let made = checked(libc::syscall(libc::SYS_seccomp, mode, flags, &program))?;
            // From Linux 6.6, this hands the processor straight over, which is several times faster.
            let sync_wake_up = 1usize;
            libc::ioctl(
                made as i32,
                libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                sync_wake_up,
            );
            Ok(SeccompListener(OwnedFd::from_raw_fd(made as i32)))
        }
    }

    /// Answers calls for as long as the warden lives.
    pub(super) fn serve(&self, warden: &Warden, rules: &[FilterRule]) {
        std::thread::scope(|scope| {
            loop {
                // SAFETY: it holds only integers, and the kernel wants it zeroed.
                let mut notification: libc::seccomp_notif = unsafe { std::mem::zeroed() };
                // It fails if the caller was interrupted meanwhile.
                if self
                    .control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification)
                    .is_err()
                {
                    std::thread::yield_now();
                    continue;
                }
                let call = Syscall {
                    listener: self,
                    notification,
                };
                // Connecting can wait for a server, whose own calls need answers meanwhile.
                if call.number() == libc::SYS_connect {
                    let answering = move || call.handle(warden, rules);
                    let thread = std::thread::Builder::new().spawn_scoped(scope, answering);
                    if let Err(error) = thread {
                        call.answer(Err(error));
                    }
                } else {
                    call.handle(warden, rules);
                }
            }
        });
    }

    fn control<T>(&self, request: libc::Ioctl, value: &mut T) -> io::Result<i64> {
        // SAFETY: each caller passes the type that its request is defined with.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(value)) })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Syscall<'a> {
    listener: &'a SeccompListener,
    notification: libc::seccomp_notif,
}

/// How a call names a file.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// The descriptor that a relative path starts from.
    pub base: i32,
    /// The path's address. With none, the descriptor itself is meant.
    address: u64,
    flags: i32,
}

impl Place {
    /// A descriptor at this index, and a path after it.
    pub(super) fn at(call: &Syscall, index: usize) -> Place {
        Place {
            base: call.int(index),
            ..Place::path(call, index + 1)
        }
    }

    pub(super) fn path(call: &Syscall, index: usize) -> Place {
        Place {
            base: libc::AT_FDCWD,
            address: call.argument(index),
            flags: 0,
        }
    }

    /// The first argument.
    pub(super) fn descriptor(call: &Syscall) -> Place {
        Place {
            address: 0,
            ..Place::at(call, 0)
        }
    }

    pub(super) fn with_flags(self, flags: i32) -> Place {
        Place { flags, ..self }
    }
}

impl Syscall<'_> {
    pub(super) fn number(&self) -> libc::c_long {
        self.notification.data.nr.into()
    }

    pub(super) fn argument(&self, index: usize) -> u64 {
        self.notification.data.args[index]
    }

    pub(super) fn int(&self, index: usize) -> i32 {
        self.argument(index) as i32
    }

    /// An entry of the calling thread's folder in `/proc`.
    pub(super) fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.notification.pid).into()
    }

    /// The link in `/proc` to one of the caller's descriptors.
    pub(super) fn link_to(&self, descriptor: i32) -> PathBuf {
        match descriptor {
            libc::AT_FDCWD => self.proc("cwd"),
            _ => self.proc(&format!("fd/{descriptor}")),
        }
    }

    /// Gives how much of the buffer it filled. That is less where the caller's memory ends.
    fn read_some(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let memory = File::open(self.proc("mem"))?;
        // If the caller died first, its id may have been another process's by then.
        let mut id = self.notification.id;
        self.listener
            .control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id)?;
        let length = memory.read_at(buffer, address);
        Ok(length.map_err(|_| Errno::FAULT)?)
    }

    pub(super) fn read(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut buffer = vec![0; length];
        if self.read_some(address, &mut buffer)? < length {
            return Err(Errno::FAULT.into());
        }
        Ok(buffer)
    }

    pub(super) fn path(&self, place: Place) -> io::Result<PathBuf> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        let length = self.read_some(place.address, &mut buffer)?;
        let path = CStr::from_bytes_until_nul(&buffer[..length]).map_err(|_| Errno::NAMETOOLONG)?;
        Ok(OsStr::from_bytes(path.to_bytes()).into())
    }

    /// Opens the file that the caller names. The handle stays on that file even if the caller then
    /// changes the path, so what is checked is what is acted on.
    pub(super) fn pin(&self, place: Place) -> io::Result<OwnedFd> {
        if place.address != 0 {
            let path = self.path(place)?;
            if !path.as_os_str().is_empty() || place.flags & libc::AT_EMPTY_PATH == 0 {
                return self.pin_path(place.base, &path, place.flags);
            }
        }
        self.pin_path(libc::AT_FDCWD, &self.link_to(place.base), 0)
    }

    pub(super) fn pin_path(&self, base: i32, path: &Path, flags: i32) -> io::Result<OwnedFd> {
        let mut how = OFlags::PATH | OFlags::CLOEXEC;
        how.set(OFlags::NOFOLLOW, flags & libc::AT_SYMLINK_NOFOLLOW != 0);
        let path = match path.strip_prefix("/proc/self") {
            Ok(rest) => self.proc("").join(rest),
            Err(_) if path.as_os_str().is_empty() => return Err(Errno::NOENT.into()),
            // An absolute path takes the place of the base.
            Err(_) => self.link_to(base).join(path),
        };
        Ok(rustix::fs::open(path, how, Mode::empty())?)
    }

    /// Gives the caller a descriptor for `file`, and tells its number. Of the `flags`, only
    /// `O_CLOEXEC` counts. With `SECCOMP_ADDFD_FLAG_SETFD` as `how`, it takes the place of `number`.
    pub(super) fn add_descriptor(
        &self,
        file: &impl AsRawFd,
        how: libc::c_ulong,
        number: i32,
        flags: i32,
    ) -> io::Result<i32> {
        let mut request = libc::seccomp_notif_addfd {
            id: self.notification.id,
            flags: how as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: number as u32,
            newfd_flags: (flags & libc::O_CLOEXEC) as u32,
        };
        self.listener
            .control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)
            .map(|number| number as i32)
    }

    fn handle(&self, warden: &Warden, rules: &[FilterRule]) {
        self.answer(match rules.iter().find_map(|rule| rule.handler_for(self)) {
            Some(handler) => handler(warden, self),
            None => Err(Errno::NOSYS.into()),
        });
    }

    fn answer(&self, answer: io::Result<Ruling>) {
        let mut response = libc::seccomp_notif_resp {
            id: self.notification.id,
            val: 0,
            error: 0,
            flags: 0,
        };
        match answer {
            Ok(Ruling::Proceed) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Ruling::Done(result)) => response.val = result,
            Ok(Ruling::Descriptor { file, flags }) => {
                let how = libc::SECCOMP_ADDFD_FLAG_SEND;
                if let Err(error) = self.add_descriptor(&file, how, 0, flags) {
                    self.answer(Err(error));
                }
                return;
            }
            Err(error) => response.error = -error.raw_os_error().unwrap_or(libc::EPERM),
        }
        // It fails only if the caller has died.
        let _ = self
            .listener
            .control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }
}

/// The path by which the warden can name a file that it has pinned.
pub(super) fn handle_path(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// The value after `name:` in a file of `/proc`, such as `status`.
pub(super) fn proc_field(file: &Path, name: &str) -> io::Result<String> {
    let text = std::fs::read(file)?;
    for line in String::from_utf8_lossy(&text).lines() {
        if let Some((found, value)) = line.split_once(':')
            && found == name
        {
            return Ok(value.trim().into());
        }
    }
    Err(Errno::INVAL.into())
}
