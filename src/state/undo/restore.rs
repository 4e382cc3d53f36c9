//! Taking a run back. All is checked before anything changes, and each change is journalled
//! like any other, so an undo can be resumed and can itself be undone.

use std::collections::BTreeMap;
use std::io;

use cap_std::fs::Dir;

use super::snapshot::Snapshotter;
use super::{History, Journal, Node, Snapshot, disk};
use crate::state::store::Store;
use crate::types::ChangeKind;
use crate::workspace::{RelPath, Rules, Tree, View, Workspace};

#[derive(Debug)]
pub struct Conflict {
    pub path: RelPath,
    pub why: &'static str,
}

/// What undoing a run would do.
pub struct Restoration {
    /// What each path goes back to.
    targets: BTreeMap<RelPath, Option<Node>>,
    touched: Vec<RelPath>,
    /// Only `--force` goes past these.
    pub conflicts: Vec<Conflict>,
    /// Changed files whose old content was never saved.
    pub beyond_reach: Vec<String>,
}

impl Restoration {
    pub fn plan(
        mut history: History,
        workspace: &Workspace,
        dir: &Dir,
        store: &Store,
    ) -> io::Result<Restoration> {
        let objects = store.objects();
        let unconfirmed = history.unconfirmed.take();
        let mut in_doubt = Vec::new();
        if let Some((hash, scope)) = history.open_command.clone() {
            let rules = Rules::new(workspace, &scope, &[])
                .map_err(io::Error::other)?
                .into();
            let view = &View {
                tree: Tree::on_disk(workspace).map_err(io::Error::other)?.into(),
                rules,
            };
            let before = Snapshot::load(&objects, &hash)?;
            let mut now = Snapshotter {
                view,
                store,
                objects: &objects,
                history: &history,
                never_saved: &before.unsaved(),
            }
            .take(Some(&before))?;
            // By now, a new secret may well be the user's, so it is only named.
            let planted = now.take_planted(&before);
            history.uncovered.extend(
                planted
                    .iter()
                    .map(|path| (path.to_string_lossy().into(), ChangeKind::Created)),
            );
            for entry in now.changes_since(&before) {
                history.add(entry);
                in_doubt.extend(history.unconfirmed.take().map(|(path, _)| path));
            }
            in_doubt.sort();
        }
        let mut plan = Restoration {
            targets: BTreeMap::new(),
            touched: history.spans.keys().cloned().collect(),
            conflicts: Vec::new(),
            beyond_reach: history.uncovered.into_keys().collect(),
        };
        for (path, span) in history.spans {
            let about = |error| io::Error::other(format!("{path}: {error}"));
            let (now, _) = disk::read(dir, &path).map_err(about)?;
            if now == span.original
                || (span.original == span.last
                    && unconfirmed.as_ref().is_none_or(|(last, _)| *last != path))
            {
                continue;
            }
            if let Some(Node::File { hash, .. }) = &span.original {
                objects.load(hash).map_err(about)?;
            }
            let is_folder = |node: &Option<Node>| node.as_ref().is_some_and(Node::is_folder);
            // An undo that was stopped leaves a gap where a folder turns into a file, or back.
            let half_undone = now.is_none() && is_folder(&span.original) != is_folder(&span.last);
            let as_left = now == span.last
                || (span.last == Some(Node::Special)
                    && dir
                        .symlink_metadata(&path)
                        .is_ok_and(|file| file.len() > super::MAX_SAVED_BYTES))
                || (is_folder(&now) && (is_folder(&span.last) || is_folder(&span.original)));
            let why = if in_doubt.binary_search(&path).is_ok() {
                Some("changed during or after a command that was killed")
            } else if span.interleaved {
                Some("was also changed by someone else during the run")
            } else if as_left || half_undone || unconfirmed == Some((path.clone(), now)) {
                None
            } else {
                Some("changed since the run")
            };
            plan.conflicts.extend(why.map(|why| Conflict {
                path: path.clone(),
                why,
            }));
            plan.targets.insert(path, span.original);
        }
        Ok(plan)
    }

    /// Removes the temporary files of writes that were killed.
    fn tidy(&self, dir: &Dir) {
        for path in &self.touched {
            let _ = dir.remove_file(disk::temporary_for(path));
        }
    }

    /// A folder that the run created stays if someone has put other files in it.
    pub fn apply(&self, journal: &mut Journal) -> io::Result<()> {
        let about = |path: &RelPath, error: io::Error| io::Error::other(format!("{path}: {error}"));
        // A folder's own mode may forbid writing in it, so modes are opened first and settled last.
        let mut final_modes = BTreeMap::new();
        for path in self
            .targets
            .keys()
            .flat_map(|path| [path.parent(), path.clone()])
        {
            if disk::is_folder(&journal.dir, &path)
                && let (Some(Node::Folder { mode }), _) = disk::read(&journal.dir, &path)?
            {
                journal
                    .replace(&path, Some(Node::Folder { mode: mode | 0o700 }), &[])
                    .map_err(|error| about(&path, error))?;
                final_modes
                    .entry(path)
                    .or_insert(Some(Node::Folder { mode }));
            }
        }
        final_modes.extend(self.targets.clone());
        final_modes.retain(|_, target| target.as_ref().is_some_and(Node::is_folder));
        self.tidy(&journal.dir);
        for (path, target) in self.targets.iter().rev() {
            let is_folder = disk::is_folder(&journal.dir, path);
            if target
                .as_ref()
                .is_none_or(|target| target.is_folder() != is_folder)
            {
                match journal.replace(path, None, &[]) {
                    Err(error)
                        if error.kind() == io::ErrorKind::DirectoryNotEmpty && target.is_none() => {
                    }
                    removed => removed.map_err(|error| about(path, error))?,
                }
            }
        }
        for (path, target) in &self.targets {
            let restored = match target {
                None | Some(Node::Special) => continue,
                Some(Node::Folder { .. }) => journal.make_folders(path),
                Some(node) => journal.make_folders(&path.parent()).and_then(|()| {
                    let content = if let Node::File { hash, .. } = node {
                        journal.objects.load(hash)?
                    } else {
                        Vec::new()
                    };
                    journal.replace(path, target.clone(), &content)
                }),
            };
            restored.map_err(|error| about(path, error))?;
        }
        final_modes
            .into_iter()
            .rev()
            .try_for_each(|(path, folder)| {
                journal
                    .replace(&path, folder, &[])
                    .map_err(|error| about(&path, error))
            })
    }
}
