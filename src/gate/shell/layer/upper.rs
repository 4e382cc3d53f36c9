//! The layer's top folder, where commands' writes land. Commands control all that is in it, so it
//! is reached only through a handle that no link can lead out of.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, FileTypeExt, Metadata, MetadataExt, Permissions, PermissionsExt};

use super::survey::{News, Survey};
use super::{ChangeTime, change_time};

/// Marks a folder that was removed and made again, so that nothing shows through it.
const OPAQUE: &str = "user.overlay.opaque";

pub(super) struct Upper {
    pub dir: Dir,
}

/// A whiteout hides the entries of that name in the folders below.
pub(super) fn is_whiteout(metadata: &Metadata) -> bool {
    metadata.file_type().is_char_device()
}

#[cfg(target_os = "linux")]
pub(super) fn make_whiteout(folder: &impl AsFd, name: &Path) -> io::Result<()> {
    use rustix::fs::{FileType, Mode, mknodat};
    Ok(mknodat(
        folder,
        name,
        FileType::CharacterDevice,
        Mode::empty(),
        0,
    )?)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn make_whiteout(_: &impl AsFd, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The top folder has the empty path, which system calls do not take.
fn here(folder: &Path) -> PathBuf {
    Path::new(".").join(folder)
}

impl Upper {
    pub(super) fn open(folder: &Path) -> io::Result<Upper> {
        Ok(Upper {
            dir: Dir::open_ambient_dir(folder, cap_std::ambient_authority())?,
        })
    }

    /// A folder's entries by their paths, sorted.
    pub(super) fn entries(&self, folder: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
        let mut entries = Vec::new();
        for entry in self.dir.read_dir(here(folder))? {
            let entry = entry?;
            entries.push((folder.join(entry.file_name()), entry.metadata()?));
        }
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    /// Gives the owner back the rights that reading and clearing an entry need. Gives its mode then.
    pub(super) fn open_up(&self, path: &Path, metadata: &Metadata) -> io::Result<u32> {
        let needed = if metadata.is_dir() { 0o700 } else { 0o400 };
        let mode = metadata.mode() & 0o7777;
        if mode & needed != needed {
            self.set_mode(path, mode | needed)?;
        }
        Ok(mode | needed)
    }

    fn set_mode(&self, path: &Path, mode: u32) -> io::Result<()> {
        self.dir
            .set_permissions(here(path), Permissions::from_mode(mode))
    }

    /// The files, links and whiteouts at and below these entries.
    pub(super) fn files_below(&self, entries: &[(PathBuf, Metadata)]) -> Vec<(PathBuf, Metadata)> {
        let mut pending = entries.to_vec();
        let mut files = Vec::new();
        while let Some((path, metadata)) = pending.pop() {
            if metadata.is_dir() {
                pending.extend(self.entries(&path).unwrap_or_default());
            } else {
                files.push((path, metadata));
            }
        }
        files
    }

    /// Whether a command has put something at the path.
    pub(super) fn has(&self, path: &Path) -> bool {
        let found = self.dir.symlink_metadata(path);
        found.is_ok_and(|metadata| !is_whiteout(&metadata))
    }

    pub(super) fn is_opaque(&self, folder: &Path) -> io::Result<bool> {
        let folder = self.dir.open(here(folder))?;
        Ok(rustix::fs::fgetxattr(folder, OPAQUE, &mut [0_u8; 1][..]).is_ok())
    }

    /// Lets the real folder show through again.
    pub(super) fn clear_opaque(&self, folder: &Path) -> io::Result<()> {
        let _ = rustix::fs::fremovexattr(self.dir.open(here(folder))?, OPAQUE);
        Ok(())
    }

    pub(super) fn remove(&self, path: &Path) -> io::Result<()> {
        let metadata = self.dir.symlink_metadata(path)?;
        if !metadata.is_dir() {
            return self.dir.remove_file(path);
        }
        self.open_up(path, &metadata)?;
        for (inner, _) in self.entries(path)? {
            self.remove(&inner)?;
        }
        self.dir.remove_dir(path)
    }

    pub(super) fn remove_if_empty(&self, folder: &Path) {
        let _ = self.dir.remove_dir(folder);
    }

    /// Makes a folder and those above it, each with the mode that the real one has.
    pub(super) fn make_folders(&self, folder: &Path, survey: &Survey) -> io::Result<()> {
        if self.dir.symlink_metadata(here(folder)).is_ok() {
            return Ok(());
        }
        self.make_folders(folder.parent().unwrap_or(folder), survey)?;
        self.dir.create_dir(folder)?;
        self.set_mode(folder, survey.folder_mode(folder).unwrap_or(0o755) | 0o700)
    }

    /// Keeps a real entry from the commands that follow.
    pub(super) fn hide(&self, path: &Path, survey: &Survey) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        self.make_folders(folder, survey)?;
        make_whiteout(
            &self.dir.open_dir(here(folder))?,
            path.strip_prefix(folder).unwrap_or(path),
        )
    }

    /// Drops each entry whose real counterpart has changed since the command before began.
    pub(super) fn drop_stale(
        &self,
        survey: &Survey,
        news: &News,
        since: ChangeTime,
        scratch: &[PathBuf],
    ) -> io::Result<()> {
        let changed_below = |path: &Path| {
            let first = news.changed_folders.range(path.to_owned()..).next();
            first.is_some_and(|folder| folder.starts_with(path))
        };
        let mut pending = vec![PathBuf::new()];
        while let Some(folder) = pending.pop() {
            self.set_mode(
                &folder,
                survey.folder_mode(&folder).unwrap_or(0o755) | 0o700,
            )?;
            if changed_below(&folder) {
                self.clear_opaque(&folder)?;
            }
            for (path, own) in self.entries(&folder)? {
                let is_stale = match survey.root().join(&path).symlink_metadata() {
                    _ if scratch.contains(&path) => false,
                    Err(_) => news.removed.contains(&path),
                    Ok(real) if real.is_dir() && own.is_dir() => {
                        pending.push(path);
                        continue;
                    }
                    Ok(real) => own.is_dir() || change_time(&real) >= since || changed_below(&path),
                };
                if is_stale {
                    self.remove(&path)?;
                }
            }
        }
        Ok(())
    }
}
