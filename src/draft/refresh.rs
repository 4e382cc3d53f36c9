//! Makes a draft's folder equal to its source, by copying what differs.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::contents::{Contents, Extent};
use super::folder::{Folder, OWNER_RIGHTS, is_gone};
use super::ignored::{IGNORE_FILE, Ignoring, ignore_file_text};
use super::index::{Content, Item, Items, Version};
use super::limits::MAX_CHANGED_FILE_BYTES;
use super::progress::CopyProgress;
use super::shared::holds_shared;
use super::stamp::Stamp;
use super::survey::{Absence, SourceEntry};
use super::{DraftError, DraftOrigin};
use crate::workspace::RelPath;

/// The bytes that a refresh will copy, as far as the index tells.
pub(super) fn bytes_to_copy(entries: &[SourceEntry], known: Option<&Items>) -> u64 {
    let mut bytes = 0;
    for entry in entries.iter().filter(|entry| !entry.is_shared) {
        let item = known.and_then(|items| items.get(&entry.name));
        if entry.stamp.is_folder() {
            bytes += bytes_to_copy(&entry.children, item.map(|item| &*item.children));
        } else if !item.is_some_and(|item| is_copy_of(item, entry)) {
            bytes += entry.stamp.length;
        }
    }
    bytes
}

/// Whether the item was copied from the entry as that is now, and for the same treatment.
fn is_copy_of(item: &Item, entry: &SourceEntry) -> bool {
    let is_current = |origin: Stamp| origin.vouches_for(&entry.stamp);
    item.origin.is_some_and(is_current)
        && item.is_ignored == entry.is_ignored
        && item.masked.is_none()
        && !item.is_shared
        && !entry.needs_search
}

pub(super) struct Refresher<'a> {
    pub origin: &'a DraftOrigin,
    pub contents: &'a Contents,
    pub progress: CopyProgress<'a>,
    /// The run goes on with the installs and builds of the draft's last run.
    pub is_continued: bool,
    /// The folders that its held changes will bring back.
    pub held_folders: &'a HashSet<PathBuf>,
    pub has_copied: AtomicBool,
    pub absent: Mutex<Vec<(PathBuf, Absence)>>,
}

/// One folder, in the source and in the draft.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub source: &'a Folder,
    pub draft: &'a Folder,
    pub path: &'a Path,
    pub ignoring: &'a Ignoring<'a>,
}

