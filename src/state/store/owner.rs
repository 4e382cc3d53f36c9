//! Which folder a store belongs to, so that the store follows a rename and a copy gets its own.
//!
//! A move to another file system is a copy.

use std::fs::{File, FileTimes};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::base::private;

const FILE: &str = "owner.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Owner {
    /// Where the workspace was at its latest run.
    pub path: PathBuf,
    device: u64,
    inode: u64,
    /// Nanoseconds since 1970, if the file system keeps them. Inodes are reused, and this tells
    /// a new folder from the removed one that had its number.
    born: Option<u128>,
}

impl Owner {
    pub(crate) fn at(root: &Path) -> Owner {
        let path = PathBuf::from(root.to_string_lossy().as_ref());
        let Ok(metadata) = root.metadata() else {
            return Owner {
                path,
                ..Owner::default()
            };
        };
        let created = metadata.created().unwrap_or(UNIX_EPOCH);
        let age = created.duration_since(UNIX_EPOCH).unwrap_or_default();
        Owner {
            path,
            device: metadata.dev(),
            inode: metadata.ino(),
            born: Some(age.as_nanos()).filter(|born| *born > 0),
        }
    }

    /// `None` for a store that names no owner, as those of version 0.1 do not.
    pub(crate) fn of_store(store: &Path) -> Option<Owner> {
        serde_json::from_slice(&std::fs::read(store.join(FILE)).ok()?).ok()
    }

    /// Writes down that the store belongs to the folder at `root`.
    pub(crate) fn record(store: &Path, root: &Path) -> io::Result<()> {
        if Owner::of_store(store) == Some(Owner::at(root)) {
            return Ok(());
        }
        // Touch the folder first. In a container's image, the first change gives it a new birth
        // time.
        let accessed = FileTimes::new().set_accessed(SystemTime::now());
        let _ = File::open(root).and_then(|folder| folder.set_times(accessed));
        private::replace(&store.join(FILE), serde_json::to_vec(&Owner::at(root))?)
    }

    /// Whether both are one folder, under any name. A device's number can change at a restart,
    /// so it counts only where there is nothing better.
    pub(crate) fn is(&self, other: &Owner) -> bool {
        self.inode == other.inode
            && self.born == other.born
            && (self.born.is_some() || self.path == other.path || self.device == other.device)
    }

    /// Whether both are one folder on a file system that numbers its inodes anew at each mount.
    pub(crate) fn is_remounted(&self, other: &Owner) -> bool {
        self.path == other.path && self.born.is_some() && self.born == other.born
    }
}
