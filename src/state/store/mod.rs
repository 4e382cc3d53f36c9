//! The owner-only state folder: a folder for each workspace, and in it one for each run.
//!
//! ```text
//! workspaces/<hash>/lock                      held by the one run that may write
//!                   objects/<ab>/<sha256>     saved content
//!                   runs/<id>/record.jsonl    events
//!                   runs/<id>/journal.jsonl   changes, for undo
//! ```

mod lines;
mod objects;

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub use self::lines::{Appender, read_lines};
pub use self::objects::Objects;
use crate::base::private;
use crate::base::text::sha256;
use crate::types::Failure;

#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
}

/// While it lives, no other run writes the workspace. A crash releases it.
pub struct WriteLock {
    _file: File,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunFolder {
    pub id: String,
    pub path: PathBuf,
}

impl Store {
    pub fn of_workspace(state: &Path, root: &Path) -> Store {
        Store {
            folder: state
                .join("workspaces")
                .join(&sha256(root.as_os_str().as_encoded_bytes())[..24]),
        }
    }

    pub fn all(state: &Path) -> Vec<Store> {
        subfolders(&state.join("workspaces"))
            .map(|folder| Store { folder })
            .collect()
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn objects(&self) -> Objects {
        Objects::new(self.folder.join("objects"))
    }

    /// `None` while another run holds it.
    pub fn try_lock(&self) -> io::Result<Option<WriteLock>> {
        private::make_folder(&self.folder)?;
        let file = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(self.folder.join("lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(WriteLock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn create_run(&self, id: &str) -> io::Result<RunFolder> {
        let path = self.folder.join("runs").join(id);
        private::make_folder(&path)?;
        Ok(RunFolder {
            id: id.into(),
            path,
        })
    }

    /// Newest first.
    pub fn runs(&self) -> Vec<RunFolder> {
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
    pub fn find_run(&self, given: &str) -> Result<RunFolder, Failure> {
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
    pub fn record(&self) -> PathBuf {
        self.path.join("record.jsonl")
    }

    pub fn journal(&self) -> PathBuf {
        self.path.join("journal.jsonl")
    }

    /// A live run holds a lock on its record.
    pub fn is_active(&self) -> bool {
        File::open(self.record())
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

/// Ids sort by time.
pub fn run_id(now: jiff::Timestamp) -> String {
    format!(
        "{}-{:03}{:04x}",
        now.strftime("%Y%m%d-%H%M%S"),
        now.subsec_millisecond(),
        fastrand::u16(..)
    )
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

/// Makes a file's content, or a folder's list of names, survive a power cut.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
