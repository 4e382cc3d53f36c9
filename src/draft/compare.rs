//! Finds how a draft's folder differs from its index, which is what commands have done to it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::folder::{Folder, is_gone};
use super::ignored::{IGNORE_FILE, Ignoring, ignore_file_text, is_tagged_as_cache};
use super::index::{Item, Items};
use super::limits::is_too_deep;
use super::stamp::Stamp;
use super::survey::list;
use super::watcher::Watcher;
use crate::types::ChangeKind;
use crate::workspace::Kind;

/// What is compared.
#[derive(Clone, Copy)]
pub(super) enum ComparedPart<'a> {
    /// What is not ignored, in these folders and in any new one.
    Written(&'a HashSet<PathBuf>),
    /// All that is not ignored.
    Followed,
    /// All that is ignored.
    Ignored,
    /// The same, but a new folder or a build's cache is one difference, and is not looked into.
    IgnoredInBrief,
}

impl ComparedPart<'_> {
    fn wants_ignored(self) -> bool {
        matches!(self, ComparedPart::Ignored | ComparedPart::IgnoredInBrief)
    }
}

/// An entry that changed its type is two differences: a removal, and then a creation.
pub(super) struct EntryChange {
    pub path: PathBuf,
    pub change: ChangeKind,
    pub kind: Kind,
    /// Its stamp now or, if it was removed, before.
    pub stamp: Stamp,
}

pub(super) struct Comparer<'a> {
    pub reach: ComparedPart<'a>,
    /// The draft's own folder, if it lies over shared files.
    pub upper: Option<&'a Path>,
    pub watcher: Option<&'a Watcher>,
}

