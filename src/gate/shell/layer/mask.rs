//! The layer's middle folder, which hides entries of the workspace or stands in for them.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::upper::make_whiteout;

/// Its methods take paths from the workspace root.
pub(super) struct Mask {
    pub folder: PathBuf,
}

impl Mask {
    pub(super) fn hide(&self, path: &Path) -> io::Result<()> {
        let parent = File::open(self.make_parent(path)?)?;
        make_whiteout(&parent, path.file_name().unwrap_or_default().as_ref())
    }

    /// The stand-in gets the real file's mode and time, so that build tools see no change.
    pub(super) fn stand_in(&self, path: &Path, bytes: &[u8], real: &Metadata) -> io::Result<()> {
        self.make_parent(path)?;
        self.clear(path);
        let file = self.folder.join(path);
        std::fs::write(&file, bytes)?;
        File::open(&file)?.set_modified(real.modified()?)?;
        std::fs::set_permissions(&file, real.permissions())
    }

    /// Lets all at and below a path show through again.
    pub(super) fn clear(&self, path: &Path) {
        let masked = self.folder.join(path);
        let _ = std::fs::remove_file(&masked).or_else(|_| std::fs::remove_dir_all(&masked));
    }

    /// Gives the mask's folder, if there is one, the real one's mode and time. Commands see those.
    pub(super) fn copy_attributes(&self, folder: &Path, root: &Path) {
        let masked = self.folder.join(folder);
        if masked.is_dir()
            && let Ok(masked) = File::open(masked)
            && let Ok(real) = root.join(folder).metadata()
        {
            let _ = masked.set_permissions(Permissions::from_mode(real.mode() | 0o700));
            let _ = real.modified().and_then(|time| masked.set_modified(time));
        }
    }

    fn make_parent(&self, path: &Path) -> io::Result<PathBuf> {
        let parent = self.folder.join(path.parent().unwrap_or(path));
        std::fs::create_dir_all(&parent)?;
        Ok(parent)
    }
}
