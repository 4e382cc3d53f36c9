//! A policy's paths as Landlock rules.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags};

use super::checked;
use crate::workspace::real_path;

// The rights of ABI 3, from the kernel's `linux/landlock.h`. Later ones add no right to files
// that the warden does not cover.
const EXECUTE: u64 = 1;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
const TRUNCATE: u64 = 1 << 14;
const EVERYTHING: u64 = (1 << 15) - 1;
const FOR_FILES: u64 = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE;
const BIND_TCP: u64 = 1;
/// From this version on, Landlock can leave the binding of TCP sockets to the warden alone.
pub(super) const GUARDS_BINDING: u32 = 4;
const SCOPE_SIGNAL: u64 = 1 << 1;
/// From this version on, Landlock itself keeps signals inside the wall.
pub(super) const SCOPES_SIGNALS: u32 = 6;
const DEVICES: [&str; 7] = ["null", "zero", "full", "random", "urandom", "tty", "ptmx"];

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Right {
    Nothing,
    Read,
    Write,
}

/// Real paths, each with the right to all below it. A later one overrides an earlier one.
#[derive(Default)]
pub(super) struct PathRights(Vec<(PathBuf, Right)>);

impl PathRights {
    pub(super) fn add(&mut self, path: &Path, right: Right) {
        self.0.push((real_path(path), right));
    }

    pub(super) fn at(&self, real: &Path) -> Right {
        let rule = self.0.iter().rfind(|(path, _)| real.starts_with(path));
        rule.map_or(Right::Nothing, |(_, right)| *right)
    }

    /// Whether a folder holds something with fewer rights than its own.
    pub(super) fn is_split(&self, real: &Path) -> bool {
        let right = self.at(real);
        let mut inside = self.0.iter().filter(|(path, _)| path.starts_with(real));
        inside.any(|(path, _)| self.at(path) < right)
    }

    /// Landlock can only add rights. So a split folder gets no rule, and its other entries each get
    /// one. With /usr shown and /usr/src/app hidden, those are /usr/bin, /usr/src/linux and so on.
    fn grants(&self) -> Vec<(PathBuf, u64)> {
        let mut grants = Vec::new();
        let mut pending: Vec<_> = self.0.iter().map(|(path, _)| path.clone()).collect();
        while let Some(path) = pending.pop() {
            let right = self.at(&path);
            let access = match right {
                Right::Nothing => continue,
                Right::Read => EXECUTE | READ_FILE | READ_DIR,
                Right::Write => EVERYTHING,
            };
            if self.is_split(&path) {
                let entries = path.read_dir().into_iter().flatten().flatten();
                pending.extend(entries.map(|entry| entry.path()));
            } else {
                grants.push((path, access));
            }
        }
        grants
    }
}

pub(super) fn kernel_abi() -> io::Result<u32> {
    const ASK_VERSION: usize = 1;
    // SAFETY: with this flag the call reads no memory.
    let abi = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            0usize,
            0usize,
            ASK_VERSION,
        )
    };
    Ok(checked(abi)? as u32)
}

pub(super) fn build(rights: &PathRights, abi: u32, is_online: bool) -> io::Result<OwnedFd> {
    let network = if abi >= GUARDS_BINDING && !is_online {
        BIND_TCP
    } else {
        0
    };
    let scopes = if abi >= SCOPES_SIGNALS {
        SCOPE_SIGNAL
    } else {
        0
    };
    // An older kernel takes the longer form too, as long as what it does not know is zero.
    let handled: [u64; 3] = [EVERYTHING, network, scopes];
    // SAFETY: the array has the layout of `landlock_ruleset_attr`, and the descriptor is new.
    let ruleset = unsafe {
        let size = size_of_val(&handled);
        let made = libc::syscall(libc::SYS_landlock_create_ruleset, &handled, size, 0usize);
        OwnedFd::from_raw_fd(checked(made)? as i32)
    };
    let mut grants = rights.grants();
    for device in DEVICES {
        grants.push((real_path(&Path::new("/dev").join(device)), FOR_FILES));
    }
    // The warden opens the files in it, since no rule can tell the sandbox's processes from others.
    grants.push(("/proc".into(), READ_DIR));
    for (path, access) in grants {
        add_rule(&ruleset, &path, access)?;
    }
    Ok(ruleset)
}

fn add_rule(ruleset: &OwnedFd, path: &Path, access: u64) -> io::Result<()> {
    #[repr(C, packed)]
    struct PathBeneath {
        access: u64,
        descriptor: i32,
    }
    const PATH_BENEATH: usize = 1;

    // What cannot be opened here could not be opened inside either.
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let Ok(opened) = rustix::fs::open(path, flags, Mode::empty()) else {
        return Ok(());
    };
    let access = match FileType::from_raw_mode(rustix::fs::fstat(&opened)?.st_mode) {
        FileType::Directory => access,
        // A link's target is judged by itself.
        FileType::Symlink => return Ok(()),
        _ => access & FOR_FILES,
    };
    let rule = PathBeneath {
        access,
        descriptor: opened.as_raw_fd(),
    };
    let ruleset = ruleset.as_raw_fd();
    // SAFETY: the rule has the layout of `landlock_path_beneath_attr`.
    let added = unsafe {
        libc::syscall(
            libc::SYS_landlock_add_rule,
            ruleset,
            PATH_BENEATH,
            &rule,
            0usize,
        )
    };
    checked(added).map(drop)
}

/// Binds this thread, and all that it starts, for good.
pub(super) fn enter(ruleset: &OwnedFd) -> io::Result<()> {
    // SAFETY: neither call reads memory.
    unsafe {
        let on = 1usize;
        checked(libc::prctl(
            libc::PR_SET_NO_NEW_PRIVS,
            on,
            0usize,
            0usize,
            0usize,
        ))?;
        let ruleset = ruleset.as_raw_fd();
        checked(libc::syscall(
            libc::SYS_landlock_restrict_self,
            ruleset,
            0usize,
        ))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_holds_a_hidden_one_is_granted_entry_by_entry() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| real_path(&folder.path().join(path));
        for path in ["lib", "src/app/draft", "src/linux"] {
            std::fs::create_dir_all(at(path)).unwrap();
        }
        let mut rights = PathRights::default();
        rights.add(&at(""), Right::Read);
        rights.add(&at("src/app"), Right::Nothing);
        rights.add(&at("src/app/draft"), Right::Write);
        let mut granted: Vec<_> = rights.grants().into_iter().map(|(path, _)| path).collect();
        granted.sort();
        assert_eq!(granted, ["lib", "src/app/draft", "src/linux"].map(at));
    }
}
