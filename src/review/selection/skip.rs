//! Which files that are left out fail a gate, so that no code passes unseen.

use std::path::{Path, PathBuf};

use super::Selector;
use crate::types::{SkipReason, Skipped};
use crate::workspace::file_types::is_media_or_data;
use crate::workspace::secrets::is_git_path;
use crate::workspace::walk::{Ignores, walk};
use crate::workspace::{Kind, ReadError, RelPath, View, is_code};

/// Whether the file is named like media or data, and does not start like a script.
pub(super) fn is_data(path: &RelPath, start: &[u8]) -> bool {
    is_media_or_data(path.as_ref()) && !start.starts_with(b"#!")
}

/// The files below a folder, ignored or not.
pub(super) fn files_below(view: &View, folder: &RelPath) -> Vec<PathBuf> {
    let root = view.tree.workspace().root();
    let keeps = |path: &Path, _| !is_git_path(path);
    let entries = walk(root, folder.as_ref(), usize::MAX, Ignores::Disregard, keeps);
    let files = entries.into_iter().filter(|(_, kind)| *kind == Kind::File);
    files.map(|(path, _)| path).collect()
}

impl Selector<'_> {
    pub(super) fn skipped(&self, path: &RelPath, reason: SkipReason) -> Skipped {
        let view = self.view;
        let is_script = || view.tree.read(path, 2).is_ok_and(|start| start == b"#!");
        let holds_code = || files_below(view, path).iter().any(|file| is_code(file));
        let unreviewed_source = match reason {
            SkipReason::Excluded | SkipReason::Generated => false,
            // The review covers these, but cannot show them.
            SkipReason::Binary | SkipReason::Oversized | SkipReason::Lfs => {
                !is_media_or_data(path.as_ref()) || is_script()
            }
            SkipReason::Unreadable => view.tree.kind(path) != Some(Kind::Special),
            SkipReason::Submodule => true,
            // The review does not cover the rest. A report that is written into the workspace is
            // untracked, for example, and must not fail its own review.
            SkipReason::Ignored => holds_code(),
            // Git names a repository inside this one only by its folder.
            SkipReason::Untracked if view.tree.kind(path) == Some(Kind::Dir) => holds_code(),
            SkipReason::OutOfScope | SkipReason::Untracked => is_code(path.as_ref()) || is_script(),
            // Only the name counts, since a file of variables, such as `.envrc`, may start with `#!`.
            SkipReason::Secret => is_code(path.as_ref()),
            // A link named like code can bring in a file that would pass as a secret or an image.
            SkipReason::Link => {
                is_code(path.as_ref()) && !matches!(view.text(path), Ok(_) | Err(ReadError::Folder))
            }
        };
        Skipped {
            path: path.to_string(),
            reason,
            unreviewed_source,
        }
    }

    /// A file of a change that is left out. A secret file then always fails
    /// the gate, since a line such as `NODE_OPTIONS=` in it can run a program.
    pub(super) fn skipped_change(&self, path: &RelPath, reason: SkipReason) -> Skipped {
        let mut skipped = self.skipped(path, reason);
        skipped.unreviewed_source |= reason == SkipReason::Secret;
        skipped
    }
}
