//! A journal folded into what it means for each path.

use std::collections::BTreeSet;
use std::io;

use super::format::{Entry, FORMAT, Node, Seen, load_snapshot};
use crate::base::file::read_if_present;
use crate::base::private;
use crate::state::changes::{ChangeSet, PathChange, UnsavedChange};
use crate::state::held::Held;
use crate::state::store::{Objects, RunFolder, read_lines};
use crate::types::{ChangeKind, Scope};
use crate::workspace::RelPath;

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
    /// What the run's applies have changed, whether or not that was undone since.
    pub changes: ChangeSet,
    /// In format 1, the paths that someone else changed between two of the run's changes.
    pub(super) interleaved: BTreeSet<RelPath>,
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
                    self.changes.saved.remove(&path);
                }
                self.unconfirmed = Some((path.clone(), before.clone()));
                let change = self.changes.saved.entry(path.clone());
                let change = change.or_insert(PathChange::new(before.clone(), before.clone()));
                if change.after != before {
                    self.interleaved.insert(path);
                }
                change.after = after;
            }
            Entry::Uncovered { path, kind } => {
                if let Some(path) = RelPath::new(path) {
                    self.add_unsaved(path, kind);
                }
            }
            Entry::CommandBegan { snapshot, scope } => {
                self.open_command = Some((snapshot, scope));
            }
            Entry::CommandEnded => self.open_command = None,
        }
    }

    fn add_unsaved(&mut self, path: RelPath, kind: ChangeKind) {
        if self.applied_at.is_some() {
            self.unfinished.insert(path.clone());
        }
        let ChangeSet { saved, unsaved } = &mut self.changes;
        let was_created = unsaved
            .get(&path)
            .is_some_and(|first| first.kind == ChangeKind::Created);
        if was_created && kind == ChangeKind::Deleted {
            unsaved.remove(&path);
        } else if !was_created && !saved.contains_key(&path) {
            let (source, since, modified) = Default::default();
            unsaved.insert(
                path,
                UnsavedChange {
                    kind,
                    source,
                    since,
                    modified,
                },
            );
        }
    }

    /// Whether the run's folder holds anything of the user's.
    pub(crate) fn holds_content(run: &RunFolder) -> bool {
        run.is_held()
            || run.path.join(SET_ASIDE).exists()
            || !History::of(run).is_ok_and(|history| {
                history.changes.saved.is_empty() && history.open_command.is_none()
            })
    }

    /// Whether `undo` has anything to do.
    pub(crate) fn is_undoable(&self) -> bool {
        let mut paths = self.change_set().saved.into_keys();
        let has_any_left = paths.any(|path| !self.undone_paths.contains(&path));
        !self.undone && (self.open_command.is_some() || has_any_left)
    }

    /// Its changes, without the paths that it left as it had found them.
    pub(crate) fn change_set(&self) -> ChangeSet {
        let mut changes = self.changes.clone();
        changes
            .saved
            .retain(|_, change| change.before != change.after);
        changes
    }

    /// The hashes of the saved content that applying, undoing or showing a run needs.
    pub(crate) fn needed_objects(run: &RunFolder, objects: &Objects) -> io::Result<Vec<String>> {
        let history = History::of(run)?;
        let mut hashes = Vec::from_iter(history.changes.hashes());
        hashes.extend(
            Held::read(run)?
                .iter()
                .flat_map(|held| held.changes.hashes()),
        );
        if let Some((hash, _)) = history.open_command {
            for seen in load_snapshot(objects, &hash)
                .unwrap_or_default()
                .into_values()
            {
                if let Seen::Saved(Node::File { hash, .. }) = seen {
                    hashes.push(hash);
                }
            }
            hashes.push(hash);
        }
        Ok(hashes)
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
            let describe =
                |c: &crate::types::Change| format!("{} {} {}", c.kind, c.path, c.undoable);
            let listed: Vec<_> = history.change_set().list().iter().map(describe).collect();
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
