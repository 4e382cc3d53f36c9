//! What the selection gets for one file of a change.

use std::borrow::Cow;

use super::content::FileText;
use super::listing::{LineKind, ListedLine, ListingBody};
use super::{Listing, Selection, Selector, added_secrets, hunks, lock_files, notebook};
use crate::base::text::decode;
use crate::types::SkipReason;
use crate::workspace::file_types::is_listed;
use crate::workspace::git::Blob;
use crate::workspace::{Kind, RelPath};

/// Tools obey a file for having one of these names, whatever others of its extension are for.
const OBEYED_NAMES: &str = "AGENTS.md CLAUDE.md REVIEW.md CMakeLists.txt constraints.txt \
    requirements.txt package.json conftest.py";

/// One side of a changed file.
pub(super) struct FileVersion {
    pub path: RelPath,
    pub blob: Blob,
    /// `None` if they may not be shown, and so were not read.
    pub bytes: Option<Vec<u8>>,
}

/// At least one side is there.
#[derive(Default)]
pub(super) struct ChangedFile {
    pub old: Option<FileVersion>,
    pub new: Option<FileVersion>,
    /// Git will store it through a filter, and so maybe encrypted.
    pub is_filtered: bool,
    /// Where a file that counts as new was moved from.
    pub former_path: Option<RelPath>,
}

impl ChangedFile {
    fn latest(&self) -> Option<&FileVersion> {
        self.new.as_ref().or(self.old.as_ref())
    }

    pub(crate) fn path(&self) -> Option<&RelPath> {
        self.latest().map(|version| &version.path)
    }

    /// Both sides as they are, unmasked. A side that is not there is empty.
    fn raw_texts(&self) -> [Cow<'_, str>; 2] {
        [&self.old, &self.new].map(|side| {
            let bytes = side.as_ref().and_then(|version| version.bytes.as_deref());
            decode(bytes.unwrap_or_default()).0
        })
    }

    fn keeps_its_content(&self) -> bool {
        matches!((&self.old, &self.new), (Some(old), Some(new)) if old.blob.id == new.blob.id && old.blob.kind == new.blob.kind)
    }

    /// What happened to the file, apart from its lines. The first note is always there.
    fn notes(&self) -> Vec<String> {
        let mut notes = vec![match (&self.old, &self.new) {
            (Some(old), Some(new)) if old.path != new.path => format!("renamed from {}", old.path),
            (Some(_), Some(_)) => "changed".into(),
            (Some(_), None) => "deleted".into(),
            (None, _) => "new".into(),
        }];
        let kinds =
            [&self.old, &self.new].map(|side| side.as_ref().map(|version| version.blob.kind));
        match kinds {
            [Some(Kind::File), Some(Kind::Link)] => {
                notes.push("from a file to a symbolic link, shown as its target".into());
            }
            [Some(Kind::Link), Some(Kind::File)] => {
                notes.push("from a symbolic link to a file".into());
            }
            [Some(Kind::Link), _] | [_, Some(Kind::Link)] => {
                notes.push("a symbolic link, shown as its target".into());
            }
            _ => {}
        }
        let was_executable = self.old.as_ref().is_some_and(|old| old.blob.is_executable);
        match self.new.as_ref().map(|new| &new.blob) {
            Some(new) if new.is_executable && !was_executable => {
                notes.push("mode is now executable, 100755".into());
            }
            Some(new) if new.kind == Kind::File && !new.is_executable && was_executable => {
                notes.push("mode is no longer executable, 100644".into());
            }
            _ => {}
        }
        notes
    }
}

