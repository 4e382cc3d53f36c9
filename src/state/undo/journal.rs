//! The one way to change a workspace: journal first, then disk.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use cap_std::fs::{Dir, MetadataExt};
use serde_json::json;

use super::disk::Flush;
use super::format::{Entry, FORMAT, Identity, Node, StoredKind};
use super::history::SET_ASIDE;
use super::snapshot::Snapshotter;
use super::{History, Snapshot, disk};
use crate::base::text::sha256;
use crate::state::store::{Appender, Objects, RunFolder, Store, WriteLock, sync};
use crate::types::{Change, Scope};
use crate::workspace::{RelPath, View};

pub(crate) struct Journal {
    pub(super) dir: Dir,
    pub(super) objects: Objects,
    store: Store,
    run: RunFolder,
    /// `None` for an undo that the store has no room to record.
    file: Option<Appender>,
    history: History,
    /// All that was logged, so that the changes of one stage can be told.
    entries: Vec<Entry>,
    folder_mode: u32,
    /// The files that the snapshot before the run's first command did not save.
    never_saved: Option<HashSet<Identity>>,
    lock: Option<WriteLock>,
    recent: Vec<Replacement>,
}

/// One change, with the hashes of its content. There is none for what is not a file.
pub(crate) struct Replacement {
    pub path: RelPath,
    pub old_hash: Option<String>,
    pub new_hash: Option<String>,
}

fn hash_of(node: &Option<Node>) -> Option<String> {
    match node {
        Some(Node::File { hash, .. }) => Some(hash.clone()),
        _ => None,
    }
}

impl Journal {
    pub(crate) fn begin(
        dir: Dir,
        store: &Store,
        run: &RunFolder,
        lock: WriteLock,
        undoes: Option<&str>,
    ) -> io::Result<Journal> {
        let mut journal = Journal::unrecorded(dir, store, run, lock);
        journal.file = Some(Appender::create(&run.journal())?);
        journal.folder_mode = disk::default_folder_mode(&run.path)?;
        journal.log(vec![Entry::Began {
            format: FORMAT,
            undoes: undoes.map(Into::into),
        }])?;
        // Sync the folders that lead to the journal, since any of them may be new.
        for folder in run.path.ancestors().take(4) {
            sync(folder)?;
        }
        Ok(journal)
    }

    /// A journal that saves nothing. It may replace only content that `run` has saved already.
    pub(crate) fn unrecorded(dir: Dir, store: &Store, run: &RunFolder, lock: WriteLock) -> Journal {
        Journal {
            dir,
            objects: store.objects(),
            store: store.clone(),
            run: run.clone(),
            file: None,
            history: History::default(),
            entries: Vec::new(),
            folder_mode: 0o755,
            never_saved: None,
            lock: Some(lock),
            recent: Vec::new(),
        }
    }

    /// Lets the next writing run in, and refuses any later change. Gives the changes, and how
    /// many bytes were saved for them.
    pub(crate) fn close(&mut self) -> (Vec<Change>, u64) {
        self.lock = None;
        let objects = std::mem::replace(&mut self.objects, self.store.objects());
        (self.history.changes(), objects.added_bytes())
    }

    /// How far it has got, for [`Journal::changes_since`].
    pub(crate) fn mark(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn changes_since(&self, mark: usize) -> Vec<Change> {
        let mut history = History::default();
        for entry in &self.entries[mark..] {
            history.add(entry.clone());
        }
        history.changes()
    }

    /// The changes since this was last called.
    pub(crate) fn take_recent(&mut self) -> Vec<Replacement> {
        std::mem::take(&mut self.recent)
    }

    /// Whether a file that has this hash was changed from outside while the run held the lock.
    pub(crate) fn was_changed_by_others(&self, path: &RelPath, hash: &str) -> bool {
        if let Some(span) = self.history.spans.get(path) {
            return span.interleaved || hash_of(&span.last).as_deref() != Some(hash);
        }
        let (Some(lock), Ok(metadata)) = (&self.lock, self.dir.symlink_metadata(path)) else {
            return false;
        };
        // Take the time of the last change of status, since no program can set that back.
        let changed = Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32);
        lock.since
            .duration_since(UNIX_EPOCH)
            .is_ok_and(|began| changed > began)
    }

    /// Adds entries, and waits until they and the content that they name are on the disk.
    fn log(&mut self, entries: Vec<Entry>) -> io::Result<()> {
        self.objects.sync()?;
        self.append(entries, Flush::Yes)
    }

    fn append(&mut self, entries: Vec<Entry>, flush: Flush) -> io::Result<()> {
        if self.lock.is_none() {
            return Err(io::Error::other("the run has ended"));
        }
        let lines: String = entries
            .iter()
            .map(|entry| format!("{}\n", json!(entry)))
            .collect();
        if let Some(file) = &mut self.file {
            file.append(&lines)?;
            if let Flush::Yes = flush {
                file.sync()?;
            }
        }
        for entry in entries {
            if let Entry::Change {
                path,
                before,
                after,
            } = &entry
            {
                self.recent.push(Replacement {
                    path: path.clone(),
                    old_hash: hash_of(before),
                    new_hash: hash_of(after),
                });
            }
            self.entries.push(entry.clone());
            self.history.add(entry);
        }
        Ok(())
    }

    /// Gives a file new content and keeps its mode, or creates it with the folders above it.
    pub(crate) fn write_file(&mut self, path: &RelPath, content: &[u8]) -> io::Result<()> {
        let mode = match self.dir.symlink_metadata(path) {
            Ok(old) => old.mode() & disk::MODE_BITS,
            Err(_) => self.folder_mode & 0o666,
        };
        let hash = sha256(content);
        self.put(path, Node::File { hash, mode }, content)
    }

