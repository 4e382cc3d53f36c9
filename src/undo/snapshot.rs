//! The whole workspace before and after a shell command.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::MODE_BITS;
use super::{Entry, MAX_SAVED_BYTES, Node, change_kind};
use crate::store::{Objects, Store};
use crate::workspace::walk::{Ignores, Visit, walk};
use crate::workspace::{Barrier, RelPath, View};

/// Size, inode, and the time of the last change to either content or mode.
type Stamp = (u64, u64, i64, i64);
type Hashes = HashMap<String, (Stamp, String)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Seen {
    Saved(Node),
    /// Ignored, oversized or unreadable. A folder has no stamp.
    Unsaved(Option<Stamp>),
    /// No command may write here. What is there already is protected by the sandbox.
    Barred,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot(BTreeMap<String, Seen>);

fn cache_of(store: &Store) -> PathBuf {
    store.folder().join("hashes.json")
}

/// The cache vouches that objects exist, so it must go before any of them does.
pub fn forget_cached_hashes(store: &Store) {
    let _ = std::fs::remove_file(cache_of(store));
}

impl Snapshot {
    /// Saves every file that is neither ignored nor oversized. What `earlier` covered stays
    /// covered, so that a command cannot escape by editing an ignore file.
    pub(super) fn take(
        view: &View,
        store: &Store,
        objects: &Objects,
        earlier: Option<&Snapshot>,
    ) -> io::Result<Snapshot> {
        let cache: Hashes = std::fs::read(cache_of(store))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default();
        let listed = view.tree.entries(&RelPath::default(), usize::MAX);
        let listed: HashSet<&str> = listed.iter().map(|(path, _)| path.as_str()).collect();
        // A file changed twice within one tick of a coarse clock keeps its stamp.
        let settled_before = jiff::Timestamp::now().as_second() - 2;
        let walked = walk(view.tree.workspace().root(), Path::new(""), Ignores::Disregard, |path, entry| {
            let Ok(metadata) = entry.metadata() else { return Visit { keep: None, descend: false } };
            let name = path.to_string_lossy().into_owned();
            let was = earlier.and_then(|earlier| earlier.0.get(&name));
            let covered =
                path.to_str().is_some() && (listed.contains(&*name) || matches!(was, Some(Seen::Saved(_))));
            // The sandbox keeps a command inside the scope's folders, so what is new outside them is the user's.
            let barrier = view.rules.may_change(path, metadata.is_dir()).err();
            if matches!(barrier, Some(Barrier::Read | Barrier::Write)) {
                return Visit { keep: None, descend: false };
            }
            let seen = if barrier.is_some() {
                Ok(Seen::Barred)
            } else if let Some(unchanged @ Seen::Unsaved(old)) = was
                && old.is_none_or(|old| old == stamp(&metadata))
                && old.is_none() == metadata.is_dir()
            {
                Ok(unchanged.clone())
            } else if covered && (metadata.len() <= MAX_SAVED_BYTES || metadata.is_dir()) {
                let known = cache.get(&name).filter(|(known, _)| *known == stamp(&metadata));
                save(entry.path(), &metadata, known.map(|(_, hash)| hash), objects)
            } else {
                Ok(Seen::Unsaved((!metadata.is_dir()).then(|| stamp(&metadata))))
            };
            let descend = !matches!(seen, Ok(Seen::Barred));
            Visit { keep: Some(seen.map(|seen| (name, seen, stamp(&metadata)))), descend }
        });
        let seen = walked.kept.into_iter().collect::<io::Result<Vec<_>>>()?;
        let settled = || {
            seen.iter().filter_map(|(name, seen, stamp)| match seen {
                Seen::Saved(Node::File { hash, .. }) if stamp.2 < settled_before => {
                    Some((name, (stamp, hash)))
                }
                _ => None,
            })
        };
        if settled().any(|(name, (stamp, _))| cache.get(name).is_none_or(|(known, _)| known != stamp)) {
            objects.sync()?;
            crate::private::replace(
                &cache_of(store),
                serde_json::to_vec(&settled().collect::<HashMap<_, _>>())?,
            )?;
        }
        let mut snapshot = Snapshot(seen.into_iter().map(|(name, seen, _)| (name, seen)).collect());
        // What is in a folder that lost its permissions is not gone.
        for (name, seen) in earlier.iter().flat_map(|earlier| &earlier.0) {
            if walked.unreadable.iter().any(|folder| Path::new(name).starts_with(folder)) {
                snapshot.0.entry(name.clone()).or_insert(seen.clone());
            }
        }
        Ok(snapshot)
    }

    pub(super) fn load(objects: &Objects, hash: &str) -> io::Result<Snapshot> {
        Ok(serde_json::from_slice(&objects.load(hash)?)?)
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.0.values().filter_map(|seen| if let Seen::Saved(node) = seen { Some(node) } else { None })
    }

    pub(super) fn planted_since<'a>(&'a self, before: &'a Snapshot) -> impl Iterator<Item = &'a String> {
        self.0
            .iter()
            .filter(|(name, seen)| **seen == Seen::Barred && !before.0.contains_key(*name))
            .map(|(name, _)| name)
    }

    pub(super) fn changes_since(&self, before: &Snapshot) -> Vec<Entry> {
        let gone = before.0.keys().filter(|name| !self.0.contains_key(*name));
        let entry = |name: &String| {
            let (old, new) = (before.0.get(name), self.0.get(name));
            let node = |seen: Option<&Seen>| match seen {
                None => Some(None),
                Some(Seen::Saved(node)) => Some(Some(node.clone())),
                Some(_) => None,
            };
            let is_folder =
                |seen: &Seen| matches!(seen, Seen::Unsaved(None) | Seen::Saved(Node::Folder { .. }));
            match (RelPath::new(name), node(old), node(new)) {
                _ if old == new || new == Some(&Seen::Barred) => None,
                (Some(path), Some(before), Some(after)) => Some(Entry::Change { path, before, after }),
                // The old content is saved, so it can come back, though the new one is too large to save now.
                (Some(path), Some(before @ Some(_)), None) if !old.is_some_and(is_folder) => {
                    Some(Entry::Change { path, before, after: Some(Node::Special) })
                }
                _ if old.into_iter().chain(new).all(is_folder) => None,
                _ => Some(Entry::Uncovered {
                    path: name.clone(),
                    kind: change_kind(old.is_some(), new.is_some()),
                }),
            }
        };
        self.0.keys().chain(gone).filter_map(entry).collect()
    }
}

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.len(), metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
}

fn save(
    path: &Path,
    metadata: &Metadata,
    known_hash: Option<&String>,
    objects: &Objects,
) -> io::Result<Seen> {
    let mode = metadata.mode() & MODE_BITS;
    let node = match known_hash {
        Some(hash) => Ok(Node::File { hash: hash.clone(), mode }),
        None if metadata.is_dir() => Ok(Node::Folder { mode }),
        None if metadata.is_symlink() => std::fs::read_link(path).map(|target| Node::Link { target }),
        None if metadata.is_file() => match std::fs::read(path) {
            Ok(bytes) => Ok(Node::File { hash: objects.save(&bytes)?, mode }),
            Err(error) => Err(error),
        },
        None => Ok(Node::Special),
    };
    let storable = |node: &Node| !matches!(node, Node::Link { target } if target.to_str().is_none());
    Ok(node.ok().filter(storable).map_or(Seen::Unsaved(Some(stamp(metadata))), Seen::Saved))
}
