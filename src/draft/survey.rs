//! Lists what a draft is to hold of its source: all that the run may see.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::folded::Folded;
use super::folder::{Folder, is_gone};
use super::ignored::{GitIgnores, IGNORE_FILE, Ignoring, ignore_file_text, is_tagged_as_cache};
use super::index::{Index, Item, Items};
use super::limits::{
    LARGE_COPY_BYTES, LARGE_FILE_BYTES, MAX_ENTRIES, MUCH_DATA_BYTES, is_too_deep,
    with_room_to_walk,
};
use super::packages::{self, PackageListing};
use super::shared;
use super::stamp::Stamp;
use super::{DraftError, DraftOrigin, shown};
use crate::types::Clause;
use crate::workspace::file_types::is_media_or_data;
use crate::workspace::{Barrier, CommandCopy, Kind, RelPath};

/// Why the draft lacks something that its source has.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Absence {
    #[error("{0}")]
    Barred(Barrier),
    #[error("cannot be read")]
    Unreadable,
    #[error("is not a regular file")]
    Special,
}

impl Absence {
    pub(crate) fn clause(self) -> Option<Clause> {
        match self {
            Absence::Barred(barrier) => Some(barrier.clause()),
            _ => None,
        }
    }
}

/// An entry of the source that the draft is to hold.
#[derive(Serialize, Deserialize)]
pub(super) struct SourceEntry {
    pub name: OsString,
    pub stamp: Stamp,
    pub link_target: Option<OsString>,
    pub is_own: bool,
    pub is_ignored: bool,
    /// A folder that a build tool has marked as one that it can fill again.
    pub is_cache: bool,
    /// A file whose content must be searched for secrets before a command may have it.
    pub needs_search: bool,
    /// A file that is not kept a second time, and that is shared where that is possible.
    pub is_bulk: bool,
    pub is_shared: bool,
    /// Sorted by name.
    pub children: Vec<SourceEntry>,
    /// Takes the place of `children` in a folder of packages that is shared whole.
    pub folded: Option<Arc<Folded>>,
}

impl SourceEntry {
    /// How many entries it is with all below it, and the bytes of the files among them.
    pub(super) fn size(&self) -> (u64, u64) {
        if !self.stamp.is_folder() {
            return (1, self.stamp.length);
        }
        let (entries, bytes) = match &self.folded {
            Some(folded) => folded.size,
            None => size_of_all(&self.children),
        };
        (entries + 1, bytes)
    }
}

/// The sum of [`SourceEntry::size`].
pub(super) fn size_of_all(entries: &[SourceEntry]) -> (u64, u64) {
    let sizes = entries.iter().map(SourceEntry::size);
    sizes.fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1))
}

pub(super) struct Survey {
    pub entries: Vec<SourceEntry>,
    /// Only the outermost paths.
    pub absent: Vec<(PathBuf, Absence)>,
    pub ignore_rules: GitIgnores,
}

/// `known` is what the draft holds, if the searches that were made for it still count.
pub(super) fn survey(
    origin: &DraftOrigin,
    source: &Folder,
    scratch: &[PathBuf],
    known: Option<&Index>,
) -> Result<Survey, DraftError> {
    let surveyor = Surveyor {
        origin,
        count: AtomicU64::new(0),
        absent: Mutex::default(),
        ignore_files: Mutex::default(),
        package_folders: Mutex::default(),
    };
    let mut ignore_rules = GitIgnores::new(&origin.view);
    let ignoring = Ignoring::at_root(&ignore_rules, scratch);
    let names = source.names().map_err(DraftError::at(Path::new(".")))?;
    let items = known.map(|index| &index.items);
    let mut entries =
        with_room_to_walk(|| surveyor.folder(source, Path::new(""), names, &ignoring, items))?;
    surveyor.add_packages(source, &mut entries, &ignoring.covering_all(), known)?;
    let mut data = Vec::new();
    if size_of_all(&entries).1 >= MUCH_DATA_BYTES {
        collect_data_files(&mut entries, &mut data);
    }
    if data.iter().map(|file| file.stamp.length).sum::<u64>() >= MUCH_DATA_BYTES {
        for file in data {
            file.is_bulk = true;
        }
    }
    for (path, text) in surveyor
        .ignore_files
        .into_inner()
        .expect("no thread panics")
    {
        ignore_rules.set_file(&path, text);
    }
    Ok(Survey {
        entries,
        absent: surveyor.absent.into_inner().expect("no thread panics"),
        ignore_rules,
    })
}

/// The entries of a folder that the walk has listed.
fn entries_in<'a>(
    mut entries: &'a mut Vec<SourceEntry>,
    folder: &Path,
) -> &'a mut Vec<SourceEntry> {
    for name in folder {
        let number = entries.binary_search_by(|entry| entry.name.as_os_str().cmp(name));
        entries = &mut entries[number.expect("the walk has listed it")].children;
    }
    entries
}