    /// What is at a path, with a file's content. A link is not followed.
    pub(crate) fn read(&self, path: &RelPath) -> io::Result<(Option<Node>, Vec<u8>)> {
        disk::read(&self.dir, path)
    }

    /// Removes a file, a link or an empty folder.
    pub(crate) fn remove(&mut self, path: &RelPath) -> io::Result<()> {
        self.replace(path, None, &[])
    }

    /// Puts a node at a path, with the folders above it.
    pub(crate) fn put(&mut self, path: &RelPath, node: Node, content: &[u8]) -> io::Result<()> {
        self.make_folders(&path.parent())?;
        self.replace(path, Some(node), content)
    }

    /// Makes a change that is listed, but keeps no copy. `None` removes the entry.
    pub(crate) fn put_unsaved(
        &mut self,
        path: &RelPath,
        node: Option<Node>,
        content: &[u8],
    ) -> io::Result<()> {
        if let Some(folder) = path
            .folders()
            .find(|folder| !disk::is_folder(&self.dir, folder))
        {
            return Err(io::Error::other(format!("{folder} is not a folder")));
        }
        let is_folder = match &node {
            Some(node) => node.is_folder(),
            None => disk::is_folder(&self.dir, path),
        };
        if !is_folder {
            let existed = self.dir.symlink_metadata(path).is_ok();
            let kind = StoredKind::between(existed, node.is_some());
            let path = path.to_string();
            self.append(vec![Entry::Uncovered { path, kind }], Flush::No)?;
        }
        match node {
            Some(node) => disk::put(&self.dir, path, &node, content, Flush::No),
            None => disk::remove(&self.dir, path),
        }
    }

    pub(crate) fn make_folders(&mut self, path: &RelPath) -> io::Result<()> {
        for folder in path.folders().chain([path.clone()]) {
            if self.dir.symlink_metadata(&folder).is_err() {
                self.replace(
                    &folder,
                    Some(Node::Folder {
                        mode: self.folder_mode,
                    }),
                    &[],
                )?;
            } else if !disk::is_folder(&self.dir, &folder) {
                return Err(io::Error::other(format!("{folder} is not a folder")));
            }
        }
        Ok(())
    }

    pub(super) fn replace(
        &mut self,
        path: &RelPath,
        after: Option<Node>,
        content: &[u8],
    ) -> io::Result<()> {
        let (before, old_content) = disk::read(&self.dir, path)?;
        if before == after {
            return Ok(());
        }
        for (node, bytes) in [(&before, &old_content[..]), (&after, content)] {
            if self.file.is_some()
                && let Some(Node::File { .. }) = node
            {
                self.objects.save(bytes)?;
            }
        }
        self.log(vec![Entry::Change {
            path: path.clone(),
            before: before.clone(),
            after: after.clone(),
        }])?;
        let done = match &after {
            Some(node) => disk::put(&self.dir, path, node, content, Flush::Yes),
            None => disk::remove(&self.dir, path),
        };
        if done.is_err() {
            // Journal that the change did not happen. On a full disk this fails too, which is
            // safe: undo doubts the last entry anyway.
            let reversal = Entry::Change {
                path: path.clone(),
                before: after,
                after: before,
            };
            if self.log(vec![reversal.clone()]).is_err() {
                self.history.add(reversal);
            }
        }
        done
    }

    fn snapshot(&self, view: &View, earlier: Option<&Snapshot>) -> io::Result<Snapshot> {
        let none_yet = HashSet::new();
        let never_saved = self.never_saved.as_ref().unwrap_or(&none_yet);
        Snapshotter {
            view,
            store: &self.store,
            objects: &self.objects,
            history: &self.history,
            never_saved,
        }
        .take(earlier)
    }

    /// Saves all that a shell command could change.
    pub(crate) fn before_command(&mut self, view: &View, scope: &Scope) -> io::Result<Snapshot> {
        if self.history.open_command.is_some() {
            return Err(io::Error::other(
                "an earlier command's changes are not saved",
            ));
        }
        let snapshot = self.snapshot(view, None)?;
        self.never_saved.get_or_insert_with(|| snapshot.unsaved());
        let saved = self.objects.save(&serde_json::to_vec(&snapshot)?)?;
        self.log(vec![Entry::CommandBegan {
            snapshot: saved,
            scope: scope.clone().into(),
        }])?;
        Ok(snapshot)
    }

    /// Journals what the command changed. What it made at a path that it may not write, such as
    /// a `.git`, is moved out of the workspace; the result names those paths and their new place.
    pub(crate) fn after_command(
        &mut self,
        view: &View,
        before: &Snapshot,
    ) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let mut after = self.snapshot(view, Some(before))?;
        let aside = self
            .run
            .path
            .join(SET_ASIDE)
            .join(format!("{:08x}", fastrand::u32(..)));
        let root = view.tree.workspace().root();
        // Keep a failure to move until the end, so that the other changes are still journalled.
        let mut moved = Vec::new();
        for path in after.take_planted(before) {
            let destination = aside.join(&path);
            let result = disk::move_tree(&root.join(&path), &destination);
            moved.push(result.map(|()| (path, destination)));
        }
        let changes = after.changes_since(before);
        self.log([changes.clone(), vec![Entry::CommandEnded]].concat())?;
        // Put back each barred link that is gone, since no mount can hold a link in place.
        for change in changes {
            if let Entry::Change {
                path,
                before: link @ Some(Node::Link { .. }),
                after: None,
            } = change
                && view.rules.may_change(path.as_ref(), false).is_err()
                && disk::is_folder(&self.dir, &path.parent())
            {
                self.replace(&path, link, &[])?;
            }
        }
        moved.into_iter().collect()
    }
}
