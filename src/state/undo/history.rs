//! A journal folded into what it means for each path.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::format::{Entry, FORMAT, Node, Seen, StoredSnapshot};
use crate::base::file::read_if_present;
use crate::base::private;
use crate::state::changes::{ChangeSet, PathChange, UnsavedChange};
use crate::state::store::{Objects, RunFolder, read_lines};
use crate::types::{Change, ChangeKind, Scope};
use crate::workspace::RelPath;

/// A path from before the run to after it.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub original: Option<Node>,
    pub last: Option<Node>,
    /// Someone else changed it between two of the run's changes.
    pub(super) interleaved: bool,
}

impl Span {
    fn is_changed(&self) -> bool {
        self.original != self.last
    }

    fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.original.iter().chain(&self.last)
    }
}

#[derive(Debug, Default)]
pub(crate) struct History {
    pub undoes: Option<String>,
    pub undone: bool,
    /// What `undo --only` has taken back.
    pub undone_paths: BTreeSet<RelPath>,
    /// When its last apply began, spelled as a run's id. A journal of format 1 does not say.
    pub applied_at: Option<String>,
    /// The paths of an apply that was killed. Each may or may not have been written.
    pub unfinished: BTreeSet<RelPath>,
    pub(super) spans: BTreeMap<RelPath, Span>,
    /// The changes that cannot be undone.
    pub uncovered: BTreeMap<String, ChangeKind>,
    /// The last change, which a kill may have kept from happening, and what came before it.
    pub(super) unconfirmed: Option<(RelPath, Option<Node>)>,
    /// The snapshot from before a command whose end was never seen.
    pub(super) open_command: Option<(String, Scope)>,
}

/// Where a run of format 1 put what a command had made at a path that it may not write.
const SET_ASIDE: &str = "set-aside";
const UNDONE: &str = "undone";
const UNDONE_PATHS: &str = "undone-paths.json";

