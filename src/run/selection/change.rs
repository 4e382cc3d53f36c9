//! `--staged` and `--diff`. Git only names the files: we compare their content ourselves, so
//! that no attribute or filter can hide a line.

use std::fmt::Write;
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::{Request, Selector, Sheet, missing};
use crate::outcome::{Failure, SkipReason};
use crate::workspace::{Kind, MAX_FILE_BYTES, RelPath};

const CONTEXT_LINES: usize = 15;

impl Selector<'_> {
    pub(super) fn change(
        &mut self,
        revision: Option<&str>,
        staged: bool,
        places: &[(RelPath, String)],
        request: &Request,
    ) -> Result<(), Failure> {
        let git = self.view.tree.workspace().git();
        let base = revision.map_or_else(|| git.head(), |revision| git.merge_base(revision))?;
        let differences = git.differences(&base, staged)?;
        let relative = |path: &std::path::Path| RelPath::new(&*path.to_string_lossy()).unwrap_or_default();
        for (place, shown) in places {
            if self.view.tree.kind(place).is_none()
                && !differences.iter().any(|difference| relative(&difference.path).starts_with(place))
            {
                return Err(missing(shown, request));
            }
        }
        let is_selected = |path: &RelPath| places.iter().any(|(place, _)| path.starts_with(place));
        let mut blobs = git.blobs()?;
        for difference in differences {
            let path = relative(&difference.path);
            if !is_selected(&path) {
                continue;
            }
            let new = if let Some(reason) = self.barrier(&path).filter(|_| difference.deleted) {
                self.skip(&path, reason);
                continue;
            } else if difference.deleted {
                String::new()
            } else {
                let kind = if difference.submodule {
                    Kind::Submodule
                } else {
                    self.view.tree.kind(&path).unwrap_or(Kind::Unreadable)
                };
                let Some(text) = self.admit(&path, kind) else { continue };
                text
            };
            let old = difference
                .old
                .as_ref()
                .filter(|blob| blob.kind == Kind::File)
                .map(|blob| blobs.read(&blob.id, MAX_FILE_BYTES + 1));
            let old = old.transpose().map_err(|error| {
                Failure::refused(format!("cannot read the old version of {path}: {error}"))
                    .hint("use a full clone")
            })?;
            let old = old.map(|bytes| self.view.shown(&path, &bytes));
            if difference.deleted && !matches!(old, Some(Ok(_))) {
                self.sheets.push(Sheet {
                    path: path.to_string(),
                    note: " (deleted)",
                    body: "-\t[not a text file]\n".into(),
                });
                continue;
            }
            let note = if difference.deleted {
                " (deleted)"
            } else if difference.old.is_none() {
                " (new)"
            } else {
                " (changed)"
            };
            let body = hunks(&old.and_then(Result::ok).unwrap_or_default(), &new);
            self.sheets.extend((!body.is_empty()).then(|| Sheet { path: path.to_string(), note, body }));
        }
        if !staged {
            for path in git.untracked()?.iter().map(|path| relative(path)).filter(is_selected) {
                self.skip(&path, self.barrier(&path).unwrap_or(SkipReason::Untracked));
            }
        }
        Ok(())
    }
}

/// Line endings play no part, since a checkout may have converted them.
fn hunks(old: &str, new: &str) -> String {
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_slices(&old, &new);
    let mut body = String::new();
    for (index, group) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        body.push_str(if index > 0 { "…\n" } else { "" });
        for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let number = change.new_index().map_or(String::new(), |index| (index + 1).to_string());
            let mark = match change.tag() {
                ChangeTag::Equal => "",
                ChangeTag::Insert => "+",
                ChangeTag::Delete => "-",
            };
            let _ = writeln!(body, "{mark}{number}\t{}", change.value());
        }
    }
    body
}
