//! A run's changes turned around, so that applying them undoes the run.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use cap_std::fs::Dir;

use super::format::{Seen, load_snapshot};
use super::{History, Node};
use crate::base::text::sha256;
use crate::state::changes::{ChangeSet, PathChange};
use crate::state::nodes;
use crate::state::store::Objects;
use crate::workspace::{RelPath, Rules, Secrets, Tree, Workspace};

/// In format 1, the content of a larger file that a command wrote was not saved.
const MAX_SAVED_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub(crate) struct Reversal {
    pub changes: ChangeSet,
    /// The paths of which a journal of format 1 cannot tell who changed them, each with the
    /// reason. Only `--force` goes past these.
    pub doubts: BTreeMap<RelPath, &'static str>,
}

impl Reversal {
    pub(crate) fn new(
        history: &History,
        workspace: &Workspace,
        dir: &Dir,
        objects: &Objects,
    ) -> io::Result<Reversal> {
        let mut reversal = Reversal::default();
        for (path, PathChange { before, after, .. }) in &history.changes.saved {
            if history.undone_paths.contains(path) || *before == Some(Node::Special) {
                continue;
            }
            let mut last = after.clone();
            if history.applied_at.is_none() {
                last = last_in_format_1(history, path, last, dir)?;
                if history.interleaved.contains(path) && nodes::read(dir, path)? != *before {
                    let why = "was also changed by someone else during the run";
                    reversal.doubts.insert(path.clone(), why);
                }
            }
            reversal
                .changes
                .insert(path.clone(), PathChange::new(last, before.clone()));
        }
        reversal.add_killed_command(history, workspace, dir, objects)?;
        Ok(reversal)
    }

    /// In format 1 a command could write the workspace itself, after a snapshot. If it was killed,
    /// all that differs from the snapshot may be its work, or else the user's.
    fn add_killed_command(
        &mut self,
        history: &History,
        workspace: &Workspace,
        dir: &Dir,
        objects: &Objects,
    ) -> io::Result<()> {
        let Some((hash, scope)) = &history.open_command else {
            return Ok(());
        };
        let seen = load_snapshot(objects, hash)?;
        let secrets = Secrets::discover(workspace, Vec::new(), &[]).map_err(io::Error::other)?;
        let rules = Rules::new(workspace, scope, secrets.into()).map_err(io::Error::other)?;
        let tree = Tree::on_disk(workspace).map_err(io::Error::other)?;
        let on_disk = tree.entries(&RelPath::default(), usize::MAX);
        let mut paths: BTreeSet<_> = seen.keys().filter_map(RelPath::new).collect();
        for (path, _) in on_disk {
            if rules
                .may_change(path.as_ref(), nodes::is_folder(dir, &path))
                .is_ok()
            {
                paths.insert(path);
            }
        }
        for path in paths {
            let saved = match seen.get(path.as_str()) {
                Some(Seen::Saved(node)) => Some(node.clone()),
                Some(_) => continue,
                None => None,
            };
            let now = nodes::read(dir, &path)?;
            if now != saved && !history.undone_paths.contains(&path) {
                let journalled = history.changes.saved.get(&path);
                let original = journalled.map_or(saved, |change| change.before.clone());
                self.changes
                    .insert(path.clone(), PathChange::new(now, original));
                self.doubts
                    .insert(path, "changed during or after a command that was killed");
            }
        }
        Ok(())
    }
}

/// What a run that wrote the workspace change by change has left at a path.
fn last_in_format_1(
    history: &History,
    path: &RelPath,
    journalled: Option<Node>,
    dir: &Dir,
) -> io::Result<Option<Node>> {
    // A kill may have kept the last change from happening, and left its temporary file.
    if let Some((last_path, before)) = &history.unconfirmed
        && last_path == path
    {
        let temporary = format!(".yori-{}.tmp", &sha256(path.name())[..16]);
        let _ = dir.remove_file(path.parent().as_ref().join(temporary));
        if nodes::read(dir, path)? == *before {
            return Ok(before.clone());
        }
    }
    let is_large = || {
        dir.symlink_metadata(path)
            .is_ok_and(|file| file.len() > MAX_SAVED_BYTES)
    };
    if journalled == Some(Node::Special) && is_large() {
        return nodes::read(dir, path);
    }
    Ok(journalled)
}
