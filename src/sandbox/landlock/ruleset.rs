//! A policy's paths as Landlock rules.

use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

use super::checked;
use crate::workspace::real_path;

/// Later versions add no right to files that the warden does not cover.
const FILE_RIGHTS: ABI = ABI::V3;
/// From this version on, Landlock can leave the binding of TCP sockets to the warden alone.
pub(super) const GUARDS_BINDING: u32 = 4;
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
    fn grants(&self) -> Vec<(PathBuf, BitFlags<AccessFs>)> {
        let mut grants = Vec::new();
        let mut pending: Vec<_> = self.0.iter().map(|(path, _)| path.clone()).collect();
        while let Some(path) = pending.pop() {
            let right = self.at(&path);
            let access = match right {
                Right::Nothing => continue,
                Right::Read => AccessFs::from_read(FILE_RIGHTS),
                Right::Write => AccessFs::from_all(FILE_RIGHTS),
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
    let call = libc::SYS_landlock_create_ruleset;
    // SAFETY: with this flag the call reads no memory.
    let abi = unsafe { libc::syscall(call, 0usize, 0usize, ASK_VERSION) };
    Ok(checked(abi)? as u32)
}

/// Binds this thread, and all that it starts, for good.
pub(super) fn enter(rights: &PathRights, abi: u32, is_online: bool) -> Result<(), RulesetError> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(FILE_RIGHTS))?;
    if abi >= GUARDS_BINDING && !is_online {
        ruleset = ruleset.handle_access(AccessNet::BindTcp)?;
    }
    if abi >= SCOPES_SIGNALS {
        ruleset = ruleset.scope(Scope::Signal)?;
    }
    let mut ruleset = ruleset.create()?;
    let for_files = AccessFs::from_file(FILE_RIGHTS);
    let mut grants = rights.grants();
    for device in DEVICES {
        grants.push((real_path(&Path::new("/dev").join(device)), for_files));
    }
    // The warden opens the files in it, since no rule can tell the sandbox's processes from others.
    grants.push(("/proc".into(), AccessFs::ReadDir.into()));
    for (path, access) in grants {
        // What cannot be opened here could not be opened inside either.
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let Ok(opened) = rustix::fs::open(path, flags, Mode::empty()) else {
            continue;
        };
        let access =
            match rustix::fs::fstat(&opened).map(|file| FileType::from_raw_mode(file.st_mode)) {
                Ok(FileType::Directory) => access,
                // A link's target is judged by itself.
                Ok(FileType::Symlink) | Err(_) => continue,
                Ok(_) => access & for_files,
            };
        ruleset = ruleset.add_rule(PathBeneath::new(opened, access))?;
    }
    ruleset.restrict_self().map(drop)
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
