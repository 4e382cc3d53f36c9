//! Getting a pack's files with the user's own git and its logins.
//!
//! The repository is cloned and never checked out, so none of its hooks, filters or submodules run.

use std::collections::HashSet;
use std::sync::Arc;

use super::{NewFile, PackFiles, PackSource};
use crate::authoring::git;
use crate::base::private;
use crate::base::process::Env;
use crate::document::{MAX_BYTES, has_manifest_extension};
use crate::types::Failure;
use crate::workspace::secrets::is_git_path;
use crate::workspace::{Git, Kind, RelPath, Workspace};

const MAX_FILES: usize = 1000;
const MAX_TOTAL_BYTES: usize = 32 << 20;
const CLONE: &str = "clone --quiet --no-checkout --no-local --template= --origin=origin --";
/// A lock file comes from the workspace, so its URL may not name a helper program, as `ext::` does.
const PROTOCOLS: &str = "file:git:http:https:ssh";
/// In a hook, these would turn git to the workspace's own repository.
const REPOSITORY_VARIABLES: [&str; 5] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
];

/// The id of the source's commit, and what that has in `capabilities/`.
pub(super) fn fetch(
    source: &PackSource,
    workspace: &Workspace,
) -> Result<(String, PackFiles), Failure> {
    let folder = private::temporary_folder()
        .map_err(|error| Failure::cannot_write("a temporary folder", &error))?;
    let variables = workspace.env().iter();
    let mut env: Env = variables
        .filter(|(name, _)| !REPOSITORY_VARIABLES.contains(&name.as_str()))
        .collect();
    env.set("GIT_ALLOW_PROTOCOL", PROTOCOLS);
    env.set("GIT_NO_LAZY_FETCH", "1");
    let clone = folder.path().join("clone");
    let (url, target) = (&source.url, clone.to_string_lossy());
    let mut args = Vec::from_iter(CLONE.split(' '));
    args.extend([url, &*target]);
    git::run(&args, workspace.root(), &env)
        .map_err(|failure| failure.after(format!("cannot fetch {url}")))?;

    let git = Git::new(&clone, Arc::new(env));
    let reference = source.reference.as_deref().unwrap_or("HEAD");
    // A clone has most branches only under the remote's name.
    let commit = git
        .commit(reference)
        .or_else(|_| git.commit(&format!("origin/{reference}")));
    let commit = commit.map_err(|_| {
        Failure::refused(format!("{url} has no branch, tag or commit `{reference}`"))
    })?;
    let files = files_at(&git, &commit)
        .map_err(|why| Failure::refused(format!("{url} cannot be a pack: {why}")))?;
    Ok((commit, files))
}

fn files_at(git: &Git, commit: &str) -> Result<PackFiles, String> {
    let mut blobs = git.blobs();
    let mut files = PackFiles::new();
    let mut lower_case_paths = HashSet::new();
    let mut total_bytes = 0;
    for (path, blob) in git.tree(commit).map_err(|failure| failure.message)? {
        let Ok(inside) = path.strip_prefix("capabilities") else {
            continue;
        };
        let shown = path.display();
        if blob.kind != Kind::File {
            return Err(format!("{shown} is a link or a submodule"));
        }
        let inside = RelPath::new(inside)
            .filter(|inside| !inside.is_root() && !is_git_path(inside.as_ref()));
        let inside =
            inside.ok_or_else(|| format!("{shown} is not a plain path inside `capabilities/`"))?;
        // A hidden file is no manifest, and one such as `.gitattributes` would steer the user's tools.
        if inside.as_str().split('/').any(|name| name.starts_with('.')) {
            continue;
        }
        if !lower_case_paths.insert(inside.as_str().to_lowercase()) {
            return Err(format!("{shown} differs from another path only in case"));
        }
        let bytes = blobs
            .read(&blob.id, MAX_BYTES + 1)
            .map_err(|error| error.to_string())?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(format!(
                "{shown} is larger than the limit of {} MiB",
                MAX_BYTES >> 20
            ));
        }
        total_bytes += bytes.len();
        if files.len() == MAX_FILES || total_bytes > MAX_TOTAL_BYTES {
            return Err(format!(
                "it has more than {MAX_FILES} files or {} MiB",
                MAX_TOTAL_BYTES >> 20
            ));
        }
        let is_executable = blob.is_executable;
        files.insert(
            inside,
            NewFile {
                bytes,
                is_executable,
            },
        );
    }
    if !files
        .keys()
        .any(|path| path.parent().is_root() && has_manifest_extension(path))
    {
        return Err("it has no manifest in `capabilities/`".into());
    }
    Ok(files)
}
