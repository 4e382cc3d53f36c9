//! Makes commits and patches, for `apply --branch` and `apply --patch`. It is the only code that
//! writes to the user's repository, and it touches neither the index nor the files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Git, cannot_start, fields, file_with, output, to_path};
use crate::base::private::temporary_folder;
use crate::types::Failure;
use crate::workspace::RelPath;

/// A file or link as git stores it.
#[derive(Clone, PartialEq)]
pub(crate) struct StoredFile {
    /// `100644`, `100755` or `120000`.
    pub mode: &'static str,
    pub id: String,
}

/// What a path is to hold. `None` removes it.
pub(crate) type TreeEdit = (RelPath, Option<StoredFile>);

impl Git {
    /// Stores content, and gives its id. With a path, it is converted as `git add` would convert
    /// it there, by the user's line-ending settings and filters.
    pub(crate) fn store_blob(
        &self,
        content: &[u8],
        path: Option<&RelPath>,
    ) -> Result<String, Failure> {
        let conversion = path.map_or("--no-filters".into(), |path| format!("--path={path}"));
        let mut command = self.command(&["hash-object", "-w", "--stdin", &conversion]);
        command.stdin(file_with(content).map_err(cannot_start)?);
        Ok(String::from_utf8_lossy(&output(command)?).trim().into())
    }

    /// The way from the repository's root to this folder: empty, or with a `/` at its end.
    pub(crate) fn folder_in_repository(&self) -> Result<String, Failure> {
        self.line(&["rev-parse", "--show-prefix"])
    }

    /// Stores the tree of `base` with the edits, and gives its id. `folder` goes before each path.
    pub(crate) fn edited_tree(
        &self,
        base: Option<&str>,
        folder: &str,
        edits: &[TreeEdit],
    ) -> Result<String, Failure> {
        let scratch = temporary_folder().map_err(cannot_start)?;
        let run = |args: &[&str], input: &[u8]| {
            let own_index = [
                "-c",
                "core.splitIndex=false",
                "-c",
                "core.sparseCheckout=false",
            ];
            let mut command = self.command(&[&own_index, args].concat());
            command.env("GIT_INDEX_FILE", scratch.path().join("index"));
            command.stdin(file_with(input).map_err(cannot_start)?);
            output(command)
        };
        run(&["read-tree", base.unwrap_or("--empty")], b"")?;
        let no_id = "0".repeat(base.map_or(0, str::len));
        let mut records = String::new();
        for (path, file) in edits {
            let (mode, id) = file
                .as_ref()
                .map_or(("0", &no_id), |file| (file.mode, &file.id));
            records.push_str(&format!("{mode} {id}\t{folder}{path}\0"));
        }
        run(&["update-index", "-z", "--index-info"], records.as_bytes())?;
        let tree = run(&["write-tree", "--missing-ok"], b"")?;
        Ok(String::from_utf8_lossy(&tree).trim().into())
    }

    /// Those of the paths that an ignore file names.
    pub(crate) fn named_by_ignore_files(
        &self,
        paths: &[&RelPath],
    ) -> Result<HashSet<PathBuf>, Failure> {
        let names: String = paths.iter().map(|path| format!("./{path}\0")).collect();
        let mut command = self.command(&[
            "--no-literal-pathspecs",
            "check-ignore",
            "--no-index",
            "-z",
            "--stdin",
        ]);
        command.stdin(file_with(names.as_bytes()).map_err(cannot_start)?);
        // It exits with 1 if none is named.
        let listing = command.output().map_err(cannot_start)?.stdout;
        Ok(fields(&listing).map(|name| to_path(&name[2..])).collect())
    }

    /// Refuses a name that a new branch cannot have.
    pub(crate) fn check_new_branch(&self, name: &str) -> Result<(), Failure> {
        self.run(&["rev-parse", "--git-dir"])?;
        let reference = format!("refs/heads/{name}");
        if name.starts_with('-')
            || name == "HEAD"
            || self.run(&["check-ref-format", &reference]).is_err()
        {
            return Err(Failure::refused(format!(
                "`{name}` is not a valid name for a branch"
            )));
        }
        if self
            .run(&["show-ref", "--verify", "--quiet", &reference])
            .is_ok()
        {
            return Err(
                Failure::refused(format!("there is a branch `{name}` already"))
                    .hint("choose another name"),
            );
        }
        if self
            .line(&["symbolic-ref", "HEAD"])
            .is_ok_and(|head| head == reference)
        {
            return Err(Failure::refused(format!(
                "`{name}` is the branch that is checked out"
            )));
        }
        Ok(())
    }

    /// Makes a commit of a tree on a new branch, and gives its id.
    pub(crate) fn commit_on_new_branch(
        &self,
        name: &str,
        tree: &str,
        parent: Option<&str>,
        message: &str,
    ) -> Result<String, Failure> {
        let mut args = Vec::new();
        // A scheduled job often has no identity, and should still leave its branch.
        if self.run(&["var", "GIT_COMMITTER_IDENT"]).is_err() {
            args.extend([
                "-c",
                "user.name=yori-code",
                "-c",
                "user.email=yori-code@localhost",
            ]);
        }
        args.extend(["commit-tree", tree]);
        if let Some(parent) = parent {
            args.extend(["-p", parent]);
        }
        let commit = self.run_with_input(&args, format!("{}\n", message.trim()).as_bytes())?;
        let commit = String::from_utf8_lossy(&commit).trim().to_owned();
        // The empty old value makes git refuse a branch that has appeared meanwhile.
        self.run(&["update-ref", &format!("refs/heads/{name}"), &commit, ""])?;
        Ok(commit)
    }

    /// A new, empty repository in `folder`, on which none of the user's settings bear.
    pub(crate) fn scratch_repository(&self, folder: &Path) -> Result<Git, Failure> {
        let mut env = self.env.only(&["PATH"]);
        env.set("GIT_CONFIG_NOSYSTEM", "1");
        let git = Git::new(folder, env.into());
        git.run(&["init", "--quiet", "--template="])?;
        Ok(git)
    }

    /// The difference of two trees, as a patch that `git apply` takes.
    pub(crate) fn patch_between(&self, old: &str, new: &str) -> Result<Vec<u8>, Failure> {
        self.run(&[
            "diff-tree",
            "--patch",
            "--binary",
            "--find-renames",
            old,
            new,
        ])
    }
}
