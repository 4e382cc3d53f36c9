//! Whole files, and stdin.

use std::path::Path;

use rayon::prelude::*;

use super::content::Content;
use super::{Listing, Outcome, STDIN, Selection, Selector, skip};
use crate::types::{Failure, SkipReason, Skipped};
use crate::workspace::{Kind, RelPath, repository_root};

impl Selector<'_> {
    pub(super) fn whole_files(&self, selection: &mut Selection) -> Result<(), Failure> {
        let tree = &self.view.tree;
        let mut files = Vec::new();
        let mut git_failure = None;
        for place in &self.places {
            let path = &place.path;
            let kind = tree.kind(path).ok_or_else(|| self.missing(place))?;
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
        let outcomes: Vec<_> = files
            .into_par_iter()
            .map_init(Vec::new, |buffer, (path, kind)| {
                self.whole_file(&path, kind, buffer)
            })
            .collect();
        for outcome in outcomes {
            selection.add(outcome);
        }
        Ok(())
    }

    fn whole_file(&self, path: &RelPath, kind: Kind, buffer: &mut Vec<u8>) -> Outcome {
        let content = match (self.barrier(path), kind) {
            (Some(reason), _) => Err(reason),
            (None, Kind::Link) => Err(SkipReason::Link),
            (None, Kind::Submodule | Kind::Dir) => Err(SkipReason::Submodule),
            (None, Kind::Special | Kind::Unreadable) => Err(SkipReason::Unreadable),
            (None, Kind::File) => {
                match self.view.tree.read_into(path, Content::limit(path), buffer) {
                    Ok(()) => self.content(path, buffer),
                    Err(_) => Err(SkipReason::Unreadable),
                }
            }
        };
        match content {
            Ok(content) => {
                content.outcome(path, content.whole_listing(path.as_str(), &self.bodies))
            }
            Err(reason) => self.skipped(path, reason).into(),
        }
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

    pub(super) fn stdin(&self, selection: &mut Selection) -> Result<(), Failure> {
        let bytes = self
            .query
            .stdin
            .ok_or_else(|| Failure::refused("`-` is not available here"))?;
        let text = self
            .view
            .shown(&RelPath::default(), bytes)
            .map_err(|error| Failure::refused(format!("the standard input {error}")))?;
        let text = self.without_barred_hunks(&text, selection);
        if !text.trim().is_empty() {
            let body = super::numbered(1, text.lines());
            selection
                .listings
                .push(Listing::new(STDIN, String::new(), self.bodies.keep(body)).into());
        }
        selection.sources.insert(STDIN.into(), text);
        Ok(())
    }

    /// In `git diff | yori-code NAME -`, the lines of a file that may not be shown are blanked.
    fn without_barred_hunks(&self, text: &str, selection: &mut Selection) -> String {
        let mut barred = false;
        let mut kept = String::new();
        for line in text.lines() {
            if let Some(paths) = line.strip_prefix("diff --git ") {
                selection.has_piped_diff = true;
                barred = false;
                if let Some(path) = new_path_of(paths)
                    && let Some(reason) = self.barrier(&path)
                {
                    selection.skipped.push(self.skipped(&path, reason));
                    barred = true;
                }
            }
            if !barred {
                kept.push_str(line);
            }
            kept.push('\n');
        }
        kept
    }
}

/// The second path of `a/x b/x`, in a diff's header. Git may have quoted it.
fn new_path_of(paths: &str) -> Option<RelPath> {
    let paths = paths.trim_end_matches('"');
    let (_, path) = paths.rsplit_once(" b/").or(paths.rsplit_once(" \"b/"))?;
    RelPath::new(path)
}
