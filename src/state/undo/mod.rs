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
mod writer;

pub(crate) use self::format::{Entry, Node, StoredKind};
pub(crate) use self::hashes::forget_cached_hashes;
pub(crate) use self::history::History;
pub(crate) use self::journal::Journal;
pub(crate) use self::restore::Reversal;
pub(crate) use self::snapshot::Snapshot;
pub(crate) use self::writer::JournalWriter;

/// A shell command's changes to larger files are named but cannot be undone.
pub(crate) const MAX_SAVED_BYTES: u64 = 32 << 20;
