//! The folders in the store that hold drafts. Copying a workspace and removing the copy are both
//! slow, so a run takes over the folder of an earlier one.

use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::DraftOrigin;
use super::folder::{Folder, remove_all};
use crate::base::private;
use crate::state::drafts::{KEPT_FOR, LAST_RUN, held_runs, last_run};

const PREFIX: &str = "draft-";
/// The file with the last run's limits on reading.
const LIMITS: &str = "limits";

/// A draft's folder, which no other run uses while this lives.
pub(super) struct Slot {
    pub path: PathBuf,
    /// The copy of the workspace, which is all of the folder that commands can write. It has
    /// the workspace's name, after which tools such as `npm init` name a project.
    pub tree: PathBuf,
    /// It is as the run that is being continued left it.
    pub is_continued: bool,
    _lock: File,
}

impl Slot {
    /// Takes the draft of a run that this one continues, or else the free one that was used longest
    /// ago, since a later one is more likely to be continued. A held run's draft is not free.
    pub(super) fn take(origin: &DraftOrigin, name: &OsStr) -> io::Result<Slot> {
        let drafts = origin.store.drafts();
        private::make_folder(&drafts)?;
        let mut known = Vec::new();
        for path in folders_named(&drafts, PREFIX)? {
            known.push((last_run(&path), path));
        }
        let rank = |last: &String| origin.continues.iter().position(|run| run == last);
        known.sort_by_key(|(last, _)| (rank(last).unwrap_or(usize::MAX), last.clone()));
        for (_, path) in known {
            let Some(lock) = try_lock(&path, File::try_lock)? else {
                continue;
            };
            // Read it again, since another run may have come and gone before we had the lock.
            let is_continued = rank(&last_run(&path)).is_some() && !has_new_limit(origin, &path);
            if is_continued || held_runs(&origin.store, &path).is_empty() {
                return Slot::claim(path, name, lock, origin, is_continued);
            }
        }
        loop {
            let path = drafts.join(format!("{PREFIX}{:08x}", fastrand::u32(..)));
            private::make_folder(&path)?;
            if let Some(lock) = try_lock(&path, File::try_lock)? {
                return Slot::claim(path, name, lock, origin, false);
            }
        }
    }

    /// Marks the draft as this run's, with what its commands cannot have read. The draft must be up
    /// to date.
    pub(super) fn mark_as_own(&self, origin: &DraftOrigin) -> io::Result<()> {
        let limits = origin.view.rules.limits_on_reading();
        private::replace(&self.path.join(LIMITS), limits.join("\n"))?;
        private::replace(&self.path.join(LAST_RUN), &origin.run)
    }

    /// The folder that holds the tree, and the tree's name in it.
    pub(super) fn tree_in_its_folder(&self) -> io::Result<(Folder, &OsStr)> {
        let folder = Folder::open(self.tree.parent().unwrap_or(&self.tree))?;
        Ok((folder, self.tree.file_name().unwrap_or_default()))
    }

    fn claim(
        path: PathBuf,
        name: &OsStr,
        lock: File,
        origin: &DraftOrigin,
        is_continued: bool,
    ) -> io::Result<Slot> {
        if is_continued {
            // Keep the draft for the held runs too, since they stay held if this one is killed.
            let held = held_runs(&origin.store, &path);
            private::replace(&path.join(KEPT_FOR), held.join("\n"))?;
            private::replace(&path.join(LAST_RUN), &origin.run)?;
        } else {
            // Leave it to no run for now. Another run's builds are here until the refresh, and if we
            // stop before that, `--continue` must not go on with them.
            remove_all(&path.join(LAST_RUN))?;
            remove_all(&path.join(KEPT_FOR))?;
        }
        let tree = path.canonicalize()?.join("files").join(name);
        private::make_folder(&tree)?;
        Ok(Slot {
            tree,
            path,
            is_continued,
            _lock: lock,
        })
    }
}

/// Whether the run may not read something that the draft's last run could. What that run built may
/// then hold a copy of it, under any name.
fn has_new_limit(origin: &DraftOrigin, folder: &Path) -> bool {
    let earlier = std::fs::read_to_string(folder.join(LIMITS)).unwrap_or_default();
    let limits = origin.view.rules.limits_on_reading();
    limits
        .iter()
        .any(|limit| !earlier.lines().any(|line| line == limit))
}

pub(super) fn folders_named(parent: &Path, prefix: &str) -> io::Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in parent.read_dir()? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(prefix) {
            folders.push(entry.path());
        }
    }
    Ok(folders)
}

/// Locks a folder against retention. `None` if the lock is taken, or the folder has been removed.
pub(super) fn try_lock(
    folder: &Path,
    lock: fn(&File) -> Result<(), TryLockError>,
) -> io::Result<Option<File>> {
    let path = folder.join("lock");
    let file = match File::options().append(true).create(true).open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    match lock(&file) {
        Err(TryLockError::WouldBlock) => return Ok(None),
        locked => locked?,
    }
    let inode = file.metadata()?.ino();
    let is_in_place = path.metadata().is_ok_and(|now| now.ino() == inode);
    Ok(is_in_place.then_some(file))
}
