//! Saves the whole workspace before and after a shell command, and tells what differs.
//!
//! Ignored and oversized files are only stamped, so a change to one is seen but cannot be undone.

use std::collections::{BTreeMap, HashSet};
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::MODE_BITS;
use super::format::{Entry, Identity, Node, Seen, Stamp, StoredKind};
use super::hashes::Hashes;
use super::{History, MAX_SAVED_BYTES};
use crate::state::store::{Objects, Store};
use crate::workspace::walk::{Ignores, Visit, walk};
use crate::workspace::{Barrier, RelPath, View};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    seen: BTreeMap<String, Seen>,
    /// The exact paths of what is barred, since a name need not be UTF-8.
    #[serde(skip)]
    barred: Vec<PathBuf>,
}

/// Takes snapshots of one workspace, under one run's rules.
pub(super) struct Snapshotter<'a> {
    pub view: &'a View,
    pub store: &'a Store,
    pub objects: &'a Objects,
    pub history: &'a History,
    /// The files that were not saved before the run's first command.
    pub never_saved: &'a HashSet<Identity>,
}

/// What a walk compares each entry with.
struct Known<'a> {
    earlier: Option<&'a Snapshot>,
    /// The paths that are not ignored, and those that the run has changed.
    listed: HashSet<&'a str>,
    hashes: Hashes,
}

/// One entry of a walk.
struct Found {
    name: String,
    seen: Seen,
    stamp: Stamp,
    /// The exact path, if it is barred.
    barred: Option<PathBuf>,
}

impl Snapshotter<'_> {
    /// Saves every file that is neither ignored nor oversized. What the run or `earlier` has
    /// covered stays covered, so that a command cannot escape by editing an ignore file.
    pub(crate) fn take(&self, earlier: Option<&Snapshot>) -> io::Result<Snapshot> {
        let root = self.view.tree.workspace().root();
        let unignored = self.view.tree.entries(&RelPath::default(), usize::MAX);
        let listed = unignored
            .iter()
            .map(|(path, _)| path)
            .chain(self.history.spans.keys());
        let known = Known {
            earlier,
            listed: listed.map(RelPath::as_str).collect(),
            hashes: Hashes::load(self.store),
        };
        let walked = walk(root, Path::new(""), Ignores::Disregard, |path, entry| {
            let keep = self.inspect(path, entry, &known).transpose();
            let descend = match &keep {
                Some(Ok(found)) => found.barred.is_none(),
                Some(Err(_)) => true,
                None => false,
            };
            Visit { keep, descend }
        });
        let entries = walked.kept.into_iter().collect::<io::Result<Vec<_>>>()?;
        let saved_files = entries.iter().filter_map(|found| match &found.seen {
            Seen::Saved(Node::File { hash, .. }) => Some((&found.name, found.stamp, hash)),
            _ => None,
        });
        known.hashes.update(self.objects, saved_files)?;

        let mut snapshot = Snapshot::default();
        let mode = root.metadata()?.mode() & MODE_BITS;
        snapshot
            .seen
            .insert(String::new(), Seen::Saved(Node::Folder { mode }));
        for found in entries {
            snapshot.seen.insert(found.name, found.seen);
            snapshot.barred.extend(found.barred);
        }
        // Walk again if a folder that could not be listed has been made readable since.
        let is_readable = |folder: &PathBuf| root.join(folder).read_dir().is_ok();
        if earlier.is_some() && walked.unreadable.iter().any(is_readable) {
            return self.take(earlier);
        }
        Ok(snapshot)
    }

    /// Judges one entry, and saves it if it is covered. `None` leaves it out of the snapshot.
    fn inspect(
        &self,
        path: &Path,
        entry: &ignore::DirEntry,
        known: &Known,
    ) -> io::Result<Option<Found>> {
        let Ok(mut metadata) = entry.metadata() else {
            return Ok(None);
        };
        let name = path.to_string_lossy().into_owned();
        let stamp = Stamp::of(&metadata);
        let is_dir = metadata.is_dir();
        let after_command = known.earlier.is_some();
        let was = known.earlier.and_then(|earlier| earlier.seen.get(&name));
        let covered = path.to_str().is_some()
            && (known.listed.contains(&*name) || matches!(was, Some(Seen::Saved(_))));

        let mut seen = Seen::Unsaved(if is_dir { None } else { Some(stamp) });
        let mut barred = None;
        match self.view.rules.may_change(path, is_dir) {
            // The sandbox keeps a command inside the scope, so what is new outside is the user's.
            Err(Barrier::Read | Barrier::Write) => return Ok(None),
            // A package's test data stays unsaved, like the rest of the package.
            Err(Barrier::Secret) if !covered && self.view.rules.secrets.is_package_data(path) => {}
            Err(_) => {
                seen = Seen::Barred(link_target(entry.path()));
                barred = Some(path.to_owned());
            }
            // It was unsaved, and has not changed.
            Ok(()) if was == Some(&seen) => {}
            Ok(()) => {
                if after_command {
                    metadata = make_readable(entry.path(), &metadata).unwrap_or(metadata);
                }
                // A renamed ignored file stays unsaved. If undo took it for a new one, it would
                // remove the only copy.
                let is_renamed = after_command
                    && was.is_none()
                    && !is_dir
                    && self.never_saved.contains(&stamp.identity());
                let fits = metadata.is_dir() || metadata.len() <= MAX_SAVED_BYTES;
                if covered && fits && !is_renamed {
                    let known_hash = known.hashes.get(&name, stamp);
                    if let Some(node) = self.save(entry.path(), &metadata, known_hash)? {
                        seen = Seen::Saved(node);
                    }
                }
            }
        }
        Ok(Some(Found {
            name,
            seen,
            stamp,
            barred,
        }))
    }

    /// Saves what is at a path. `None` means that it cannot be read or written down.
    fn save(
        &self,
        path: &Path,
        metadata: &Metadata,
        known_hash: Option<&String>,
    ) -> io::Result<Option<Node>> {
        let mode = metadata.mode() & MODE_BITS;
        let node = if let Some(hash) = known_hash {
            Some(Node::File {
                hash: hash.clone(),
                mode,
            })
        } else if metadata.is_dir() {
            Some(Node::Folder { mode })
        } else if metadata.is_symlink() {
            link_target(path).map(|target| Node::Link { target })
        } else if !metadata.is_file() {
            Some(Node::Special)
        } else if let Ok(bytes) = std::fs::read(path) {
            let hash = self.objects.save(&bytes)?;
            Some(Node::File { hash, mode })
        } else {
            None
        };
        Ok(node)
    }
}

