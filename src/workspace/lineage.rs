//! A repository's past, seen through the rules. A file answers for every name that it has had.
//!
//! A rename is what git takes for one. A copy, or a file that was rewritten as it moved, is not.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::git::{Blob, Blobs, Rename};
use super::{Barrier, Kind, MAX_FILE_BYTES, ReadError, RelPath, View};
use crate::types::Failure;

pub(crate) struct Lineage<'a> {
    view: &'a View,
    blobs: Blobs,
    renames: Vec<Rename>,
}

impl<'a> Lineage<'a> {
    /// Traces these paths through all branches, and through the commits in `tips`.
    pub(crate) fn trace(
        view: &'a View,
        paths: BTreeSet<RelPath>,
        tips: &[String],
    ) -> Result<Lineage<'a>, Failure> {
        let git = view.tree.workspace().git();
        let mut lineage = Lineage {
            view,
            blobs: git.blobs()?,
            renames: Vec::new(),
        };
        let mut traced = BTreeSet::new();
        let mut pending = paths;
        while !pending.is_empty() {
            let renames = git.renames(&pending, tips)?;
            lineage.renames.extend(renames);
            traced.append(&mut pending);
            for rename in &lineage.renames {
                match (traced.contains(&rename.from), traced.contains(&rename.to)) {
                    (true, false) => pending.insert(rename.to.clone()),
                    (false, true) => pending.insert(rename.from.clone()),
                    _ => false,
                };
            }
        }
        traced.retain(|path| view.tree.kind(path).is_none());
        if !traced.is_empty() {
            lineage.add_unstaged_moves(&traced, git.untracked()?);
        }
        Ok(lineage)
    }

    /// Finds the files that a plain `mv` took out of reach, by their name or their content.
    fn add_unstaged_moves(&mut self, missing: &BTreeSet<RelPath>, untracked: Vec<PathBuf>) {
        let mut hidden: Vec<_> = untracked.iter().filter_map(RelPath::new).collect();
        hidden.retain(|path| self.view.rules.may_read(path.as_ref(), false).is_err());
        if hidden.is_empty() {
            return;
        }
        for from in missing.iter().filter(|path| !path.as_str().contains('\n')) {
            let committed = self
                .blobs
                .read(&format!("HEAD:./{from}"), MAX_FILE_BYTES)
                .unwrap_or_default();
            let is_copy = |path| {
                let bytes = self.view.tree.read(path, committed.len() as u64 + 1);
                !committed.is_empty() && bytes.is_ok_and(|bytes| bytes == committed)
            };
            if let Some(to) = hidden
                .iter()
                .find(|to| to.name() == from.name() || is_copy(to))
            {
                self.renames.push(Rename {
                    from: from.clone(),
                    to: to.clone(),
                });
            }
        }
    }

    /// The path with all of its later names, or with all of its earlier ones.
    fn names<'b>(&'b self, path: &'b RelPath, later: bool) -> Vec<&'b RelPath> {
        let mut names = vec![path];
        let mut next = 0;
        while let Some(&name) = names.get(next) {
            next += 1;
            for Rename { from, to } in &self.renames {
                let (near, far) = if later { (from, to) } else { (to, from) };
                if near == name && !names.contains(&far) {
                    names.push(far);
                }
            }
        }
        names
    }

    /// Judges a path by all of its names. A file that was moved into `scope.read` belongs to it,
    /// but one that was once secret or denied stays so.
    pub(crate) fn may_read(&self, path: &RelPath) -> Result<(), Barrier> {
        let rules = &self.view.rules;
        for name in self.names(path, true) {
            rules.may_read(name.as_ref(), false)?;
        }
        for name in self.names(path, false) {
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
        for name in [self.names(path, true), self.names(path, false)].concat() {
            if name != path {
                text = self
                    .view
                    .rules
                    .secrets
                    .mask_file(name.as_ref(), &text)
                    .text
                    .into_owned();
            }
        }
        Ok(text)
    }
}