impl Selector<'_> {
    fn text_of_version<'a>(&self, version: &'a FileVersion) -> Result<FileText<'a>, SkipReason> {
        if let Some(reason) = self.barrier(&version.path) {
            return Err(reason);
        }
        match (version.blob.kind, &version.bytes) {
            (Kind::Link, Some(target)) => Ok(FileText::from_link(target, &self.view.rules.secrets)),
            (Kind::File, Some(bytes)) => self.text_of(&version.path, bytes),
            _ => Err(SkipReason::Submodule),
        }
    }

    /// Whether only the changed lines of a moved file need a review. They do not suffice if it was
    /// not reviewed at its old path, or if its new name may have it run or obeyed in another way.
    pub(super) fn is_plain_rename(&self, old: &FileVersion, new: &FileVersion) -> bool {
        let is_reviewed = |version: &FileVersion| {
            version.blob.kind == Kind::File
                && self.is_selected(&version.path)
                && !self.is_shortened_lock_file(&version.path)
                && self.text_of_version(version).is_ok()
        };
        let (from, to) = (old.path.as_ref(), new.path.as_ref());
        let keeps_its_type = from.file_name() == to.file_name()
            || (to.extension().is_some()
                && from.extension() == to.extension()
                && !is_listed(to.file_name(), OBEYED_NAMES));
        // Tools obey what lies in their own folders, such as `.github/workflows`.
        let enters_a_dot_folder = new.path.parent() != old.path.parent()
            && new
                .path
                .folders()
                .any(|folder| folder.name().starts_with('.'));
        keeps_its_type && !enters_a_dot_folder && is_reviewed(old) && is_reviewed(new)
    }

    pub(super) fn list(&self, file: &ChangedFile, selection: &mut Selection) {
        let Some(latest) = file.latest() else { return };
        let path = &latest.path;
        if let Some(old) = &file.old
            && old.path != *path
        {
            selection
                .renames
                .insert(old.path.to_string(), path.to_string());
        }
        let old = file.old.as_ref().map(|old| self.text_of_version(old));
        let new = file.new.as_ref().map(|new| self.text_of_version(new));
        if !file.is_filtered && !matches!(new, Some(Err(SkipReason::Binary | SkipReason::Lfs))) {
            let [before, after] = file.raw_texts();
            selection
                .added_secrets
                .extend(added_secrets::find(self.view, path, &before, &after));
        }
        let mut notes = file.notes();
        let lines = match (self.barrier(path), old, new) {
            // Only the mode changed, or the name.
            (None, ..) if file.keeps_its_content() => Vec::new(),
            (Some(reason), ..) | (None, _, Some(Err(reason))) => {
                let mut skipped = self.skipped_change(path, reason);
                // Outside a sparse checkout, only git has the file's first line.
                skipped.unreviewed_source |= latest
                    .bytes
                    .as_ref()
                    .is_some_and(|bytes| bytes.starts_with(b"#!"));
                return selection.skipped.push(skipped);
            }
            (None, Some(Err(_)), None) => {
                vec![ListedLine::new(LineKind::Removed, 1, "[not a text file]")]
            }
            (None, old, new) => {
                let [old, mut new] =
                    [old, new].map(|side| side.and_then(Result::ok).unwrap_or_default());
                // Moving `.env` must not uncover what its name made secret.
                if let Some(former) = &file.former_path {
                    let secrets = &self.view.rules.secrets;
                    let masked = secrets.mask_file(former.as_ref(), &new.text);
                    new.text = masked.text.into_owned();
                }
                match self.changed_lines(file, path, [old, new], &mut notes, selection) {
                    Some(lines) => lines,
                    None => return,
                }
            }
        };
        // The model is shown where a link leads, but may be unable to read what is there.
        if file.new.is_some() && latest.blob.kind == Kind::Link {
            let link = self.skipped(path, SkipReason::Link);
            if link.unreviewed_source {
                selection.skipped.push(link);
            }
        }
        let listing = Listing::new(path.as_str(), notes.join("; "), ListingBody::Lines(lines));
        selection.listings.push(listing);
    }

    /// The hunks between a file's old and new text. What they do not show is added to `notes`.
    /// `None` if only what a program generated has changed.
    fn changed_lines(
        &self,
        file: &ChangedFile,
        path: &RelPath,
        [old, new]: [FileText; 2],
        notes: &mut Vec<String>,
        selection: &mut Selection,
    ) -> Option<Vec<ListedLine>> {
        self.take_note_of(path, &new, selection);
        // Outside a sparse checkout, the view lacks the file.
        if file.new.is_some() && self.view.tree.kind(path).is_none() {
            selection.sources.insert(path.to_string(), new.source());
        }
        let is_link = file
            .new
            .as_ref()
            .is_some_and(|new| new.blob.kind == Kind::Link);
        if self.is_shortened_lock_file(path) && !is_link {
            selection
                .skipped
                .push(self.skipped(path, SkipReason::Generated));
            notes.push(lock_files::NOTE.into());
            let lines = lock_files::notable_changes(&old.text, &new.text);
            return (!lines.is_empty()).then_some(lines);
        }
        let (lines, more_notes) = hunks::between(&old, &new);
        notes.extend(more_notes.into_iter().map(String::from));
        if new.is_notebook() {
            if lines.is_empty() && *notes == ["changed"] {
                selection
                    .skipped
                    .push(self.skipped(path, SkipReason::Generated));
                return None;
            }
            notes.push(notebook::NOTE.into());
        } else if file.new.is_some() && new.text.is_empty() {
            notes.push("empty".into());
        }
        Some(lines)
    }
}
