//! Makes a plan's writes, all of them or none.
//!
//! Every new file is first written under a temporary name, so a full disk shows before anything
//! has changed. Then each is swapped into its place. The old files keep the temporary names until
//! all are in place, so taking the apply back needs no room.

mod take_back;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, ErrorKind, Read};
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, MetadataExt};

use super::plan::{NewContent, Planner, Write, Writes, is_folder};
use super::{Applied, ApplyError, at, disk};
use crate::state::changes::ChangeSet;
use crate::state::nodes;
use crate::state::store::{Objects, sync_files};
use crate::state::undo::{Entry, JournalWriter, Node};
use crate::types::ChangeKind;
use crate::workspace::RelPath;

/// How often a file is merged again because someone saved it just before it was written.
const MAX_MERGES: usize = 50;

pub(super) struct Transaction<'a, 'run> {
    pub planner: &'a Planner<'a>,
    pub changes: &'a ChangeSet,
    pub writes: Writes,
    pub journal: Option<&'a mut JournalWriter<'run>>,
    pub is_cancelled: &'a dyn Fn() -> bool,
    pub progress: Progress,
}

#[derive(Default)]
pub(super) struct Progress {
    temporaries: BTreeMap<RelPath, RelPath>,
    done: Vec<(RelPath, DoneStep)>,
}

/// A step that was taken at a path.
#[derive(Clone, Copy)]
enum DoneStep {
    Exchanged,
    Created,
    SetAside,
    MadeFolder,
    RemovedFolder { mode: u32 },
    OpenedFolder { mode: u32 },
}

impl Transaction<'_, '_> {
    pub(super) fn run(mut self) -> Result<Applied, ApplyError> {
        let Err(error) = self.write_all() else {
            return Ok(self.finish());
        };
        self.take_all_back()?;
        Err(error)
    }

    fn dir(&self) -> &Dir {
        self.planner.dir
    }

    fn write_all(&mut self) -> Result<(), ApplyError> {
        let paths: Vec<_> = self.writes.by_path.keys().cloned().collect();
        let entries = self.save_for_undo(&paths)?;
        if let Some(journal) = &mut self.journal {
            journal.begin(entries).map_err(ApplyError::Store)?;
        }
        for path in &paths {
            self.open_folder(path).map_err(at(path))?;
            let temporary = disk::temporary_in(&self.lasting_folder_above(path), path);
            self.progress.temporaries.insert(path.clone(), temporary);
        }
        self.prepare(&paths)?;

        // Write before removing, except for what stands in the way of a new path.
        let (written, removed): (Vec<_>, Vec<_>) = paths
            .iter()
            .partition(|path| self.writes.by_path[*path].target.is_some());
        let new_names: HashSet<_> = written
            .iter()
            .filter(|path| {
                let write = &self.writes.by_path[**path];
                !is_folder(&write.found) || !is_folder(&write.target)
            })
            .map(|path| path.as_str().to_lowercase())
            .collect();
        let (in_the_way, mut others): (Vec<_>, Vec<_>) =
            removed.into_iter().rev().partition(|path| {
                let mut names = path.folders().chain([(*path).clone()]);
                names.any(|name| new_names.contains(&name.as_str().to_lowercase()))
            });
        others.retain(|path| !is_folder(&self.writes.by_path[*path].found));
        for path in [in_the_way, written, others].concat() {
            self.write_or_merge_again(path)?;
        }

        // A program that had a file open when it was swapped out has written to the old one.
        for (path, action) in &self.progress.done {
            if matches!(action, DoneStep::Exchanged | DoneStep::SetAside)
                && !self.displaced_what_was_found(path).map_err(at(path))?
            {
                return Err(ApplyError::KeepsChanging(path.clone()));
            }
        }
        Ok(())
    }

    /// Saves the old and the new content of these paths, and gives their entries for the journal.
    fn save_for_undo(&self, paths: &[RelPath]) -> Result<Vec<Entry>, ApplyError> {
        let mut entries = Vec::new();
        if self.journal.is_none() {
            return Ok(entries);
        }
        let objects = self.planner.merger.objects;
        for path in paths {
            let write = &self.writes.by_path[path];
            match (&write.content, &write.found) {
                (NewContent::Unsaved(_), _) => {
                    if !write.found.iter().chain(&write.target).all(Node::is_folder) {
                        let kind =
                            ChangeKind::between(write.found.is_some(), write.target.is_some());
                        let path = path.to_string();
                        entries.push(Entry::Uncovered { path, kind });
                    }
                    continue;
                }
                (NewContent::Merged { found, merged }, _) => {
                    objects.save(found).map_err(ApplyError::Store)?;
                    objects.save(merged).map_err(ApplyError::Store)?;
                }
                (NewContent::Saved, Some(Node::File { hash, .. })) => {
                    let file = nodes::open(self.dir(), path.as_ref()).map_err(at(path))?;
                    if objects.save_file(file).map_err(ApplyError::Store)? != *hash {
                        return Err(ApplyError::KeepsChanging(path.clone()));
                    }
                }
                (NewContent::Saved, _) => {}
            }
            entries.push(Entry::Change {
                path: path.clone(),
                before: write.found.clone(),
                after: write.target.clone(),
            });
        }
        objects.sync().map_err(ApplyError::Store)?;
        Ok(entries)
    }

