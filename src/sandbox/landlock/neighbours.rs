//! Keeps the sandbox away from the user's other processes and their shared memory.

use std::io;
use std::path::Path;

use rustix::io::Errno;

use super::call::{Ruling, Syscall, proc_field};
use super::{Warden, checked};

/// Lets a call proceed if its target is in the sandbox. As for `kill`, 0 is the caller or its
/// group, and a negative number is another group.
pub(super) fn aim_at(target: i32) -> io::Result<Ruling> {
    let is_allowed = match target {
        0 => true,
        1.. => is_inside(target),
        // This would be every process of the user's.
        -1 => false,
        // The sandbox has sessions of its own, so a group is inside as a whole or not at all.
        _ => any_member(target.wrapping_neg()).is_some_and(is_inside),
    };
    if is_allowed {
        Ok(Ruling::Proceed)
    } else {
        Err(Errno::SRCH.into())
    }
}

/// Whether a process or thread descends from the warden, as all in the sandbox do.
pub(super) fn is_inside(mut process: i32) -> bool {
    let warden = std::process::id() as i32;
    while let Some(parent) = status_number(process, "PPid") {
        if parent == warden {
            return true;
        }
        process = parent;
    }
    false
}

fn any_member(group: i32) -> Option<i32> {
    let entries = std::fs::read_dir("/proc").ok()?.flatten();
    let mut processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    processes.find(|process| status_number(*process, "NSpgid") == Some(group))
}

fn status_number(process: i32, name: &str) -> Option<i32> {
    let status = Path::new("/proc").join(format!("{process}/status"));
    let value = proc_field(&status, name).ok()?;
    value.split_whitespace().next()?.parse().ok()
}

/// System V shared memory, without which PostgreSQL does not start.
impl Warden {
    pub(super) fn get_segment(&self, call: &Syscall) -> io::Result<Ruling> {
        let (key, size, flags) = (call.int(0), call.argument(1) as usize, call.int(2));
        // SAFETY: the call reads no memory.
        let get = |flags| checked(unsafe { libc::shmget(key, size, flags) });
        let mut own = self.own_segments.lock().expect("nothing panics with it");
        if (key == libc::IPC_PRIVATE || flags & libc::IPC_CREAT != 0)
            && let Ok(new) = get(flags | libc::IPC_EXCL)
        {
            own.insert(new as i32);
            return Ok(Ruling::Done(new));
        }
        match get(flags)? {
            known if own.contains(&(known as i32)) => Ok(Ruling::Done(known)),
            _ => Err(Errno::ACCESS.into()),
        }
    }

    pub(super) fn use_segment(&self, call: &Syscall) -> io::Result<Ruling> {
        let own = self.own_segments.lock().expect("nothing panics with it");
        if own.contains(&call.int(0)) {
            Ok(Ruling::Proceed)
        } else {
            Err(Errno::INVAL.into())
        }
    }

    pub(super) fn remove_segments(&self) {
        let own = self.own_segments.lock().expect("nothing panics with it");
        for segment in own.iter() {
            // SAFETY: this command takes no buffer.
            unsafe { libc::shmctl(*segment, libc::IPC_RMID, std::ptr::null_mut()) };
        }
    }
}
