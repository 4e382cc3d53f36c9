//! The workspace as a command is to see it, and the mask that makes it so.
//!
//! The first survey reads the whole tree. A later one lists only the folders that changed, and
//! reads only the files that did. So it misses a token that is written in place, during the run,
//! into a file that git does not ignore and that held none; the output's mask still catches that.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{DirEntry, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::upper::make_whiteout;
use super::{ChangeTime, change_time};
use crate::base::text::decode;
use crate::gate::shell::stand_in::{self, StandIn};
use crate::workspace::secrets::{Masks, is_git_path, is_in_dependency};
use crate::workspace::{IgnoreRules, View};

pub(crate) struct Survey {
    view: View,
    mask: PathBuf,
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
pub(crate) struct News {
    pub changed_folders: BTreeSet<PathBuf>,
    pub removed: BTreeSet<PathBuf>,
}

#[derive(Default)]
struct Folder {
    stamp: Option<Stamp>,
    mode: u32,
    entries: HashMap<OsString, Entry>,
    /// The files that are looked at before every command, since an edit in place would matter.
    watched: Vec<OsString>,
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
    pub(crate) fn new(view: View, mask: PathBuf, scratch: Vec<PathBuf>) -> Survey {
        Survey {
            ignore_rules: IgnoreRules::new(view.tree.workspace()),
            folders: [(PathBuf::new(), Folder::default())].into(),
            masks: Masks::new(),
            view,
            mask,
            scratch,
        }
    }

    pub(crate) fn root(&self) -> &Path {
        self.view.tree.workspace().root()
    }

    /// Whether commands see a real entry at this path.
    pub(crate) fn shows(&self, path: &Path) -> bool {
        self.entry(path)
            .is_some_and(|entry| entry.shown != Shown::Hidden)
    }

    /// `None` if commands see no real folder at this path.
    pub(crate) fn folder_mode(&self, path: &Path) -> Option<u32> {
        self.folders.get(path).map(|folder| folder.mode)
    }

    /// The paths of the entries that commands see in a folder, sorted.
    pub(crate) fn children(&self, folder: &Path) -> Vec<PathBuf> {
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

    pub(crate) fn is_as_seen(&self, path: &Path, now: &Metadata) -> bool {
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
    pub(crate) fn refresh(&mut self) -> io::Result<News> {
        let changed = self
            .folders
            .par_iter()
            .filter(|(path, folder)| !self.is_current(path, folder));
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
            self.copy_attributes(&folder);
        }
        Ok(news)
    }

    fn is_current(&self, path: &Path, folder: &Folder) -> bool {
        let holds = |path: PathBuf, stamp: Option<Stamp>| {
            stamp.is_some_and(|stamp| {
                path.symlink_metadata()
                    .is_ok_and(|now| stamp.vouches_for(&now))
            })
        };
        let real = self.root().join(path);
        folder
            .watched
            .iter()
            .all(|name| holds(real.join(name), folder.entries[name].stamp))
            && holds(real, folder.stamp)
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
        for found in real.read_dir().into_iter().flatten().flatten() {
            let path = path.join(found.file_name());
            let mut entry = Entry {
                shown: self.treatment(&path, &found),
                stamp: None,
            };
            if matches!(entry.shown, Shown::AsItIs | Shown::StandIn) && !is_in_dependency(&path) {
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
        let mut entry = Entry {
            shown: Shown::AsItIs,
            stamp: Some(Stamp::of(&metadata)),
        };
        if let Some(known) = known {
            entry = *known;
        } else if let Some(stand_in) = stand_in::of(&self.view, path, metadata.len()) {
            entry.shown = Shown::StandIn;
            listed
                .stand_ins
                .insert(found.file_name(), (stand_in, metadata));
        } else if by_name == Shown::StandIn {
            entry.shown = Shown::Hidden;
        }
        if entry.shown == Shown::StandIn
            || path.ends_with(".gitignore")
            || self.view.rules.secrets.masks_settings(path)
        {
            listed.folder.watched.push(found.file_name());
        }
        entry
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
                std::fs::create_dir_all(self.mask.join(folder))?;
                make_whiteout(&File::open(self.mask.join(folder))?, name.as_ref())?;
            } else if entry.shown == Shown::Folder {
                self.folders.insert(path.clone(), Folder::default());
                subfolders.push(path);
            }
        }
        for (name, (stand_in, real)) in listed.stand_ins {
            self.write_stand_in(&folder.join(name), stand_in, &real)?;
        }
        let ignore_file = folder.join(".gitignore");
        if new.watched.iter().any(|name| name == ".gitignore") {
            let bytes = std::fs::read(self.root().join(&ignore_file)).unwrap_or_default();
            self.ignore_rules
                .set_file(&ignore_file, decode(&bytes).0.into_owned());
        } else if old.watched.iter().any(|name| name == ".gitignore") {
            self.ignore_rules.set_file(&ignore_file, String::new());
        }
        self.folders.insert(folder.into(), new);
        Ok(subfolders)
    }

    /// Drops all that is known at and below a path.
    fn forget(&mut self, path: &Path) {
        let below = self
            .folders
            .range(path.to_owned()..)
            .map(|(known, _)| known);
        let below: Vec<_> = below
            .take_while(|known| known.starts_with(path))
            .cloned()
            .collect();
        for folder in below {
            self.folders.remove(&folder);
            self.ignore_rules
                .set_file(&folder.join(".gitignore"), String::new());
        }
        let masked = self.mask.join(path);
        let _ = std::fs::remove_file(&masked).or_else(|_| std::fs::remove_dir_all(&masked));
    }

    /// It gets the real file's mode and time, so that build tools see no change.
    fn write_stand_in(
        &mut self,
        path: &Path,
        stand_in: StandIn,
        real: &Metadata,
    ) -> io::Result<()> {
        let file = self.mask.join(path);
        std::fs::create_dir_all(file.parent().unwrap_or(&self.mask))?;
        let _ = std::fs::remove_file(&file);
        std::fs::write(&file, stand_in.bytes)?;
        File::open(&file)?.set_modified(real.modified()?)?;
        std::fs::set_permissions(&file, real.permissions())?;
        self.masks.extend(stand_in.masks);
        Ok(())
    }

    /// Gives the mask's folder, if there is one, the real one's mode and time. Commands see those.
    fn copy_attributes(&self, folder: &Path) {
        let masked = self.mask.join(folder);
        if masked.is_dir()
            && let Ok(masked) = File::open(masked)
            && let Ok(real) = self.root().join(folder).metadata()
        {
            let _ = masked.set_permissions(Permissions::from_mode(real.mode() | 0o700));
            let _ = real.modified().and_then(|time| masked.set_modified(time));
        }
    }
}
