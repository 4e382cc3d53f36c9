//! `--staged` and `--diff`. Git only names the files: we compare their content ourselves, so
//! that no attribute or filter can hide a line.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use super::{Content, Listing, Place, Query, Selector, missing};
use crate::base::text::decode;
use crate::types::{Failure, SkipReason};
use crate::workspace::{Kind, MAX_FILE_BYTES, RelPath};

const CONTEXT_LINES: usize = 15;

#[derive(Clone, Copy, PartialEq)]
enum Status {
    New,
    Changed,
    Deleted,
}

impl Selector<'_> {
    /// Lists the changed lines of each selected file.
    pub(super) fn change(&mut self, places: &[Place], query: &Query) -> Result<(), Failure> {
        let git = self.view.tree.workspace().git();
        let base = match query.diff {
            Some(revision) => git.merge_base(revision)?,
            None => git.head()?,
        };
        let differences = git.differences(&base, query.staged)?;
        for place in places {
            let mut changed = differences.iter().map(|changed| relative(&changed.path));
            if self.view.tree.kind(&place.path).is_none()
                && !changed.any(|path| path.starts_with(&place.path))
            {
                return Err(missing(&place.shown, query));
            }
        }
        let mut blobs = git.blobs()?;
        for difference in differences {
            let path = relative(&difference.path);
            if !is_selected(places, &path) {
                continue;
            }
            let new = if difference.deleted {
                self.empty_or_skip(&path)
            } else if difference.submodule {
                self.read_or_skip(&path, Kind::Submodule)
            } else {
                let kind = self.view.tree.kind(&path).unwrap_or(Kind::Unreadable);
                self.read_or_skip(&path, kind)
            };
            let Some(new) = new else {
                continue;
            };
            let mut old = None;
            if let Some(blob) = &difference.old
                && blob.kind == Kind::File
            {
                let bytes = blobs.read(&blob.id, MAX_FILE_BYTES + 1).map_err(|error| {
                    Failure::refused(format!("cannot read the old version of {path}: {error}"))
                        .hint("use a full clone")
                })?;
                if let Ok(text) = self.view.shown(&path, &bytes) {
                    old = Some(Content { text, bytes });
                }
            }
            let status = match difference.old {
                _ if difference.deleted => Status::Deleted,
                Some(_) => Status::Changed,
                None => Status::New,
            };
            self.list_change(&path, status, old, &new);
        }
        if !query.staged {
            self.skip_outside_diff(places)?;
        }
        Ok(())
    }

    /// The content of a deleted file, or nothing once it has been listed as skipped.
    fn empty_or_skip(&mut self, path: &RelPath) -> Option<Content> {
        if let Some(reason) = self.barrier(path) {
            self.skip(path, reason);
            return None;
        }
        Some(Content::default())
    }

    /// Lists one file. `old` is its earlier version, if there was one and it was text.
    fn list_change(&mut self, path: &RelPath, status: Status, old: Option<Content>, new: &Content) {
        let note = match status {
            Status::New => " (new)",
            Status::Changed => " (changed)",
            Status::Deleted => " (deleted)",
        };
        let body = if status == Status::Deleted && old.is_none() {
            "-\t[not a text file]\n".into()
        } else {
            hunks(&old.unwrap_or_default(), new)
        };
        if !body.is_empty() {
            self.listings.push(Listing {
                path: path.to_string(),
                note,
                body,
            });
        }
    }

    /// Lists as skipped what a diff does not show: edits inside submodules, and untracked files.
    fn skip_outside_diff(&mut self, places: &[Place]) -> Result<(), Failure> {
        let git = self.view.tree.workspace().git();
        for path in git.edited_submodules()? {
            let path = relative(&path);
            let holds_a_place = places.iter().any(|place| place.path.starts_with(&path));
            if holds_a_place || is_selected(places, &path) {
                self.skip(&path, self.barrier(&path).unwrap_or(SkipReason::Submodule));
            }
        }
        for path in git.untracked()? {
            let path = relative(&path);
            if is_selected(places, &path) {
                self.skip(&path, self.barrier(&path).unwrap_or(SkipReason::Untracked));
            }
        }
        Ok(())
    }
}

fn relative(path: &Path) -> RelPath {
    RelPath::new(&*path.to_string_lossy()).unwrap_or_default()
}

fn is_selected(places: &[Place], path: &RelPath) -> bool {
    places.iter().any(|place| path.starts_with(&place.path))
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

/// The changed lines with their context, each after its gutter.
fn hunks(old: &Content, new: &Content) -> String {
    let deadline = Some(Instant::now() + Duration::from_secs(2));
    let operations = similar::capture_diff_slices_deadline(
        Algorithm::Myers,
        &exact_lines(&old.bytes),
        &exact_lines(&new.bytes),
        deadline,
    );
    let old_lines: Vec<_> = old.text.lines().collect();
    let new_lines: Vec<_> = new.text.lines().collect();
    let groups = similar::group_diff_ops(operations, CONTEXT_LINES);
    let mut body = String::new();
    for (index, group) in groups.iter().enumerate() {
        if index > 0 {
            body.push_str("…\n");
        }
        for (tag, removed, current) in group.iter().map(DiffOp::as_tag_tuple) {
            if tag != DiffTag::Equal {
                for line in old_lines.iter().take(removed.end).skip(removed.start) {
                    let _ = writeln!(body, "-\t{line}");
                }
            }
            let mark = if tag == DiffTag::Equal { "" } else { "+" };
            let lines = new_lines.iter().take(current.end).skip(current.start);
            for (number, line) in (current.start + 1..).zip(lines) {
                let _ = writeln!(body, "{mark}{number}\t{line}");
            }
        }
    }
    body
}
