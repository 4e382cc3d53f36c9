//! The locks that keep two applies from writing the same files.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::name_for;
use crate::base::private;

/// While it lives, no other run writes the workspace. A crash releases it.
pub(crate) struct WriteLock {
    _files: Vec<File>,
}

impl WriteLock {
    /// Takes `root` for itself and shares each folder above it, so that a folder and its
    /// subfolder exclude each other and two siblings do not. `None` while another run is there.
    pub(super) fn take(state: &Path, store: &Path, root: &Path) -> io::Result<Option<WriteLock>> {
        let locks = state.join("locks");
        private::make_folder(&locks)?;
        let mut files = Vec::new();
        let folders: Vec<_> = root.ancestors().collect();
        for folder in folders.into_iter().rev() {
            let file = open(&locks.join(name_for(folder)))?;
            let attempt = if folder == root {
                file.try_lock()
            } else {
                file.try_lock_shared()
            };
            if !is_taken(attempt)? {
                return Ok(None);
            }
            files.push(file);
        }
        files.push(share_store(store)?);
        Ok(Some(WriteLock { _files: files }))
    }
}

/// Keeps a store's saved content from being removed while it lives.
pub(super) fn share_store(store: &Path) -> io::Result<File> {
    private::make_folder(store)?;
    let file = open(&store.join("lock"))?;
    file.lock_shared()?;
    Ok(file)
}

/// Takes a store's saved content for itself. `None` while a run uses it.
pub(super) fn lock_store(store: &Path) -> io::Result<Option<File>> {
    let file = open(&store.join("lock"))?;
    Ok(is_taken(file.try_lock())?.then_some(file))
}

/// Opens for reading too, which a shared lock needs on NFS.
fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.create(true).read(true).append(true).mode(0o600);
    options.open(path)
}

fn is_taken(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
