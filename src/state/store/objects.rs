//! Saved content, addressed by its hash.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use super::sync;
use crate::base::private;
use crate::base::text::sha256;

pub(crate) struct Objects {
    folder: PathBuf,
    unsynced: Mutex<Vec<PathBuf>>,
    added_bytes: AtomicU64,
}

impl Objects {
    pub(super) fn new(folder: PathBuf) -> Objects {
        Objects {
            folder,
            unsynced: Mutex::default(),
            added_bytes: 0.into(),
        }
    }

    fn shard(&self, hash: &str) -> PathBuf {
        self.folder.join(hash.get(..2).unwrap_or_default())
    }

    /// Saves content and returns its hash. It is durable only after [`Objects::sync`].
    pub(crate) fn save(&self, bytes: &[u8]) -> io::Result<String> {
        let hash = sha256(bytes);
        let path = self.shard(&hash).join(&hash);
        // Check the length too, since a power cut can leave an object short.
        let is_saved = path
            .metadata()
            .is_ok_and(|saved| saved.len() == bytes.len() as u64);
        if !is_saved {
            private::make_folder(&self.shard(&hash))?;
            private::replace(&path, bytes)?;
            self.unsynced.lock().expect("no saver panics").push(path);
            self.added_bytes
                .fetch_add(bytes.len() as u64, Ordering::Relaxed);
        }
        Ok(hash)
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        /// Past this many files, one sync of the whole system is quicker than one for each.
        const FEW: usize = 100;
        let files = std::mem::take(&mut *self.unsynced.lock().expect("no saver panics"));
        if files.len() > FEW {
            rustix::fs::sync();
            return Ok(());
        }
        let with_folders: BTreeSet<_> = files
            .iter()
            .flat_map(|file| file.ancestors().take(4))
            .collect();
        with_folders.into_iter().try_for_each(sync)
    }

    pub(crate) fn load(&self, hash: &str) -> io::Result<Vec<u8>> {
        let bytes = std::fs::read(self.shard(hash).join(hash))
            .ok()
            .filter(|bytes| sha256(bytes) == hash);
        bytes.ok_or_else(|| io::Error::other("its saved content is missing or damaged"))
    }

    pub(crate) fn size_of(&self, hash: &str) -> u64 {
        let metadata = self.shard(hash).join(hash).metadata();
        metadata.map_or(0, |saved| saved.len())
    }

    pub(crate) fn added_bytes(&self) -> u64 {
        self.added_bytes.load(Ordering::Relaxed)
    }

    /// Removes all but these. Only the holder of the workspace's lock may call it.
    pub(crate) fn keep_only(&self, hashes: &HashSet<String>) {
        let shards = super::subfolders(&self.folder).flat_map(std::fs::read_dir);
        for file in shards.flatten().flatten() {
            if !hashes.contains(&*file.file_name().to_string_lossy()) {
                let _ = std::fs::remove_file(file.path());
            }
        }
    }
}
