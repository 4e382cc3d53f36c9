//! Makes commits and patches, for `apply --branch` and `apply --patch`. It is the only code that
//! writes to the user's repository, and it touches neither the index nor the files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::snapshot::{INDEX_INFO, index_record};
use super::{Git, cannot_start, fields, output, to_path, trimmed};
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
        let args = ["hash-object", "-w", "--stdin", &conversion];
        output(self.command_with_input(&args, content)?).map(trimmed)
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
        let git = self.with_index(scratch.path().join("index"));
        git.run(&["read-tree", base.unwrap_or("--empty")])?;
        let no_id = "0".repeat(base.map_or(0, str::len));
        let mut records = Vec::new();
        for (path, file) in edits {
            let (mode, id) = file
                .as_ref()
                .map_or(("0", &no_id), |file| (file.mode, &file.id));
            records.push(index_record(mode, id, &Path::new(folder).join(path)));
        }
        git.run_on(&INDEX_INFO, records)?;
        git.line(&["write-tree", "--missing-ok"])
    }

    /// Those of the paths that an ignore file names.
    pub(crate) fn named_by_ignore_files(
        &self,
        paths: &[&RelPath],
    ) -> Result<HashSet<PathBuf>, Failure> {
        let names: String = paths.iter().map(|path| format!("./{path}\0")).collect();
        let args = [
            "--no-literal-pathspecs",
            "check-ignore",
            "--no-index",
            "-z",
            "--stdin",
        ];
        let mut command = self.command_with_input(&args, names.as_bytes())?;
        // It exits with 1 if none is named.
        let listing = command.output().map_err(cannot_start)?.stdout;
        Ok(fields(&listing).map(|name| to_path(&name[2..])).collect())
    }

    /// Refuses a name that a new branch cannot have.
    pub(crate) fn check_new_branch(&self, name: &str) -> Result<(), Failure> {
        self.run(&["rev-parse", "--git-dir"])?;
        let reference = format!("refs/heads/{name}");
        let succeeds = |args: &[&str]| self.run(args).is_ok();
        if name.starts_with('-') || name == "HEAD" || !succeeds(&["check-ref-format", &reference]) {
            let message = format!("`{name}` is not a valid name for a branch");
            return Err(Failure::refused(message));
        }
        if succeeds(&["show-ref", "--verify", "--quiet", &reference]) {
            let message = format!("there is a branch `{name}` already");
            return Err(Failure::refused(message).hint("choose another name"));
        }
        if self.line(&["symbolic-ref", "HEAD"]) == Ok(reference) {
            let message = format!("`{name}` is the branch that is checked out");
            return Err(Failure::refused(message));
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
        let commit = trimmed(commit);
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
