//! Files and folders that only their owner can read.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::atomic::{self, Readers};

const PREFIX: &str = "yori-";
/// The mode of a temporary folder once it is locked. The sticky bit marks it for [`sweep`], which
/// so leaves alone a folder that is still being made, and any other of a like name.
const MARKED: u32 = 0o1700;

/// A folder that is removed when this is dropped or, after a kill, by the next [`sweep`].
pub(crate) struct TemporaryFolder {
    path: PathBuf,
    _lock: File,
}

pub(crate) fn temporary_folder() -> io::Result<TemporaryFolder> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(PREFIX)
        .permissions(Permissions::from_mode(0o700));
    let folder = builder.tempdir_in(std::env::temp_dir().canonicalize()?)?;
    let lock = File::open(&folder)?;
    // Where the file system has no locks, the folder stays unmarked and is never swept.
    if lock.try_lock().is_ok() {
        lock.set_permissions(Permissions::from_mode(MARKED))?;
    }
    Ok(TemporaryFolder {
        path: folder.keep(),
        _lock: lock,
    })
}

/// Removes this user's temporary folders whose run has died.
pub(crate) fn sweep() {
    let entries = std::fs::read_dir(std::env::temp_dir());
    for entry in entries.into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX) {
            drop(TemporaryFolder::adopt(entry.path()));
        }
    }
}

impl TemporaryFolder {
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Takes over a folder of ours that no one holds.
    fn adopt(path: PathBuf) -> Option<TemporaryFolder> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let lock = File::from(rustix::fs::open(&path, flags, Mode::empty()).ok()?);
        let metadata = lock.metadata().ok()?;
        let is_ours = metadata.uid() == rustix::process::geteuid().as_raw()
            && metadata.mode() & 0o1777 == MARKED;
        if !is_ours || lock.try_lock().is_err() {
            return None;
        }
        Some(TemporaryFolder { path, _lock: lock })
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        remove_tree(&self.path);
    }
}

/// Removes a folder as far as it can. It makes every folder in it writable first, since tools such
/// as Go's make read-only ones, which could not be emptied.
pub(crate) fn remove_tree(root: &Path) {
    let mut pending = vec![root.to_owned()];
    while let Some(folder) = pending.pop() {
        let _ = std::fs::set_permissions(&folder, Permissions::from_mode(MARKED));
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        for entry in entries {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            }
        }
    }
    let _ = std::fs::remove_dir_all(root);
}

/// Writes a new file, with the folders above it.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    make_folder(path.parent().unwrap_or(path))?;
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?
        .write_all(content.as_ref())
}

pub(crate) fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Puts a whole owner-only file in place, so that no reader sees half of it.
pub(crate) fn replace(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    atomic::replace(path, content, Readers::Owner)
}

/// The bytes of all files below a folder.
pub(crate) fn size_of(folder: &Path) -> u64 {
    let Ok(entries) = std::fs::read_dir(folder) else {
        return 0;
    };
    let mut bytes = 0;
    for entry in entries.flatten() {
        bytes += match entry.metadata() {
            Ok(metadata) if metadata.is_dir() => size_of(&entry.path()),
            Ok(metadata) => metadata.len(),
            Err(_) => 0,
        };
    }
    bytes
}