    /// Lets the owner write in a folder that is itself to change.
    fn open_folder(&mut self, path: &RelPath) -> io::Result<()> {
        if let Some(Node::Folder { mode }) = self.writes.by_path[path].found
            && mode & 0o700 != 0o700
        {
            nodes::set_mode(self.dir(), path, mode | 0o700)?;
            self.progress
                .done
                .push((path.clone(), DoneStep::OpenedFolder { mode }));
        }
        Ok(())
    }

    /// The nearest folder above a path that is there before the apply and after it.
    fn lasting_folder_above(&self, path: &RelPath) -> RelPath {
        let lasts = |folder: &RelPath| {
            let write = self.writes.by_path.get(folder);
            write.is_none_or(|write| is_folder(&write.found) && is_folder(&write.target))
        };
        path.folders().take_while(lasts).last().unwrap_or_default()
    }

    /// Writes the new files and links under their temporary names.
    fn prepare(&self, paths: &[RelPath]) -> Result<(), ApplyError> {
        let times: BTreeSet<_> = paths
            .iter()
            .map(|path| self.writes.by_path[path].modified)
            .collect();
        let times = Vec::from_iter(times);
        let now = SystemTime::now();
        let mut files = Vec::new();
        for path in paths {
            if (self.is_cancelled)() {
                return Err(ApplyError::Cancelled);
            }
            // Keep the order of the files' times, all within the last moment.
            let own = self.writes.by_path[path].modified;
            let later = times.len() - times.partition_point(|time| *time <= own);
            let modified = now - Duration::from_micros(later as u64);
            if self.prepare_one(path, modified).map_err(at(path))? {
                files.push(&self.progress.temporaries[path]);
            }
        }
        if self.journal.is_some() {
            let open = |file: &&RelPath| Ok(nodes::open(self.dir(), file.as_ref())?.into_std());
            sync_files(&files, open).map_err(at(&RelPath::default()))?;
        }
        Ok(())
    }

    /// Tells whether it wrote a file.
    fn prepare_one(&self, path: &RelPath, modified: SystemTime) -> io::Result<bool> {
        let (write, temporary) = (&self.writes.by_path[path], &self.progress.temporaries[path]);
        let _ = self.dir().remove_file(temporary);
        match &write.target {
            Some(Node::File { hash, mode }) => {
                let content = new_content(write, self.planner.merger.objects)?;
                let (_, written) =
                    disk::write_file(self.dir(), temporary, path, content, *mode, modified)?;
                if written != *hash {
                    return Err(Objects::damaged());
                }
                return Ok(true);
            }
            Some(Node::Link { target }) => self.dir().symlink_contents(target, temporary)?,
            _ => {}
        }
        Ok(false)
    }

