//! `--staged` and `--diff`. Git only names the files: we compare their content ourselves, so
//! that no attribute or filter can hide a line.

use std::path::Path;
use std::sync::Mutex;

use rayon::prelude::*;

use super::changed_file::{ChangedFile, Version};
use super::content::Content;
use super::skip::{is_code_in_lfs, is_named_like_code};
use super::{Range, Selection, Selector};
use crate::base::parallel;
use crate::base::text::count;
use crate::types::{Failure, SkipReason};
use crate::workspace::git::{Blob, Blobs, Difference, Place, Target};
use crate::workspace::{Git, Kind, LfsPointer, RelPath};

impl Selector<'_> {
    /// Selects a change: its lines, its commits' messages, and what a diff does not show.
    pub(super) fn change(&self, range: &Range, selection: &mut Selection) -> Result<(), Failure> {
        let git = self.view.tree.workspace().git();
        let mut outside = Selection::default();
        let (listed, messages) = parallel::both(
            || self.list_differences(&git, range, selection),
            || {
                if range.target == Target::WorkingTree {
                    self.skip_outside_diff(&git, Path::new(""), &mut outside)?;
                }
                git.messages(&range.base, &range.target)
            },
        );
        listed?;
        selection.absorb(outside);
        // Mask them whole, since half a secret would not be recognised once they are clipped.
        for message in messages? {
            let masked = self.view.rules.secrets.mask(&message);
            selection.commits.push(masked.into_owned());
        }
        Ok(())
    }

    /// Lists the changed lines of each selected file.
    fn list_differences(
        &self,
        git: &Git,
        range: &Range,
        selection: &mut Selection,
    ) -> Result<(), Failure> {
        let mut differences = git.differences(&range.base, &range.target)?;
        differences.extend(self.untracked_run_changes(git, &differences)?);
        for place in &self.places {
            let mut changed = differences.iter().flat_map(paths_of);
            if self.view.tree.kind(&place.path).is_none()
                && !self.was_changed_by_run(&place.path)
                && !changed.any(|path| path.starts_with(&place.path))
            {
                return Err(self.missing(place));
            }
        }
        let reader = Reader {
            selector: self,
            blobs: Mutex::new(git.blobs()?),
            target: &range.target,
        };
        let listed: Result<Vec<_>, Failure> = differences
            .par_iter()
            .filter(|difference| paths_of(difference).any(|path| self.is_selected(&path)))
            .map(|difference| {
                let mut own = Selection::default();
                for file in reader.files(difference)? {
                    self.list(&file, &mut own);
                }
                Ok(own)
            })
            .collect();
        for own in listed? {
            selection.absorb(own);
        }
        self.report_touched(&differences, selection);
        Ok(())
    }

    /// Tells of files behind a filter that may or may not have changed. Code among them must not
    /// pass a gate unseen.
    fn report_touched(&self, differences: &[Difference], selection: &mut Selection) {
        let mut touched = 0;
        for difference in differences
            .iter()
            .filter(|difference| matches!(difference.place, Place::Touched))
        {
            let path = relative(&difference.path);
            if self.is_selected(&path) && self.barrier(&path) != Some(SkipReason::Excluded) {
                touched += 1;
                if is_named_like_code(path.as_ref()) {
                    selection
                        .skipped
                        .push(self.skipped(&path, SkipReason::Unreadable));
                }
            }
        }
        if touched > 0 {
            selection.notices.push(format!(
                "only a git filter can tell whether {} with the old size and a new time changed, \
                and no filter is run; run `git status` or `git add` first to settle it",
                count(touched, "file")
            ));
        }
    }

    /// Lists as skipped what a diff does not show: untracked files, and edits inside submodules.
    /// `folder` is where this repository lies in the workspace.
    fn skip_outside_diff(
        &self,
        git: &Git,
        folder: &Path,
        selection: &mut Selection,
    ) -> Result<(), Failure> {
        for path in git.untracked()? {
            let path = relative(&folder.join(path));
            if self.is_selected(&path) && !self.was_changed_by_run(&path) {
                let reason = self.barrier(&path).unwrap_or(SkipReason::Untracked);
                selection.skipped.push(self.skipped(&path, reason));
            }
        }
        for (path, submodule) in git.submodules()? {
            let path = relative(&folder.join(path));
            let holds_a_place = self
                .places
                .iter()
                .any(|place| place.path.starts_with(&path));
            if !holds_a_place && !self.is_selected(&path) {
                continue;
            }
            if submodule.has_edits().unwrap_or(true) {
                let reason = self.barrier(&path).unwrap_or(SkipReason::Submodule);
                selection.skipped.push(self.skipped(&path, reason));
            } else {
                self.skip_outside_diff(&submodule, path.as_ref(), selection)?;
            }
        }
        Ok(())
    }
}

