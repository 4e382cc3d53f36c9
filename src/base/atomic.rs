//! Replaces a whole file, so that no reader sees half of it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};

/// Who may read the new file.
#[derive(Clone, Copy)]
pub(crate) enum Readers {
    Owner,
    /// Whoever the user's umask allows.
    Default,
}

/// A new entry under a temporary name. It is removed unless it is put in its place.
pub(crate) struct TemporaryEntry<'a> {
    dir: &'a Dir,
    /// `None` once it is in its place.
    name: Option<PathBuf>,
}

impl<'a> TemporaryEntry<'a> {
    /// Gives the open file too, for its owner, its mode or a flush.
    pub(crate) fn file(
        dir: &'a Dir,
        name: PathBuf,
        content: &[u8],
        readers: Readers,
    ) -> io::Result<(TemporaryEntry<'a>, File)> {
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(match readers {
            Readers::Owner => 0o600,
            Readers::Default => 0o666,
        });
        let mut file = dir.open_with(&name, &options)?;
        let draft = TemporaryEntry {
            dir,
            name: Some(name),
        };
        file.write_all(content)?;
        Ok((draft, file))
    }

    /// Renames it over whatever is at the path.
    pub(crate) fn put_at(mut self, path: impl AsRef<Path>) -> io::Result<()> {
        if let Some(name) = &self.name {
            self.dir.rename(name, self.dir, path)?;
        }
        self.name = None;
        Ok(())
    }
}

impl Drop for TemporaryEntry<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            let _ = self.dir.remove_file(name);
        }
    }
}

/// It follows links in the folders above the file, so a run's changes to the workspace go through
/// the journal instead.
pub(crate) fn replace(path: &Path, content: impl AsRef<[u8]>, readers: Readers) -> io::Result<()> {
    let folder = folder_of(path)?;
    let (draft, _) = TemporaryEntry::file(&folder, random_name(), content.as_ref(), readers)?;
    draft.put_at(path.file_name().unwrap_or_default())
}

/// Tells whether [`replace`] could write this path, and changes nothing.
pub(crate) fn check_writable(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    TemporaryEntry::file(&folder_of(path)?, random_name(), &[], Readers::Owner)?;
    Ok(())
}

fn folder_of(path: &Path) -> io::Result<Dir> {
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    Dir::open_ambient_dir(folder, cap_std::ambient_authority())
}

fn random_name() -> PathBuf {
    format!(".yori-{:016x}.tmp", fastrand::u64(..)).into()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn checking_leaves_nothing_and_replacing_leaves_only_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        assert!(check_writable(folder.path()).is_err());
        assert!(check_writable(&path.join("below")).is_err());
        check_writable(&path).unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);

        replace(&path, "old", Readers::Default).unwrap();
        replace(&path, "new", Readers::Owner).unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "new");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
