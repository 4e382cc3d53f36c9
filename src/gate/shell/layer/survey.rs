//! The workspace as a command is to see it, and the mask that makes it so.
//!
//! The first survey reads the whole tree. A later one lists only the folders in which something
//! changed, and reads only the files that did.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{DirEntry, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::mask::Mask;
use super::watcher::{Watch, Watcher};
use super::{ChangeTime, change_time};
use crate::base::text::decode;
use crate::gate::shell::stand_in::{self, Content, StandIn};
use crate::workspace::secrets::{Masks, is_git_path};
use crate::workspace::{IgnoreRules, View};

/// Up to so many files are looked at before each command. Further folders are watched instead.
const MAX_UNWATCHED_FILES: usize = 500;

pub(super) struct Survey {
    view: View,
    pub mask: Mask,
    watcher: Watcher,
    files_read: AtomicUsize,
    scratch: Vec<PathBuf>,
    /// Each folder that commands see, by its path. The workspace itself has the empty one.
    folders: BTreeMap<PathBuf, Folder>,
    /// The workspace's ignore files as they are now.
    pub ignore_rules: IgnoreRules,
    /// The value behind each mask in a stand-in.
    pub masks: Masks,
}

/// What changed since the survey before.
#[derive(Default)]
pub(super) struct News {
    pub changed_folders: BTreeSet<PathBuf>,
    pub removed: BTreeSet<PathBuf>,
}

#[derive(Default)]
struct Folder {
    stamp: Option<Stamp>,
    mode: u32,
    entries: HashMap<OsString, Entry>,
    watch: Option<Watch>,
}

#[derive(Clone, Copy, PartialEq)]
struct Entry {
    shown: Shown,
    /// Only of a regular file outside dependency folders.
    stamp: Option<Stamp>,
}

#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Folder,
    AsItIs,
    StandIn,
    Hidden,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    changed: ChangeTime,
    /// It was taken so soon after the change that another could still get the same time.
    is_fresh: bool,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Stamp {
        let changed = change_time(metadata);
        // A file system with no nanoseconds may tick only every two seconds.
        let tick_ms = if changed.1 == 0 { 2000 } else { 20 };
        let age_ms =
            jiff::Timestamp::now().as_millisecond() - (changed.0 * 1000 + changed.1 / 1_000_000);
        Stamp {
            inode: metadata.ino(),
            changed,
            is_fresh: age_ms < tick_ms,
        }
    }

    fn matches(&self, metadata: &Metadata) -> bool {
        (self.inode, self.changed) == (metadata.ino(), change_time(metadata))
    }

    fn vouches_for(&self, metadata: &Metadata) -> bool {
        !self.is_fresh && self.matches(metadata)
    }
}

/// A folder that was just listed, with the stand-ins that are to be written for it.
struct Listed {
    folder: Folder,
    stand_ins: HashMap<OsString, (StandIn, Metadata)>,
}

impl Survey {
    pub(super) fn new(view: View, mask: Mask, scratch: Vec<PathBuf>) -> Survey {
        Survey {
            ignore_rules: IgnoreRules::new(view.tree.workspace()),
            folders: [(PathBuf::new(), Folder::default())].into(),
            masks: Masks::new(),
            watcher: Watcher::default(),
            files_read: AtomicUsize::new(0),
            view,
            mask,
            scratch,
        }
    }

    pub(super) fn root(&self) -> &Path {
        self.view.tree.workspace().root()
    }

    pub(super) fn is_in_dependency(&self, path: &Path) -> bool {
        self.view.rules.secrets.is_in_dependency(path)
    }

    /// Whether commands see a real entry at this path.
    pub(super) fn shows(&self, path: &Path) -> bool {
        self.entry(path)
            .is_some_and(|entry| entry.shown != Shown::Hidden)
    }

    pub(super) fn has_stand_in(&self, path: &Path) -> bool {
        self.entry(path)
            .is_some_and(|entry| entry.shown == Shown::StandIn)
    }

    /// `None` if commands see no real folder at this path.
    pub(super) fn folder_mode(&self, path: &Path) -> Option<u32> {
        self.folders.get(path).map(|folder| folder.mode)
    }

    /// The paths of the entries that commands see in a folder, sorted.
    pub(super) fn children(&self, folder: &Path) -> Vec<PathBuf> {
        let entries = self
            .folders
            .get(folder)
            .into_iter()
            .flat_map(|folder| &folder.entries);
        let shown = entries.filter(|(_, entry)| entry.shown != Shown::Hidden);
        let mut paths: Vec<_> = shown.map(|(name, _)| folder.join(name)).collect();
        paths.sort();
        paths
    }