/// Reads both sides of each difference.
struct Reader<'a> {
    selector: &'a Selector<'a>,
    blobs: Mutex<Blobs>,
    target: &'a Target,
}

impl Reader<'_> {
    /// One file, or a deleted and a new one for a rename that must not be taken as such.
    fn files(&self, difference: &Difference) -> Result<Vec<ChangedFile>, Failure> {
        let path = relative(&difference.path);
        let old_path = difference
            .old_path
            .as_deref()
            .map_or(path.clone(), relative);
        if matches!(difference.place, Place::Touched)
            && difference.old == difference.new
            && old_path == path
        {
            return Ok(Vec::new());
        }
        let mut file = ChangedFile::default();
        if let Some(blob) = &difference.old {
            file.old = Some(self.stored(old_path.clone(), blob)?);
        }
        if let Some(blob) = &difference.new {
            file.new = Some(self.new_version(path.clone(), blob, &difference.place)?);
        }
        let mut files = Vec::new();
        if old_path != path && !self.selector.is_plain_rename(&file) {
            files.push(ChangedFile {
                old: file.old.take(),
                new: None,
            });
            if let Some(new) = &mut file.new {
                new.former_path = Some(old_path);
            }
        }
        files.push(file);
        files.retain(|file| {
            file.path()
                .is_some_and(|path| self.selector.is_selected(path))
        });
        Ok(files)
    }

    fn stored(&self, path: RelPath, blob: &Blob) -> Result<Version, Failure> {
        let mut version = Version::unread(path, blob);
        if self.is_worth_reading(&version) {
            let limit = Content::limit(&version.path);
            let bytes = self
                .blobs
                .lock()
                .expect("no reader panics")
                .read(&blob.id, limit);
            version.bytes = Some(bytes.map_err(|error| {
                Failure::refused(format!(
                    "cannot read a version of {}: {error}",
                    version.path
                ))
                .hint("use a full clone")
            })?);
        }
        Ok(version)
    }

    fn new_version(&self, path: RelPath, blob: &Blob, place: &Place) -> Result<Version, Failure> {
        let Place::Edited(conversion) = place else {
            let mut version = self.stored(path, blob)?;
            if *self.target == Target::WorkingTree && self.is_better_on_disk(&version) {
                version.bytes = self.on_disk(&version).or(version.bytes);
            }
            return Ok(version);
        };
        let mut version = Version {
            id: None,
            is_filtered: conversion.has_filter,
            is_lfs_data: conversion.uses_lfs && !is_code_in_lfs(self.selector.view, &path),
            ..Version::unread(path, blob)
        };
        version.bytes = self.on_disk(&version).map(|bytes| conversion.apply(bytes));
        Ok(version)
    }

    /// Whether git holds only a pointer or a cipher for code that the checkout has as text.
    fn is_better_on_disk(&self, version: &Version) -> bool {
        let bytes = version.bytes.as_deref().unwrap_or_default();
        let is_code = || is_code_in_lfs(self.selector.view, &version.path);
        let is_allowed = self
            .selector
            .view
            .rules
            .secrets
            .is_allowed(version.path.as_ref(), false);
        (LfsPointer::parse(bytes).is_some() && is_code()) || (is_allowed && bytes.contains(&0))
    }

    fn on_disk(&self, version: &Version) -> Option<Vec<u8>> {
        let (tree, path) = (&self.selector.view.tree, &version.path);
        // With a link above it, the file is really somewhere else, where other rules may hold.
        if !self.is_worth_reading(version) || tree.resolve(path.parent()) != Some(path.parent()) {
            return None;
        }
        if tree.kind(path) == Some(Kind::Link) {
            let target = tree.workspace().root().join(path).read_link().ok()?;
            return Some(target.into_os_string().into_encoded_bytes());
        }
        tree.read(path, Content::limit(path)).ok()
    }

    /// A secret file is read too, though never shown, to tell what the change adds to it.
    fn is_worth_reading(&self, version: &Version) -> bool {
        matches!(version.kind, Kind::File | Kind::Link)
            && matches!(
                self.selector.barrier(&version.path),
                None | Some(SkipReason::Secret)
            )
    }
}

fn paths_of(difference: &Difference) -> impl Iterator<Item = RelPath> {
    difference
        .old_path
        .iter()
        .chain([&difference.path])
        .map(|path| relative(path))
}

fn relative(path: &Path) -> RelPath {
    RelPath::new(&*path.to_string_lossy()).unwrap_or_default()
}
