//! The owner-only state folder: a folder for each workspace, and in it one for each run.
//!
//! ```text
//! locks/<hash>                                one for each workspace and each folder above it
//! workspaces/<hash>/lock                      shared by the runs that save content
//!                   owner.json                which folder this is the store of
//!                   objects/<ab>/<sha256>     saved content
//!                   runs/<id>/record.jsonl    events
//!                   runs/<id>/journal.jsonl   applied changes, for undo
//!                   runs/<id>/held.json       changes that wait for `apply`
//!                   runs/<id>/held-so-far.jsonl   the same, until the run has ended
//!                   drafts/<name>/            a copy of the workspace, for runs to work in
//! ```

mod lines;
mod lock;
mod objects;
mod owner;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub(crate) use self::lines::{Appender, read_lines};
pub(crate) use self::lock::WriteLock;
pub(crate) use self::objects::Objects;
use self::owner::Owner;
use crate::base::private;
use crate::base::text::sha256;
use crate::types::Failure;

const STORES: &str = "workspaces";

#[derive(Clone, Debug)]
pub(crate) struct Store {
    state: PathBuf,
    folder: PathBuf,
    /// The workspace.
    root: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunFolder {
    pub id: String,
    pub path: PathBuf,
}

impl Store {
    /// Finds the store of the folder at `root`, also if that has been renamed. Nothing is written.
    pub(crate) fn of_workspace(state: &Path, root: &Path) -> Store {
        Store {
            state: state.into(),
            folder: find_folder(&state.join(STORES), root),
            root: root.into(),
        }
    }

    pub(crate) fn all(state: &Path) -> Vec<Store> {
        let store = |folder: PathBuf| Store {
            state: state.into(),
            root: Owner::of_store(&folder).unwrap_or_default().path,
            folder,
        };
        subfolders(&state.join(STORES)).map(store).collect()
    }

    /// Where the workspace was last seen. It is empty if that is not known.
    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// The folder that holds all stores.
    pub(super) fn state(&self) -> &Path {
        &self.state
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn objects(&self) -> Objects {
        Objects::new(self.folder.clone())
    }

    /// A draft can have very many files, and keeps its own count.
    pub(crate) fn bytes_without_drafts(&self) -> u64 {
        let parts = ["runs", "objects"].map(|part| private::size_of(&self.folder.join(part)));
        parts.iter().sum()
    }

    pub(crate) fn drafts(&self) -> PathBuf {
        self.folder.join("drafts")
    }

    /// `None` while another run writes this workspace, a folder in it, or one above it.
    pub(crate) fn try_lock(&self) -> io::Result<Option<WriteLock>> {
        private::make_folder(&self.folder)?;
        WriteLock::take(&self.state, &self.folder, &self.root)
    }

    /// Keeps runs from saving content while it lives. `None` while one may.
    pub(crate) fn try_lock_objects(&self) -> io::Result<Option<File>> {
        lock::lock_store(&self.folder)
    }

    pub(crate) fn create_run(&self, id: &str) -> io::Result<RunFolder> {
        private::make_folder(&self.folder)?;
        Owner::record(&self.folder, &self.root)?;
        let run = self.run(id);
        private::make_folder(&run.path)?;
        Ok(run)
    }

    /// Where the run with this whole id is, or would be.
    pub(crate) fn run(&self, id: &str) -> RunFolder {
        RunFolder {
            id: id.into(),
            path: self.folder.join("runs").join(id),
        }
    }

    /// Newest first.
    pub(crate) fn runs(&self) -> Vec<RunFolder> {
        let run = |path: PathBuf| {
            Some(RunFolder {
                id: path.file_name()?.to_str()?.into(),
                path,
            })
        };
        let mut runs: Vec<_> = subfolders(&self.folder.join("runs"))
            .filter_map(run)
            .collect();
        runs.sort_unstable_by(|a, b| b.id.cmp(&a.id));
        runs
    }

    /// A run by its id, or by a start or end that only its id has.
    pub(crate) fn find_run(&self, given: &str) -> Result<RunFolder, Failure> {
        let mut runs = self.runs();
        runs.retain(|run| {
            !given.is_empty() && (run.id.starts_with(given) || run.id.ends_with(given))
        });
        let message = match runs.len() {
            1 => return Ok(runs.remove(0)),
            0 => format!("this workspace has no run `{given}`"),
            several => format!("`{given}` matches {several} runs"),
        };
        Err(Failure::refused(message).hint("`yori-code runs` lists them"))
    }
}

impl RunFolder {
    pub(crate) fn record(&self) -> PathBuf {
        self.path.join("record.jsonl")
    }

