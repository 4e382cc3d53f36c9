//! The single steps by which a path is replaced. None of them destroys what was there: that goes
//! to a temporary name, from where it can be checked and put back.

use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use cap_std::fs::{Dir, File, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::lines::{Conflicting, merge_lines};
use super::merge::MAX_MERGED_BYTES;
use crate::base::text::sha256;
use crate::state::nodes;
use crate::workspace::RelPath;

/// The temporary name for a path, in one of the folders above it. It follows from the path, so
/// that what a killed apply left can be found.
pub(super) fn temporary_in(folder: &RelPath, path: &RelPath) -> RelPath {
    let name = format!(".yori-{}.tmp", &sha256(path.as_str())[..16]);
    RelPath::new(folder.as_ref().join(name)).expect("it is a plain name in a folder")
}

/// Removes the temporary files of these paths, which an apply that was killed may have left.
pub(crate) fn remove_leftovers<'a>(dir: &Dir, paths: impl IntoIterator<Item = &'a RelPath>) {
    for path in paths {
        for folder in path.folders().chain([RelPath::default()]) {
            let temporary = temporary_in(&folder, path);
            let spare = spare_for(&temporary);
            for file in [spare_for(&spare), spare, temporary] {
                let _ = dir.remove_file(file);
            }
        }
    }
}

fn spare_for(temporary: &RelPath) -> RelPath {
    RelPath::new(format!("{temporary}2")).expect("it is a plain name in a folder")
}

/// Writes a new file that is to take the place of `path`. Gives it, with the hash of its content.
pub(super) fn write_file(
    dir: &Dir,
    temporary: &RelPath,
    path: &RelPath,
    content: impl Read,
    mode: u32,
    modified: SystemTime,
) -> io::Result<(std::fs::File, String)> {
    let _ = dir.remove_file(temporary);
    let mut options = OpenOptions::new();
    options.write(true).create_new(true).mode(0o600);
    let mut file = dir.open_with(temporary, &options)?;
    let hash = nodes::copy_and_hash(content, &mut file)?;
    keep_owner(dir, path, &temporary.parent(), &file);
    let file = file.into_std();
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    file.set_modified(modified)?;
    Ok((file, hash))
}

/// A replaced file keeps its group. And what root writes, as in a container, belongs to whoever
/// owns the old file or the folder.
pub(super) fn keep_owner(dir: &Dir, path: &RelPath, folder: &RelPath, new: &File) {
    let is_root = rustix::process::geteuid().is_root();
    let mut old = dir.symlink_metadata(path);
    if old.is_err() && is_root {
        old = dir.symlink_metadata(folder);
    }
    if let Ok(old) = old {
        let owner = if is_root { Some(old.uid()) } else { None };
        let _ = std::os::unix::fs::fchown(new, owner, Some(old.gid()));
    }
}

/// `Ok(false)` if the file system does not know the flag, as NFS does not.
fn rename_with(dir: &Dir, from: &RelPath, to: &RelPath, flags: RenameFlags) -> io::Result<bool> {
    let (from_folder, to_folder) = (dir.open_dir(from.parent())?, dir.open_dir(to.parent())?);
    match rustix::fs::renameat_with(from_folder, from.name(), to_folder, to.name(), flags) {
        Ok(()) => Ok(true),
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Renames, and fails if something is at the new path.
pub(super) fn move_to_free(dir: &Dir, from: &RelPath, to: &RelPath) -> io::Result<()> {
    if rename_with(dir, from, to, RenameFlags::NOREPLACE)? {
        return Ok(());
    }
    if dir.symlink_metadata(to).is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    dir.rename(from, dir, to)
}

/// Swaps two entries, so that a save which comes at the last moment is in one of them.
pub(super) fn exchange(dir: &Dir, temporary: &RelPath, path: &RelPath) -> io::Result<()> {
    if rename_with(dir, temporary, path, RenameFlags::EXCHANGE)? {
        return Ok(());
    }
    let spare = spare_for(temporary);
    if dir.hard_link(path, dir, &spare).is_err() {
        dir.rename(path, dir, &spare)?;
    }
    if let Err(error) = dir.rename(temporary, dir, path) {
        dir.rename(&spare, dir, path)?;
        let _ = dir.remove_file(&spare);
        return Err(error);
    }
    dir.rename(spare, dir, temporary)
}

/// Someone saved the file that is now at `temporary` while it stood at `path` with the content
/// `base`. Brings that save into what is at `path` now, and tells whether it could.
pub(super) fn carry_over(
    dir: &Dir,
    temporary: &RelPath,
    path: &RelPath,
    mut base: Vec<u8>,
    mut keeps_both: bool,
) -> io::Result<bool> {
    let mut saved = read_small(dir, temporary.as_ref())?;
    let next = spare_for(&spare_for(temporary));
    // Each round may displace one more save, which the next round carries over.
    while saved != base {
        let present = read_small(dir, path.as_ref())?;
        let merged = merge_lines(&base, &present, &saved, Conflicting::Both);
        let Some(merged) = merged.filter(|merged| keeps_both || !merged.has_conflict) else {
            return Ok(false);
        };
        let mode = dir.symlink_metadata(path)?.mode() & nodes::MODE_BITS;
        let displaced = write_file(dir, &next, path, &merged.bytes[..], mode, SystemTime::now())
            .and_then(|_| exchange(dir, &next, path))
            .and_then(|()| read_small(dir, next.as_ref()));
        let _ = dir.remove_file(&next);
        (saved, base, keeps_both) = (displaced?, present, true);
    }
    Ok(true)
}

fn read_small(dir: &Dir, path: &Path) -> io::Result<Vec<u8>> {
    let mut file = nodes::open(dir, path)?;
    if file.metadata()?.len() > MAX_MERGED_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
