//! What the selection gets for one file of a change.

use std::borrow::Cow;

use super::content::Content;
use super::{Listing, Selection, Selector, added_secrets, hunks, lock_files, notebook, skip};
use crate::base::text::decode;
use crate::types::SkipReason;
use crate::workspace::git::Blob;
use crate::workspace::{Kind, RelPath};

/// One side of a changed file.
pub(crate) struct Version {
    pub path: RelPath,
    pub kind: Kind,
    pub is_executable: bool,
    /// `None` if the content is only on disk.
    pub id: Option<String>,
    /// `None` if they were not read, or could not be.
    pub bytes: Option<Vec<u8>>,
    /// Git will store it through a filter, and so maybe encrypted.
    pub is_filtered: bool,
    /// Git LFS will hold it, and it is no code.
    pub is_lfs_data: bool,
    /// Where a file that counts as new was moved from.
    pub former_path: Option<RelPath>,
}

impl Version {
    pub(crate) fn unread(path: RelPath, blob: &Blob) -> Version {
        Version {
            path,
            kind: blob.kind,
            is_executable: blob.is_executable,
            id: Some(blob.id.clone()),
            bytes: None,
            is_filtered: false,
            is_lfs_data: false,
            former_path: None,
        }
    }

    fn raw_text(&self) -> Cow<'_, str> {
        decode(self.bytes.as_deref().unwrap_or_default()).0
    }
}

/// At least one side is there.
#[derive(Default)]
pub(crate) struct ChangedFile {
    pub old: Option<Version>,
    pub new: Option<Version>,
}

impl ChangedFile {
    fn latest(&self) -> Option<&Version> {
        self.new.as_ref().or(self.old.as_ref())
    }

    pub(crate) fn path(&self) -> Option<&RelPath> {
        self.latest().map(|version| &version.path)
    }

    /// Both sides as they are, unmasked. A side that is not there is empty.
    fn raw_texts(&self) -> [Cow<'_, str>; 2] {
        [&self.old, &self.new].map(|side| side.as_ref().map(Version::raw_text).unwrap_or_default())
    }

    fn keeps_its_content(&self) -> bool {
        matches!((&self.old, &self.new), (Some(old), Some(new)) if old.id == new.id && old.kind == new.kind)
    }

    /// What happened to the file, apart from its lines. The first note is always there.
    fn notes(&self) -> Vec<String> {
        let mut notes = vec![match (&self.old, &self.new) {
            (Some(old), Some(new)) if old.path != new.path => format!("renamed from {}", old.path),
            (Some(_), Some(_)) => "changed".into(),
            (Some(_), None) => "deleted".into(),
            (None, _) => "new".into(),
        }];
        let kinds = [&self.old, &self.new].map(|side| side.as_ref().map(|version| version.kind));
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
        let was_executable = self.old.as_ref().is_some_and(|old| old.is_executable);
        match &self.new {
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
    fn content_of<'a>(&self, version: &'a Version) -> Result<Content<'a>, SkipReason> {
        match (self.barrier(&version.path), version.kind, &version.bytes) {
            (Some(reason), ..) => Err(reason),
            (None, ..) if version.is_lfs_data => Err(SkipReason::Lfs),
            (None, Kind::Submodule | Kind::Dir, _) => Err(SkipReason::Submodule),
            (None, Kind::Link, Some(target)) => {
                Ok(Content::of_link(target, &self.view.rules.secrets))
            }
            (None, Kind::File, Some(bytes)) => self.content(&version.path, bytes),
            (None, ..) => Err(SkipReason::Unreadable),
        }
    }

