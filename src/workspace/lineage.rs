//! A repository's past, seen through the rules. A file is judged under every name that it has had.

use std::collections::BTreeSet;

use super::git::{Blob, BlobReader, Renames, Replacement};
use super::{Barrier, Git, Kind, MAX_FILE_BYTES, ReadError, RelPath, Target, View};
use crate::types::Failure;

pub(crate) struct Lineage<'a> {
    view: &'a View,
    blobs: BlobReader,
    renames: Renames,
}

impl<'a> Lineage<'a> {
    /// Traces these paths through all branches, and through the commits in `tips`. Stored content
    /// is read from `git`, which may be a snapshot's.
    pub(crate) fn trace(
        view: &'a View,
        git: &Git,
        paths: &BTreeSet<RelPath>,
        tips: &[String],
    ) -> Result<Lineage<'a>, Failure> {
        let mut lineage = Lineage {
            view,
            blobs: git.blobs(),
            renames: git.trace_renames(paths, tips)?,
        };
        let mut names = paths
            .iter()
            .flat_map(|path| lineage.renames.later_names(path));
        if names.any(|name| view.tree.kind(name).is_none()) {
            lineage.add_unstaged_moves()?;
        }
        Ok(lineage)
    }

    /// A plain `mv` may have taken a file out of reach. To find that, git is shown the untracked
    /// files that are out of reach as if they had been added.
    fn add_unstaged_moves(&mut self) -> Result<(), Failure> {
        let View { tree, rules } = self.view;
        let git = tree.workspace().git();
        let mut hidden = Vec::new();
        for path in git.untracked()? {
            if rules.may_read(&path, false).is_err()
                && let Some(relative) = RelPath::new(&path)
                && let Ok(bytes) = tree.read(&relative, MAX_FILE_BYTES)
            {
                hidden.push(Replacement {
                    path,
                    bytes: Some(bytes),
                    is_executable: false,
                });
            }
        }
        if !hidden.is_empty() {
            let snapshot = git.snapshot(hidden)?;
            let differences = snapshot.git.differences(&git.head()?, &Target::Index)?;
            self.renames.add(differences);
        }
        Ok(())
    }

    /// Judges a path by all of its names. A file that was moved into `scope.read` belongs to it,
    /// but one that was once secret or denied stays so.
    pub(crate) fn may_read(&self, path: &RelPath) -> Result<(), Barrier> {
        let rules = &self.view.rules;
        for name in self.renames.later_names(path) {
            rules.may_read(name.as_ref(), false)?;
        }
        for name in self.renames.earlier_names(path) {
            match rules.may_read(name.as_ref(), false) {
                Ok(()) | Err(Barrier::Read) => {}
                barred => return barred,
            }
        }
        Ok(())
    }

    pub(crate) fn stored(&mut self, blob: &Blob) -> Result<Vec<u8>, ReadError> {
        if blob.kind == Kind::Submodule {
            return Ok(format!("[submodule at {}]\n", blob.id).into());
        }
        Ok(self.blobs.read(&blob.id, MAX_FILE_BYTES + 1)?)
    }

    /// The text that a model may see of one version of a file, masked under each of its names.
    pub(crate) fn shown(&self, path: &RelPath, bytes: &[u8]) -> Result<String, ReadError> {
        self.may_read(path).map_err(ReadError::Barred)?;
        let mut text = self.view.shown(path, bytes)?;
        let secrets = &self.view.rules.secrets;
        for name in self.renames.all_names(path) {
            if name != path {
                text = secrets.mask_file(name.as_ref(), &text).text.into_owned();
            }
        }
        Ok(text)
    }
}