impl History {
    /// Reads a run's journal. The history is empty for a run that could not write.
    pub(crate) fn of(run: &RunFolder) -> io::Result<History> {
        let mut history = History::default();
        let entries = match read_lines(&run.journal(), FORMAT) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(history),
            entries => entries?,
        };
        for entry in entries {
            history.add(entry);
        }
        history.undone = run.path.join(UNDONE).exists();
        if let Some(paths) = read_if_present(&run.path.join(UNDONE_PATHS))? {
            history.undone_paths = serde_json::from_slice(&paths)?;
        }
        Ok(history)
    }

    /// Sorts runs by when they were applied, which need not be the order in which they began.
    pub(crate) fn last_applied_first(mut runs: Vec<RunFolder>) -> Vec<RunFolder> {
        runs.retain(|run| run.journal().exists());
        runs.sort_by_cached_key(|run| {
            let applied_at = History::of(run).ok().and_then(|history| history.applied_at);
            std::cmp::Reverse(applied_at.unwrap_or_else(|| run.id.clone()))
        });
        runs
    }

    pub(crate) fn mark_paths(run: &RunFolder, undone: &BTreeSet<RelPath>) -> io::Result<()> {
        let file = run.path.join(UNDONE_PATHS);
        if undone.is_empty() && !file.exists() {
            return Ok(());
        }
        private::replace(&file, serde_json::to_vec(undone)?)
    }

    pub(crate) fn mark(run: &RunFolder, undone: bool) -> io::Result<()> {
        let mark = run.path.join(UNDONE);
        match (undone, mark.exists()) {
            (true, false) => private::write(&mark, ""),
            (false, true) => std::fs::remove_file(mark),
            _ => Ok(()),
        }
    }

    /// Prepares the journal of a run that is applied again after an `undo`.
    pub(super) fn forget_undoing(run: &RunFolder) -> io::Result<()> {
        if run.path.join(UNDONE).exists() && run.journal().exists() {
            std::fs::remove_file(run.journal())?;
        }
        History::mark_paths(run, &BTreeSet::new())?;
        History::mark(run, false)
    }

    fn add(&mut self, entry: Entry) {
        self.unconfirmed = None;
        match entry {
            Entry::Began { undoes, .. } => self.undoes = undoes,
            Entry::ApplyBegan { at } => self.applied_at = Some(at),
            Entry::ApplyEnded => self.unfinished.clear(),
            Entry::Change {
                path,
                before,
                after,
            } => {
                // A second entry for a path replaces the first. That one was undone since, or it
                // was never written, because someone saved the file just before.
                if self.applied_at.is_some() {
                    self.unfinished.insert(path.clone());
                    self.spans.remove(&path);
                }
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
            Entry::Uncovered { path, kind } => self.add_uncovered(path, kind),
            Entry::CommandBegan { snapshot, scope } => {
                self.open_command = Some((snapshot, scope.into()));
            }
            Entry::CommandEnded => self.open_command = None,
        }
    }

    fn add_uncovered(&mut self, path: String, kind: ChangeKind) {
        if self.applied_at.is_some() {
            self.unfinished.extend(RelPath::new(&path));
        }
        let original_is_saved =
            RelPath::new(&path).is_some_and(|path| self.spans.contains_key(&path));
        if original_is_saved {
            return;
        }
        if self.uncovered.get(&path) != Some(&ChangeKind::Created) {
            self.uncovered.insert(path, kind);
        } else if kind == ChangeKind::Deleted {
            self.uncovered.remove(&path);
        }
    }

    /// Whether the run's folder holds anything of the user's.
    pub(crate) fn holds_content(run: &RunFolder) -> bool {
        run.is_held()
            || run.path.join(SET_ASIDE).exists()
            || !History::of(run)
                .is_ok_and(|history| history.spans.is_empty() && history.open_command.is_none())
    }

    /// Whether `undo` has anything to do.
    pub(crate) fn is_undoable(&self) -> bool {
        let is_left = |(path, span): (&RelPath, &Span)| {
            span.is_changed() && !self.undone_paths.contains(path)
        };
        !self.undone && (self.open_command.is_some() || self.spans.iter().any(is_left))
    }

    /// What the run's applies have changed, whether or not that was undone since.
    pub(crate) fn change_set(&self) -> ChangeSet {
        let mut changes = ChangeSet::default();
        for (path, span) in self.spans.iter().filter(|(_, span)| span.is_changed()) {
            let change = PathChange {
                before: span.original.clone(),
                after: span.last.clone(),
                modified: None,
            };
            changes.saved.insert(path.clone(), change);
        }
        for (path, &kind) in &self.uncovered {
            let source = Default::default();
            changes.unsaved.extend(RelPath::new(path).map(|path| {
                (
                    path,
                    UnsavedChange {
                        kind,
                        source,
                        since: None,
                    },
                )
            }));
        }
        changes
    }

    pub(crate) fn changes(&self) -> Vec<Change> {
        self.change_set().list()
    }

    /// The hashes of the saved content that undoing or showing this run needs.
    pub(crate) fn needed_objects(&self, objects: &Objects) -> Vec<String> {
        let journalled = self.spans.values().flat_map(Span::nodes);
        let mut hashes: Vec<_> = journalled
            .filter_map(Node::hash)
            .map(String::from)
            .collect();
        if let Some((hash, _)) = &self.open_command {
            hashes.push(hash.clone());
            for seen in StoredSnapshot::load(objects, hash)
                .unwrap_or_default()
                .seen
                .into_values()
            {
                if let Seen::Saved(Node::File { hash, .. }) = seen {
                    hashes.push(hash);
                }
            }
        }
        hashes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::store::Store;

    /// An empty text stands for nothing, `/` for a folder, and any other for a file.
    fn change(path: &str, before: &str, after: &str) -> Entry {
        let node = |text: &str| match text {
            "" => None,
            "/" => Some(Node::Folder { mode: 0o755 }),
            hash => Some(Node::File {
                hash: hash.into(),
                mode: 0o644,
            }),
        };
        Entry::Change {
            path: RelPath::new(path).unwrap(),
            before: node(before),
            after: node(after),
        }
    }

    #[test]
    fn entries_fold_into_one_change_for_each_path() {
        use ChangeKind::{Created, Deleted, Modified};
        let unsaved = |kind| Entry::Uncovered {
            path: "a".into(),
            kind,
        };
        let cases = [
            (
                vec![change("a", "", "1"), change("a", "1", "2")],
                "created a true",
            ),
            (
                vec![change("a", "1", "2"), change("a", "2", "")],
                "deleted a true",
            ),
            (vec![change("a", "1", "2"), change("a", "2", "1")], ""),
            (vec![change("d", "", "/")], "created d true"),
            (
                vec![change("d", "", "/"), change("d/a", "", "1")],
                "created d/a true",
            ),
            (vec![unsaved(Created), unsaved(Modified)], "created a false"),
            (vec![unsaved(Created), unsaved(Deleted)], ""),
            (
                vec![change("a", "1", "2"), unsaved(Deleted)],
                "modified a true",
            ),
        ];
        for (entries, expected) in cases {
            let mut history = History::default();
            for entry in &entries {
                history.add(entry.clone());
            }
            let describe = |c: &Change| format!("{} {} {}", c.kind, c.path, c.undoable);
            let listed: Vec<_> = history.changes().iter().map(describe).collect();
            assert_eq!(listed.join(", "), expected, "{entries:?}");
        }
    }

    #[test]
    fn a_newer_journal_is_refused_though_its_entries_do_not_parse() {
        let state = tempfile::tempdir().unwrap();
        let store = Store::of_workspace(state.path(), "/w".as_ref());
        let run = store.create_run("r").unwrap();
        for (format, is_newer) in [(FORMAT, false), (FORMAT + 1, true)] {
            let began = serde_json::json!({"entry": "began", "format": format});
            std::fs::write(run.journal(), format!("{began}\n{{}}\n")).unwrap();
            let message = History::of(&run).unwrap_err().to_string();
            assert_eq!(message == "a newer yori-code wrote it", is_newer);
        }
    }
}
