//! An open folder. No operation here follows a link, so a process in the sandbox cannot lead one
//! out of the draft by swapping a folder for a link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use cap_std::fs::{Dir, Permissions};
use rustix::fs::{self, AtFlags, Mode, OFlags, RawMode, Timestamps};
use rustix::io::Errno;

use super::stamp::{FileTime, Stamp};

/// What a folder's owner needs to list it and to change what is in it.
pub(super) const OWNER_RIGHTS: u32 = 0o700;
/// [`Folder::remove`] holds no more folders open than this.
const MAX_OPEN_FOLDERS: usize = 32;

pub(super) struct Folder(Dir);

impl Folder {
    pub(super) fn open(path: &Path) -> io::Result<Folder> {
        Ok(Folder(Dir::from_std_file(File::open(path)?)))
    }

    fn open_entry(&self, name: &OsStr, flags: OFlags, mode: u32) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(mode as RawMode);
        Ok(fs::openat(&self.0, name, flags, mode)?.into())
    }

    pub(super) fn child(&self, name: &OsStr) -> io::Result<Folder> {
        let opened = self.open_entry(name, OFlags::DIRECTORY, 0)?;
        Ok(Folder(Dir::from_std_file(opened)))
    }

    /// The folder at a relative path. The empty path is this folder.
    pub(super) fn descend(&self, path: &Path) -> io::Result<Folder> {
        let mut folder = self.child(".".as_ref())?;
        for name in path {
            folder = folder.child(name)?;
        }
        Ok(folder)
    }

    /// The folder that holds a relative path, and the path's last name.
    pub(super) fn parent_of<'a>(&self, path: &'a Path) -> io::Result<(Folder, &'a OsStr)> {
        let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        Ok((self.descend(path.parent().unwrap_or(path))?, name))
    }

    /// Sorted.
    pub(super) fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in self.0.entries()? {
            names.push(entry?.file_name());
        }
        names.sort_unstable();
        Ok(names)
    }

    /// `None` if there is no such entry.
    pub(super) fn stamp(&self, name: &OsStr) -> io::Result<Option<Stamp>> {
        match fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(Stamp::new(&stat))),
            Err(Errno::NOENT) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// [`Folder::stamp`] for a relative path.
    pub(super) fn stamp_at(&self, path: &Path) -> io::Result<Option<Stamp>> {
        match self.parent_of(path) {
            Ok((folder, name)) => folder.stamp(name),
            Err(error) if is_gone(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The stamp of an entry that must exist.
    pub(super) fn existing_stamp(&self, name: &OsStr) -> io::Result<Stamp> {
        self.stamp(name)?.ok_or(io::ErrorKind::NotFound.into())
    }

    /// It does not wait, in case a pipe has taken the file's place.
    pub(super) fn open_file(&self, name: &OsStr) -> io::Result<File> {
        self.open_entry(name, OFlags::RDONLY | OFlags::NONBLOCK, 0)
    }

    /// At most `limit` bytes of a file.
    pub(super) fn read(&self, name: &OsStr, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(16 << 10);
        self.open_file(name)?.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub(super) fn link_target(&self, name: &OsStr) -> io::Result<OsString> {
        let target = fs::readlinkat(&self.0, name, Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()))
    }

    /// Makes a file, which `fill` writes. With no `modified`, it has the current time.
    pub(super) fn create_file(
        &self,
        name: &OsStr,
        mode: u32,
        modified: Option<FileTime>,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<Stamp> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let mut file = self.open_entry(name, flags, mode)?;
        fill(&mut file)?;
        if let Some(time) = modified {
            let times = Timestamps {
                last_access: time.to_timespec(),
                last_modification: time.to_timespec(),
            };
            fs::futimens(&file, &times)?;
        }
        let stamp = Stamp::new(&fs::fstat(&file)?);
        if stamp.permissions() == mode {
            return Ok(stamp);
        }
        // The umask has taken some of the mode away.
        file.set_permissions(std::fs::Permissions::from_mode(mode))?;
        Ok(Stamp::new(&fs::fstat(&file)?))
    }

    pub(super) fn create_link(&self, name: &OsStr, target: &OsStr) -> io::Result<Stamp> {
        fs::symlinkat(target.as_bytes(), &self.0, name)?;
        self.existing_stamp(name)
    }

    /// Makes a folder with the mode that the umask gives.
    pub(super) fn create_folder(&self, name: &OsStr) -> io::Result<Stamp> {
        fs::mkdirat(&self.0, name, Mode::from_raw_mode(0o777))?;
        self.existing_stamp(name)
    }

    /// Gives a file of this folder a second name, the same one, in another folder.
    pub(super) fn hard_link(&self, name: &OsStr, to: &Folder) -> io::Result<()> {
        Ok(fs::linkat(&self.0, name, &to.0, name, AtFlags::empty())?)
    }

    pub(super) fn rename(&self, name: &OsStr, to: &Folder, new_name: &OsStr) -> io::Result<()> {
        Ok(fs::renameat(&self.0, name, &to.0, new_name)?)
    }

    pub(super) fn set_mode(&self, name: &OsStr, mode: u32) -> io::Result<Stamp> {
        let permissions = Permissions::from_std(std::fs::Permissions::from_mode(mode));
        self.0.set_permissions(name, permissions)?;
        self.existing_stamp(name)
    }

    /// Adds these rights to an entry's mode, if it lacks any, and gives its stamp after that.
    pub(super) fn grant(&self, name: &OsStr, stamp: Stamp, rights: u32) -> io::Result<Stamp> {
        if stamp.permissions() & rights == rights {
            return Ok(stamp);
        }
        self.set_mode(name, stamp.permissions() | rights)
    }

    /// [`Folder::grant`] for this folder itself.
    pub(super) fn grant_to_self(&self, rights: u32) -> io::Result<()> {
        let mode = Stamp::new(&fs::fstat(&self.0)?).permissions();
        if mode & rights != rights {
            fs::fchmod(&self.0, Mode::from_raw_mode((mode | rights) as RawMode))?;
        }
        Ok(())
    }

    /// Lets what lies below an overlay show through this folder again. The overlay marks a folder
    /// as opaque when a command removes it and makes it anew.
    pub(super) fn make_transparent(&self) {
        // It fails where there is no mark.
        let _ = fs::fremovexattr(&self.0, "user.overlay.opaque");
    }

    /// Removes an entry with all that is in it, whatever its modes and its depth.
    pub(super) fn remove(&self, name: &OsStr) -> io::Result<()> {
        let mut pending = vec![name.to_owned()];
        while let Some(name) = pending.pop() {
            self.remove_or_lift(&name, 0, self, &mut pending)?;
        }
        Ok(())
    }

    /// A folder that lies too deep is moved up into `top`, under a name that is added to `lifted`.
    fn remove_or_lift(
        &self,
        name: &OsStr,
        depth: usize,
        top: &Folder,
        lifted: &mut Vec<OsString>,
    ) -> io::Result<()> {
        let Some(stamp) = self.stamp(name)? else {
            return Ok(());
        };
        if !stamp.is_folder() {
            return self.0.remove_file(name);
        }
        self.grant(name, stamp, OWNER_RIGHTS)?;
        if depth == MAX_OPEN_FOLDERS {
            let new_name = temporary_name();
            if self.rename(name, top, &new_name).is_ok() {
                lifted.push(new_name);
                return Ok(());
            }
        }
        let folder = self.child(name)?;
        for inner in folder.names()? {
            folder.remove_or_lift(&inner, depth + 1, top, lifted)?;
        }
        self.0.remove_dir(name)
    }
}

pub(super) fn temporary_name() -> OsString {
    format!(".yori-{:016x}.tmp", fastrand::u64(..)).into()
}

/// Removes whatever is at an absolute path.
pub(super) fn remove_all(path: &Path) -> io::Result<()> {
    let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
    Folder::open(path.parent().unwrap_or(path))?.remove(name)
}

/// Whether an error only says that an entry is no longer what it was a moment ago.
pub(super) fn is_gone(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    error.kind() == io::ErrorKind::NotFound || matches!(errno, Some(Errno::NOTDIR | Errno::LOOP))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::TestFolder;

    #[test]
    fn a_folder_of_any_depth_and_mode_is_removed() {
        let test = TestFolder::new();
        let top = Folder::open(&test.path("")).unwrap();
        let mut folder = top.descend("".as_ref()).unwrap();
        for _ in 0..3000 {
            folder.create_folder("d".as_ref()).unwrap();
            folder = folder.child("d".as_ref()).unwrap();
        }
        top.set_mode("d".as_ref(), 0).unwrap();
        top.remove("d".as_ref()).unwrap();
        assert!(top.names().unwrap().is_empty());
    }

    #[test]
    fn no_link_is_followed() {
        let test = TestFolder::new();
        test.write("../outside/file", "kept");
        let top = Folder::open(&test.path("")).unwrap();
        top.create_link("link".as_ref(), "../outside".as_ref())
            .unwrap();
        assert!(top.parent_of("link/file".as_ref()).is_err());
        top.remove("link".as_ref()).unwrap();
        assert!(test.path("../outside/file").exists());
    }
}