    /// The paths that commands see at and below a path.
    pub(super) fn below(&self, path: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if self.shows(path) {
            paths.push(path.to_owned());
        }
        for (folder, _) in self.folders_below(path) {
            paths.extend(self.children(folder));
        }
        paths
    }

    /// The outermost real entries below a path that commands do not see.
    pub(super) fn hidden_below(&self, path: &Path) -> Vec<PathBuf> {
        let mut hidden = Vec::new();
        for (path, folder) in self.folders_below(path) {
            for (name, entry) in &folder.entries {
                if entry.shown == Shown::Hidden {
                    hidden.push(path.join(name));
                }
            }
        }
        hidden
    }

    fn folders_below(&self, path: &Path) -> impl Iterator<Item = (&PathBuf, &Folder)> {
        let rest = self.folders.range(path.to_owned()..);
        rest.take_while(move |(known, _)| known.starts_with(path))
    }

    pub(super) fn is_as_seen(&self, path: &Path, now: &Metadata) -> bool {
        self.entry(path)
            .and_then(|entry| entry.stamp)
            .is_some_and(|stamp| stamp.matches(now))
    }

    fn entry(&self, path: &Path) -> Option<&Entry> {
        self.folders
            .get(path.parent()?)?
            .entries
            .get(path.file_name()?)
    }

    /// Lists what has changed, and brings the mask up to date.
    pub(super) fn refresh(&mut self) -> io::Result<News> {
        let written = self.watcher.take_written();
        let changed = self
            .folders
            .par_iter()
            .filter(|(path, folder)| !self.is_current(path, folder, written.as_ref()));
        let mut pending: Vec<PathBuf> = changed.map(|(path, _)| path.clone()).collect();
        let mut news = News::default();
        let mut in_mask = BTreeSet::new();
        while !pending.is_empty() {
            let listings: Vec<_> = pending
                .into_par_iter()
                .map(|path| (self.list(&path), path))
                .collect();
            pending = Vec::new();
            for (listed, path) in listings {
                // A folder may have gone with its parent, which comes before it.
                if self.folders.contains_key(&path) {
                    pending.extend(self.take_in(&path, listed, &mut news)?);
                    in_mask.extend(path.ancestors().map(PathBuf::from));
                }
            }
        }
        for folder in in_mask {
            self.mask.copy_attributes(&folder, self.root());
        }
        Ok(news)
    }

    /// `written` is what the watcher has seen, if that is complete.
    fn is_current(&self, path: &Path, folder: &Folder, written: Option<&HashSet<Watch>>) -> bool {
        let holds = |path: &Path, stamp: Stamp| {
            let now = path.symlink_metadata();
            now.is_ok_and(|now| stamp.vouches_for(&now))
        };
        let real = self.root().join(path);
        let files_hold = match (folder.watch, written) {
            (Some(watch), Some(written)) => !written.contains(&watch),
            _ => folder.entries.iter().all(|(name, entry)| {
                entry
                    .stamp
                    .is_none_or(|stamp| holds(&real.join(name), stamp))
            }),
        };
        files_hold && folder.stamp.is_some_and(|stamp| holds(&real, stamp))
    }

    /// A folder that is gone by now comes out empty.
    fn list(&self, path: &Path) -> Listed {
        let mut listed = Listed {
            folder: Folder::default(),
            stand_ins: HashMap::new(),
        };
        let real = self.root().join(path);
        let Some(metadata) = real.symlink_metadata().ok().filter(Metadata::is_dir) else {
            return listed;
        };
        listed.folder.stamp = Some(Stamp::of(&metadata));
        listed.folder.mode = metadata.mode() & 0o7777;
        if self.files_read.load(Relaxed) > MAX_UNWATCHED_FILES && !self.is_in_dependency(path) {
            listed.folder.watch = self.watcher.watch(&real);
        }
        for found in real.read_dir().into_iter().flatten().flatten() {
            let path = path.join(found.file_name());
            let mut entry = Entry {
                shown: self.treatment(&path, &found),
                stamp: None,
            };
            if matches!(entry.shown, Shown::AsItIs | Shown::StandIn)
                && !self.is_in_dependency(&path)
            {
                entry = self.read_file(&path, &found, entry.shown, &mut listed);
            }
            listed.folder.entries.insert(found.file_name(), entry);
        }
        listed
    }

