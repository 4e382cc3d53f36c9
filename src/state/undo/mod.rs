//! Changing the workspace so that the change can be taken back. Old content is saved, and a
//! journal entry made durable, before anything in the workspace is touched.

mod disk;
mod hashes;
mod history;
mod journal;
mod restore;
mod snapshot;

use serde::{Deserialize, Serialize};

pub use self::hashes::forget_cached_hashes;
pub use self::history::History;
pub use self::journal::Journal;
pub use self::restore::Restoration;
pub use self::snapshot::Snapshot;
use crate::types::{ChangeKind, Scope};
use crate::workspace::RelPath;

/// The version of journals and snapshots.
const FORMAT: u32 = 1;
/// A shell command's changes to larger files are named but cannot be undone.
pub const MAX_SAVED_BYTES: u64 = 32 << 20;

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Node {
    File {
        hash: String,
        mode: u32,
    },
    Link {
        target: std::path::PathBuf,
    },
    Folder {
        mode: u32,
    },
    /// A pipe, a socket or an oversized file: it can be replaced, but it is not saved.
    Special,
}

impl Node {
    fn is_folder(&self) -> bool {
        matches!(self, Node::Folder { .. })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
enum Entry {
    Began {
        format: u32,
        undoes: Option<String>,
    },
    Change {
        path: RelPath,
        before: Option<Node>,
        after: Option<Node>,
    },
    /// A shell command changed a file whose content was not saved.
    Uncovered {
        path: String,
        kind: ChangeKind,
    },
    /// The scope tells what the snapshot leaves out.
    CommandBegan {
        snapshot: String,
        scope: Scope,
    },
    CommandEnded,
}

fn change_kind(existed: bool, exists: bool) -> ChangeKind {
    match (existed, exists) {
        (false, _) => ChangeKind::Created,
        (true, true) => ChangeKind::Modified,
        (true, false) => ChangeKind::Deleted,
    }
}
