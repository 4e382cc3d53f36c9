//! Moves between what git ignores and what it does not.
//!
//! Ignored writes stay in the layer, so only half of such a move would be applied: `mv notes
//! notes.bak` would remove the file and keep no copy. Here the other half is found. A moved file is
//! known by its content and its time of modification, which a move keeps and a build does not.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};

use super::Layer;
use super::changes::{Change, Changes, What};
use super::upper::is_whiteout;
use crate::base::text::sha256;

/// A file's length and time of modification.
type Stamp = (u64, i64, i64);

/// Adds the ignored half of each move to the changes.
pub(crate) fn complete(layer: &Layer, changes: &mut Changes) {
    if changes.ignored.is_empty() {
        return;
    }
    let mut departed = HashSet::new();
    let mut arrived = HashSet::new();
    for change in &changes.list {
        match change.what {
            What::RemovedFile => departed.extend(departure(layer, &change.path, |_| true)),
            What::File { .. } => arrived.extend(arrival(layer, &change.path, |_| true)),
            _ => {}
        }
    }
    let no_target: HashSet<_> = departed.difference(&arrived).cloned().collect();
    let mut no_source: HashSet<_> = arrived.difference(&departed).cloned().collect();
    if no_target.is_empty() && no_source.is_empty() {
        return;
    }
    let stamps: HashSet<_> = no_target.union(&no_source).map(|file| file.stamp).collect();
    let is_wanted = |stamp: &Stamp| stamps.contains(stamp);
    for (path, metadata) in ignored_files(layer, &changes.ignored) {
        let what = if is_whiteout(&metadata) {
            match departure(layer, &path, is_wanted) {
                Some(file) if no_source.remove(&file) => What::RemovedFile,
                _ => continue,
            }
        } else {
            match arrival(layer, &path, is_wanted) {
                Some(file) if no_target.contains(&file) => What::File {
                    mode: metadata.mode() & 0o777,
                    length: metadata.len(),
                },
                _ => continue,
            }
        };
        changes.list.push(Change {
            path: path.clone(),
            existed: layer.survey.shows(&path),
            what,
            is_ignored: false,
        });
        changes.written.push(path);
    }
}

/// What is the same at both ends of a move.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Identity {
    stamp: Stamp,
    hash: String,
}

/// The file that the command saw at a path that it removed. It is read only if its stamp is wanted.
fn departure(layer: &Layer, path: &Path, is_wanted: impl Fn(&Stamp) -> bool) -> Option<Identity> {
    let file = layer.file_as_seen(path)?;
    let metadata = file.symlink_metadata().ok()?;
    let stamp = (metadata.len(), metadata.mtime(), metadata.mtime_nsec());
    if !layer.survey.shows(path) || !metadata.is_file() || !can_move(&stamp) || !is_wanted(&stamp) {
        return None;
    }
    let hash = sha256(std::fs::read(file).ok()?);
    Some(Identity { stamp, hash })
}

/// The file at a path, if this command put it there and its content is older than the command.
fn arrival(layer: &Layer, path: &Path, is_wanted: impl Fn(&Stamp) -> bool) -> Option<Identity> {
    let metadata = layer.upper.dir.symlink_metadata(path).ok()?;
    let stamp = (metadata.len(), metadata.mtime(), metadata.mtime_nsec());
    let was_put = (metadata.ctime(), metadata.ctime_nsec()) >= layer.began;
    let is_older = (metadata.mtime(), metadata.mtime_nsec()) <= layer.began;
    if !metadata.is_file() || !was_put || !is_older || !can_move(&stamp) || !is_wanted(&stamp) {
        return None;
    }
    let hash = sha256(layer.upper.dir.read(path).ok()?);
    Some(Identity { stamp, hash })
}

/// A larger file is never applied, and is not read into memory to find that out.
fn can_move((length, ..): &Stamp) -> bool {
    *length <= super::apply::MAX_JOURNALLED_MIB << 20
}

/// The files and whiteouts at and below these entries of the top folder.
fn ignored_files(layer: &Layer, entries: &[(PathBuf, Metadata)]) -> Vec<(PathBuf, Metadata)> {
    let mut pending = entries.to_vec();
    let mut files = Vec::new();
    while let Some((path, metadata)) = pending.pop() {
        if layer.scratch.contains(&path) {
            continue;
        }
        if metadata.is_dir() {
            pending.extend(layer.upper.entries(&path).unwrap_or_default());
        } else {
            files.push((path, metadata));
        }
    }
    files
}
