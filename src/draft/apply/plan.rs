//! Works out what each path must become, from its change and from what is there now.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use cap_std::fs::{Dir, MetadataExt};

use super::merge::{Merged, Merger};
use super::{ApplyError, Conflict, ConflictKind, at};
use crate::state::changes::{ChangeSet, PathChange, UnsavedChange};
use crate::state::nodes;
use crate::state::undo::Node;
use crate::types::ChangeKind;
use crate::workspace::{RelPath, real_path};

/// One path that must change.
pub(super) struct Write {
    /// What is there now. The write is made only if that still holds.
    pub found: Option<Node>,
    pub target: Option<Node>,
    pub content: NewContent,
    pub modified: Option<SystemTime>,
}

/// Where a new file's bytes come from.
pub(super) enum NewContent {
    Saved,
    Merged { found: Vec<u8>, merged: Vec<u8> },
    Unsaved(PathBuf),
}

#[derive(Default)]
pub(super) struct Writes {
    pub by_path: BTreeMap<RelPath, Write>,
    /// The paths that are left as they are.
    pub conflicts: Vec<Conflict>,
    /// The files that get conflict markers.
    pub marked: BTreeSet<RelPath>,
}

pub(super) struct Planner<'a> {
    pub dir: &'a Dir,
    pub merger: Merger<'a>,
}

pub(super) fn is_folder(node: &Option<Node>) -> bool {
    node.as_ref().is_some_and(Node::is_folder)
}

