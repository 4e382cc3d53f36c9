//! Saved content, addressed by its hash.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use super::lock::share_store;
use super::sync_files;
use crate::base::private;
use crate::base::text::sha256;
use crate::state::nodes;
use crate::state::undo::Node;

pub(crate) struct Objects {
    store: PathBuf,
    folder: PathBuf,
    /// Taken at the first save. Until a journal or a held run names new content, retention would
    /// take it for unused.
    in_use: OnceLock<File>,
    unsynced: Mutex<Vec<PathBuf>>,
    added_bytes: AtomicU64,
}

impl Objects {
    pub(super) fn new(store: PathBuf) -> Objects {
        Objects {
            folder: store.join("objects"),
            store,
            in_use: OnceLock::new(),
            unsynced: Mutex::default(),
            added_bytes: 0.into(),
        }
    }

    fn shard(&self, hash: &str) -> PathBuf {
        self.folder.join(hash.get(..2).unwrap_or_default())
    }

    /// Saves content and returns its hash. It is durable only after [`Objects::sync`].
    pub(crate) fn save(&self, bytes: &[u8]) -> io::Result<String> {
        self.save_file(io::Cursor::new(bytes))
    }

    /// [`Objects::save`] for content of any size.
    pub(crate) fn save_file(&self, mut file: impl Read + Seek) -> io::Result<String> {
        if self.in_use.get().is_none() {
            let _ = self.in_use.set(share_store(&self.store)?);
        }
        let hash = nodes::copy_and_hash(&mut file, io::sink())?;
        // Check the length too, since a power cut can leave an object short.
        let length = file.stream_position()?;
        let saved = self.shard(&hash).join(&hash).metadata();
        if saved.is_ok_and(|saved| saved.len() == length) {
            return Ok(hash);
        }
        private::make_folder(&self.shard(&hash))?;
        let mut copy = tempfile::NamedTempFile::new_in(self.shard(&hash))?;
        file.rewind()?;
        // Hash it again, since someone may be writing the file.
        let hash = nodes::copy_and_hash(file, copy.as_file_mut())?;
        private::make_folder(&self.shard(&hash))?;
        let path = self.shard(&hash).join(&hash);
        copy.persist(&path)?;
        self.unsynced.lock().expect("no saver panics").push(path);
        self.added_bytes.fetch_add(length, Ordering::Relaxed);
        Ok(hash)
    }

    /// What is at an absolute path, with a file's content saved. A link there is not followed.
    pub(crate) fn save_node(&self, path: &Path) -> io::Result<Option<Node>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match nodes::split(path) {
            Ok((dir, name)) => nodes::read_with(&dir, name, |file| self.save_file(file)),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Has [`Objects::sync`] cover this content too, which another may have saved.
    pub(crate) fn adopt(&self, hashes: impl Iterator<Item = String>) {
        let files = hashes.map(|hash| self.shard(&hash).join(hash));
        self.unsynced.lock().expect("no saver panics").extend(files);
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        let files = std::mem::take(&mut *self.unsynced.lock().expect("no saver panics"));
        let with_folders: BTreeSet<_> = files
            .iter()
            .flat_map(|file| file.ancestors().take(4))
            .collect();
        sync_files(&Vec::from_iter(with_folders), |path| File::open(path))
    }

    /// The caller must check the hash of what it reads.
    pub(crate) fn open(&self, hash: &str) -> io::Result<File> {
        File::open(self.shard(hash).join(hash)).map_err(|_| Objects::damaged())
    }

    pub(crate) fn load(&self, hash: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(hash)?.read_to_end(&mut bytes)?;
        if sha256(&bytes) != hash {
            return Err(Objects::damaged());
        }
        Ok(bytes)
    }

    pub(crate) fn damaged() -> io::Error {
        io::Error::other("its saved content is missing or damaged")
    }

    pub(crate) fn size_of(&self, hash: &str) -> u64 {
        let metadata = self.shard(hash).join(hash).metadata();
        metadata.map_or(0, |saved| saved.len())
    }

    pub(crate) fn added_bytes(&self) -> u64 {
        self.added_bytes.load(Ordering::Relaxed)
    }

    /// Removes all but these. The caller must have [`Store::try_lock_objects`](super::Store).
    pub(crate) fn keep_only(&self, hashes: &HashSet<String>) {
        let shards = super::subfolders(&self.folder).flat_map(std::fs::read_dir);
        for file in shards.flatten().flatten() {
            if !hashes.contains(&*file.file_name().to_string_lossy()) {
                let _ = std::fs::remove_file(file.path());
            }
        }
    }
}
