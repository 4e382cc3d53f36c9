//! A case's scratch workspace: its files, or a commit of the user's repository.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use cap_std::fs::{Dir, MetadataExt};

use crate::authoring::NewFile;
use crate::authoring::scratch::{Scratch, cannot_prepare, run_git};
use crate::types::Failure;
use crate::workspace::{RelPath, Workspace, repository_root};

/// A run may have left links in the workspace, and none may lead a read or a write out of it.
pub(super) fn open(scratch: &Scratch) -> io::Result<Dir> {
    Dir::open_ambient_dir(scratch.at("workspace"), cap_std::ambient_authority())
}

/// Writes each file, in place of any that is there.
pub(super) fn put_files(
    files: &BTreeMap<String, String>,
    scratch: &Scratch,
) -> Result<(), Failure> {
    let workspace = open(scratch).map_err(cannot_prepare)?;
    for (path, content) in files {
        let path = RelPath::try_from(path.clone()).map_err(Failure::refused)?;
        let old = workspace.symlink_metadata(&path);
        let was_executable = old.is_ok_and(|old| old.is_file() && old.mode() & 0o100 != 0);
        let file = NewFile {
            bytes: content.clone().into(),
            // A case has no other way to say that a script can be run.
            is_executable: was_executable || content.starts_with("#!"),
        };
        // If something stays in the way, creating the file fails and says so.
        let _ = workspace.remove_file(&path);
        file.create(&workspace, path.as_ref())
            .map_err(|error| Failure::cannot_write(&path, &error))?;
    }
    Ok(())
}

/// Makes the workspace a checkout of a commit. It borrows the real repository's objects, and has
/// none of its branches or settings, so later commits stay unseen and no filter or hook runs.
pub(super) fn check_out(commit: &str, real: &Workspace, scratch: &Scratch) -> Result<(), Failure> {
    let id = real.git().commit(commit)?;
    let (Some(real_git), Some(real_top)) = (real.git_folder(), repository_root(real.root())) else {
        return Err(Failure::refused("`commit` needs a git repository"));
    };
    let top = scratch.at("repository");
    let git = |args: &[&str]| run_git(args, &top, real.env());
    std::fs::create_dir(&top).map_err(cannot_prepare)?;
    let format = if id.len() == 64 { "sha256" } else { "sha1" };
    git(&["init", "--template=", &format!("--object-format={format}")])?;
    borrow_objects(&real_git, &top.join(".git")).map_err(cannot_prepare)?;
    git(&["update-ref", "--no-deref", "HEAD", &id])?;
    git(&["read-tree", "--reset", "-u", "HEAD"])?;

    // The real workspace may be a folder inside its repository.
    let inside = real.root().strip_prefix(real_top).unwrap_or(Path::new(""));
    let folder = top.join(inside);
    if !folder
        .canonicalize()
        .is_ok_and(|resolved| resolved == folder)
    {
        let message = format!("the commit `{commit}` has no folder {}", inside.display());
        return Err(Failure::refused(message));
    }
    let workspace = scratch.at("workspace");
    std::fs::remove_dir(&workspace)
        .and_then(|()| std::os::unix::fs::symlink(folder, workspace))
        .map_err(cannot_prepare)
}

fn borrow_objects(from: &Path, to: &Path) -> io::Result<()> {
    let objects = from.join("objects");
    std::fs::write(
        to.join("objects/info/alternates"),
        objects.as_os_str().as_encoded_bytes(),
    )?;
    // A shallow clone lists the commits whose parents it lacks.
    if from.join("shallow").exists() {
        std::fs::copy(from.join("shallow"), to.join("shallow"))?;
    }
    Ok(())
}