impl Planner<'_> {
    pub(super) fn plan(&self, changes: &ChangeSet) -> Result<Writes, ApplyError> {
        let mut writes = Writes::default();
        let respelled = self.respelled(changes);
        for (path, change) in &changes.saved {
            let mut found = None;
            if !respelled.iter().any(|new| path.starts_with(new)) {
                found = nodes::read(self.dir, path).map_err(at(path))?;
            }
            self.add(path, change, found, &mut writes)
                .map_err(at(path))?;
        }
        for (path, change) in &changes.unsaved {
            let write = self.unsaved_write(path, change).map_err(at(path))?;
            if write.found == write.target {
                continue;
            }
            match self
                .unsaved_conflict(path, change, &write)
                .map_err(at(path))?
            {
                Some(why) => writes.conflicts.push(Conflict {
                    path: path.clone(),
                    why,
                }),
                None => drop(writes.by_path.insert(path.clone(), write)),
            }
        }
        self.drop_writes_over_used_folders(&mut writes)?;
        self.add_missing_folders(&mut writes)?;
        Ok(writes)
    }

    /// Where the file system ignores case, `readme.md` seems to exist before `README.md` is
    /// renamed to it. Gives such new paths.
    fn respelled(&self, changes: &ChangeSet) -> Vec<RelPath> {
        let inode = |path: &RelPath| self.dir.symlink_metadata(path).ok().map(|file| file.ino());
        let mut removed = HashMap::new();
        for (path, change) in &changes.saved {
            if change.after.is_none() {
                removed.insert(path.as_str().to_lowercase(), path);
            }
        }
        let mut respelled = Vec::new();
        for (path, change) in &changes.saved {
            if change.before.is_none()
                && let Some(old) = removed.get(&path.as_str().to_lowercase())
                && inode(path).is_some_and(|new| inode(old) == Some(new))
            {
                respelled.push(path.clone());
            }
        }
        respelled
    }

    /// Adds the write or the conflict that one change comes to, if any.
    pub(super) fn add(
        &self,
        path: &RelPath,
        change: &PathChange,
        found: Option<Node>,
        writes: &mut Writes,
    ) -> io::Result<()> {
        let open = || Ok(nodes::open(self.dir, path.as_ref())?.into_std());
        let write = match self.merger.merge(change, found, &open)? {
            Merged::Clean(write) => write,
            Merged::Marked(write) => {
                writes.marked.insert(path.clone());
                write
            }
            Merged::Conflict(why) => {
                let path = path.clone();
                writes.conflicts.push(Conflict { path, why });
                return Ok(());
            }
        };
        if write.found != write.target {
            writes.by_path.insert(path.clone(), write);
        }
        Ok(())
    }

    fn unsaved_write(&self, path: &RelPath, change: &UnsavedChange) -> io::Result<Write> {
        let mut write = Write {
            found: nodes::read(self.dir, path)?,
            target: None,
            content: NewContent::Unsaved(change.source.clone()),
            modified: None,
        };
        if change.kind == ChangeKind::Deleted {
            return Ok(write);
        }
        // A command may have worked in the draft since, and put a link above the source.
        let folder = change.source.parent().unwrap_or(&change.source);
        if folder.is_dir() && real_path(folder) == folder {
            let (dir, name) = nodes::split(&change.source)?;
            write.target = nodes::read_with(&dir, name, |file| {
                write.modified = Some(file.metadata()?.modified()?.into_std());
                nodes::copy_and_hash(file, io::sink())
            })?;
        }
        if let (Some(now), Some(when_held)) = (write.modified, change.modified)
            && now != when_held
        {
            return Err(io::Error::other("a later run has changed it in the draft"));
        }
        match write.target {
            None => return Err(io::Error::other("the draft no longer has it")),
            Some(Node::Special) => write.target = write.found.clone(),
            Some(_) => {}
        }
        Ok(write)
    }

    /// What someone else has done to a path whose old content was not saved.
    fn unsaved_conflict(
        &self,
        path: &RelPath,
        change: &UnsavedChange,
        write: &Write,
    ) -> io::Result<Option<ConflictKind>> {
        let is_new = change.kind == ChangeKind::Created;
        match &write.found {
            Some(Node::Folder { .. }) => return Ok(None),
            None if is_new || is_folder(&write.target) => return Ok(None),
            None => return Ok(Some(ConflictKind::Removed)),
            Some(_) if is_new => return Ok(Some(ConflictKind::Created)),
            Some(_) => {}
        }
        let file = self.dir.symlink_metadata(path)?;
        let mut times = vec![file.modified()?];
        // An installer makes a new file and gives it an old time, so the time of birth counts too.
        // A file that a draft has linked is left out: in a container's image, that renews its birth.
        if file.nlink() == 1 {
            times.extend(file.created());
        }
        let since = change.since.unwrap_or(SystemTime::UNIX_EPOCH)..SystemTime::now();
        let is_changed = times.iter().any(|time| since.contains(&time.into_std()));
        Ok(is_changed.then_some(ConflictKind::Changed))
    }

    /// A file cannot take the place of a folder in which something stays.
    fn drop_writes_over_used_folders(&self, writes: &mut Writes) -> Result<(), ApplyError> {
        let mut blocked = Vec::new();
        for (path, write) in &writes.by_path {
            let replaces_folder =
                is_folder(&write.found) && write.target.is_some() && !is_folder(&write.target);
            if replaces_folder && !self.is_emptied(path, writes).map_err(at(path))? {
                blocked.push(path.clone());
            }
        }
        for path in blocked {
            writes.by_path.remove(&path);
            let why = ConflictKind::FolderInUse;
            writes.conflicts.push(Conflict { path, why });
        }
        Ok(())
    }

    fn is_emptied(&self, folder: &RelPath, writes: &Writes) -> io::Result<bool> {
        for entry in self.dir.read_dir(folder)? {
            let child = RelPath::new(folder.as_ref().join(entry?.file_name()));
            let Some((child, write)) = child.and_then(|path| writes.by_path.get_key_value(&path))
            else {
                return Ok(false);
            };
            if write.target.is_some()
                || (is_folder(&write.found) && !self.is_emptied(child, writes)?)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes the folders above each new path, if someone has removed them.
    fn add_missing_folders(&self, writes: &mut Writes) -> Result<(), ApplyError> {
        let new_paths = writes
            .by_path
            .iter()
            .filter(|(_, write)| write.found.is_none());
        let new_paths: Vec<_> = new_paths.map(|(path, _)| path.clone()).collect();
        let root = RelPath::default();
        let mode = self.dir.dir_metadata().map_err(at(&root))?.mode() & 0o777;
        for path in new_paths {
            for folder in path.folders() {
                let planned = writes
                    .by_path
                    .get(&folder)
                    .and_then(|write| write.target.clone());
                let node = match planned {
                    Some(node) => Some(node),
                    None if nodes::is_folder(self.dir, &folder) => continue,
                    None => nodes::read(self.dir, &folder).map_err(at(&folder))?,
                };
                if node.is_none() {
                    let write = Write {
                        found: None,
                        target: Some(Node::Folder { mode }),
                        content: NewContent::Saved,
                        modified: None,
                    };
                    writes.by_path.insert(folder, write);
                } else if !is_folder(&node) {
                    writes.by_path.remove(&path);
                    let why = ConflictKind::NoFolder(folder);
                    writes.conflicts.push(Conflict {
                        path: path.clone(),
                        why,
                    });
                    break;
                }
            }
        }
        Ok(())
    }
}
