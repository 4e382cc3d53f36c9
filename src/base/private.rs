//! Files and folders that only their owner can read.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::atomic::{self, Readers};

/// A folder that is removed when this is dropped.
pub struct TemporaryFolder(tempfile::TempDir);

pub fn temporary_folder() -> io::Result<TemporaryFolder> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix("yori-")
        .permissions(Permissions::from_mode(0o700));
    builder
        .tempdir_in(std::env::temp_dir().canonicalize()?)
        .map(TemporaryFolder)
}

impl TemporaryFolder {
    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for TemporaryFolder {
    /// Makes every folder writable. Tools such as Go's make read-only ones, which could not be
    /// emptied.
    fn drop(&mut self) {
        let mut pending = vec![self.path().to_owned()];
        while let Some(folder) = pending.pop() {
            let _ = std::fs::set_permissions(&folder, Permissions::from_mode(0o700));
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
            for entry in entries {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push(entry.path());
                }
            }
        }
    }
}

/// Writes a new file, with the folders above it.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    make_folder(path.parent().unwrap_or(path))?;
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?
        .write_all(content.as_ref())
}

pub fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Puts a whole owner-only file in place, so that no reader sees half of it.
pub fn replace(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    atomic::replace(path, content, Readers::Owner)
}