    /// How an entry is shown, as far as its name and its kind tell.
    fn treatment(&self, path: &Path, found: &DirEntry) -> Shown {
        let Ok(kind) = found.file_type() else {
            return Shown::Hidden;
        };
        if kind.is_file() && stand_in::keeps_settings(&self.view, path) {
            return Shown::StandIn;
        }
        let leads_to_folder = kind.is_dir() || (kind.is_symlink() && found.path().is_dir());
        let is_special = !kind.is_dir() && !kind.is_file() && !kind.is_symlink();
        // A command could open a folder that we cannot list, and we do not know what is in it.
        let is_closed = kind.is_dir() && found.path().read_dir().is_err();
        let is_scratch = self.scratch.iter().any(|folder| folder == path);
        if is_special
            || is_closed
            || is_scratch
            || self.view.rules.may_read(path, leads_to_folder).is_err()
        {
            Shown::Hidden
        } else if kind.is_dir() && !is_git_path(path) {
            Shown::Folder
        } else {
            Shown::AsItIs
        }
    }

    /// Looks for secrets in a file, unless it is as the survey before saw it.
    fn read_file(
        &self,
        path: &Path,
        found: &DirEntry,
        by_name: Shown,
        listed: &mut Listed,
    ) -> Entry {
        let Some(metadata) = found.metadata().ok().filter(Metadata::is_file) else {
            return Entry {
                shown: by_name,
                stamp: None,
            };
        };
        let known = self.entry(path).filter(|known| {
            known
                .stamp
                .is_some_and(|stamp| stamp.vouches_for(&metadata))
        });
        if let Some(known) = known {
            return *known;
        }
        self.files_read.fetch_add(1, Relaxed);
        let stamp = Some(Stamp::of(&metadata));
        let shown = match stand_in::content(&self.view, path, metadata.len()) {
            Content::Real => Shown::AsItIs,
            Content::Nothing => Shown::Hidden,
            Content::StandIn(stand_in) => {
                listed
                    .stand_ins
                    .insert(found.file_name(), (stand_in, metadata));
                Shown::StandIn
            }
        };
        Entry { shown, stamp }
    }

    /// Replaces what is known of a folder, and its part of the mask. Gives its new subfolders.
    fn take_in(
        &mut self,
        folder: &Path,
        listed: Listed,
        news: &mut News,
    ) -> io::Result<Vec<PathBuf>> {
        let old = self.folders.remove(folder).unwrap_or_default();
        let new = listed.folder;
        if old.stamp.map(|stamp| stamp.changed) != new.stamp.map(|stamp| stamp.changed) {
            news.changed_folders.insert(folder.into());
        }
        for (name, entry) in &old.entries {
            let now = new.entries.get(name).map(|entry| entry.shown);
            if now.is_none() {
                news.removed.insert(folder.join(name));
            }
            if now != Some(entry.shown) {
                self.forget(&folder.join(name));
            }
        }
        let mut subfolders = Vec::new();
        for (name, entry) in &new.entries {
            if old
                .entries
                .get(name)
                .is_some_and(|known| known.shown == entry.shown)
            {
                continue;
            }
            let path = folder.join(name);
            if entry.shown == Shown::Hidden {
                self.mask.hide(&path)?;
            } else if entry.shown == Shown::Folder {
                self.folders.insert(path.clone(), Folder::default());
                subfolders.push(path);
            }
        }
        for (name, (stand_in, real)) in listed.stand_ins {
            self.mask
                .stand_in(&folder.join(name), &stand_in.bytes, &real)?;
            self.masks.extend(stand_in.masks);
        }
        let ignore_file = folder.join(".gitignore");
        let entry = new.entries.get(OsStr::new(".gitignore"));
        let mut rules = Vec::new();
        if entry.is_some_and(|entry| entry.stamp.is_some()) {
            rules = std::fs::read(self.root().join(&ignore_file)).unwrap_or_default();
        }
        self.ignore_rules
            .set_file(&ignore_file, decode(&rules).0.into_owned());
        self.folders.insert(folder.into(), new);
        Ok(subfolders)
    }

    /// Drops all that is known at and below a path.
    fn forget(&mut self, path: &Path) {
        let below: Vec<_> = self
            .folders_below(path)
            .map(|(known, _)| known.clone())
            .collect();
        for folder in below {
            self.folders.remove(&folder);
            self.ignore_rules
                .set_file(&folder.join(".gitignore"), String::new());
        }
        self.mask.clear(path);
    }
}