impl Comparer<'_> {
    /// A new folder comes before what is in it, and a removed one after.
    pub(super) fn root(
        &self,
        root: &Folder,
        items: &Items,
        ignoring: Ignoring,
    ) -> io::Result<Vec<EntryChange>> {
        let names = root.names()?;
        self.folder(root, Path::new(""), names, items, ignoring)
    }

    fn folder(
        &self,
        folder: &Folder,
        path: &Path,
        names: Vec<std::ffi::OsString>,
        items: &Items,
        mut ignoring: Ignoring,
    ) -> io::Result<Vec<EntryChange>> {
        // A command may write an ignore file along with what that names, as `python -m venv` does.
        let ignore_file = OsStr::new(IGNORE_FILE);
        let is_known = match (items.get(ignore_file), folder.stamp(ignore_file)?) {
            (Some(item), Some(now)) => item.stamp.vouches_for(&now) && !item.is_ignored,
            (item, now) => item.is_none() && now.is_none(),
        };
        if !is_known && !ignoring.covers_all {
            ignoring.set_file(&path.join(ignore_file), ignore_file_text(folder));
        }
        let mut differences = Vec::new();
        for (name, item) in items {
            if names.binary_search(name).is_err() {
                self.removal(&path.join(name), item, &mut differences);
            }
        }
        let of_entries: io::Result<Vec<_>> = names
            .par_iter()
            .map(
                |name| match self.entry(folder, path, name, items.get(name), &ignoring) {
                    // A process that still runs has just removed it. The next look will tell.
                    Err(error) if is_gone(&error) => Ok(Vec::new()),
                    compared => compared,
                },
            )
            .collect();
        differences.extend(of_entries?.into_iter().flatten());
        Ok(differences)
    }

    fn entry(
        &self,
        folder: &Folder,
        above: &Path,
        name: &OsStr,
        item: Option<&Item>,
        ignoring: &Ignoring,
    ) -> io::Result<Vec<EntryChange>> {
        let mut differences = Vec::new();
        if item.is_some_and(|item| self.passes_over(above, name, item)) {
            return Ok(differences);
        }
        let stamp = folder.existing_stamp(name)?;
        let (kind, path) = (stamp.kind(), || above.join(name));
        let same_kind = item.filter(|item| item.version.kind() == kind);
        if let Some(item) = item
            && same_kind.is_none()
        {
            self.removal(&path(), item, &mut differences);
        }
        if kind == Kind::Dir {
            differences.extend(self.subfolder(folder, &path(), stamp, same_kind, ignoring)?);
            return Ok(differences);
        }
        let change = match same_kind {
            // The pipes and sockets of a server stay in the draft.
            _ if kind == Kind::Special => None,
            // An ignored file's old content is not kept, so only its stamp can tell of a change.
            Some(item) if item.is_ignored && item.stamp.matches(&stamp) => None,
            Some(item) if item.stamp.vouches_for(&stamp) => None,
            Some(_) => Some(ChangeKind::Modified),
            None if ignoring.ignores(&path(), false) == self.reach.wants_ignored() => {
                Some(ChangeKind::Created)
            }
            None => None,
        };
        differences.extend(change.map(|change| EntryChange {
            path: path(),
            change,
            kind,
            stamp,
        }));
        Ok(differences)
    }

    /// Whether an item that is still there needs no look.
    fn passes_over(&self, above: &Path, name: &OsStr, item: &Item) -> bool {
        let is_out_of_reach = if self.reach.wants_ignored() {
            !item.is_ignored && !item.is_folder()
        } else {
            item.is_ignored
        };
        // A shared file is also the user's own, and a change of theirs is not the run's. What a
        // command writes lands in the folder above.
        let is_untouched = |upper: &Path| upper.join(above).join(name).symlink_metadata().is_err();
        is_out_of_reach || (item.is_shared && self.upper.is_some_and(is_untouched))
    }

    fn subfolder(
        &self,
        parent: &Folder,
        path: &Path,
        mut stamp: Stamp,
        item: Option<&Item>,
        ignoring: &Ignoring,
    ) -> io::Result<Vec<EntryChange>> {
        let name = path.file_name().unwrap_or_default();
        let wants_ignored = self.reach.wants_ignored();
        let is_skipped = match item {
            _ if wants_ignored => ignoring.is_scratch(path),
            Some(_) => false,
            None => ignoring.ignores(path, true),
        };
        if is_skipped {
            return Ok(Vec::new());
        }
        let has_new_mode = item.is_none_or(|item| item.stamp.permissions() != stamp.permissions());
        if has_new_mode {
            stamp = parent.grant(name, stamp, 0o500)?;
        }
        let own = EntryChange {
            path: path.into(),
            change: if item.is_some() {
                ChangeKind::Modified
            } else {
                ChangeKind::Created
            },
            kind: Kind::Dir,
            stamp,
        };
        let is_replaced = item.is_none_or(|item| item.stamp.inode != stamp.inode);
        let mut comparer = Comparer { ..*self };
        if let ComparedPart::Written(written) = self.reach {
            if is_replaced {
                comparer.reach = ComparedPart::Followed;
            } else if !written.contains(path) {
                return Ok(Vec::from_iter(has_new_mode.then_some(own)));
            }
        }
        if is_too_deep(path) {
            return Ok(vec![own]);
        }
        if let Some(watcher) = self.watcher {
            watcher.watch(path);
        }

        let (folder, names) = list(parent, name)?;
        let inside = ignoring.inside(path, &names);
        let is_brief = matches!(self.reach, ComparedPart::IgnoredInBrief);
        if is_brief && item.is_none_or(|item| item.is_ignored && is_tagged_as_cache(&names)) {
            return Ok(vec![own]);
        } else if item.is_none() && inside.covers_all && !wants_ignored {
            return Ok(Vec::new());
        }
        let has_ignore_file = names.iter().any(|name| name == IGNORE_FILE);
        let no_items = Items::new();
        let items = item.map_or(&no_items, |item| &item.children);
        let mut differences = comparer.folder(&folder, path, names, items, inside)?;
        let is_ignored = match item {
            Some(item) => item.is_ignored,
            None => wants_ignored || (has_ignore_file && differences.is_empty()),
        };
        if has_new_mode && is_ignored == wants_ignored {
            differences.insert(0, own);
        }
        Ok(differences)
    }

    pub(super) fn removal(&self, path: &Path, item: &Item, differences: &mut Vec<EntryChange>) {
        if item.is_ignored && !self.reach.wants_ignored() {
            return;
        }
        for (name, child) in item.children.iter() {
            self.removal(&path.join(name), child, differences);
        }
        if item.is_ignored == self.reach.wants_ignored() {
            differences.push(EntryChange {
                path: path.into(),
                change: ChangeKind::Deleted,
                kind: item.version.kind(),
                stamp: item.stamp,
            });
        }
    }
}