/// Adds the files that are named like media or data, and that are not ignored.
fn collect_data_files<'a>(entries: &'a mut [SourceEntry], data: &mut Vec<&'a mut SourceEntry>) {
    for entry in entries.iter_mut().filter(|entry| !entry.is_ignored) {
        if entry.stamp.is_folder() {
            collect_data_files(&mut entry.children, data);
        } else if entry.stamp.kind() == Kind::File && is_media_or_data(entry.name.as_ref()) {
            data.push(entry);
        }
    }
}

struct Surveyor<'a> {
    origin: &'a DraftOrigin,
    count: AtomicU64,
    absent: Mutex<Vec<(PathBuf, Absence)>>,
    ignore_files: Mutex<Vec<(PathBuf, String)>>,
    /// The outermost ignored folders of installed packages, which are listed last.
    package_folders: Mutex<Vec<PathBuf>>,
}

impl Surveyor<'_> {
    /// Fills in the folders of packages, which the walk has left empty.
    fn add_packages(
        &self,
        source: &Folder,
        entries: &mut Vec<SourceEntry>,
        ignoring: &Ignoring,
        known: Option<&Index>,
    ) -> Result<(), DraftError> {
        let mut paths =
            std::mem::take(&mut *self.package_folders.lock().expect("no thread panics"));
        if paths.is_empty() {
            return Ok(());
        }
        paths.sort();
        let list_one = |path: &PathBuf| {
            let folder = match source.descend(path) {
                Err(error) if is_gone(&error) => return Ok(Vec::new()),
                opened => opened.map_err(DraftError::at(path))?,
            };
            let names = folder.names().map_err(DraftError::at(path))?;
            let known = known.and_then(|index| index.children(path));
            let is_cache = is_tagged_as_cache(&names);
            let mut entries = self.folder(&folder, path, names, ignoring, known)?;
            if !is_cache {
                shared::fold_packages(&mut entries);
            }
            Ok(entries)
        };
        let list_all = || {
            paths
                .par_iter()
                .map(list_one)
                .collect::<Result<_, DraftError>>()
        };
        let count_absent = || self.absent.lock().expect("no thread panics").len();
        let (view, absent_before) = (&self.origin.view, count_absent());
        let rules = (view.commands_fingerprint(), view.rules.reading_patterns());
        let place = (view.tree.folder(), &paths, &self.origin.scope.scratch);
        let folders = packages::list_once(self.origin, &format!("{rules:?} {place:?}"), || {
            Ok(PackageListing {
                folders: with_room_to_walk(list_all)?,
                is_whole: count_absent() == absent_before,
            })
        })?;
        for (path, children) in paths.iter().zip(folders) {
            *entries_in(entries, path) = children;
        }
        Ok(())
    }

    fn folder(
        &self,
        folder: &Folder,
        path: &Path,
        names: Vec<OsString>,
        ignoring: &Ignoring,
        known: Option<&Items>,
    ) -> Result<Vec<SourceEntry>, DraftError> {
        self.origin.check_cancelled()?;
        if self.count.fetch_add(names.len() as u64, Relaxed) > MAX_ENTRIES {
            return Err(DraftError::TooManyEntries);
        }
        let mut ignoring = ignoring.clone();
        if !ignoring.covers_all && names.iter().any(|name| name == IGNORE_FILE) {
            let (file, text) = (path.join(IGNORE_FILE), ignore_file_text(folder));
            ignoring.set_file(&file, text.clone());
            let mut files = self.ignore_files.lock().expect("no thread panics");
            files.push((file, text));
        }
        let entries: Result<Vec<_>, DraftError> = names
            .into_par_iter()
            .map(|name| {
                let known = known.and_then(|items| items.get(&name));
                self.entry(folder, &path.join(&name), name, &ignoring, known)
            })
            .collect();
        Ok(entries?.into_iter().flatten().collect())
    }

    fn entry(
        &self,
        folder: &Folder,
        path: &Path,
        name: OsString,
        ignoring: &Ignoring,
        known: Option<&Item>,
    ) -> Result<Option<SourceEntry>, DraftError> {
        let stamp = match folder.stamp(&name) {
            Ok(Some(stamp)) => stamp,
            Ok(None) => return Ok(None),
            Err(_) => return Ok(self.leave_out(path, Absence::Unreadable)),
        };
        let needs_search = match self.treatment(path, &stamp, known) {
            Ok(needs_search) => needs_search,
            Err(absence) => return Ok(self.leave_out(path, absence)),
        };
        if is_too_deep(path) {
            return Err(DraftError::TooDeep(path.into()));
        }
        let mut entry = SourceEntry {
            name,
            stamp,
            link_target: None,
            is_own: stamp.is_own,
            is_ignored: ignoring.ignores(path, stamp.is_folder()),
            is_cache: false,
            needs_search,
            is_bulk: stamp.kind() == Kind::File && stamp.length >= LARGE_FILE_BYTES,
            is_shared: false,
            children: Vec::new(),
            folded: None,
        };
        if stamp.kind() == Kind::Link {
            match folder.link_target(&entry.name) {
                Ok(target) => entry.link_target = Some(target),
                Err(_) => return Ok(self.leave_out(path, Absence::Unreadable)),
            }
        }
        if !stamp.is_folder() || ignoring.starts_empty(path) {
            return Ok(Some(entry));
        }
        let (inner, names) = match list(folder, &entry.name) {
            Ok(listed) => listed,
            Err(error) if is_gone(&error) => return Ok(None),
            Err(_) => return Ok(self.leave_out(path, Absence::Unreadable)),
        };
        entry.is_cache = is_tagged_as_cache(&names);
        let has_ignore_file = names.iter().any(|name| name == IGNORE_FILE);
        let inside = ignoring.inside(path, &names);
        let is_outermost_ignored = inside.covers_all && !ignoring.covers_all;
        if is_outermost_ignored && self.origin.view.rules.secrets.is_in_dependency(path) {
            let mut later = self.package_folders.lock().expect("no thread panics");
            later.push(path.into());
        } else {
            let known = known.map(|item| &*item.children);
            entry.children = self.folder(&inner, path, names, &inside, known)?;
        }
        let ignores_itself = has_ignore_file && entry.children.iter().all(|child| child.is_ignored);
        entry.is_ignored = inside.covers_all || ignores_itself;
        Ok(Some(entry))
    }

    /// Why an entry is left out, or else whether it needs a search.
    fn treatment(&self, path: &Path, stamp: &Stamp, known: Option<&Item>) -> Result<bool, Absence> {
        let view = &self.origin.view;
        let is_folder = match stamp.kind() {
            Kind::File => return self.file_treatment(path, stamp, known),
            Kind::Dir => true,
            Kind::Link => view.tree.folder().join(path).is_dir(),
            _ => return Err(Absence::Special),
        };
        let verdict = view.rules.may_read(path, is_folder);
        verdict.map(|()| false).map_err(Absence::Barred)
    }

    fn file_treatment(
        &self,
        path: &Path,
        stamp: &Stamp,
        known: Option<&Item>,
    ) -> Result<bool, Absence> {
        if let Some(parent) = &self.origin.parent {
            // The parent has judged its files, and what its model wrote is no secret from ours.
            return Ok(parent.is_masked(path));
        }
        let view = &self.origin.view;
        let is_large = stamp.length >= LARGE_FILE_BYTES;
        // Sharing a file gives it another hard link, which changes its stamp.
        let is_unchanged = |origin: Stamp| {
            origin.vouches_for(stamp)
                || (known.is_some_and(|item| item.is_shared) && origin.is_same_file(stamp))
        };
        // A file that needed no mask the last time needs none now. Most are such, and git then need
        // not be asked which files are committed. A small ignored file is judged again,
        // since its folder may have ceased to be a tool's.
        let cleared = known.filter(|item| item.masked.is_none() && (is_large || !item.is_ignored));
        if cleared
            .and_then(|item| item.origin)
            .is_some_and(is_unchanged)
            && view.rules.may_read(path, false).is_ok()
        {
            return Ok(false);
        }
        let named = RelPath::lossy(path);
        // Git may have called a file unchanged just before the user saved it.
        let was_just_saved = stamp.changed.to_system() > self.origin.began;
        let is_searched = view
            .is_searched_for_commands(&named)
            .map_err(Absence::Barred)?
            || (was_just_saved && view.rules.secrets.holds_tracked(path));
        if !(is_searched && (is_large || is_media_or_data(path))) {
            return Ok(is_searched);
        }
        // Search it now, since only a file that needs no mask can be shared.
        let is_text = || {
            view.tree
                .read(&named, 8192)
                .is_ok_and(|start| !view.is_binary(path, &start))
        };
        if stamp.length >= LARGE_COPY_BYTES && is_text() {
            self.origin.notice(format!(
                "searching {} for secrets, which may take a while; --deny leaves it out",
                shown(path)
            ));
        }
        match view.searched(&named) {
            Ok(CommandCopy::AsItIs) => Ok(false),
            Ok(CommandCopy::Masked(_)) => Ok(true),
            Ok(CommandCopy::Hidden(barrier)) => Err(Absence::Barred(barrier)),
            Err(_) => Err(Absence::Unreadable),
        }
    }

    fn leave_out(&self, path: &Path, absence: Absence) -> Option<SourceEntry> {
        let mut absent = self.absent.lock().expect("no thread panics");
        absent.push((path.into(), absence));
        None
    }
}

pub(super) fn list(folder: &Folder, name: &OsStr) -> std::io::Result<(Folder, Vec<OsString>)> {
    let inner = folder.child(name)?;
    let names = inner.names()?;
    Ok((inner, names))
}