/// Where a link points. `None` also for a target that JSON cannot hold.
fn link_target(path: &Path) -> Option<PathBuf> {
    path.read_link()
        .ok()
        .filter(|target| target.to_str().is_some())
}

/// Gives the owner back the right to read, so that a command cannot hide its work behind a mode.
/// Returns the new metadata if the mode changed.
fn make_readable(path: &Path, metadata: &Metadata) -> Option<Metadata> {
    let needed = if metadata.is_dir() { 0o500 } else { 0o400 };
    if metadata.mode() & needed == needed || metadata.is_symlink() {
        return None;
    }
    let mode = metadata.mode() & MODE_BITS | needed;
    std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).ok()?;
    path.symlink_metadata().ok()
}

impl Snapshot {
    pub(super) fn load(objects: &Objects, hash: &str) -> io::Result<Snapshot> {
        Ok(serde_json::from_slice(&objects.load(hash)?)?)
    }

    /// What tells each unsaved file from all others, under any name.
    pub(super) fn unsaved(&self) -> HashSet<Identity> {
        let identities = self.seen.values().filter_map(|seen| match seen {
            Seen::Unsaved(Some(stamp)) => Some(stamp.identity()),
            _ => None,
        });
        identities.collect()
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.seen.values().filter_map(|seen| match seen {
            Seen::Saved(node) => Some(node),
            _ => None,
        })
    }

    /// Takes out what is new at barred paths, and gives those paths.
    pub(super) fn take_planted(&mut self, before: &Snapshot) -> Vec<PathBuf> {
        let mut planted = std::mem::take(&mut self.barred);
        planted.retain(|path| {
            before.seen.get(&*path.to_string_lossy()) != self.seen.get(&*path.to_string_lossy())
        });
        for path in &planted {
            self.seen.remove(&*path.to_string_lossy());
        }
        planted
    }

    pub(super) fn changes_since(&self, before: &Snapshot) -> Vec<Entry> {
        let gone = before
            .seen
            .keys()
            .filter(|name| !self.seen.contains_key(*name));
        let mut entries = Vec::new();
        for name in self.seen.keys().chain(gone) {
            if let Some(entry) = difference(name, before.seen.get(name), self.seen.get(name)) {
                entries.push(entry);
            }
        }
        entries
    }
}

impl Seen {
    fn is_folder(&self) -> bool {
        matches!(self, Seen::Unsaved(None) | Seen::Saved(Node::Folder { .. }))
    }

    /// The node, if enough was kept to put it back.
    fn node(&self) -> Option<Node> {
        match self {
            Seen::Saved(node) => Some(node.clone()),
            Seen::Barred(Some(target)) => Some(Node::Link {
                target: target.clone(),
            }),
            Seen::Barred(None) | Seen::Unsaved(_) => None,
        }
    }
}

/// The journal entry for a path that two snapshots saw as `old` and `new`, if it needs one.
fn difference(name: &str, old: Option<&Seen>, new: Option<&Seen>) -> Option<Entry> {
    if old == new {
        return None;
    }
    if let Some(path) = RelPath::new(name) {
        let before = old.and_then(Seen::node);
        let after = new.and_then(Seen::node);
        let old_is_known = old.is_none() || before.is_some();
        let new_is_known = new.is_none() || after.is_some();
        if old_is_known && new_is_known {
            return Some(Entry::Change {
                path,
                before,
                after,
            });
        }
        // The old content is saved, so it can come back, though the new one is not.
        if before.as_ref().is_some_and(|node| !node.is_folder()) {
            let after = Some(Node::Special);
            return Some(Entry::Change {
                path,
                before,
                after,
            });
        }
    }
    if old.is_none_or(Seen::is_folder) && new.is_none_or(Seen::is_folder) {
        return None;
    }
    Some(Entry::Uncovered {
        path: name.to_owned(),
        kind: StoredKind::between(old.is_some(), new.is_some()),
    })
}
