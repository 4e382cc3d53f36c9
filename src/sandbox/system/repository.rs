//! Git's data where it lies outside the workspace, as for a linked worktree or a subfolder.

use std::path::{Path, PathBuf};

use crate::workspace::{GitFolders, real_path, repository_root};

/// What git needs from outside the workspace at `root` in order to read its history.
pub(crate) fn outside_parts(root: &Path) -> Vec<PathBuf> {
    let Some(top) = repository_root(root) else {
        return Vec::new();
    };
    let entry = top.join(".git");
    let GitFolders { own, common } = GitFolders::behind(&entry);
    let (own, common) = (real_path(&own), real_path(&common));
    // The workspace wrote these paths, so they count only if they lead to a repository.
    let is_repository = own.join("HEAD").is_file()
        && own.starts_with(&common)
        && ["objects", "refs"]
            .iter()
            .all(|name| common.join(name).is_dir());
    if !is_repository {
        return Vec::new();
    }
    let mut parts = vec![entry, common];
    parts.retain(|part| !part.starts_with(root));
    parts
}
