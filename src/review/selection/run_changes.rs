//! What a workflow has changed so far is selected along with what the user named.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;

use super::{Place, Selector};
use crate::types::{ChangeKind, Failure};
use crate::workspace::git::{self, Blob, Difference};
use crate::workspace::{Git, Kind, RelPath};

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
                self.places.retain(|place| {
                    !path.starts_with(&place.path) || tree.kind(&place.path).is_some()
                });
            } else if tree.kind(&path) == Some(Kind::File) {
                self.places.push(Place {
                    shown: path.to_string(),
                    path,
                    is_named: false,
                });
            }
        }
    }

    pub(super) fn was_changed_by_run(&self, path: &RelPath) -> bool {
        self.query
            .changed
            .iter()
            .any(|change| change.path == path.as_str())
    }

    pub(super) fn was_made_by_run(&self, path: &RelPath) -> bool {
        let mut changes = self.query.changed.iter();
        changes.any(|change| change.kind == ChangeKind::Created && change.path == path.as_str())
    }

    /// The files that the run wrote and git does not track, each as a new one.
    pub(super) fn untracked_run_changes(
        &self,
        git: &Git,
        tracked: &[Difference],
    ) -> Result<Vec<Difference>, Failure> {
        let mut differences = Vec::new();
        if self.query.changed.is_empty() {
            return Ok(differences);
        }
        let in_index: HashSet<_> = git.tracked()?.into_iter().collect();
        for change in self.query.changed.iter().filter(|change| change.undoable) {
            let path = std::path::PathBuf::from(&change.path);
            let is_new = change.kind == ChangeKind::Created || !in_index.contains(&path);
            let on_disk = self
                .view
                .tree
                .workspace()
                .root()
                .join(&path)
                .symlink_metadata();
            if let Ok(metadata) = on_disk
                && metadata.is_file()
                && is_new
                && tracked
                    .iter()
                    .chain(&differences)
                    .all(|known| known.path != path)
            {
                let blob = Blob {
                    kind: Kind::File,
                    is_executable: metadata.permissions().mode() & 0o100 != 0,
                    id: String::new(),
                };
                differences.push(Difference {
                    path,
                    old_path: None,
                    old: None,
                    new: Some(blob),
                    place: git::Place::Edited(Default::default()),
                });
            }
        }
        Ok(differences)
    }
}
