//! Gives a set of changes to git, as a tree or as a patch.

use std::collections::HashMap;

use super::lines::{Conflicting, merge_lines};
use super::merge::MAX_MERGED_BYTES;
use crate::base::private::temporary_folder;
use crate::state::changes::{ChangeSet, PathChange};
use crate::state::store::Objects;
use crate::state::undo::Node;
use crate::types::Failure;
use crate::workspace::git::{Blob, StoredFile};
use crate::workspace::{Git, Kind, RelPath};

const FILE: &str = "100644";
const PROGRAM: &str = "100755";
const LINK: &str = "120000";

/// A commit's tree with a run's changes.
#[derive(Default)]
pub(crate) struct ChangedTree {
    pub id: String,
    /// The paths in which the commit differs from the run's start, on lines that the run changed.
    /// The tree lacks their changes.
    pub conflicts: Vec<RelPath>,
    /// Files that the run only edited but the commit lacks. The tree has all of each.
    pub added_whole: Vec<RelPath>,
    /// What git ignores, and what lies in a submodule.
    pub left_out: Vec<RelPath>,
}

pub(crate) struct Exporter<'a> {
    pub git: Git,
    pub objects: &'a Objects,
}

impl Exporter<'_> {
    /// Merges the changes into a commit. What the user had changed and not committed when the run
    /// began stays out of the tree.
    pub(crate) fn tree(
        &self,
        changes: &ChangeSet,
        commit: Option<&str>,
    ) -> Result<ChangedTree, Failure> {
        let listing = commit.map(|id| self.git.tree(id)).transpose()?;
        let committed: HashMap<_, _> = listing.into_iter().flatten().collect();
        let paths = Vec::from_iter(changes.saved.keys());
        let ignored = self.git.named_by_ignore_files(&paths)?;
        let is_submodule = |path: RelPath| {
            committed
                .get(path.as_ref())
                .is_some_and(|blob| blob.kind == Kind::Submodule)
        };
        let mut tree = ChangedTree::default();
        tree.left_out.extend(changes.unsaved.keys().cloned());
        let mut edits = Vec::new();
        for (path, change) in changes
            .saved
            .iter()
            .filter(|(_, change)| !change.is_of_folder())
        {
            let present = committed.get(path.as_ref()).map(stored);
            if path.folders().any(is_submodule)
                || (present.is_none() && ignored.contains(path.as_ref()))
            {
                tree.left_out.push(path.clone());
                continue;
            }
            let Some(present) = present else {
                if let Some(new) = self.store(&change.after, Some(path))? {
                    if change.before.as_ref().is_some_and(|node| !node.is_folder()) {
                        tree.added_whole.push(path.clone());
                    }
                    edits.push((path.clone(), Some(new)));
                }
                continue;
            };
            match self.merged(path, change, present)? {
                Some(file) => edits.push((path.clone(), file)),
                None => tree.conflicts.push(path.clone()),
            }
        }
        let folder = self.git.folder_in_repository()?;
        tree.id = self.git.edited_tree(commit, &folder, &edits)?;
        Ok(tree)
    }

    /// What a committed file becomes, which may be nothing. The outer `None` is a conflict.
    fn merged(
        &self,
        path: &RelPath,
        change: &PathChange,
        present: StoredFile,
    ) -> Result<Option<Option<StoredFile>>, Failure> {
        let is_present =
            |file: &Option<StoredFile>| file.as_ref().is_some_and(|file| file.id == present.id);
        let mut conversion = Some(path);
        let mut base = self.store(&change.before, conversion)?;
        // Git leaves the line endings of a file alone if it was committed with them.
        if !is_present(&base) {
            let unconverted = self.store(&change.before, None)?;
            if is_present(&unconverted) {
                (base, conversion) = (unconverted, None);
            }
        }
        let incoming = self.store(&change.after, conversion)?;
        let (Some(base), Some(incoming)) = (&base, &incoming) else {
            return Ok((is_present(&base) || is_present(&incoming)).then_some(incoming));
        };
        let mode = if base.mode == incoming.mode {
            present.mode
        } else {
            incoming.mode
        };
        let id = if base.id == present.id {
            incoming.id.clone()
        } else if base.id == incoming.id {
            present.id
        } else {
            let mut blobs = self.git.blobs();
            let mut texts = Vec::new();
            for file in [base, &present, incoming] {
                let text = blobs
                    .read(&file.id, MAX_MERGED_BYTES + 1)
                    .map_err(cannot_read)?;
                if file.mode == LINK || text.len() as u64 > MAX_MERGED_BYTES {
                    return Ok(None);
                }
                texts.push(text);
            }
            match merge_lines(&texts[0], &texts[1], &texts[2], Conflicting::Marked) {
                Some(merged) if !merged.has_conflict => self.git.store_blob(&merged.bytes, None)?,
                _ => return Ok(None),
            }
        };
        Ok(Some(Some(StoredFile { mode, id })))
    }

    /// A patch from the run's start to its end, with paths from the repository's root.
    pub(crate) fn patch(&self, changes: &ChangeSet) -> Result<Vec<u8>, Failure> {
        // Outside a repository, the paths start at the workspace.
        let folder = self.git.folder_in_repository().unwrap_or_default();
        let scratch = temporary_folder()
            .map_err(|error| Failure::cannot_write("a temporary folder", &error))?;
        let exporter = Exporter {
            git: self.git.scratch_repository(scratch.path())?,
            objects: self.objects,
        };
        let tree_of = |side: fn(&PathChange) -> &Option<Node>| {
            let mut files = Vec::new();
            for (path, change) in &changes.saved {
                if let Some(file) = exporter.store(side(change), None)? {
                    files.push((path.clone(), Some(file)));
                }
            }
            exporter.git.edited_tree(None, &folder, &files)
        };
        let (old, new) = (
            tree_of(|change| &change.before)?,
            tree_of(|change| &change.after)?,
        );
        exporter.git.patch_between(&old, &new)
    }

    /// Stores a file or a link in the repository. Git keeps nothing else.
    fn store(
        &self,
        node: &Option<Node>,
        path: Option<&RelPath>,
    ) -> Result<Option<StoredFile>, Failure> {
        let (mode, id) = match node {
            Some(Node::File { hash, mode }) => {
                let content = self.objects.load(hash).map_err(cannot_read)?;
                let mode = if mode & 0o100 == 0 { FILE } else { PROGRAM };
                (mode, self.git.store_blob(&content, path)?)
            }
            Some(Node::Link { target }) => (
                LINK,
                self.git
                    .store_blob(target.as_os_str().as_encoded_bytes(), None)?,
            ),
            _ => return Ok(None),
        };
        Ok(Some(StoredFile { mode, id }))
    }
}

fn stored(blob: &Blob) -> StoredFile {
    let mode = match blob.kind {
        Kind::Link => LINK,
        _ if blob.is_executable => PROGRAM,
        _ => FILE,
    };
    let id = blob.id.clone();
    StoredFile { mode, id }
}

fn cannot_read(error: std::io::Error) -> Failure {
    Failure::error(format!("cannot read a changed file: {error}"))
}
