//! A set of changes: each path with its starting state and its new one. The content of the files
//! is in the store's [`Objects`](crate::state::store::Objects).
//!
//! A held run is stored as these types, so any change but a new optional field needs a new format.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::state::undo::Node;
use crate::types::{Change, ChangeKind};
use crate::workspace::{RelPath, real_path};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChangeSet {
    pub saved: BTreeMap<RelPath, PathChange>,
    pub unsaved: BTreeMap<RelPath, UnsavedChange>,
}

/// `None` means that nothing is at the path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PathChange {
    pub before: Option<Node>,
    pub after: Option<Node>,
    /// When the new file was written. Applying keeps the order of these times, since `make`
    /// tells by it what is up to date.
    pub modified: Option<SystemTime>,
}

/// A change that is copied from the draft as it is, and that `undo` cannot take back. An install
/// makes too many of them to save.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnsavedChange {
    pub kind: ChangeKind,
    /// An absolute path with no link above it.
    pub source: PathBuf,
    /// When the run began. With no old content to compare, a later time on the user's file is
    /// what shows that they have changed it.
    pub since: Option<SystemTime>,
    /// When the source was written. A run that continues this one may write it again.
    pub modified: Option<SystemTime>,
}

impl PathChange {
    pub(crate) fn new(before: Option<Node>, after: Option<Node>) -> PathChange {
        PathChange {
            before,
            after,
            modified: None,
        }
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.before.iter().chain(&self.after)
    }

    /// Whether it only makes a folder, removes one, or changes its mode.
    pub(crate) fn is_of_folder(&self) -> bool {
        self.nodes().all(Node::is_folder)
    }
}

impl ChangeSet {
    /// Adds a path, unless its two states are the same. A pipe or a socket is never made.
    pub(crate) fn insert(&mut self, path: RelPath, mut change: PathChange) {
        change.after.take_if(|node| *node == Node::Special);
        if change.before == change.after {
            self.saved.remove(&path);
        } else {
            self.saved.insert(path, change);
        }
    }

    /// Adds a file, link or folder that is to be copied from `source`, or removed.
    pub(crate) fn insert_unsaved(&mut self, path: RelPath, kind: ChangeKind, source: PathBuf) {
        let folder = real_path(source.parent().unwrap_or(&source));
        let change = UnsavedChange {
            kind,
            since: None,
            modified: source
                .symlink_metadata()
                .and_then(|file| file.modified())
                .ok(),
            source: folder.join(source.file_name().unwrap_or_default()),
        };
        self.unsaved.insert(path, change);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.saved.is_empty() && self.unsaved.is_empty()
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.saved.keys().chain(self.unsaved.keys())
    }

    /// The changes of the paths that `is_wanted` accepts, with those of the folders above them.
    pub(crate) fn part(&self, is_wanted: impl Fn(&RelPath) -> bool) -> ChangeSet {
        let mut kept = HashSet::new();
        for path in self.paths().filter(|path| is_wanted(path)) {
            kept.extend(path.folders());
            kept.insert(path.clone());
        }
        let mut part = self.clone();
        part.saved.retain(|path, _| kept.contains(path));
        part.unsaved.retain(|path, _| kept.contains(path));
        part
    }

    /// The hashes of the content that the changes name.
    pub(crate) fn hashes(&self) -> impl Iterator<Item = String> {
        let nodes = self.saved.values().flat_map(PathChange::nodes);
        nodes.filter_map(Node::hash).map(String::from)
    }

    /// Lists a change for each file or link. A folder is listed only if nothing in it is.
    pub(crate) fn list(&self) -> Vec<Change> {
        let below_root = self.paths().filter(|path| !path.is_root());
        let parents: HashSet<_> = below_root.map(RelPath::parent).collect();
        let mut changes = Vec::new();
        let mut add = |path: &RelPath, kind: ChangeKind, undoable| {
            changes.push(Change {
                path: path.to_string(),
                kind,
                undoable,
            });
        };
        for (path, change) in &self.saved {
            if !(change.is_of_folder() && parents.contains(path)) {
                let kind = ChangeKind::between(change.before.is_some(), change.after.is_some());
                add(path, kind, true);
            }
        }
        for (path, change) in &self.unsaved {
            if !parents.contains(path) {
                add(path, change.kind, false);
            }
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        changes
    }
}
