//! The whole workspace before and after a shell command.

use std::collections::{BTreeMap, HashSet};
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::MODE_BITS;
use super::hashes::{Hashes, Stamp};
use super::{Entry, History, MAX_SAVED_BYTES, Node, change_kind};
use crate::state::store::{Objects, Store};
use crate::workspace::secrets::{is_git_path, is_in_dependency};
use crate::workspace::walk::{Ignores, Visit, walk};
use crate::workspace::{Barrier, RelPath, View};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Seen {
    Saved(Node),
    /// Ignored, oversized or unreadable. A folder has no stamp.
    Unsaved(Option<Stamp>),
    /// No command may write here. The sandbox protects what is there already, unless it is a
    /// link, so a link's target is kept.
    Barred(Option<PathBuf>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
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
    /// From before the run's first command.
    pub never_saved: &'a HashSet<(u64, u64)>,
}

impl Snapshotter<'_> {
    /// Saves every file that is neither ignored nor oversized. What the run or `earlier` has
    /// covered stays covered, so that a command cannot escape by editing an ignore file.
    pub fn take(&self, earlier: Option<&Snapshot>) -> io::Result<Snapshot> {
        let (root, hashes) = (self.view.tree.workspace().root(), Hashes::load(self.store));
        let listed = self.view.tree.entries(&RelPath::default(), usize::MAX);
        let listed: HashSet<&str> = listed
            .iter()
            .map(|(path, _)| path)
            .chain(self.history.spans.keys())
            .map(RelPath::as_str)
            .collect();
        let walked = walk(root, Path::new(""), Ignores::Disregard, |path, entry| {
            let Ok(metadata) = entry.metadata() else {
                return Visit {
                    keep: None,
                    descend: false,
                };
            };
            let (name, stamp) = (path.to_string_lossy().into_owned(), Stamp::of(&metadata));
            let was = earlier.and_then(|earlier| earlier.seen.get(&name));
            let covered = path.to_str().is_some()
                && (listed.contains(&*name) || matches!(was, Some(Seen::Saved(_))));
            let as_unsaved = Seen::Unsaved((!metadata.is_dir()).then_some(stamp));
            // If undo took a renamed ignored file for a new one, it would remove the only copy.
            let stays_unsaved = was == Some(&as_unsaved)
                || (earlier.is_some()
                    && was.is_none()
                    && !metadata.is_dir()
                    && self.never_saved.contains(&stamp.identity()));
            let seen = match self.view.rules.may_change(path, metadata.is_dir()) {
                // The sandbox keeps a command inside the scope, so what is new outside it is the user's.
                Err(Barrier::Read | Barrier::Write) => {
                    return Visit {
                        keep: None,
                        descend: false,
                    };
                }
                Err(Barrier::Secret)
                    if !covered && is_in_dependency(path) && !is_git_path(path) =>
                {
                    Ok(as_unsaved)
                }
                Err(_) => Ok(Seen::Barred(link_target(entry.path()))),
                Ok(()) => {
                    let reopened = (earlier.is_some() && was != Some(&as_unsaved))
                        .then(|| reopen(entry.path(), &metadata));
                    let metadata = reopened.flatten().unwrap_or(metadata);
                    if covered
                        && !stays_unsaved
                        && (metadata.len() <= MAX_SAVED_BYTES || metadata.is_dir())
                    {
                        self.save(entry.path(), &metadata, hashes.get(&name, stamp))
                            .map(|node| node.map_or(as_unsaved, Seen::Saved))
                    } else {
                        Ok(as_unsaved)
                    }
                }
            };
            let barred = matches!(seen, Ok(Seen::Barred(_))).then(|| path.to_owned());
            Visit {
                descend: barred.is_none(),
                keep: Some(seen.map(|seen| (name, seen, stamp, barred))),
            }
        });
        let entries = walked.kept.into_iter().collect::<io::Result<Vec<_>>>()?;
        hashes.update(
            self.objects,
            entries
                .iter()
                .filter_map(|(name, seen, stamp, _)| match seen {
                    Seen::Saved(Node::File { hash, .. }) => Some((name, *stamp, hash)),
                    _ => None,
                }),
        )?;
        let mut snapshot = Snapshot::default();
        snapshot.seen.insert(
            String::new(),
            Seen::Saved(Node::Folder {
                mode: root.metadata()?.mode() & MODE_BITS,
            }),
        );
        for (name, seen, _, barred) in entries {
            snapshot.seen.insert(name, seen);
            snapshot.barred.extend(barred);
        }
        // A folder that could not be listed has been opened by now, unless it is not ours.
        if walked
            .unreadable
            .iter()
            .any(|folder| earlier.is_some() && root.join(folder).read_dir().is_ok())
        {
            return self.take(earlier);
        }
        Ok(snapshot)
    }

    /// `None` for what cannot be read or written down.
    fn save(
        &self,
        path: &Path,
        metadata: &Metadata,
        known_hash: Option<&String>,
    ) -> io::Result<Option<Node>> {
        let mode = metadata.mode() & MODE_BITS;
        Ok(match known_hash {
            Some(hash) => Some(Node::File {
                hash: hash.clone(),
                mode,
            }),
            None if metadata.is_dir() => Some(Node::Folder { mode }),
            None if metadata.is_symlink() => link_target(path).map(|target| Node::Link { target }),
            None if metadata.is_file() => {
                let hash = std::fs::read(path)
                    .ok()
                    .map(|bytes| self.objects.save(&bytes))
                    .transpose()?;
                hash.map(|hash| Node::File { hash, mode })
            }
            None => Some(Node::Special),
        })
    }
}

