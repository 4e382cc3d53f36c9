//! Replaces a whole file, so that no reader sees half of it.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use tempfile::{Builder, NamedTempFile};

/// Who may read the new file.
#[derive(Clone, Copy)]
pub(crate) enum Readers {
    Owner,
    /// Whoever the user's umask allows.
    Default,
}

/// It follows links in the folders above the file, so a run's changes to the workspace go through
/// the journal instead.
pub(crate) fn replace(path: &Path, content: impl AsRef<[u8]>, readers: Readers) -> io::Result<()> {
    let mut file = temporary_beside(path, readers)?;
    file.as_file_mut().write_all(content.as_ref())?;
    file.persist(path)?;
    Ok(())
}

/// Tells whether [`replace`] could write this path, and changes nothing.
pub(crate) fn check_writable(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    temporary_beside(path, Readers::Owner).map(drop)
}

fn temporary_beside(path: &Path, readers: Readers) -> io::Result<NamedTempFile> {
    let mode = match readers {
        Readers::Owner => 0o600,
        Readers::Default => 0o666,
    };
    let mut options = File::options();
    options.write(true).create_new(true).mode(mode);
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    // An error of `tempfile_in` would name the temporary file, which means nothing to the user.
    Builder::new()
        .prefix(".yori-")
        .make_in(folder, |name| options.open(name))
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
