//! What `delete_file` and `move_file` share. They act on a link itself, and on whole folders.

use std::io;
use std::path::Path;

use crate::draft::{Absence, MAX_CHANGED_FILE_BYTES};
use crate::gate::{Files, Refusal};
use crate::workspace::{Barrier, RelPath};

/// Each entry is saved for `undo` on its own.
const MAX_ENTRIES: usize = 10_000;

pub(crate) struct ChangeableEntry {
    pub path: RelPath,
    pub is_dir: bool,
}

/// What is at and below a path.
#[derive(Default)]
pub(crate) struct FolderContents {
    /// What the contract lets a tool change. A folder comes before what is in it.
    pub entries: Vec<ChangeableEntry>,
    /// Why each other entry must stay. Their paths are not kept, since the rules may hide them.
    pub barriers: Vec<Barrier>,
}

impl Files {
    /// Resolves a path but for its last name, which may be a link.
    pub(super) fn entry_path(&self, given: &str) -> Result<RelPath, Refusal> {
        let (spelled, tree) = (Path::new(given), &self.view.tree);
        let path = match (spelled.parent(), spelled.file_name()) {
            (Some(parent), Some(name)) if spelled != tree.workspace().root() => {
                let parent = tree.resolve(parent);
                parent.and_then(|parent| RelPath::new(Path::new(parent.as_str()).join(name)))
            }
            _ => tree.resolve(given),
        };
        match path {
            None => Err(Refusal::barred(given, Barrier::Workspace)),
            Some(path) if path.is_root() => Err(Refusal::Failed(
                "That is the workspace itself. Name a file or folder in it.".into(),
            )),
            Some(path) => Ok(path),
        }
    }

    /// Fails if the path itself is barred or missing, or if anything in it could not be saved.
    pub(super) fn contents(&self, path: &RelPath) -> Result<FolderContents, Refusal> {
        let (tree, draft) = (&self.view.tree, self.draft()?);
        let cannot = |why: &dyn std::fmt::Display| {
            Refusal::Failed(format!("{path} was left as it is: {why}."))
        };
        let beyond_undo =
            |what: String| cannot(&format!("{what}, so `undo` could not bring it back"));
        let mut contents = FolderContents::default();
        // The workspace may have more in the folder than the draft has.
        for (absent, absence) in draft.absent_below(path.as_ref()) {
            match absence {
                Absence::Barred(barrier) if absent == path.as_ref() => {
                    return Err(Refusal::barred(path.as_str(), *barrier));
                }
                Absence::Barred(barrier) => contents.barriers.push(*barrier),
                _ => return Err(beyond_undo(format!("{} {absence}", absent.display()))),
            }
        }
        let mut pending = vec![path.clone()];
        while let Some(next) = pending.pop() {
            let metadata = tree.place(&next).symlink_metadata();
            let is_dir = metadata.as_ref().is_ok_and(|metadata| metadata.is_dir());
            if let Err(barrier) = self.view.rules.may_change(next.as_ref(), is_dir) {
                if next == *path {
                    return Err(Refusal::barred(path.as_str(), barrier));
                }
                contents.barriers.push(barrier);
                continue;
            }
            let metadata = metadata.map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => Refusal::Failed(format!("{next} does not exist.")),
                _ => cannot(&error),
            })?;
            if is_dir {
                let children = tree.place(&next).read_dir();
                for child in children.map_err(|error| cannot(&error))? {
                    let name = child.map_err(|error| cannot(&error))?.file_name();
                    let child = RelPath::new(Path::new(next.as_str()).join(name));
                    pending.push(child.ok_or_else(|| cannot(&"a name in it is not UTF-8"))?);
                }
            } else if !metadata.is_file() && !metadata.is_symlink() {
                return Err(beyond_undo(format!("{next} is not a regular file")));
            } else if metadata.len() > MAX_CHANGED_FILE_BYTES {
                return Err(cannot(&format!(
                    "{next} is larger than the limit of {} MiB",
                    MAX_CHANGED_FILE_BYTES >> 20
                )));
            }
            contents
                .entries
                .push(ChangeableEntry { path: next, is_dir });
            if contents.entries.len() > MAX_ENTRIES {
                return Err(cannot(&format!(
                    "it holds more than the limit of {MAX_ENTRIES} entries"
                )));
            }
        }
        Ok(contents)
    }
}