    fn write_or_merge_again(&mut self, path: &RelPath) -> Result<(), ApplyError> {
        for _ in 0..MAX_MERGES {
            if (self.is_cancelled)() {
                return Err(ApplyError::Cancelled);
            }
            match self.write_one(path) {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                // Someone made or removed it between the check and the write.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::AlreadyExists
                            | ErrorKind::NotFound
                            | ErrorKind::DirectoryNotEmpty
                    ) =>
                {
                    break;
                }
                Err(error) => return Err(at(path)(error)),
            }
            if !self.merge_again(path)? {
                break;
            }
        }
        Err(ApplyError::KeepsChanging(path.clone()))
    }

    /// Plans anew the write of a file that someone has just saved. `false` if it is no longer a
    /// clean merge of two files, so that the whole apply must be planned again.
    fn merge_again(&mut self, path: &RelPath) -> Result<bool, ApplyError> {
        let is_file = |node: &Option<Node>| matches!(node, Some(Node::File { .. }));
        let found = nodes::read(self.dir(), path).map_err(at(path))?;
        let change = self.changes.saved.get(path);
        let Some(change) = change.filter(|change| is_file(&found) && is_file(&change.after)) else {
            return Ok(false);
        };
        let mut again = Writes::default();
        self.planner
            .add(path, change, found, &mut again)
            .map_err(at(path))?;
        if again.by_path.is_empty() || again.marked.is_empty() == self.writes.marked.contains(path)
        {
            return Ok(false);
        }
        self.writes.by_path.append(&mut again.by_path);
        let paths = std::slice::from_ref(path);
        let entries = self.save_for_undo(paths)?;
        if let Some(journal) = &mut self.journal {
            journal.log(&entries).map_err(ApplyError::Store)?;
        }
        self.prepare(paths)?;
        Ok(true)
    }

    /// Makes one write. `false` if the path is no longer as it was found, and then it stays.
    fn write_one(&mut self, path: &RelPath) -> io::Result<bool> {
        let dir = self.planner.dir;
        let (write, temporary) = (&self.writes.by_path[path], &self.progress.temporaries[path]);
        let now = nodes::read(dir, path)?;
        if now != write.found && !(is_folder(&now) && is_folder(&write.found)) {
            return Ok(false);
        }
        let done = &mut self.progress.done;
        let mut did = |action| done.push((path.clone(), action));
        let mut is_free = true;
        match now {
            None => {}
            Some(Node::Folder { .. }) if is_folder(&write.target) => return Ok(true),
            Some(Node::Folder { mode }) => {
                dir.remove_dir(path)?;
                did(DoneStep::RemovedFolder { mode });
            }
            Some(_) if write.target.is_none() || is_folder(&write.target) => {
                disk::move_to_free(dir, path, temporary)?;
                did(DoneStep::SetAside);
            }
            Some(_) => is_free = false,
        }
        if !is_free {
            disk::exchange(dir, temporary, path)?;
            did(DoneStep::Exchanged);
            if !self.displaced_what_was_found(path)? {
                self.take_back(path, DoneStep::Exchanged)?;
                self.progress.done.pop();
                return Ok(false);
            }
        } else if is_folder(&write.target) {
            dir.create_dir(path)?;
            did(DoneStep::MadeFolder);
            disk::keep_owner(dir, &path.parent(), &path.parent(), &dir.open(path)?);
        } else if write.target.is_some() {
            disk::move_to_free(dir, temporary, path)?;
            did(DoneStep::Created);
        }
        Ok(true)
    }

    fn displaced_what_was_found(&self, path: &RelPath) -> io::Result<bool> {
        let displaced = nodes::read(self.dir(), &self.progress.temporaries[path])?;
        Ok(displaced == self.writes.by_path[path].found)
    }

    fn remove_temporaries(&mut self) {
        for temporary in std::mem::take(&mut self.progress.temporaries).values() {
            let _ = self.dir().remove_file(temporary);
        }
    }

    /// Drops the old files, removes the folders that are to go, and gives the others their modes.
    fn finish(mut self) -> Applied {
        self.remove_temporaries();
        let dir = self.planner.dir;
        let mut applied = Applied::default();
        let done = &self.progress.done;
        let removed = done
            .iter()
            .filter(|(_, action)| matches!(action, DoneStep::RemovedFolder { .. }));
        let removed: HashSet<_> = removed.map(|(path, _)| path).collect();
        for (path, write) in self.writes.by_path.iter().rev() {
            match (&write.found, &write.target) {
                (found, Some(Node::Folder { mode })) => {
                    // A new folder keeps the set-group-id bit that it has from its parent.
                    let mut mode = *mode;
                    if !is_folder(found)
                        && let Ok(new) = dir.symlink_metadata(path)
                    {
                        mode |= new.mode() & 0o2000;
                    }
                    if nodes::set_mode(dir, path, mode).is_err() {
                        applied.folders_left.push(path.clone());
                    }
                }
                (Some(Node::Folder { mode }), None)
                    if !removed.contains(path) && dir.remove_dir(path).is_err() =>
                {
                    let _ = nodes::set_mode(dir, path, *mode);
                    applied.folders_left.push(path.clone());
                }
                _ => {}
            }
        }
        if let Some(journal) = &mut self.journal {
            journal.end();
        }
        applied.written = self.writes.by_path.into_keys().collect();
        applied.marked = self.writes.marked;
        applied.conflicts = self.writes.conflicts;
        applied
    }
}

fn new_content<'a>(write: &'a Write, objects: &Objects) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match &write.content {
        NewContent::Saved => {
            let hash = write.target.as_ref().and_then(Node::hash);
            Box::new(objects.open(hash.unwrap_or_default())?)
        }
        NewContent::Merged { merged, .. } => Box::new(&merged[..]),
        NewContent::Unsaved(source) => {
            let (dir, name) = nodes::split(source)?;
            Box::new(nodes::open(&dir, name)?)
        }
    })
}
