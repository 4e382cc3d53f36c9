//! Manifests that lie in a git submodule. A clone often lacks a submodule's files, and a new pin
//! must not then pass for no change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{Catalog, Origin};
use crate::types::Failure;
use crate::workspace::RelPath;

const HINT: &str = "run `git submodule update --init`; in GitHub Actions, set `submodules: true`";

/// The commit that each submodule is pinned at.
type Pins = BTreeMap<RelPath, String>;

impl Catalog {
    /// Fails if this catalog has manifests at a pin whose files are not there, unless the `earlier`
    /// catalog had the very same ones.
    pub(crate) fn check_submodules(&self, earlier: Option<&Catalog>) -> Result<(), Failure> {
        let tree = &self.workspace.tree;
        let unchanged = match earlier {
            Some(earlier) => earlier.paths_in(&earlier.workspace.tree.pins()?),
            None => BTreeSet::new(),
        };
        for used in self.paths_in(&tree.pins()?).difference(&unchanged) {
            if !tree.has_submodule_at(&used.submodule, &used.commit) {
                let message = format!(
                    "capabilities come from the submodule {}, and its new commit {} is not checked out",
                    used.submodule, used.commit
                );
                return Err(Failure::refused(message).hint(HINT));
            }
        }
        Ok(())
    }

    /// Says that a capability may be missing because its submodule is.
    pub(super) fn hint_for_submodule(&self) -> Option<String> {
        let tree = &self.workspace.tree;
        let mut used = self.paths_in(&tree.pins().ok()?).into_iter();
        let missing = used.find(|used| !tree.has_submodule_at(&used.submodule, &used.commit))?;
        Some(format!(
            "the submodule {} is not checked out at its pin; {HINT}",
            missing.submodule
        ))
    }

    /// The workspace's folders and files of manifests that lead into a submodule.
    fn paths_in(&self, pins: &Pins) -> BTreeSet<PathInSubmodule> {
        let mut found = BTreeSet::new();
        if pins.is_empty() {
            return found;
        }
        for directory in self.directories_of(&[Origin::Workspace]) {
            let mut names = vec![String::new(), "personas".into()];
            names.extend(directory.entries().iter().map(|entry| entry.file.clone()));
            names.extend(directory.persona_files());
            for name in names {
                found.extend(self.in_submodule(&directory.folder().join(name), pins));
            }
        }
        found.extend(self.in_submodule(super::PACKS_FOLDER.as_ref(), pins));
        found
    }

    fn in_submodule(&self, path: &Path, pins: &Pins) -> Option<PathInSubmodule> {
        let path = self.workspace.tree.resolve(path)?;
        let (submodule, commit) = pins
            .iter()
            .rfind(|(submodule, _)| path.starts_with(submodule))?;
        Some(PathInSubmodule {
            submodule: submodule.clone(),
            commit: commit.clone(),
            path,
        })
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PathInSubmodule {
    submodule: RelPath,
    commit: String,
    path: RelPath,
}