/// `None` also for a target that JSON cannot hold.
fn link_target(path: &Path) -> Option<PathBuf> {
    path.read_link()
        .ok()
        .filter(|target| target.to_str().is_some())
}

/// Gives the owner back the right to read, so that a command cannot hide its work behind a mode.
fn reopen(path: &Path, metadata: &Metadata) -> Option<Metadata> {
    let needed = if metadata.is_dir() { 0o500 } else { 0o400 };
    (metadata.mode() & needed != needed && !metadata.is_symlink()).then_some(())?;
    std::fs::set_permissions(
        path,
        PermissionsExt::from_mode(metadata.mode() & MODE_BITS | needed),
    )
    .ok()?;
    path.symlink_metadata().ok()
}

impl Snapshot {
    pub(super) fn load(objects: &Objects, hash: &str) -> io::Result<Snapshot> {
        Ok(serde_json::from_slice(&objects.load(hash)?)?)
    }

    /// What tells each unsaved file from all others, under any name.
    pub(super) fn unsaved(&self) -> HashSet<(u64, u64)> {
        let identity = |seen: &Seen| {
            if let Seen::Unsaved(stamp) = seen {
                stamp.map(Stamp::identity)
            } else {
                None
            }
        };
        self.seen.values().filter_map(identity).collect()
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.seen.values().filter_map(|seen| {
            if let Seen::Saved(node) = seen {
                Some(node)
            } else {
                None
            }
        })
    }

    /// Takes out what is new at barred paths, and gives those paths.
    pub(super) fn take_planted(&mut self, before: &Snapshot) -> Vec<PathBuf> {
        let mut planted = std::mem::take(&mut self.barred);
        planted.retain(|path| {
            before.seen.get(&*path.to_string_lossy()) != self.seen.get(&*path.to_string_lossy())
        });
        planted
            .iter()
            .for_each(|path| drop(self.seen.remove(&*path.to_string_lossy())));
        planted
    }

    pub(super) fn changes_since(&self, before: &Snapshot) -> Vec<Entry> {
        let gone = before
            .seen
            .keys()
            .filter(|name| !self.seen.contains_key(*name));
        let entry = |name: &String| {
            let (old, new) = (before.seen.get(name), self.seen.get(name));
            let node = |seen: Option<&Seen>| match seen {
                None => Some(None),
                Some(Seen::Saved(node)) => Some(Some(node.clone())),
                Some(Seen::Barred(Some(target))) => Some(Some(Node::Link {
                    target: target.clone(),
                })),
                Some(_) => None,
            };
            let is_folder = |seen: &Seen| {
                matches!(seen, Seen::Unsaved(None) | Seen::Saved(Node::Folder { .. }))
            };
            match (RelPath::new(name), node(old), node(new)) {
                _ if old == new => None,
                (Some(path), Some(before), Some(after)) => Some(Entry::Change {
                    path,
                    before,
                    after,
                }),
                // The old content is saved, so it can come back, though the new one is not.
                (Some(path), Some(before @ Some(_)), None) if !old.is_some_and(is_folder) => {
                    Some(Entry::Change {
                        path,
                        before,
                        after: Some(Node::Special),
                    })
                }
                _ if old.into_iter().chain(new).all(is_folder) => None,
                _ => Some(Entry::Uncovered {
                    path: name.clone(),
                    kind: change_kind(old.is_some(), new.is_some()),
                }),
            }
        };
        self.seen.keys().chain(gone).filter_map(entry).collect()
    }
}
