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

pub(crate) use self::format::Node;
pub(crate) use self::hashes::forget_cached_hashes;
pub(crate) use self::history::History;
pub(crate) use self::journal::Journal;
pub(crate) use self::restore::Restoration;
pub(crate) use self::snapshot::Snapshot;

/// A shell command's changes to larger files are named but cannot be undone.
pub(crate) const MAX_SAVED_BYTES: u64 = 32 << 20;
