//! Putting a pack and its lock file in place, both or neither.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::{LOCK_FILE, NewFile, PackFiles, PackLock};
use crate::capability::catalog::PACKS_FOLDER;

/// Replaces the pack's folder by `files`, or removes it if there are none.
pub(super) fn install(
    root: &Dir,
    name: &str,
    files: &PackFiles,
    lock: &PackLock,
) -> io::Result<()> {
    for folder in [".yori", PACKS_FOLDER] {
        if root
            .symlink_metadata(folder)
            .is_ok_and(|folder| folder.is_symlink())
        {
            return Err(io::Error::other(format!("{folder} is a link")));
        }
    }
    // The catalog passes over a hidden folder, so no run sees half of a pack.
    let spare = Path::new(PACKS_FOLDER).join(format!(".{name}-{:08x}", fastrand::u32(..)));
    root.create_dir_all(&spare)?;
    let result = swap_in(root, &spare, name, files, lock);
    let _ = root.remove_dir_all(&spare);
    if lock.packs.is_empty() {
        let _ = root.remove_dir(PACKS_FOLDER);
    }
    result
}

fn swap_in(
    root: &Dir,
    spare: &Path,
    name: &str,
    files: &PackFiles,
    lock: &PackLock,
) -> io::Result<()> {
    let [new, old, new_lock] = ["new", "old", "lock"].map(|name| spare.join(name));
    for (path, file) in files {
        file.create(root, &new.join(path))?;
    }
    NewFile::text(lock.text()).create(root, &new_lock)?;

    let place = Path::new(PACKS_FOLDER).join(name);
    let mut renames = Vec::new();
    if root.symlink_metadata(&place).is_ok() {
        renames.push((place.clone(), old));
    }
    if !files.is_empty() {
        renames.push((new, place));
    }
    renames.push(if lock.packs.is_empty() {
        (LOCK_FILE.into(), new_lock)
    } else {
        (new_lock, LOCK_FILE.into())
    });
    rename_all(root, &renames)
}

/// If one rename fails, those before it are taken back.
fn rename_all(root: &Dir, renames: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    for (done, (from, to)) in renames.iter().enumerate() {
        if let Err(error) = root.rename(from, root, to) {
            for (from, to) in renames[..done].iter().rev() {
                root.rename(to, root, from)?;
            }
            return Err(error);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::authoring::pack::PackSource;
    use crate::authoring::pack::lock::LockedPack;
    use crate::test_support::TestFolder;
    use crate::workspace::RelPath;

    #[test]
    fn the_old_pack_stays_whole_if_the_lock_file_cannot_be_replaced() {
        let folder = TestFolder::new();
        let mut lock = PackLock::read(&folder.workspace().basic_view().unwrap()).unwrap();
        folder.write(".yori/packs/kit/a.toml", "old");
        folder.write(".yori/packs.lock/in-the-way", "");
        let file = NewFile {
            bytes: "new".into(),
            is_executable: false,
        };
        let files = PackFiles::from([(RelPath::new("a.toml").unwrap(), file)]);
        let source = PackSource {
            url: "kit".into(),
            reference: None,
        };
        lock.packs
            .insert("kit".into(), LockedPack::new(source, "0".into(), &files));

        assert!(install(&folder.workspace().open().unwrap(), "kit", &files, &lock).is_err());
        assert_eq!(
            std::fs::read(folder.path(".yori/packs/kit/a.toml")).unwrap(),
            b"old"
        );
        assert_eq!(folder.path(".yori/packs").read_dir().unwrap().count(), 1);
    }
}