impl Refresher<'_> {
    /// Gives what the folder holds afterwards.
    pub(super) fn folder(
        &self,
        pair: Pair,
        entries: &[SourceEntry],
        mut known: Items,
    ) -> Result<Items, DraftError> {
        self.origin.check_cancelled()?;
        let known_entries: Vec<_> = entries
            .iter()
            .map(|entry| (entry, known.remove(&entry.name)))
            .collect();
        let names = pair.draft.names().map_err(DraftError::at(pair.path))?;
        self.remove_strays(pair, &names, entries, &known)
            .map_err(DraftError::at(pair.path))?;
        if entries.iter().any(holds_shared) && !(self.is_continued && pair.ignoring.covers_all) {
            pair.draft.make_transparent();
        }
        let refreshed: Result<Vec<_>, DraftError> = known_entries
            .into_par_iter()
            .map(|(entry, item)| {
                let item =
                    self.entry(pair, entry, item, names.binary_search(&entry.name).is_ok())?;
                Ok(item.map(|item| (entry.name.clone(), item)))
            })
            .collect();
        Ok(BTreeMap::from_iter(refreshed?.into_iter().flatten()))
    }

    /// Removes what the source does not have, but for a continued run's own ignored files.
    /// `unwanted` holds the items for which there is no entry any more.
    fn remove_strays(
        &self,
        pair: Pair,
        names: &[OsString],
        entries: &[SourceEntry],
        unwanted: &Items,
    ) -> io::Result<()> {
        for name in names {
            let is_wanted = entries.binary_search_by(|entry| entry.name.cmp(name));
            if is_wanted.is_ok() {
                continue;
            }
            if self.is_continued
                && self.held_folders.contains(&pair.path.join(name))
                && pair.draft.existing_stamp(name)?.is_folder()
            {
                self.clear_held_folder(pair, name, unwanted.get(name))?;
                continue;
            }
            let is_kept = self.is_continued
                && !unwanted.contains_key(name)
                && self.is_own_ignored_entry(pair, name)?;
            if !is_kept {
                pair.draft.remove(name)?;
            }
        }
        Ok(())
    }

    /// Leaves only the run's own ignored files in it, such as the `node_modules` of a new project.
    fn clear_held_folder(&self, pair: Pair, name: &OsStr, item: Option<&Item>) -> io::Result<()> {
        let stamp = pair.draft.existing_stamp(name)?;
        pair.draft.grant(name, stamp, OWNER_RIGHTS)?;
        let (draft, path) = (pair.draft.child(name)?, pair.path.join(name));
        let names = draft.names()?;
        let inner = Pair {
            draft: &draft,
            path: &path,
            ignoring: &pair.ignoring.inside(&path, &names),
            ..pair
        };
        let none = Items::new();
        self.remove_strays(
            inner,
            &names,
            &[],
            item.map_or(&none, |item| &item.children),
        )
    }

    fn is_own_ignored_entry(&self, pair: Pair, name: &OsStr) -> io::Result<bool> {
        let (path, stamp) = (pair.path.join(name), pair.draft.existing_stamp(name)?);
        let rules = &self.origin.view.rules;
        if rules.may_read(&path, stamp.is_folder()).is_err() || pair.ignoring.is_scratch(&path) {
            return Ok(false);
        } else if !stamp.is_folder() {
            return Ok(pair.ignoring.ignores(&path, false));
        }
        let folder = pair.draft.child(name)?;
        let names = folder.names()?;
        let mut inside = pair.ignoring.inside(&path, &names);
        if inside.covers_all {
            return Ok(true);
        }
        // A folder may have an ignore file that names all in it, itself too, as a venv does.
        let text = ignore_file_text(&folder);
        if text.is_empty() {
            return Ok(false);
        }
        inside.set_file(&path.join(IGNORE_FILE), text);
        for name in &names {
            if !inside.ignores(&path.join(name), folder.existing_stamp(name)?.is_folder()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn entry(
        &self,
        pair: Pair,
        entry: &SourceEntry,
        item: Option<Item>,
        is_listed: bool,
    ) -> Result<Option<Item>, DraftError> {
        let name = &entry.name;
        let failed = |error| DraftError::at(&pair.path.join(name))(error);
        let present = is_listed
            .then(|| pair.draft.existing_stamp(name))
            .transpose()
            .map_err(failed)?;
        let keeps_own_work = self.is_continued && entry.is_ignored;
        if entry.is_shared {
            if !keeps_own_work {
                pair.draft.remove(name).map_err(failed)?;
            }
            return Ok(Some(shared_item(entry)));
        }
        if let Some(item) = &item
            && keeps_own_work
            && was_changed_by_commands(item, present)
        {
            return Ok(Some(item.clone()));
        }
        if entry.stamp.is_folder() {
            return self.subfolder(pair, entry, item, present);
        }
        let intact = item.filter(|item| present.is_some_and(|now| item.stamp.matches(&now)));
        if let Some(item) = &intact
            && is_copy_of(item, entry)
        {
            return Ok(intact);
        }
        self.has_copied.store(true, Relaxed);
        match self.copy(pair, entry, intact, present.is_some()) {
            Ok(item) => Ok(Some(item)),
            Err(error) if is_gone(&error) || error.kind() == io::ErrorKind::PermissionDenied => {
                pair.draft.remove(name).map_err(failed)?;
                Ok(self.leave_out(pair.path.join(name), &error))
            }
            Err(error) => Err(failed(error)),
        }
    }

    fn subfolder(
        &self,
        pair: Pair,
        entry: &SourceEntry,
        item: Option<Item>,
        present: Option<Stamp>,
    ) -> Result<Option<Item>, DraftError> {
        let (name, path) = (&entry.name, pair.path.join(&entry.name));
        let failed = |error| DraftError::at(&path)(error);
        let source = match pair.source.child(name) {
            Ok(source) => source,
            Err(error) => {
                pair.draft.remove(name).map_err(failed)?;
                return Ok(self.leave_out(path.clone(), &error));
            }
        };
        let (draft, mut stamp) = open_or_make(pair.draft, name, present).map_err(failed)?;
        let names: Vec<_> = entry
            .children
            .iter()
            .map(|child| child.name.clone())
            .collect();
        let inner = Pair {
            source: &source,
            draft: &draft,
            path: &path,
            ignoring: &pair.ignoring.inside(&path, &names),
        };
        let known = item.map(|mut item| std::mem::take(&mut *item.children));
        let children = self.folder(inner, &entry.children, known.unwrap_or_default())?;
        let mode = entry.stamp.permissions();
        if stamp.permissions() != mode {
            stamp = pair.draft.set_mode(name, mode).map_err(failed)?;
        }
        Ok(Some(Item {
            children: children.into(),
            ..item_for(entry, Version::Folder { mode }, stamp)
        }))
    }

    /// Copies a file or a link. `intact` is the item, if the draft still has it as the index says.
    fn copy(
        &self,
        pair: Pair,
        entry: &SourceEntry,
        intact: Option<Item>,
        is_present: bool,
    ) -> io::Result<Item> {
        let name = &entry.name;
        let make_room = || {
            if is_present {
                pair.draft.remove(name)
            } else {
                Ok(())
            }
        };
        if let Some(target) = entry.link_target.clone() {
            make_room()?;
            let stamp = pair.draft.create_link(name, &target)?;
            return Ok(item_for(entry, Version::Link { target }, stamp));
        }
        // A build that stays in the draft may be newer than a source's own time, and a build tool
        // would then take it for up to date. So a source that is refreshed gets the current time.
        let is_under_a_build = self.is_continued && !entry.is_ignored;
        let modified = (!is_under_a_build).then_some(entry.stamp.modified);
        let mode = entry.stamp.permissions();
        let is_kept = !entry.is_ignored && !entry.is_bulk;
        if !is_kept && !entry.needs_search {
            let from = pair.source.open_file(name)?;
            make_room()?;
            let fill = |to: &mut _| self.progress.copy(&from, to);
            let stamp = pair.draft.create_file(name, mode, modified, fill)?;
            let content = Content::InSource(entry.stamp);
            return Ok(item_for(entry, Version::File { content, mode }, stamp));
        }

        let (real, masked) = self.read(pair, entry)?;
        let shown = masked.as_ref().unwrap_or(&real);
        self.progress.advance(entry.stamp.length)?;
        let kept = intact.as_ref().and_then(|item| item.version.extent());
        let content = Content::Kept(self.keep(&real, kept)?);
        let kept = intact.as_ref().and_then(Item::shown_extent);
        let masked = masked.as_ref().map(|bytes| self.keep(bytes, kept));
        let mut item = item_for(entry, Version::File { content, mode }, Stamp::default());
        item.masked = masked.transpose()?;
        let unchanged = intact.filter(|old| {
            old.shown_extent() == item.shown_extent()
                && old.stamp.permissions() == mode
                && modified.is_none_or(|time| time == old.stamp.modified)
        });
        item.stamp = match unchanged {
            Some(old) => old.stamp,
            None => {
                make_room()?;
                let fill = |file: &mut std::fs::File| file.write_all(shown);
                pair.draft.create_file(name, mode, modified, fill)?
            }
        };
        Ok(item)
    }

    /// A file's real content, and the masked copy if commands get one.
    fn read(&self, pair: Pair, entry: &SourceEntry) -> io::Result<(Vec<u8>, Option<Vec<u8>>)> {
        let limit = MAX_CHANGED_FILE_BYTES.max(entry.stamp.length);
        if !entry.needs_search {
            return Ok((pair.source.read(&entry.name, limit)?, None));
        }
        let path = RelPath::lossy(&pair.path.join(&entry.name));
        let real = match &self.origin.parent {
            Some(parent) => parent.read(&path)?,
            None => pair.source.read(&entry.name, limit)?,
        };
        let masked = self.origin.view.masked_copy(&path, &real);
        Ok((real, masked))
    }

    /// Keeps content, unless it is that of `kept`.
    fn keep(&self, bytes: &[u8], kept: Option<Extent>) -> io::Result<Extent> {
        match kept {
            Some(kept)
                if kept.length == bytes.len() as u64 && self.contents.read(kept)? == bytes =>
            {
                Ok(kept)
            }
            _ => self.contents.add(bytes),
        }
    }

    /// Notes an entry that cannot be read. One that has gone since the survey needs no note.
    fn leave_out(&self, path: PathBuf, error: &io::Error) -> Option<Item> {
        if !is_gone(error) {
            let mut absent = self.absent.lock().expect("no thread panics");
            absent.push((path, Absence::Unreadable));
        }
        None
    }
}

/// Whether commands have replaced or removed an ignored item since it was copied.
fn was_changed_by_commands(item: &Item, present: Option<Stamp>) -> bool {
    if !item.is_ignored || item.is_shared {
        return false;
    }
    match present {
        Some(now) if item.is_folder() => !now.is_folder(),
        Some(now) => !item.stamp.matches(&now),
        None => true,
    }
}

fn open_or_make(
    parent: &Folder,
    name: &OsStr,
    present: Option<Stamp>,
) -> io::Result<(Folder, Stamp)> {
    let stamp = match present {
        Some(stamp) if stamp.is_folder() => stamp,
        Some(_) => {
            parent.remove(name)?;
            parent.create_folder(name)?
        }
        None => parent.create_folder(name)?,
    };
    let stamp = parent.grant(name, stamp, OWNER_RIGHTS)?;
    Ok((parent.child(name)?, stamp))
}

fn item_for(entry: &SourceEntry, version: Version, stamp: Stamp) -> Item {
    Item {
        origin: Some(entry.stamp),
        is_ignored: entry.is_ignored,
        is_shared: entry.is_shared,
        ..Item::new(version, stamp)
    }
}

fn shared_item(entry: &SourceEntry) -> Item {
    let mode = entry.stamp.permissions();
    let version = match entry.link_target.clone() {
        Some(target) => Version::Link { target },
        None if entry.stamp.is_folder() => Version::Folder { mode },
        None => Version::File {
            content: Content::InSource(entry.stamp),
            mode,
        },
    };
    let children = match entry.folded.clone() {
        Some(folded) => folded.into(),
        None => shared_items(&entry.children).into(),
    };
    Item {
        children,
        ..item_for(entry, version, entry.stamp)
    }
}

pub(super) fn shared_items(entries: &[SourceEntry]) -> Items {
    let named = |entry: &SourceEntry| (entry.name.clone(), shared_item(entry));
    entries.iter().map(named).collect()
}
