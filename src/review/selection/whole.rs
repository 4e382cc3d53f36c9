//! Whole files.

use std::path::Path;

use rayon::prelude::*;

use super::content::read_limit;
use super::listing::ListingBody;
use super::{Listing, Selection, Selector, lock_files, skip};
use crate::types::{Failure, SkipReason, Skipped};
use crate::workspace::{Kind, RelPath, repository_root};

impl Selector<'_> {
    pub(super) fn whole_files(&self, selection: &mut Selection) -> Result<(), Failure> {
        let tree = &self.view.tree;
        let mut files = Vec::new();
        let mut git_failure = None;
        for path in &self.paths {
            let kind = tree.kind(path).ok_or_else(|| self.missing(path))?;
            if kind != Kind::Dir {
                files.push((path.clone(), kind));
                continue;
            }
            let (mut entries, failure) = tree.entries_and_git_failure(path, usize::MAX);
            git_failure = git_failure.or(failure);
            entries.retain(|(_, kind)| *kind != Kind::Dir);
            if entries.is_empty() && !skip::files_below(self.view, path).is_empty() {
                let reason = self.barrier(path).unwrap_or(SkipReason::Ignored);
                selection.skipped.push(self.skipped(path, reason));
            }
            files.extend(entries);
        }
        if let Some(failure) = git_failure {
            self.report_git_failure(&failure, selection);
        }
        files.sort();
        files.dedup_by(|later, kept| later.0 == kept.0);
        let of_each_file =
            files
                .into_par_iter()
                .fold(Selection::default, |mut own, (path, kind)| {
                    if let Err(reason) = self.whole_file(&path, kind, &mut own) {
                        own.skipped.push(self.skipped(&path, reason));
                    }
                    own
                });
        for own in of_each_file.collect::<Vec<_>>() {
            selection.absorb(own);
        }
        Ok(())
    }

    fn whole_file(
        &self,
        path: &RelPath,
        kind: Kind,
        selection: &mut Selection,
    ) -> Result<(), SkipReason> {
        let bytes = match (self.barrier(path), kind) {
            (Some(reason), _) => Err(reason),
            (None, Kind::Link) => Err(SkipReason::Link),
            (None, Kind::Submodule | Kind::Dir) => Err(SkipReason::Submodule),
            (None, Kind::Special | Kind::Unreadable) => Err(SkipReason::Unreadable),
            (None, Kind::File) => self
                .view
                .tree
                .read(path, read_limit(path))
                .map_err(|error| {
                    let notice = format!("{path} cannot be read: {error}");
                    selection.notices.push(notice);
                    SkipReason::Unreadable
                }),
        }?;
        let file = self.text_of(path, &bytes)?;
        self.take_note_of(path, &file, selection);
        if self.is_shortened_lock_file(path) {
            let lines = lock_files::lines_like_code(&file.text);
            if !lines.is_empty() {
                let note = lock_files::NOTE.into();
                let listing = Listing::new(path.as_str(), note, ListingBody::Lines(lines));
                selection.listings.push(listing);
            }
            return Err(SkipReason::Generated);
        }
        if !file.text.trim().is_empty() {
            selection.listings.push(file.into_listing(path.as_str()));
        }
        Ok(())
    }

    /// Reports that git cannot list the tracked files, since an ignore file could then hide one.
    fn report_git_failure(&self, failure: &Failure, selection: &mut Selection) {
        let workspace = self.view.tree.workspace();
        let has_index =
            |root: &Path| root.join(".git").is_file() || root.join(".git/index").exists();
        if repository_root(workspace.root()).is_some_and(has_index) {
            selection.notices.push(format!(
                "tracked files that an ignore file names are left out, since {failure}"
            ));
            selection.skipped.push(Skipped {
                path: ".git/index".into(),
                reason: SkipReason::Unreadable,
                unreviewed_source: true,
            });
        }
    }
}
