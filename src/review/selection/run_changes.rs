//! What a workflow has changed so far is selected along with what the user named.

use super::Selector;
use super::content::read_limit;
use crate::types::{ChangeKind, Failure};
use crate::workspace::git::Replacement;
use crate::workspace::{Kind, RelPath};

impl Selector<'_> {
    /// Adds the files that the run wrote, and forgets a named path that it removed.
    pub(super) fn follow_run_changes(&mut self) {
        let tree = &self.view.tree;
        // What cannot be undone is ignored or oversized, such as an install.
        for change in self.query.changed.iter().filter(|change| change.undoable) {
            let Some(path) = RelPath::new(&change.path) else {
                continue;
            };
            if change.kind == ChangeKind::Deleted && self.query.range.is_none() {
                self.paths.retain(|selected| {
                    !path.starts_with(selected) || tree.kind(selected).is_some()
                });
            } else if tree.kind(&path) == Some(Kind::File) {
                self.paths.push(path);
            }
        }
    }

    pub(super) fn was_changed_by_run(&self, path: &RelPath) -> bool {
        let mut changes = self.query.changed.iter();
        changes.any(|change| change.path == path.as_str())
    }

    pub(super) fn was_made_by_run(&self, path: &RelPath) -> bool {
        let mut changes = self.query.changed.iter();
        changes.any(|change| change.kind == ChangeKind::Created && change.path == path.as_str())
    }

    /// The files that the run wrote or removed, to lay over the working tree. Git may not track them.
    pub(super) fn run_changes(&self) -> Result<Vec<Replacement>, Failure> {
        let changes = self.query.changed.iter().filter(|change| change.undoable);
        let paths = changes.filter_map(|change| RelPath::new(&change.path));
        self.view.tree.replacements(paths, read_limit)
    }
}
