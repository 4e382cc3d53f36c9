//! The hashes of the workspace's files, so that a snapshot reads only those that changed.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use super::format::Stamp;
use crate::base::private;
use crate::state::store::{Objects, Store};

pub(crate) struct Hashes {
    file: PathBuf,
    known: HashMap<String, (Stamp, String)>,
    /// Only files last changed before this second are cached, since a file that is changed twice
    /// within one tick of a coarse clock keeps its stamp.
    settled_before: i64,
}

fn file_of(store: &Store) -> PathBuf {
    store.folder().join("hashes.json")
}

/// Removes the cache. It vouches that objects exist, so it must go before any object does.
pub(crate) fn forget_cached_hashes(store: &Store) {
    let _ = std::fs::remove_file(file_of(store));
}

impl Hashes {
    pub(crate) fn load(store: &Store) -> Hashes {
        let known = std::fs::read(file_of(store))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Hashes {
            file: file_of(store),
            known: known.unwrap_or_default(),
            settled_before: jiff::Timestamp::now().as_second() - 2,
        }
    }

    pub(crate) fn get(&self, name: &str, stamp: Stamp) -> Option<&String> {
        self.known
            .get(name)
            .filter(|(known, _)| *known == stamp)
            .map(|(_, hash)| hash)
    }

    /// Stores these names, stamps and hashes in place of the old ones, unless all are known.
    pub(crate) fn update<'a>(
        &self,
        objects: &Objects,
        files: impl Iterator<Item = (&'a String, Stamp, &'a String)> + Clone,
    ) -> io::Result<()> {
        let settled = files.filter(|(_, stamp, _)| stamp.changed_at() < self.settled_before);
        if settled
            .clone()
            .all(|(name, stamp, _)| self.get(name, stamp).is_some())
        {
            return Ok(());
        }
        objects.sync()?;
        let known: HashMap<_, _> = settled
            .map(|(name, stamp, hash)| (name, (stamp, hash)))
            .collect();
        private::replace(&self.file, serde_json::to_vec(&known)?)
    }
}