    pub(crate) fn journal(&self) -> PathBuf {
        self.path.join("journal.jsonl")
    }

    /// When it began, as its id says.
    pub(crate) fn began(&self) -> Option<SystemTime> {
        let (second, rest) = self.id.rsplit_once('-')?;
        let time = jiff::civil::DateTime::strptime("%Y%m%d-%H%M%S", second).ok()?;
        let time = jiff::tz::TimeZone::UTC.to_timestamp(time).ok()?;
        let seconds = Duration::from_secs(time.as_second().try_into().ok()?);
        Some(SystemTime::UNIX_EPOCH + seconds + Duration::from_millis(rest.get(..3)?.parse().ok()?))
    }

    /// A live run holds a lock on its record.
    pub(crate) fn is_active(&self) -> bool {
        File::open(self.record())
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

/// A store is named after the path at which its workspace was first seen, unless another
/// folder's store has that name already.
fn find_folder(stores: &Path, root: &Path) -> PathBuf {
    let this = Owner::at(root);
    let by_path = stores.join(name_for(root));
    let owner_by_path = Owner::of_store(&by_path);
    if owner_by_path.as_ref().is_some_and(|owner| owner.is(&this)) {
        return by_path;
    }
    let mut remounted = None;
    for folder in subfolders(stores) {
        match Owner::of_store(&folder) {
            Some(owner) if owner.is(&this) => return folder,
            Some(owner) if owner.is_remounted(&this) => remounted = Some(folder),
            _ => {}
        }
    }
    if let Some(folder) = remounted {
        return folder;
    }
    let mut folder = by_path;
    while Owner::of_store(&folder).is_some() {
        folder = stores.join(name_for(&folder));
    }
    folder
}

fn name_for(path: &Path) -> String {
    sha256(path.as_os_str().as_encoded_bytes())[..24].into()
}

/// Ids sort by time.
pub(crate) fn run_id(now: jiff::Timestamp) -> String {
    format!(
        "{}-{:03}{:04x}",
        now.strftime("%Y%m%d-%H%M%S"),
        now.subsec_millisecond(),
        fastrand::u16(..)
    )
}

pub(super) fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

/// Makes a file's content, or a folder's list of names, survive a power cut.
pub(crate) fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Makes several files of one file system survive a power cut.
pub(crate) fn sync_files<T>(files: &[T], open: impl Fn(&T) -> io::Result<File>) -> io::Result<()> {
    // Past this many files, one sync of the whole file system is quicker than one for each.
    #[cfg(target_os = "linux")]
    if files.len() > 100 {
        return Ok(rustix::fs::syncfs(open(&files[0])?)?);
    }
    // Not `sync_all`, which on macOS empties the disk's own cache for each file.
    files
        .iter()
        .try_for_each(|file| Ok(rustix::fs::fsync(open(file)?)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_excludes_those_above_and_below_it_but_not_its_siblings() {
        let state = tempfile::tempdir().unwrap();
        let lock = |root: &str| {
            let store = Store::of_workspace(state.path(), root.as_ref());
            store.try_lock().unwrap()
        };
        let _held = lock("/w/a").unwrap();
        for (root, is_free) in [
            ("/w/a", false),
            ("/w", false),
            ("/w/a/b/c", false),
            ("/w/ab", true),
        ] {
            assert_eq!(lock(root).is_some(), is_free, "{root}");
        }
    }
}
