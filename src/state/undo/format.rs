//! The types that journals and snapshots are stored as.
//!
//! Users have files in this format. A change to a name or a field here needs a new [`FORMAT`].

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::state::store::Objects;
use crate::types::{ChangeKind, Scope};
use crate::workspace::RelPath;

/// The version of journals and snapshots.
pub(crate) const FORMAT: u32 = 2;

/// One line of a journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub(crate) enum Entry {
    Began {
        format: u32,
        undoes: Option<String>,
    },
    /// The changes that follow are about to be made. `at` is a time, spelled as a run's id.
    ApplyBegan {
        at: String,
    },
    /// They have all been made.
    ApplyEnded,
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
    /// Only in format 1: a command is about to write the workspace itself.
    /// The scope tells what the snapshot leaves out.
    CommandBegan {
        snapshot: String,
        scope: Scope,
    },
    CommandEnded,
}

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Node {
    File {
        hash: String,
        mode: u32,
    },
    Link {
        target: PathBuf,
    },
    Folder {
        mode: u32,
    },
    /// A pipe, a socket or an oversized file: it can be replaced, but it is not saved.
    Special,
}

impl Node {
    pub(crate) fn is_folder(&self) -> bool {
        matches!(self, Node::Folder { .. })
    }

    /// The hash of a file's content.
    pub(crate) fn hash(&self) -> Option<&str> {
        match self {
            Node::File { hash, .. } => Some(hash),
            _ => None,
        }
    }
}

/// Loads the workspace as it was before a command that wrote it directly. Only format 1 has these.
pub(super) fn load_snapshot(objects: &Objects, hash: &str) -> io::Result<BTreeMap<String, Seen>> {
    #[derive(Deserialize)]
    struct StoredSnapshot {
        seen: BTreeMap<String, Seen>,
    }
    Ok(serde_json::from_slice::<StoredSnapshot>(&objects.load(hash)?)?.seen)
}

/// What a snapshot holds for a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Seen {
    Saved(Node),
    /// Ignored, oversized or unreadable. A file has its size, inode and time of change.
    Unsaved(Option<(u64, u64, i64, i64)>),
    /// No command may write here. The sandbox protects what is there already, unless it is a
    /// link, so a link's target is kept.
    Barred(Option<PathBuf>),
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOURNAL: &str = r#"{"entry":"began","format":1,"undoes":null}
{"entry":"change","path":"a/b","before":null,"after":{"type":"file","hash":"ab","mode":420}}
{"entry":"change","path":"l","before":{"type":"link","target":"a"},"after":{"type":"special"}}
{"entry":"change","path":"","before":{"type":"folder","mode":493},"after":null}
{"entry":"uncovered","path":"big","kind":"modified"}
{"entry":"command_began","snapshot":"cd","scope":{"read":[["r"]],"write":[["w"]],"deny":[["d"]],"commands":[["ls"]],"network":true,"scratch":["s"]}}
{"entry":"command_ended"}"#;

    #[test]
    fn format_1_is_read_and_written_byte_for_byte() {
        for line in JOURNAL.lines() {
            let entry: Entry = serde_json::from_str(line).unwrap();
            assert_eq!(serde_json::to_string(&entry).unwrap(), line);
        }
        let text = r#"[{"saved":{"type":"special"}},{"unsaved":[1,2,3,4]},{"barred":"a"}]"#;
        let seen: Vec<Seen> = serde_json::from_str(text).unwrap();
        assert_eq!(serde_json::to_string(&seen).unwrap(), text);
    }
}
