//! The hashes of the workspace's files, so that a snapshot reads only those that changed.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::private;
use crate::state::store::{Objects, Store};

/// Size, inode, and the time of the last change to either content or mode.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp(u64, u64, i64, i64);

impl Stamp {
    pub fn of(metadata: &Metadata) -> Stamp {
        Stamp(
            metadata.len(),
            metadata.ino(),
            metadata.ctime(),
            metadata.ctime_nsec(),
        )
    }

    /// What a rename leaves as it is.
    pub fn identity(self) -> (u64, u64) {
        (self.0, self.1)
    }
}

pub struct Hashes {
    file: PathBuf,
    known: HashMap<String, (Stamp, String)>,
    /// A file changed twice within one tick of a coarse clock keeps its stamp.
    settled_before: i64,
}

fn file_of(store: &Store) -> PathBuf {
    store.folder().join("hashes.json")
}

/// They vouch that objects exist, so they must go before any object does.
pub fn forget_cached_hashes(store: &Store) {
    let _ = std::fs::remove_file(file_of(store));
}

impl Hashes {
    pub fn load(store: &Store) -> Hashes {
        let known = std::fs::read(file_of(store))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Hashes {
            file: file_of(store),
            known: known.unwrap_or_default(),
            settled_before: jiff::Timestamp::now().as_second() - 2,
        }
    }

    pub fn get(&self, name: &str, stamp: Stamp) -> Option<&String> {
        self.known
            .get(name)
            .filter(|(known, _)| *known == stamp)
            .map(|(_, hash)| hash)
    }

    pub fn update<'a>(
        &self,
        objects: &Objects,
        files: impl Iterator<Item = (&'a String, Stamp, &'a String)> + Clone,
    ) -> io::Result<()> {
        let settled = files.filter(|(_, stamp, _)| stamp.2 < self.settled_before);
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