    /// Whether only the changed lines of a moved file need a review. They do not suffice if it was
    /// not reviewed at its old path, or only as something else than the code that it now is.
    pub(super) fn is_plain_rename(&self, file: &ChangedFile) -> bool {
        let (Some(old), Some(new)) = (&file.old, &file.new) else {
            return false;
        };
        let is_reviewed = |version: &Version| {
            version.kind == Kind::File
                && self.is_selected(&version.path)
                && self.content_of(version).is_ok()
        };
        is_reviewed(old) && is_reviewed(new) && !skip::gains_a_role(&old.path, &new.path)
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
        let old = file.old.as_ref().map(|old| self.content_of(old));
        let new = file.new.as_ref().map(|new| self.content_of(new));
        if !latest.is_filtered && !matches!(new, Some(Err(SkipReason::Binary | SkipReason::Lfs))) {
            let [before, after] = file.raw_texts();
            selection
                .added_secrets
                .extend(added_secrets::find(self.view, path, &before, &after));
        }
        let mut notes = file.notes();
        let body = match (self.barrier(path), old, new) {
            (Some(reason), ..) => return self.skip_changed(file, latest, reason, selection),
            // Only the mode changed, or the name.
            (None, ..) if file.keeps_its_content() => String::new(),
            (None, _, Some(Err(reason)))
            | (None, Some(Err(reason @ SkipReason::Generated)), None) => {
                return self.skip_changed(file, latest, reason, selection);
            }
            (None, Some(Err(_)), None) => "-\t[not a text file]\n".into(),
            (None, old, new) => {
                let sides = [old, new].map(|side| side.and_then(Result::ok));
                match self.changed_lines(file, latest, sides, &mut notes, selection) {
                    Some(body) => body,
                    None => return,
                }
            }
        };
        // The model is shown where a link leads, but may be unable to read what is there.
        if file.new.is_some() && latest.kind == Kind::Link {
            let link = self.skipped(path, SkipReason::Link);
            if link.unreviewed_source {
                selection.skipped.push(link);
            }
        }
        selection
            .listings
            .push(Listing::new(path.as_str(), notes.join("; "), self.bodies.keep(body)).into());
    }

    /// The hunks between a file's old and new text. What they do not show is added to `notes`.
    /// `None` if nothing that a reviewer would see has changed.
    fn changed_lines(
        &self,
        file: &ChangedFile,
        latest: &Version,
        [old, new]: [Option<Content>; 2],
        notes: &mut Vec<String>,
        selection: &mut Selection,
    ) -> Option<String> {
        let path = &latest.path;
        let has_both_sides = old.is_some() && new.is_some();
        let mut new = new.unwrap_or_default();
        self.mask_as_before(latest, &mut new);
        let hunks = hunks::between(&old.unwrap_or_default(), &new);
        notes.extend(hunks.notes.into_iter().map(String::from));
        if has_both_sides && hunks.body.is_empty() && *notes == ["changed"] {
            if new.is_notebook() {
                let outputs_only = self.skipped(path, SkipReason::Generated);
                selection.skipped.push(outputs_only);
            }
            return None;
        }
        if new.is_notebook() {
            notes.push(notebook::NOTE.into());
        } else if file.new.is_some() && new.text.is_empty() {
            notes.push("empty".into());
        }
        selection.add(new.outcome(path, None));
        // Outside a sparse checkout, the view lacks the file.
        if file.new.is_some() && self.view.tree.kind(path).is_none() {
            selection.sources.insert(path.to_string(), new.source());
        }
        Some(hunks.body)
    }

    /// Masks what the file's former name made secret, so that moving `.env` does not uncover it.
    fn mask_as_before(&self, version: &Version, content: &mut Content) {
        if let Some(former) = &version.former_path {
            let masked = self
                .view
                .rules
                .secrets
                .mask_file(former.as_ref(), &content.text);
            content.text = masked.text.into_owned();
        }
    }

    fn skip_changed(
        &self,
        file: &ChangedFile,
        latest: &Version,
        reason: SkipReason,
        selection: &mut Selection,
    ) {
        let path = &latest.path;
        let [before, after] = file.raw_texts();
        let mut skipped = self.skipped_with(path, reason, latest.bytes.as_deref());
        if reason == SkipReason::Secret {
            // Only the filter could tell what an encrypted file held before, so its lines are not compared.
            let before = if latest.is_filtered { &after } else { &before };
            skipped.unreviewed_source |= skip::secret_steers_tools(path, before, &after);
        }
        selection.skipped.push(skipped);
        if reason == SkipReason::Generated {
            let mask = |text| self.view.rules.secrets.mask_file(path.as_ref(), text).text;
            let body = lock_files::lines_with_new_hosts(&mask(&before), &mask(&after));
            if !body.is_empty() {
                let note = format!(
                    "{}; a lock file, of which only the first line with each new host is shown",
                    file.notes()[0]
                );
                selection
                    .listings
                    .push(Listing::new(path.as_str(), note, self.bodies.keep(body)).into());
            }
        }
    }
}
