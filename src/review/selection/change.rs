//! `--staged` and `--diff`. Git only names the files: we compare their content ourselves, so
//! that no attribute or filter can hide a line.

use std::fmt::Write;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use super::{Listing, Query, Selector, missing};
use crate::base::text::decode;
use crate::types::{Failure, SkipReason};
use crate::workspace::{Kind, MAX_FILE_BYTES, RelPath};

const CONTEXT_LINES: usize = 15;

impl Selector<'_> {
    pub(super) fn change(
        &mut self,
        revision: Option<&str>,
        staged: bool,
        places: &[(RelPath, String)],
        query: &Query,
    ) -> Result<(), Failure> {
        let git = self.view.tree.workspace().git();
        let base = revision.map_or_else(|| git.head(), |revision| git.merge_base(revision))?;
        let differences = git.differences(&base, staged)?;
        let relative =
            |path: &std::path::Path| RelPath::new(&*path.to_string_lossy()).unwrap_or_default();
        for (place, shown) in places {
            if self.view.tree.kind(place).is_none()
                && !differences
                    .iter()
                    .any(|difference| relative(&difference.path).starts_with(place))
            {
                return Err(missing(shown, query));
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
                Default::default()
            } else {
                let kind = if difference.submodule {
                    Kind::Submodule
                } else {
                    self.view.tree.kind(&path).unwrap_or(Kind::Unreadable)
                };
                let Some(text) = self.admit(&path, kind) else {
                    continue;
                };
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
            let old = old.map(|bytes| self.view.shown(&path, &bytes).map(|text| (text, bytes)));
            if difference.deleted && !matches!(old, Some(Ok(_))) {
                self.listings.push(Listing {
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
            self.listings.extend((!body.is_empty()).then(|| Listing {
                path: path.to_string(),
                note,
                body,
            }));
        }
        if !staged {
            for path in git.edited_submodules()?.iter().map(|path| relative(path)) {
                if is_selected(&path) || places.iter().any(|(place, _)| place.starts_with(&path)) {
                    self.skip(&path, self.barrier(&path).unwrap_or(SkipReason::Submodule));
                }
            }
            for path in git
                .untracked()?
                .iter()
                .map(|path| relative(path))
                .filter(is_selected)
            {
                self.skip(&path, self.barrier(&path).unwrap_or(SkipReason::Untracked));
            }
        }
        Ok(())
    }
}

/// A file's lines as they are, since two that differ can look alike once a key is blanked or a
/// byte replaced. Line endings play no part: a checkout may have converted them.
fn exact_lines(bytes: &[u8]) -> Vec<Vec<u8>> {
    let (text, lossy) = decode(bytes);
    let bytes = if lossy && !bytes.contains(&0) {
        bytes
    } else {
        text.as_bytes()
    };
    let line = |line: &[u8]| {
        line.strip_suffix(b"\r\n")
            .or(line.strip_suffix(b"\n"))
            .unwrap_or(line)
            .to_vec()
    };
    bytes
        .split_inclusive(|byte| *byte == b'\n')
        .map(line)
        .collect()
}

/// Takes each version as it is shown, and its bytes.
fn hunks(old: &(String, Vec<u8>), new: &(String, Vec<u8>)) -> String {
    let exact = [old, new].map(|(_, bytes)| exact_lines(bytes));
    let [old, new] = [old, new].map(|(text, _)| text.lines().collect::<Vec<_>>());
    let deadline = Some(Instant::now() + Duration::from_secs(2));
    let operations =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &exact[0], &exact[1], deadline);
    let mut body = String::new();
    for (index, group) in similar::group_diff_ops(operations, CONTEXT_LINES)
        .iter()
        .enumerate()
    {
        body.push_str(if index > 0 { "…\n" } else { "" });
        for (tag, removed, current) in group.iter().map(DiffOp::as_tag_tuple) {
            let is_context = tag == DiffTag::Equal;
            for line in old
                .iter()
                .take(removed.end)
                .skip(removed.start)
                .filter(|_| !is_context)
            {
                let _ = writeln!(body, "-\t{line}");
            }
            for (index, line) in new.iter().enumerate().take(current.end).skip(current.start) {
                let _ = writeln!(
                    body,
                    "{}{}\t{line}",
                    if is_context { "" } else { "+" },
                    index + 1
                );
            }
        }
    }
    body
}
