//! Reading and replacing one node of the workspace, atomically and without following links.

use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt, Permissions, PermissionsExt};

use super::Node;
use crate::base::atomic::{Readers, TemporaryEntry};
use crate::base::private;
use crate::base::text::sha256;
use crate::workspace::RelPath;

pub(crate) const MODE_BITS: u32 = 0o7777;

/// Whether a write waits for the disk. Those of an install's many files do not.
#[derive(Clone, Copy)]
pub(crate) enum Flush {
    Yes,
    No,
}

/// What is at the path, with a file's content. Nothing is below a link.
pub(crate) fn read(dir: &Dir, path: &RelPath) -> io::Result<(Option<Node>, Vec<u8>)> {
    if path.folders().any(|folder| !is_folder(dir, &folder)) {
        return Ok((None, Vec::new()));
    }
    let metadata = match dir.symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok((None, Vec::new())),
        metadata => metadata?,
    };
    let mode = metadata.mode() & MODE_BITS;
    let mut bytes = Vec::new();
    let node = if metadata.is_file() {
        dir.open(path)?.read_to_end(&mut bytes)?;
        Node::File {
            hash: sha256(&bytes),
            mode,
        }
    } else if metadata.is_dir() {
        Node::Folder { mode }
    } else if metadata.is_symlink() {
        Node::Link {
            target: dir.read_link_contents(path)?,
        }
    } else {
        Node::Special
    };
    Ok((Some(node), bytes))
}

pub(crate) fn is_folder(dir: &Dir, path: &RelPath) -> bool {
    dir.symlink_metadata(path)
        .is_ok_and(|metadata| metadata.is_dir())
}

/// Where [`put`] writes before it renames. The name follows from the path, so that undo finds
/// what a killed run left.
pub(crate) fn temporary_for(path: &RelPath) -> PathBuf {
    Path::new(path.parent().as_str()).join(format!(".yori-{}.tmp", &sha256(path.name())[..16]))
}

/// Puts a node at a path. It goes through a new file and a rename, so a hard link to the old
/// content stays as it was.
pub(crate) fn put(
    dir: &Dir,
    path: &RelPath,
    node: &Node,
    content: &[u8],
    flush: Flush,
) -> io::Result<()> {
    let temporary = temporary_for(path);
    let _ = dir.remove_file(&temporary);
    match node {
        Node::File { mode, .. } => {
            let (draft, file) = TemporaryEntry::file(dir, temporary, content, Readers::Owner)?;
            keep_owner(dir, path, &file);
            file.set_permissions(Permissions::from_mode(*mode))?;
            if let Flush::Yes = flush {
                file.sync_data()?;
            }
            draft.put_at(path)
        }
        Node::Link { target } => TemporaryEntry::link(dir, temporary, target)?.put_at(path),
        Node::Folder { mode } => {
            if !is_folder(dir, path) {
                dir.create_dir(path)?;
                keep_owner(dir, &path.parent(), &dir.open(path)?);
            }
            dir.set_permissions(path, Permissions::from_mode(*mode))
        }
        Node::Special => Ok(()),
    }
}

/// A replaced file keeps its group. And what root writes, as in a container, belongs to whoever
/// owns the old file or its folder.
fn keep_owner(dir: &Dir, path: &RelPath, new: &cap_std::fs::File) {
    let is_root = rustix::process::geteuid().is_root();
    let mut old = dir.symlink_metadata(path);
    if old.is_err() && is_root {
        old = dir.symlink_metadata(path.parent());
    }
    if let Ok(old) = old {
        let owner = if is_root { Some(old.uid()) } else { None };
        let _ = std::os::unix::fs::fchown(new, owner, Some(old.gid()));
    }
}

pub(crate) fn remove(dir: &Dir, path: &RelPath) -> io::Result<()> {
    if is_folder(dir, path) {
        dir.remove_dir(path)
    } else {
        dir.remove_file(path)
    }
}

/// The mode that the user's umask gives a new folder. It is read off one, since the only call
/// that reads a umask also changes it for every thread.
pub(crate) fn default_folder_mode(scratch: &Path) -> io::Result<u32> {
    let probe = scratch.join("mode");
    std::fs::create_dir(&probe)?;
    let mode = probe.metadata()?.mode() & 0o777;
    std::fs::remove_dir(probe)?;
    Ok(mode)
}

/// Moves a file or a tree, also to another file system, and whatever its parent's mode.
pub(crate) fn move_tree(from: &Path, to: &Path) -> io::Result<()> {
    let parent = from.parent().unwrap_or(from);
    let mode = parent.metadata()?.mode();
    let _ = set_mode(parent, mode | 0o700);
    private::make_folder(to.parent().unwrap_or(to))?;
    let moved = if from.symlink_metadata()?.is_dir() {
        move_folder(from, to)
    } else {
        move_file(from, to)
    };
    let _ = set_mode(parent, mode);
    moved
}

fn move_folder(from: &Path, to: &Path) -> io::Result<()> {
    set_mode(from, 0o700)?;
    for entry in std::fs::read_dir(from)?.flatten() {
        move_tree(&entry.path(), &to.join(entry.file_name()))?;
    }
    std::fs::remove_dir(from)
}

/// Renames, or else copies and removes. A pipe or socket that cannot be renamed is only removed.
fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    if std::fs::rename(from, to).is_ok() {
        return Ok(());
    }
    if let Ok(target) = from.read_link() {
        std::os::unix::fs::symlink(target, to)?;
    } else if from.symlink_metadata()?.is_file() {
        std::fs::copy(from, to)?;
    }
    std::fs::remove_file(from)
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode))
}
