//! Getting a pack's files with the user's own git and its logins.
//!
//! The repository is cloned and never checked out, so none of its hooks, filters or submodules run.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use super::{NewFile, PackFiles, PackSource};
use crate::base::private;
use crate::base::process::Env;
use crate::document::{MAX_BYTES, has_manifest_extension};
use crate::types::Failure;
use crate::workspace::secrets::{is_git_path, without_logins};
use crate::workspace::{Git, Kind, RelPath, Workspace};

const MAX_FILES: usize = 1000;
const MAX_TOTAL_BYTES: usize = 32 << 20;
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
    let env: Env = variables
        .filter(|(name, _)| !REPOSITORY_VARIABLES.contains(&name.as_str()))
        .collect();
    let clone = folder.path().join("clone");
    clone_to(&clone, &source.url, workspace.root(), &env)?;

    let git = Git::new(&clone, Arc::new(env));
    let reference = source.reference.as_deref().unwrap_or("HEAD");
    // A clone has most branches only under the remote's name.
    let commit = git
        .commit(reference)
        .or_else(|_| git.commit(&format!("origin/{reference}")));
    let commit = commit.map_err(|_| {
        Failure::refused(format!(
            "{} has no branch, tag or commit `{reference}`",
            source.url
        ))
    })?;
    let files = files_at(&git, &commit)
        .map_err(|why| Failure::refused(format!("{} cannot be a pack: {why}", source.url)))?;
    Ok((commit, files))
}

fn clone_to(clone: &Path, url: &str, root: &Path, env: &Env) -> Result<(), Failure> {
    let program = env.which("git");
    let program =
        program.ok_or_else(|| Failure::refused("git is not on PATH").hint("install git"))?;
    let output = Command::new(program)
        .env_clear()
        .envs(env.iter())
        .env("GIT_ALLOW_PROTOCOL", PROTOCOLS)
        .env("GIT_NO_LAZY_FETCH", "1")
        .current_dir(root)
        .args([
            "clone",
            "--quiet",
            "--no-checkout",
            "--no-local",
            "--template=",
        ])
        .args(["--origin=origin", "--", url])
        .arg(clone)
        .output()
        .map_err(|error| Failure::refused(format!("cannot start git: {error}")))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(Failure::refused(format!(
        "cannot fetch {url}: {}",
        without_logins(said.trim())
    )))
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
