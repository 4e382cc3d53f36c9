//! A repository's commits, renames and blame. Only plumbing is used and no content is asked
//! for, so git runs no diff driver, filter or signature check.

use std::collections::{BTreeSet, HashMap};
use std::process::Stdio;

use super::{Git, fields, output, to_path};
use crate::types::Failure;
use crate::workspace::RelPath;

pub(crate) struct Commit {
    pub id: String,
    pub first_parent: Option<String>,
    pub date: String,
    pub author: String,
    pub message: String,
}

pub(crate) struct Rename {
    pub from: RelPath,
    pub to: RelPath,
}

impl Git {
    /// The newest commits of `revisions` that touch a path. The revisions must be ids.
    pub(crate) fn commits(
        &self,
        revisions: &[String],
        path: Option<&RelPath>,
        limit: usize,
    ) -> Result<Vec<Commit>, Failure> {
        let limit = format!("--max-count={limit}");
        let format = "--format=%x00%H%x00%P%x00%as%x00%an%x00%B%x00";
        let mut args = vec!["rev-list", "--encoding=UTF-8", format, &limit];
        args.extend(revisions.iter().map(String::as_str));
        let path = path.map(RelPath::to_string);
        args.push("--");
        args.extend(path.as_deref());
        let listing = self.run(&args)?;
        let listing = String::from_utf8_lossy(&listing);
        let fields: Vec<_> = listing.split('\0').collect();
        let commit = |[_, id, parents, date, author, message]: &[&str; 6]| Commit {
            id: id.to_string(),
            first_parent: parents.split_whitespace().next().map(String::from),
            date: date.to_string(),
            author: author.to_string(),
            message: message.trim().into(),
        };
        Ok(fields.as_chunks().0.iter().map(commit).collect())
    }

    pub(crate) fn empty_tree(&self) -> Result<String, Failure> {
        self.line(&["hash-object", "-t", "tree", "--stdin"])
    }

    pub(crate) fn branch(&self) -> Option<String> {
        self.line(&["symbolic-ref", "--quiet", "--short", "HEAD"])
            .ok()
    }

    /// The renames that are staged, and those in any commit that touches one of the paths.
    /// `tips` are commits to look at besides those of all branches.
    pub(crate) fn renames(
        &self,
        paths: &BTreeSet<RelPath>,
        tips: &[String],
    ) -> Result<Vec<Rename>, Failure> {
        let options = [
            "-M",
            "-l0",
            "--diff-filter=R",
            "--name-status",
            "-z",
            "--relative",
        ];
        let mut args = vec!["rev-list", "--all", "--full-history"];
        args.extend(tips.iter().map(String::as_str));
        args.push("--");
        args.extend(paths.iter().map(RelPath::as_str));
        let cannot_list =
            |why: String| Failure::refused(format!("git cannot list the history: {why}"));
        let mut lister = self.command(&args);
        lister.stdout(Stdio::piped()).stderr(Stdio::null());
        let mut lister = lister
            .spawn()
            .map_err(|error| cannot_list(error.to_string()))?;
        let mut differ = self.command(
            &[
                &["diff-tree", "--stdin", "-r", "--no-commit-id"],
                &options[..],
            ]
            .concat(),
        );
        differ.stdin(lister.stdout.take().expect("stdout is piped"));
        let listing = output(differ);
        let status = lister
            .wait()
            .map_err(|error| cannot_list(error.to_string()))?;
        let mut listing = listing?;
        if !status.success() {
            return Err(cannot_list(status.to_string()));
        }
        let head = self.head()?;
        listing.extend(self.run(&[&["diff-index", "--cached"], &options[..], &[&head]].concat())?);
        let mut renames = Vec::new();
        let fields: Vec<_> = fields(&listing).map(to_path).collect();
        for [_, from, to] in fields.as_chunks().0 {
            if let (Some(from), Some(to)) = (RelPath::new(from), RelPath::new(to)) {
                renames.push(Rename { from, to });
            }
        }
        Ok(renames)
    }

    /// For each line of a file at a commit, counted from 1, the commit that last changed it.
    pub(crate) fn blame(
        &self,
        commit: &str,
        path: &RelPath,
    ) -> Result<HashMap<usize, String>, Failure> {
        let options = [
            "blame",
            "--incremental",
            "--no-textconv",
            "--no-ignore-revs-file",
        ];
        let listing = self.run(&[&options[..], &[commit, "--", path.as_str()]].concat())?;
        let mut commits = HashMap::new();
        for line in String::from_utf8_lossy(&listing).lines() {
            if let [id, _, first, length] = line.split(' ').collect::<Vec<_>>()[..]
                && id.len() == commit.len()
                && let (Ok(first), Ok(length)) = (first.parse::<usize>(), length.parse::<usize>())
            {
                commits.extend((first..first + length).map(|number| (number, id.to_owned())));
            }
        }
        Ok(commits)
    }
}
