//! Reads what is at a path as a [`Node`], without following a link.

use std::io::{self, Read, Write};
use std::path::Path;

use cap_std::fs::{
    Dir, File, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt,
};
use rustix::fs::OFlags;
use sha2::{Digest, Sha256};

use crate::base::text::hex;
use crate::state::undo::Node;
use crate::workspace::RelPath;

pub(crate) const MODE_BITS: u32 = 0o7777;

/// What is at a path below `dir`. Nothing is below a link or a file.
pub(crate) fn read(dir: &Dir, path: &RelPath) -> io::Result<Option<Node>> {
    if path.folders().any(|folder| !is_folder(dir, &folder)) {
        return Ok(None);
    }
    read_with(dir, path.as_ref(), |file| copy_and_hash(file, io::sink()))
}

/// What is at a path. `hash` gets a file, and gives the hash of its content.
pub(crate) fn read_with(
    dir: &Dir,
    path: &Path,
    hash: impl FnOnce(File) -> io::Result<String>,
) -> io::Result<Option<Node>> {
    let read = || {
        let metadata = dir.symlink_metadata(path)?;
        let mode = metadata.mode() & MODE_BITS;
        Ok(if metadata.is_file() {
            let hash = hash(open(dir, path)?)?;
            Node::File { hash, mode }
        } else if metadata.is_dir() {
            Node::Folder { mode }
        } else if metadata.is_symlink() {
            let target = dir.read_link_contents(path)?;
            Node::Link { target }
        } else {
            Node::Special
        })
    };
    let node: io::Result<Node> = read();
    match node {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        node => node.map(Some),
    }
}

/// Opens a file for reading, also if its owner has taken that right away from themselves.
pub(crate) fn open(dir: &Dir, path: &Path) -> io::Result<File> {
    // Neither block nor follow: a pipe or a link may have taken the file's place.
    let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits() as i32;
    let open = || dir.open_with(path, OpenOptions::new().read(true).custom_flags(flags));
    match open() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let mode = dir.symlink_metadata(path)?.mode() & MODE_BITS;
            set_mode(dir, path, mode | 0o400).map_err(|_| error)?;
            let file = open();
            set_mode(dir, path, mode)?;
            file
        }
        file => file,
    }
}

pub(crate) fn set_mode(dir: &Dir, path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
    dir.set_permissions(path, Permissions::from_mode(mode))
}

pub(crate) fn is_folder(dir: &Dir, path: &RelPath) -> bool {
    dir.symlink_metadata(path)
        .is_ok_and(|metadata| metadata.is_dir())
}

/// Copies a stream, and gives the hash of what passed.
pub(crate) fn copy_and_hash(mut from: impl Read, mut to: impl Write) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = [0; 64 << 10];
    loop {
        let length = from.read(&mut buffer)?;
        if length == 0 {
            return Ok(hex(&hasher.finalize()));
        }
        hasher.update(&buffer[..length]);
        to.write_all(&buffer[..length])?;
    }
}

/// The folder that holds an absolute path, and the name in it.
pub(crate) fn split(path: &Path) -> io::Result<(Dir, &Path)> {
    let folder = path.parent().unwrap_or(path);
    let dir = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
    Ok((dir, path.file_name().map_or(Path::new("."), Path::new)))
}
