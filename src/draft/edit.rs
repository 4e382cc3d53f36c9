//! What the file tools do to a draft. The gate has judged each call before it gets here.

use std::io;
use std::path::Path;

use super::Draft;
use super::contents::Extent;
use super::index::{Content, Item, Version};
use super::limits::MAX_CHANGED_FILE_BYTES;
use super::state::DraftState;
use crate::workspace::RelPath;

impl Draft {
    /// A file's real content, also where commands get a masked copy.
    pub(crate) fn read(&self, path: &RelPath) -> io::Result<Vec<u8>> {
        let state = self.state();
        let place = Path::new(path.as_str());
        if let Some(extent) = state.unmasked_extent(path)? {
            return state.contents.read(extent);
        }
        let (folder, name) = state.root.parent_of(place)?;
        folder.read(name, MAX_CHANGED_FILE_BYTES + 1)
    }

    /// Gives a file new content and keeps its mode, or creates it with the folders above it.
    pub(crate) fn write(&self, path: &RelPath, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.state();
        let place = Path::new(path.as_str());
        let old = state.root.stamp_at(place)?;
        let mode = old.map_or(self.folder_mode & 0o666, |old| old.permissions());
        let content = Content::Kept(state.contents.add(bytes)?);
        let is_masked = state.masked_item(place)?.is_some();
        self.put(&mut state, path, Version::File { content, mode }, is_masked)
    }

    /// Makes a file or a link like the one at `from`, or an empty folder with its mode.
    pub(crate) fn duplicate(&self, from: &RelPath, to: &RelPath) -> io::Result<()> {
        let mut state = self.state();
        let place = Path::new(from.as_str());
        let (version, is_masked) = match state.masked_item(place)? {
            Some(item) => (item.version.clone(), true),
            None => {
                let stamp = state.root.stamp_at(place)?.ok_or(io::ErrorKind::NotFound)?;
                (state.capture(place, stamp)?.version, false)
            }
        };
        self.put(&mut state, to, version, is_masked)
    }

    /// Removes a file, a link or an empty folder.
    pub(crate) fn remove(&self, path: &RelPath) -> io::Result<()> {
        let mut state = self.state();
        let (folder, name) = state.root.parent_of(path.as_str().as_ref())?;
        let is_folder = folder.existing_stamp(name)?.is_folder();
        if is_folder && !folder.child(name)?.names()?.is_empty() {
            return Err(io::ErrorKind::DirectoryNotEmpty.into());
        }
        state.take_out(path)
    }

    /// With `is_masked`, commands get a file with its secrets masked.
    pub(super) fn put(
        &self,
        state: &mut DraftState,
        path: &RelPath,
        version: Version,
        is_masked: bool,
    ) -> io::Result<()> {
        for folder in path.folders() {
            self.make_folder(state, &folder)?;
        }
        let mut masked = None;
        if is_masked && let Some(extent) = version.extent() {
            let real = state.contents.read(extent)?;
            let copy = self.origin.view.masked_copy(path, &real);
            masked = copy.map(|copy| state.contents.add(&copy)).transpose()?;
        }
        let place = Path::new(path.as_str());
        state.keep_content(place)?;
        let stamp = state.write(place, &version, masked)?;
        let item = Item {
            masked,
            ..Item::new(version, stamp)
        };
        state.record(path, Some(item), false)
    }

    /// What a file tool writes is applied even where git ignores it. So a folder on the way to it
    /// is no longer passed over, though all else in that folder still is.
    pub(super) fn make_folder(&self, state: &mut DraftState, path: &RelPath) -> io::Result<()> {
        let place = Path::new(path.as_str());
        let stamp = match state.root.stamp_at(place)? {
            Some(stamp) if stamp.is_folder() => stamp,
            Some(_) => return Err(io::Error::other(format!("{path} is not a folder"))),
            None => {
                let mode = self.folder_mode;
                state.write(place, &Version::Folder { mode }, None)?
            }
        };
        if let Some(watcher) = &state.watcher {
            watcher.watch(place);
        }
        if let Some(item) = state.index.get_mut(place).filter(|item| item.is_folder()) {
            if item.is_ignored {
                (item.is_ignored, item.stamp) = (false, stamp);
            }
            return Ok(());
        }
        let mode = stamp.permissions();
        state.record(
            path,
            Some(Item::new(Version::Folder { mode }, stamp)),
            false,
        )
    }
}

impl DraftState {
    /// Where a file's real content is kept, if a masked copy lies at its path.
    pub(super) fn unmasked_extent(&self, path: &RelPath) -> io::Result<Option<Extent>> {
        let item = self.masked_item(path.as_ref())?;
        Ok(item.and_then(|item| item.version.extent()))
    }

    /// The item, if a masked copy lies at the path. A command may have replaced an ignored one.
    fn masked_item(&self, path: &Path) -> io::Result<Option<&Item>> {
        let Some(item) = self.index.get(path).filter(|item| item.masked.is_some()) else {
            return Ok(None);
        };
        let now = self.root.stamp_at(path)?;
        let is_there = !item.is_ignored || now.is_some_and(|now| item.stamp.matches(&now));
        Ok(is_there.then_some(item))
    }

    pub(super) fn take_out(&mut self, path: &RelPath) -> io::Result<()> {
        let place = Path::new(path.as_str());
        self.keep_content(place)?;
        let (folder, name) = self.root.parent_of(place)?;
        folder.remove(name)?;
        if self.index.get(place).is_none() {
            // Only the draft had it: a command wrote it where git ignores.
            return Ok(());
        }
        self.record(path, None, false)
    }

    /// Keeps the content of a file that is about to change, if only the source had it so far.
    fn keep_content(&mut self, path: &Path) -> io::Result<()> {
        let Some(item) = self.index.get(path) else {
            return Ok(());
        };
        let is_unkept =
            matches!(item.version, Version::File { .. }) && item.version.extent().is_none();
        if let Some(now) = self.root.stamp_at(path)?
            && is_unkept
            && item.stamp.is_same_file(&now)
            && now.length <= MAX_CHANGED_FILE_BYTES
        {
            let version = self.capture(path, now)?.version;
            self.index
                .get_mut(path)
                .expect("it was there above")
                .version = version;
        }
        Ok(())
    }
}
