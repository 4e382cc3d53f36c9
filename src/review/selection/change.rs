//! `--staged` and `--diff`. Git only names the files: we compare their content ourselves, so
//! that no attribute or filter can hide a line.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rayon::prelude::*;

use super::changed_file::{ChangedFile, FileVersion};
use super::content::read_limit;
use super::{ChangeRange, Selection, Selector};
use crate::base::parallel;
use crate::base::text::count;
use crate::types::{Failure, SkipReason, Skipped};
use crate::workspace::file_types::is_media_or_data;
use crate::workspace::git::{Blob, BlobReader, Difference, Snapshot, Target, is_lfs_pointer};
use crate::workspace::{Git, Kind, RelPath, is_code};

impl Selector<'_> {
    /// Selects a change: its lines, its commits' messages, and what a diff does not show.
    pub(super) fn change(
        &self,
        range: &ChangeRange,
        selection: &mut Selection,
    ) -> Result<(), Failure> {
        let git = self.view.tree.workspace().git();
        let is_on_disk = range.target == Target::WorkingTree;
        let mut outside = Selection::default();
        let (listed, messages) = parallel::both(
            || {
                if !is_on_disk {
                    return self.list_differences(&git, range, &HashSet::new(), selection);
                }
                let snapshot = git.snapshot(self.run_changes()?)?;
                self.report_unsettled(&snapshot, selection);
                self.skip_submodules(&snapshot.submodules, Path::new(""), selection)?;
                self.list_differences(&snapshot.git, range, &snapshot.filtered, selection)
            },
            || {
                if is_on_disk {
                    self.skip_untracked(&git, Path::new(""), &mut outside)?;
                }
                git.messages(&range.base, &range.tip)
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

    /// Lists the changed lines of each selected file. For the working tree, `git` is a snapshot's.
    fn list_differences(
        &self,
        git: &Git,
        range: &ChangeRange,
        filtered: &HashSet<PathBuf>,
        selection: &mut Selection,
    ) -> Result<(), Failure> {
        let differences = range.differences(git)?;
        for selected in &self.paths {
            let mut changed = differences.iter().flat_map(paths_of);
            if self.view.tree.kind(selected).is_none()
                && !self.was_changed_by_run(selected)
                && !changed.any(|path| path.starts_with(selected))
            {
                return Err(self.missing(selected));
            }
        }
        let reader = VersionReader {
            selector: self,
            git,
            blobs: Mutex::new(git.blobs()),
            is_on_disk: range.target == Target::WorkingTree,
        };
        let listed: Result<Vec<_>, Failure> = differences
            .par_iter()
            .filter(|difference| paths_of(difference).any(|path| self.is_selected(&path)))
            .map(|difference| {
                let mut own = Selection::default();
                for mut file in reader.files(difference)? {
                    file.is_filtered = filtered.contains(&difference.path);
                    self.list(&file, &mut own);
                }
                Ok(own)
            })
            .collect();
        for own in listed? {
            selection.absorb(own);
        }
        Ok(())
    }

    /// Tells of the files that may or may not have changed. Code among them must not pass unseen.
    fn report_unsettled(&self, snapshot: &Snapshot, selection: &mut Selection) {
        let selected = |paths: &[PathBuf]| {
            let mut paths: Vec<_> = paths.iter().map(|path| relative(path)).collect();
            paths.retain(|path| {
                self.is_selected(path) && self.barrier(path) != Some(SkipReason::Excluded)
            });
            paths
        };
        let touched = selected(&snapshot.touched);
        // Copying a checkout touches every encrypted file, and must not fail its review.
        let touched_code = touched.iter().filter(|path| match self.barrier(path) {
            Some(_) => is_code(path.as_ref()),
            None => !is_media_or_data(path.as_ref()),
        });
        for path in touched_code.chain(&selected(&snapshot.unreadable)) {
            selection.skipped.push(Skipped {
                path: path.to_string(),
                reason: SkipReason::Unreadable,
                unreviewed_source: true,
            });
        }
        if !touched.is_empty() {
            selection.notices.push(format!(
                "only a git filter can tell whether {} with the old size and a new time changed, \
                and no filter is run; run `git status` or `git add` first to settle it",
                count(touched.len(), "file")
            ));
        }
    }

    /// A diff does not show untracked files. `folder` is where this repository lies in the workspace.
    fn skip_untracked(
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
        Ok(())
    }

    /// Lists as skipped what is edited or untracked inside submodules, which a diff does not show.
    fn skip_submodules(
        &self,
        submodules: &[(PathBuf, Git)],
        folder: &Path,
        selection: &mut Selection,
    ) -> Result<(), Failure> {
        for (path, submodule) in submodules {
            let path = relative(&folder.join(path));
            let is_above_a_path = self.paths.iter().any(|own| own.starts_with(&path));
            if !is_above_a_path && !self.is_selected(&path) {
                continue;
            }
            if submodule.has_edits().unwrap_or(true) {
                let reason = self.barrier(&path).unwrap_or(SkipReason::Submodule);
                selection.skipped.push(self.skipped(&path, reason));
            } else {
                self.skip_untracked(submodule, path.as_ref(), selection)?;
                self.skip_submodules(&submodule.submodules()?, path.as_ref(), selection)?;
            }
        }
        Ok(())
    }
}

/// Reads both sides of each difference.
struct VersionReader<'a> {
    selector: &'a Selector<'a>,
    git: &'a Git,
    blobs: Mutex<BlobReader>,
    /// The new side is the working tree.
    is_on_disk: bool,
}

impl VersionReader<'_> {
    /// One file, or a deleted and a new one for a rename that must not be taken as such.
    fn files(&self, difference: &Difference) -> Result<Vec<ChangedFile>, Failure> {
        let old_path = difference.old_path.as_ref().unwrap_or(&difference.path);
        let mut file = ChangedFile::default();
        if let Some(blob) = &difference.old {
            file.old = Some(self.stored(relative(old_path), blob)?);
        }
        if let Some(blob) = &difference.new {
            let mut version = self.stored(relative(&difference.path), blob)?;
            if self.is_on_disk && self.is_better_on_disk(&version) {
                version.bytes = self.on_disk(&version.path).or(version.bytes);
            }
            file.new = Some(version);
        }
        let mut files = Vec::new();
        if let (Some(old), Some(new)) = (&file.old, &file.new)
            && old.path != new.path
            && !self.selector.is_plain_rename(old, new)
        {
            file.former_path = Some(old.path.clone());
            files.push(ChangedFile {
                old: file.old.take(),
                ..ChangedFile::default()
            });
        }
        files.push(file);
        files.retain(|file| {
            file.path()
                .is_some_and(|path| self.selector.is_selected(path))
        });
        Ok(files)
    }

    /// A secret file is read too, though never shown, to tell what the change adds to it.
    fn stored(&self, path: RelPath, blob: &Blob) -> Result<FileVersion, Failure> {
        let barrier = self.selector.barrier(&path);
        let mut bytes = None;
        if blob.kind != Kind::Submodule && matches!(barrier, None | Some(SkipReason::Secret)) {
            let mut blobs = self.blobs.lock().expect("no reader panics");
            let read = blobs.read(&blob.id, read_limit(&path));
            bytes = Some(read.map_err(|error| {
                let message = format!("cannot read a version of {path}: {error}");
                self.git.with_partial_clone_hint(Failure::refused(message))
            })?);
        }
        Ok(FileVersion {
            path,
            blob: blob.clone(),
            bytes,
        })
    }

    /// Whether git holds only a pointer or a cipher, where the checkout may have text to review.
    fn is_better_on_disk(&self, version: &FileVersion) -> bool {
        let bytes = version.bytes.as_deref().unwrap_or_default();
        let secrets = &self.selector.view.rules.secrets;
        let path = version.path.as_ref();
        (is_lfs_pointer(bytes) && !is_media_or_data(path))
            || (secrets.is_allowed(path, false) && bytes.contains(&0))
    }

    fn on_disk(&self, path: &RelPath) -> Option<Vec<u8>> {
        let tree = &self.selector.view.tree;
        // With a link above it, the file is really somewhere else, where other rules may hold.
        if tree.resolve(path.parent()) != Some(path.parent()) {
            return None;
        }
        tree.read(path, read_limit(path)).ok()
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
