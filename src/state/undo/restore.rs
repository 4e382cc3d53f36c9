//! Undoes a run. All is checked before anything changes, and each change is journalled
//! like any other, so an undo can be resumed and can itself be undone.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use cap_std::fs::Dir;

use super::format::StoredKind;
use super::history::Span;
use super::snapshot::Snapshotter;
use super::{History, Journal, MAX_SAVED_BYTES, Node, Snapshot, disk};
use crate::state::store::Store;
use crate::workspace::{RelPath, Rules, Secrets, Tree, View, Workspace};

#[derive(Debug)]
pub(crate) struct Conflict {
    pub path: RelPath,
    pub why: &'static str,
}

/// What undoing a run would do.
pub(crate) struct Restoration {
    /// What each path goes back to.
    targets: BTreeMap<RelPath, Option<Node>>,
    touched: Vec<RelPath>,
    /// Only `--force` goes past these.
    pub conflicts: Vec<Conflict>,
    /// Changed files whose old content was never saved.
    pub beyond_reach: Vec<String>,
}

impl Restoration {
    pub(crate) fn plan(
        mut history: History,
        workspace: &Workspace,
        dir: &Dir,
        store: &Store,
    ) -> io::Result<Restoration> {
        let objects = store.objects();
        let unconfirmed = history.unconfirmed.take();
        let in_doubt = add_killed_command(&mut history, workspace, store)?;
        let mut plan = Restoration {
            targets: BTreeMap::new(),
            touched: history.spans.keys().cloned().collect(),
            conflicts: Vec::new(),
            beyond_reach: history.uncovered.into_keys().collect(),
        };
        for (path, span) in history.spans {
            let (now, _) = disk::read(dir, &path).map_err(at(&path))?;
            let is_last_change = unconfirmed.as_ref().is_some_and(|(last, _)| *last == path);
            if now == span.original || (span.original == span.last && !is_last_change) {
                continue;
            }
            // Load the old content now, so that a damaged store stops the undo before it starts.
            if let Some(Node::File { hash, .. }) = &span.original {
                objects.load(hash).map_err(at(&path))?;
            }
            let never_happened = is_last_change
                && unconfirmed
                    .as_ref()
                    .is_some_and(|(_, before)| *before == now);
            let why = if in_doubt.contains(&path) {
                Some("changed during or after a command that was killed")
            } else if span.interleaved {
                Some("was also changed by someone else during the run")
            } else if never_happened || is_as_left(dir, &path, &span, &now) {
                None
            } else {
                Some("changed since the run")
            };
            if let Some(why) = why {
                plan.conflicts.push(Conflict {
                    path: path.clone(),
                    why,
                });
            }
            plan.targets.insert(path, span.original);
        }
        Ok(plan)
    }

    /// Puts every path back. A folder that the run created stays if someone has put other files
    /// in it.
    pub(crate) fn apply(&self, journal: &mut Journal) -> io::Result<()> {
        // Open the folders first and set their modes last, since a mode may forbid writing.
        let mut final_folders = self.open_folders(journal)?;
        final_folders.extend(self.targets.clone());
        final_folders.retain(|_, target| is_folder(target));

        // Remove the temporary files of writes that were killed.
        for path in &self.touched {
            let _ = journal.dir.remove_file(disk::temporary_for(path));
        }
        for (path, target) in self.targets.iter().rev() {
            make_room(journal, path, target).map_err(at(path))?;
        }
        for (path, target) in &self.targets {
            if let Some(node) = target {
                restore(journal, path, node).map_err(at(path))?;
            }
        }
        for (path, folder) in final_folders.into_iter().rev() {
            journal.replace(&path, folder, &[]).map_err(at(&path))?;
        }
        Ok(())
    }

    /// Makes the folders at and above the targets writable, and returns them as they were.
    fn open_folders(&self, journal: &mut Journal) -> io::Result<BTreeMap<RelPath, Option<Node>>> {
        let mut folders = BTreeMap::new();
        for target in self.targets.keys() {
            for path in [target.parent(), target.clone()] {
                if disk::is_folder(&journal.dir, &path)
                    && let (Some(Node::Folder { mode }), _) = disk::read(&journal.dir, &path)?
                {
                    let open = Node::Folder { mode: mode | 0o700 };
                    journal.replace(&path, Some(open), &[]).map_err(at(&path))?;
                    folders.entry(path).or_insert(Some(Node::Folder { mode }));
                }
            }
        }
        Ok(folders)
    }
}

/// If a command's end was never journalled, adds all that has changed since its start to the
/// history. Returns those paths, since the user may have changed them and not the command.
fn add_killed_command(
    history: &mut History,
    workspace: &Workspace,
    store: &Store,
) -> io::Result<BTreeSet<RelPath>> {
    let mut in_doubt = BTreeSet::new();
    let Some((hash, scope)) = &history.open_command else {
        return Ok(in_doubt);
    };
    let secrets = Secrets::discover(workspace, Vec::new(), &[]).map_err(io::Error::other)?;
    let rules = Rules::new(workspace, scope, secrets.into()).map_err(io::Error::other)?;
    let tree = Tree::on_disk(workspace).map_err(io::Error::other)?;
    let objects = store.objects();
    let before = Snapshot::load(&objects, hash)?;
    let snapshotter = Snapshotter {
        view: &View {
            tree: tree.into(),
            rules: rules.into(),
        },
        store,
        objects: &objects,
        history,
        never_saved: &before.unsaved(),
    };
    let mut now = snapshotter.take(Some(&before))?;
    // Name a new secret but leave it in place, since by now it may well be the user's.
    for path in now.take_planted(&before) {
        history
            .uncovered
            .insert(path.to_string_lossy().into(), StoredKind::Created);
    }
    for entry in now.changes_since(&before) {
        history.add(entry);
        if let Some((path, _)) = history.unconfirmed.take() {
            in_doubt.insert(path);
        }
    }
    Ok(in_doubt)
}

/// Whether a path is as the run, or an undo of it that was stopped, left it.
fn is_as_left(dir: &Dir, path: &RelPath, span: &Span, now: &Option<Node>) -> bool {
    if *now == span.last {
        return true;
    }
    if span.last == Some(Node::Special)
        && let Ok(file) = dir.symlink_metadata(path)
        && file.len() > MAX_SAVED_BYTES
    {
        return true;
    }
    match now {
        // An undo that was stopped leaves a gap where a folder turns into a file, or back.
        None => is_folder(&span.original) != is_folder(&span.last),
        Some(Node::Folder { .. }) => is_folder(&span.original) || is_folder(&span.last),
        Some(_) => false,
    }
}

/// Removes what is at a path, unless the target can be put over it.
fn make_room(journal: &mut Journal, path: &RelPath, target: &Option<Node>) -> io::Result<()> {
    if target.is_some() && is_folder(target) == disk::is_folder(&journal.dir, path) {
        return Ok(());
    }
    match journal.replace(path, None, &[]) {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty && target.is_none() => {
            Ok(())
        }
        result => result,
    }
}

fn restore(journal: &mut Journal, path: &RelPath, node: &Node) -> io::Result<()> {
    let content = match node {
        Node::Special => return Ok(()),
        Node::Folder { .. } => return journal.make_folders(path),
        Node::File { hash, .. } => journal.objects.load(hash)?,
        Node::Link { .. } => Vec::new(),
    };
    journal.put(path, node.clone(), &content)
}

fn is_folder(node: &Option<Node>) -> bool {
    node.as_ref().is_some_and(Node::is_folder)
}

/// Names the path in an error.
fn at(path: &RelPath) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{path}: {error}"))
}
