//! Brings a set of changes into a folder that someone else may have changed too.
//!
//! Text is merged line by line. Each path is checked again as it is written, and the apply is
//! either whole or taken back.

mod disk;
mod export;
mod lines;
mod merge;
mod plan;
#[cfg(test)]
mod tests;
mod transaction;

use std::collections::BTreeSet;
use std::io;

use cap_std::fs::Dir;

pub(crate) use self::disk::remove_leftovers;
pub(crate) use self::export::Exporter;
use self::merge::{Merged, Merger};
use self::plan::{NewContent, Planner};
use self::transaction::Transaction;
use crate::base::text::{clip, escape_line};
use crate::state::changes::{ChangeSet, PathChange};
use crate::state::store::Objects;
use crate::state::undo::{JournalWriter, Node};
use crate::workspace::RelPath;

/// How often an apply starts again because a path changed under it.
const MAX_ATTEMPTS: usize = 5;

/// What to do where a change cannot be merged with what is there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OnConflict {
    /// Apply nothing.
    Refuse,
    /// Write conflict markers into text. Leave any other path as it is.
    Mark,
    /// Put the change in place of what is there.
    Replace,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Conflict {
    pub path: RelPath,
    pub why: ConflictKind,
}

/// What someone else has done to a path.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ConflictKind {
    Lines,
    Changed,
    Created,
    Removed,
    FolderInUse,
    /// This path above it is no longer a folder.
    NoFolder(RelPath),
}

#[derive(Debug, Default)]
pub(crate) struct Applied {
    /// The paths that were not as they should be already.
    pub written: BTreeSet<RelPath>,
    /// The files that now have conflict markers.
    pub marked: BTreeSet<RelPath>,
    /// The paths that were left as they are, under [`OnConflict::Mark`].
    pub conflicts: Vec<Conflict>,
    /// The folders that could not be removed or given their mode. Most hold other files.
    pub folders_left: Vec<RelPath>,
}

/// Why nothing was applied. Only after `NotTakenBack` may a part be in place.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ApplyError {
    #[error("{}", list(.0, "the run began"))]
    Conflicts(Vec<Conflict>),
    #[error("{0} kept changing while it was written")]
    KeepsChanging(RelPath),
    #[error("cannot write {path}: {source}")]
    Io { path: RelPath, source: io::Error },
    #[error("the store cannot be written: {0}")]
    Store(io::Error),
    #[error("it was interrupted")]
    Cancelled,
    #[error("a write failed, and {path} could not be put back: {source}")]
    NotTakenBack { path: RelPath, source: io::Error },
}

/// Describes conflicts. `since` is the moment that the changes start from.
pub(crate) fn list(conflicts: &[Conflict], since: &str) -> String {
    let describe = |Conflict { path, why }: &Conflict| match why {
        ConflictKind::Lines => format!("{path} changed since {since}, on the same lines"),
        ConflictKind::Changed => format!("{path} changed since {since}"),
        ConflictKind::Created => format!("{path} was created since {since}"),
        ConflictKind::Removed => format!("{path} was removed since {since}"),
        ConflictKind::FolderInUse => format!("{path} is a folder that holds other files"),
        ConflictKind::NoFolder(above) => format!("{path} has no place, as {above} is not a folder"),
    };
    let descriptions: Vec<_> = conflicts.iter().map(describe).collect();
    escape_line(&clip(&descriptions.join("; "), 4000))
}

/// Names the path in an error.
fn at(path: &RelPath) -> impl Fn(io::Error) -> ApplyError {
    move |source| ApplyError::Io {
        path: path.clone(),
        source,
    }
}

/// What should be at a path that has `found` now, once the change is merged into it. The content
/// of `found` must be in `objects`, and that of the result is.
pub(crate) fn merge_node(
    path: &RelPath,
    change: &PathChange,
    found: Option<&Node>,
    objects: &Objects,
) -> Result<Option<Node>, ApplyError> {
    let on_conflict = OnConflict::Refuse;
    let merger = Merger {
        objects,
        on_conflict,
    };
    let open = || objects.open(found.and_then(Node::hash).unwrap_or_default());
    match merger
        .merge(change, found.cloned(), &open)
        .map_err(at(path))?
    {
        Merged::Clean(write) | Merged::Marked(write) => {
            if let NewContent::Merged { merged, .. } = &write.content {
                objects.save(merged).map_err(ApplyError::Store)?;
            }
            Ok(write.target)
        }
        Merged::Conflict(why) => {
            let path = path.clone();
            Err(ApplyError::Conflicts(vec![Conflict { path, why }]))
        }
    }
}

/// Applies changes to any folder. With a journal, `undo` can take them back, also after a kill.
pub(crate) fn apply(
    dir: &Dir,
    changes: &ChangeSet,
    objects: &Objects,
    on_conflict: OnConflict,
    mut journal: Option<&mut JournalWriter>,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<Applied, ApplyError> {
    let planner = Planner {
        dir,
        merger: Merger {
            objects,
            on_conflict,
        },
    };
    let mut attempts = 0;
    loop {
        let writes = planner.plan(changes)?;
        if !writes.conflicts.is_empty() && on_conflict != OnConflict::Mark {
            return Err(ApplyError::Conflicts(writes.conflicts));
        }
        let transaction = Transaction {
            planner: &planner,
            changes,
            writes,
            journal: journal.as_deref_mut(),
            is_cancelled,
            progress: Default::default(),
        };
        attempts += 1;
        match transaction.run() {
            Err(ApplyError::KeepsChanging(_)) if attempts < MAX_ATTEMPTS => {}
            result => return result,
        }
    }
}
