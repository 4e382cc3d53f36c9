//! How deep and how large things in a draft may be, and how long its making waits.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuilder};

const MAX_DEPTH: usize = 100;
const MAX_PATH_BYTES: usize = 2000;
/// From this size on, a file is not kept a second time, and is shared where that is possible.
pub(super) const LARGE_FILE_BYTES: u64 = 32 << 20;
/// If the media and data files are this large together, each of them is treated as a large file.
pub(super) const MUCH_DATA_BYTES: u64 = 128 << 20;
/// A changed file is held in memory while it is saved.
pub(crate) const MAX_CHANGED_FILE_BYTES: u64 = 256 << 20;
/// The most that one command may change outside what git ignores.
pub(super) const MAX_CHANGED_ENTRIES: usize = 100_000;
pub(super) const MAX_CHANGED_BYTES: u64 = 2 << 30;
/// The user is told before a copy of this size begins, and no larger build cache is copied.
pub(super) const LARGE_COPY_BYTES: u64 = 1 << 30;
/// The most entries that a draft holds.
pub(super) const MAX_ENTRIES: u64 = 2_000_000;
/// How long a run waits for another that does the same work, and shows no sign of life. The user
/// may have suspended that run.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);
pub(super) const BETWEEN_TRIES: Duration = Duration::from_millis(2);

/// Runs a parallel walk. Each level of folders takes many frames, and a thread that waits takes on
/// other folders meanwhile, so the walk gets threads with far larger stacks than usual.
pub(super) fn with_room_to_walk<T: Send>(walk: impl FnOnce() -> T + Send) -> T {
    static THREADS: LazyLock<ThreadPool> = LazyLock::new(|| {
        let threads = ThreadPoolBuilder::new().stack_size(256 << 20).build();
        threads.expect("threads can be started")
    });
    THREADS.install(walk)
}

pub(super) fn is_too_deep(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    let depth = bytes.iter().filter(|byte| **byte == b'/').count();
    bytes.len() > MAX_PATH_BYTES || depth >= MAX_DEPTH
}

/// What follows the name of a path that [`is_too_deep`].
pub(super) fn too_deep() -> String {
    format!("lies deeper than the limit of {MAX_DEPTH} folders or {MAX_PATH_BYTES} bytes")
}
