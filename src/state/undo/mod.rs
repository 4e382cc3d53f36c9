//! Changes the workspace so that the change can be undone. Old content is saved, and a journal
//! entry made durable, before anything in the workspace is touched.
//!
//! What a shell command does to ignored or oversized files is listed but cannot be undone.

mod disk;
mod format;
mod hashes;
mod history;
mod journal;
mod restore;
mod snapshot;

pub use self::format::Node;
pub use self::hashes::forget_cached_hashes;
pub use self::history::History;
pub use self::journal::Journal;
pub use self::restore::Restoration;
pub use self::snapshot::Snapshot;

/// A shell command's changes to larger files are named but cannot be undone.
pub const MAX_SAVED_BYTES: u64 = 32 << 20;
