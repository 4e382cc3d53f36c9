//! A draft's files together with their index, and the few ways in which both are changed at once.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::compare::{ComparedPart, Comparer, EntryChange};
use super::contents::{Contents, Extent};
use super::folder::{Folder, OWNER_RIGHTS, temporary_name};
use super::ignored::{GitIgnores, IGNORE_FILE, Ignoring};
use super::index::{Content, Index, Item, Version};
use super::limits::with_room_to_walk;
use super::stamp::Stamp;
use super::watcher::Watcher;
use super::withheld::Withheld;
use crate::base::text::decode;
use crate::workspace::{Kind, RelPath};

/// One accepted change of one path.
#[derive(Clone)]
pub(super) struct AcceptedChange {
    pub path: RelPath,
    pub before: Option<Version>,
    pub after: Option<Version>,
    pub is_by_command: bool,
}

impl AcceptedChange {
    pub(super) fn is_made_by_commands(&self) -> bool {
        self.is_by_command && self.before.is_none()
    }
}

pub(super) struct DraftState {
    /// The draft's files, through the overlay if there is one.
    pub root: Folder,
    /// The draft's own folder, if it lies over shared files.
    pub upper: Option<PathBuf>,
    /// What the draft was copied from.
    pub source: Folder,
    pub index: Index,
    pub contents: Arc<Contents>,
    pub ignore_rules: GitIgnores,
    pub scratch: Vec<PathBuf>,
    /// All accepted changes, oldest first.
    pub steps: Vec<AcceptedChange>,
    /// How many of them would outlast a kill, and the bytes that the store has grown by for that.
    pub kept_steps: usize,
    pub kept_bytes: u64,
    /// The paths that a kill would leave out, since an ignore file has come to name them.
    pub kept_as_ignored: BTreeSet<RelPath>,
    /// The ignored items that went with a folder that a command removed.
    pub removed_ignored: Vec<(PathBuf, Item)>,
    /// The outermost ignored entries that commands have changed, once the run has ended.
    pub own_ignored: BTreeSet<PathBuf>,
    /// Set while commands run in a large draft.
    pub watcher: Option<Watcher>,
    pub withheld: Vec<Withheld>,
    pub has_run_commands: bool,
    /// The saved index is out of date.
    pub is_unsaved: bool,
}

impl DraftState {
    pub(super) fn ignoring(&self) -> Ignoring<'_> {
        Ignoring::at_root(&self.ignore_rules, &self.scratch)
    }

    pub(super) fn comparer<'a>(&'a self, reach: ComparedPart<'a>) -> Comparer<'a> {
        Comparer {
            reach,
            upper: self.upper.as_deref(),
            watcher: self.watcher.as_ref(),
        }
    }

    pub(super) fn compare(&self, reach: ComparedPart) -> io::Result<Vec<EntryChange>> {
        self.root.grant_to_self(OWNER_RIGHTS)?;
        let comparer = self.comparer(reach);
        with_room_to_walk(|| comparer.root(&self.root, &self.index.items, self.ignoring()))
    }

    /// What is at a path now, with a file's content kept.
    pub(super) fn capture(&self, path: &Path, mut stamp: Stamp) -> io::Result<Item> {
        let (folder, name) = self.root.parent_of(path)?;
        let mode = stamp.permissions();
        let version = match stamp.kind() {
            Kind::Dir => Version::Folder { mode },
            Kind::Link => Version::Link {
                target: folder.link_target(name)?,
            },
            _ => {
                stamp = folder.grant(name, stamp, 0o400)?;
                let bytes = folder.read(name, stamp.length)?;
                let content = Content::Kept(self.contents.add(&bytes)?);
                Version::File { content, mode }
            }
        };
        Ok(Item::new(version, stamp))
    }

    /// A file's content. `None` if it was not kept, and the source has changed.
    pub(super) fn content(&self, path: &Path, content: Content) -> io::Result<Option<Vec<u8>>> {
        match content {
            Content::Kept(extent) => self.contents.read(extent).map(Some),
            Content::InSource(stamp) if self.is_still_in_source(path, stamp) => {
                let (folder, name) = self.source.parent_of(path)?;
                folder.read(name, stamp.length).map(Some)
            }
            Content::InSource(_) => Ok(None),
        }
    }

    pub(super) fn is_still_in_source(&self, path: &Path, stamp: Stamp) -> bool {
        let now = self.source.stamp_at(path);
        now.is_ok_and(|now| now.is_some_and(|now| stamp.is_same_file(&now)))
    }

    /// Puts a version in the draft's folder, with the current time. `masked` is written in place of
    /// a file's content. A folder that is there keeps what is in it.
    pub(super) fn write(
        &self,
        path: &Path,
        version: &Version,
        masked: Option<Extent>,
    ) -> io::Result<Stamp> {
        let (folder, name) = self.root.parent_of(path)?;
        let is_folder = folder.stamp(name)?.is_some_and(|now| now.is_folder());
        let temporary = temporary_name();
        let written = match version {
            Version::Folder { mode } => {
                if !is_folder {
                    folder.remove(name)?;
                    folder.create_folder(name)?;
                }
                if let Some(watcher) = &self.watcher {
                    watcher.watch(path);
                }
                return folder.set_mode(name, *mode);
            }
            Version::Link { target } => folder.create_link(&temporary, target),
            Version::File { content, mode } => {
                let content = masked.map_or(*content, Content::Kept);
                let fill = |file: &mut _| self.copy_content(path, content, file);
                folder.create_file(&temporary, *mode, None, fill)
            }
        };
        let placed = written.and_then(|_| {
            if is_folder {
                folder.remove(name)?;
            }
            folder.rename(&temporary, &folder, name)
        });
        if placed.is_err() {
            let _ = folder.remove(&temporary);
        }
        placed.and_then(|()| folder.existing_stamp(name))
    }

    fn copy_content(
        &self,
        path: &Path,
        content: Content,
        to: &mut std::fs::File,
    ) -> io::Result<()> {
        match content {
            Content::Kept(extent) => to.write_all(&self.contents.read(extent)?),
            Content::InSource(_) => {
                let (folder, name) = self.source.parent_of(path)?;
                io::copy(&mut folder.open_file(name)?, to).map(drop)
            }
        }
    }

    /// Accepts that this is at a path now, or nothing.
    pub(super) fn record(
        &mut self,
        path: &RelPath,
        item: Option<Item>,
        is_by_command: bool,
    ) -> io::Result<()> {
        let place = Path::new(path.as_str());
        let after = item.as_ref().map(|item| item.version.clone());
        let mut old = self.index.remove(place);
        let children = old.as_mut().map(|old| std::mem::take(&mut *old.children));
        let mut children = children.unwrap_or_default();
        if let Some(mut item) = item {
            if item.is_folder() {
                item.children = std::mem::take(&mut children).into();
            }
            self.index.insert(place, item)?;
        }
        for (name, child) in children {
            self.removed_ignored.push((place.join(name), child));
        }
        if path.name() == IGNORE_FILE {
            let extent = after.as_ref().and_then(Version::extent);
            let bytes = extent
                .map(|extent| self.contents.read(extent))
                .transpose()?;
            let text = decode(&bytes.unwrap_or_default()).0.into_owned();
            self.ignore_rules.set_file(place, text);
        }
        self.is_unsaved = true;
        self.steps.push(AcceptedChange {
            path: path.clone(),
            before: old.map(|old| old.version),
            after,
            is_by_command,
        });
        Ok(())
    }
}
