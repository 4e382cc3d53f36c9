//! A journal folded into what it means for each path.

use std::collections::{BTreeMap, HashSet};
use std::io;

use super::{Entry, FORMAT, Node, Snapshot, change_kind};
use crate::base::private;
use crate::state::store::{Objects, RunFolder, read_lines};
use crate::types::{Change, ChangeKind, Scope};
use crate::workspace::RelPath;

/// A path from before the run to after it.
#[derive(Clone, Debug)]
pub struct Span {
    pub original: Option<Node>,
    pub last: Option<Node>,
    /// Someone else changed it between two of the run's changes.
    pub(super) interleaved: bool,
}

#[derive(Debug, Default)]
pub struct History {
    pub undoes: Option<String>,
    pub undone: bool,
    pub spans: BTreeMap<RelPath, Span>,
    pub(super) uncovered: BTreeMap<String, ChangeKind>,
    /// The last change, which a kill may have kept from happening, and what came before it.
    pub(super) unconfirmed: Option<(RelPath, Option<Node>)>,
    /// The snapshot from before a command whose end was never seen.
    pub(super) open_command: Option<(String, Scope)>,
}

pub(super) const SET_ASIDE: &str = "set-aside";
const UNDONE: &str = "undone";

impl History {
    /// Empty for a run that could not write.
    pub fn of(run: &RunFolder) -> io::Result<History> {
        let mut history = History::default();
        let entries = match read_lines(&run.journal()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(history),
            entries => entries?,
        };
        if let Some(Entry::Began { format, .. }) = entries.first()
            && *format > FORMAT
        {
            return Err(io::Error::other("a newer yori-code wrote it"));
        }
        entries.into_iter().for_each(|entry| history.add(entry));
        history.undone = run.path.join(UNDONE).exists();
        Ok(history)
    }

    pub fn mark(run: &RunFolder, undone: bool) -> io::Result<()> {
        let mark = run.path.join(UNDONE);
        match (undone, mark.exists()) {
            (true, false) => private::write(&mark, ""),
            (false, true) => std::fs::remove_file(mark),
            _ => Ok(()),
        }
    }

    pub(super) fn add(&mut self, entry: Entry) {
        self.unconfirmed = None;
        match entry {
            Entry::Began { undoes, .. } => self.undoes = undoes,
            Entry::Change {
                path,
                before,
                after,
            } => {
                let first = Span {
                    original: before.clone(),
                    last: before.clone(),
                    interleaved: false,
                };
                let span = self.spans.entry(path.clone()).or_insert(first);
                span.interleaved |= span.last != before;
                span.last = after;
                self.unconfirmed = Some((path, before));
            }
            // Its content from before the run is saved already.
            Entry::Uncovered { path, .. }
                if RelPath::new(&path).is_some_and(|path| self.spans.contains_key(&path)) => {}
            Entry::Uncovered { path, kind } => match (self.uncovered.get(&path), kind) {
                (Some(ChangeKind::Created), ChangeKind::Deleted) => {
                    drop(self.uncovered.remove(&path))
                }
                (Some(ChangeKind::Created), _) => {}
                _ => {
                    self.uncovered.insert(path, kind);
                }
            },
            Entry::CommandBegan { snapshot, scope } => self.open_command = Some((snapshot, scope)),
            Entry::CommandEnded => self.open_command = None,
        }
    }

    /// Whether the run's folder holds anything of the user's.
    pub fn holds_content(run: &RunFolder) -> bool {
        run.path.join(SET_ASIDE).exists()
            || !History::of(run)
                .is_ok_and(|history| history.spans.is_empty() && history.open_command.is_none())
    }

    /// Whether `undo` has anything to do.
    pub fn is_undoable(&self) -> bool {
        !self.undone
            && (self.open_command.is_some()
                || self.spans.values().any(|span| span.original != span.last))
    }

    /// One for each file or link. A folder is listed only if nothing in it is.
    pub fn changes(&self) -> Vec<Change> {
        let changed = || {
            self.spans
                .iter()
                .filter(|(_, span)| span.original != span.last)
        };
        let uncovered = self.uncovered.keys().filter_map(RelPath::new);
        let parents: HashSet<_> = changed()
            .filter(|(path, _)| !path.is_root())
            .map(|(path, _)| path.parent())
            .chain(uncovered.map(|path| path.parent()))
            .collect();
        let mut changes = BTreeMap::new();
        for (path, span) in changed() {
            let only_folders = span.original.iter().chain(&span.last).all(Node::is_folder);
            if !only_folders || !parents.contains(path) {
                changes.insert(
                    path.to_string(),
                    (
                        change_kind(span.original.is_some(), span.last.is_some()),
                        true,
                    ),
                );
            }
        }
        for (path, kind) in &self.uncovered {
            changes.insert(path.clone(), (*kind, false));
        }
        changes
            .into_iter()
            .map(|(path, (kind, undoable))| Change {
                path,
                kind,
                undoable,
            })
            .collect()
    }

    /// The saved content that undoing or showing this run needs.
    pub fn needed_objects(&self, objects: &Objects) -> Vec<String> {
        let snapshot = self
            .open_command
            .as_ref()
            .and_then(|(hash, _)| Snapshot::load(objects, hash).ok());
        let nodes = self
            .spans
            .values()
            .flat_map(|span| span.original.iter().chain(&span.last));
        let hash = |node: &Node| {
            if let Node::File { hash, .. } = node {
                Some(hash.clone())
            } else {
                None
            }
        };
        nodes
            .chain(snapshot.iter().flat_map(Snapshot::nodes))
            .filter_map(hash)
            .chain(self.open_command.iter().map(|(hash, _)| hash.clone()))
            .collect()
    }
}
