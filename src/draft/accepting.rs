//! Takes a command's changes into the draft's index, or takes them out of its files again.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::compare::{ComparedPart, EntryChange};
use super::folder::{OWNER_RIGHTS, is_gone};
use super::index::{Content, Version};
use super::limits::MAX_CHANGED_FILE_BYTES;
use super::stamp::FileTime;
use super::state::{AcceptedChange, DraftState};
use crate::types::ChangeKind;
use crate::workspace::{Kind, RelPath};

/// What a rename keeps of a file.
fn identity(file: &EntryChange) -> (u64, u64, FileTime) {
    (file.stamp.inode, file.stamp.length, file.stamp.modified)
}

/// The files and links that were removed, and those that were made or changed.
fn removed_and_written(differences: &[EntryChange]) -> (Vec<&EntryChange>, Vec<&EntryChange>) {
    let files = differences.iter().filter(|file| file.kind != Kind::Dir);
    files.partition(|file| file.change == ChangeKind::Deleted)
}

impl DraftState {
    /// Whether the ignore files name a path, as they are now.
    pub(super) fn is_ignored(&self, difference: &EntryChange) -> bool {
        let is_folder = difference.kind == Kind::Dir;
        self.ignore_rules.matches(&difference.path, is_folder)
            && !self.ignore_rules.holds_tracked(&difference.path)
    }

    /// Takes the new stamp of a file or link whose content and mode are as before, and tells so.
    pub(super) fn note_if_only_touched(&mut self, difference: &EntryChange) -> io::Result<bool> {
        let is_same = match self.is_only_touched(difference) {
            Err(error) if is_gone(&error) => return Ok(true),
            is_same => is_same?,
        };
        if is_same && let Some(item) = self.index.get_mut(&difference.path) {
            if item.stamp.modified != difference.stamp.modified {
                // The next run's copy must have the source's time again.
                item.origin = None;
            }
            (item.stamp, item.is_shared) = (difference.stamp, false);
        }
        Ok(is_same)
    }

    fn is_only_touched(&self, difference: &EntryChange) -> io::Result<bool> {
        let EntryChange { path, stamp, .. } = difference;
        let Some(item) = self.index.get(path) else {
            return Ok(false);
        };
        let looks_the_same = item.stamp.permissions() == stamp.permissions()
            && item.stamp.length == stamp.length
            && stamp.length <= MAX_CHANGED_FILE_BYTES;
        if difference.change != ChangeKind::Modified || !looks_the_same {
            return Ok(false);
        }
        let (folder, name) = self.root.parent_of(path)?;
        Ok(match &item.version {
            Version::File { content, .. } => {
                let old = self.content(path, item.masked.map_or(*content, Content::Kept))?;
                old == Some(folder.read(name, stamp.length)?)
            }
            Version::Link { target } => *target == folder.link_target(name)?,
            Version::Folder { .. } => true,
        })
    }

    /// The files that a command has moved to where git ignores. Without its new place, the move would
    /// reach the user as a bare removal.
    pub(super) fn moved_to_ignored(
        &self,
        differences: &[EntryChange],
    ) -> io::Result<Vec<EntryChange>> {
        let (removed, written) = removed_and_written(differences);
        let mut gone: BTreeSet<_> = removed.into_iter().map(identity).collect();
        for file in written {
            gone.remove(&identity(file));
        }
        if gone.is_empty() {
            return Ok(Vec::new());
        }
        let mut moved = self.compare(ComparedPart::Ignored)?;
        moved.retain(|file| {
            file.change != ChangeKind::Deleted
                && file.kind != Kind::Dir
                && gone.contains(&identity(file))
        });
        Ok(moved)
    }

    /// The new places of the sources that a command has moved, which an ignore file may yet come to
    /// name. What commands have made is no source.
    pub(super) fn moved_sources(&self, differences: &[EntryChange]) -> HashSet<PathBuf> {
        let (removed, written) = removed_and_written(differences);
        let old_places: BTreeMap<_, _> = removed
            .into_iter()
            .map(|file| (identity(file), RelPath::lossy(&file.path)))
            .collect();
        let steps = LazyCell::new(|| self.steps_since(0));
        let is_source = |path| {
            !steps
                .get(path)
                .is_some_and(AcceptedChange::is_made_by_commands)
        };
        written
            .into_iter()
            .filter(|file| old_places.get(&identity(file)).is_some_and(is_source))
            .map(|file| file.path.clone())
            .collect()
    }

    /// `is_moved` tells that it is one of [`DraftState::moved_to_ignored`], or of the moved sources.
    pub(super) fn accept(&mut self, difference: &EntryChange, is_moved: bool) -> io::Result<()> {
        let item = match difference.change {
            ChangeKind::Deleted => None,
            _ => Some(self.capture(&difference.path, difference.stamp)?),
        };
        // A moved file is applied although git ignores it, like one that a file tool wrote.
        self.record(&RelPath::lossy(&difference.path), item, !is_moved)
    }

    pub(super) fn put_back(&mut self, mut refused: Vec<EntryChange>) -> io::Result<()> {
        // What is new goes first. The rest comes back with each folder before what is in it.
        refused
            .sort_by_key(|refused| (refused.change != ChangeKind::Created, refused.path.clone()));
        for EntryChange { path, change, .. } in refused {
            let result = self.open_folder_of(&path).and_then(|()| match change {
                ChangeKind::Created => {
                    let (folder, name) = self.root.parent_of(&path)?;
                    folder.remove(name)
                }
                _ => self.restore(&path),
            });
            match result {
                Err(error) if is_gone(&error) => {}
                result => result?,
            }
        }
        Ok(())
    }

    /// A command may have left the folder read-only. Opening it is no change of the run's.
    fn open_folder_of(&mut self, path: &Path) -> io::Result<()> {
        let Some(folder) = path.parent().filter(|folder| folder.file_name().is_some()) else {
            return Ok(());
        };
        let (above, name) = self.root.parent_of(folder)?;
        let stamp = above.existing_stamp(name)?;
        if stamp.is_folder() && stamp.permissions() & OWNER_RIGHTS != OWNER_RIGHTS {
            let stamp = above.grant(name, stamp, OWNER_RIGHTS)?;
            if let Some(item) = self.index.get_mut(folder) {
                item.stamp = stamp;
            }
        }
        Ok(())
    }

    /// Writes an item again. It gets the current time, since a build tool would otherwise take
    /// what it made from the refused content for up to date.
    fn restore(&mut self, path: &Path) -> io::Result<()> {
        let item = self.index.get(path).ok_or(io::ErrorKind::NotFound)?;
        if item.stamp.length > MAX_CHANGED_FILE_BYTES {
            // Copying it again could take minutes. The user's file stays, and the draft does without.
            self.index.remove(path);
            let (folder, name) = self.root.parent_of(path)?;
            return folder.remove(name);
        }
        let stamp = self.write(path, &item.version, item.masked)?;
        let item = self.index.get_mut(path).expect("it was there above");
        (item.stamp, item.origin, item.is_shared) = (stamp, None, false);
        self.is_unsaved = true;
        Ok(())
    }
}
