//! A repository's commits, renames and blame. Only plumbing is used and no content is asked
//! for, so git runs no diff driver, filter or signature check.

use std::collections::{BTreeSet, HashMap};

use super::change::{RAW_FORMAT, parse};
use super::{Difference, Git, Target};
use crate::types::Failure;
use crate::workspace::{GitFolders, RelPath, repository_root};

pub(crate) struct Commit {
    pub id: String,
    pub first_parent: Option<String>,
    pub date: String,
    pub author: String,
    pub message: String,
}

/// What git takes for renames. A copy, or a file that was rewritten as it moved, is none.
#[derive(Default)]
pub(crate) struct Renames(Vec<(RelPath, RelPath)>);

impl Renames {
    pub(crate) fn add(&mut self, differences: Vec<Difference>) {
        for difference in differences {
            if let Some(from) = difference.old_path.and_then(RelPath::new)
                && let Some(to) = RelPath::new(difference.path)
            {
                self.0.push((from, to));
            }
        }
    }

    /// The path, and then each name that the file went on to have.
    pub(crate) fn later_names<'a>(&'a self, path: &'a RelPath) -> Vec<&'a RelPath> {
        self.follow(path, |(from, to)| (from, to))
    }

    /// The path, and then each name that the file had before.
    pub(crate) fn earlier_names<'a>(&'a self, path: &'a RelPath) -> Vec<&'a RelPath> {
        self.follow(path, |(from, to)| (to, from))
    }

    pub(crate) fn all_names<'a>(&'a self, path: &'a RelPath) -> Vec<&'a RelPath> {
        [self.later_names(path), self.earlier_names(path)].concat()
    }

    fn follow<'a>(
        &'a self,
        path: &'a RelPath,
        direction: fn(&(RelPath, RelPath)) -> (&RelPath, &RelPath),
    ) -> Vec<&'a RelPath> {
        let mut names = vec![path];
        let mut next = 0;
        while let Some(&name) = names.get(next) {
            next += 1;
            for (near, far) in self.0.iter().map(direction) {
                if near == name && !names.contains(&far) {
                    names.push(far);
                }
            }
        }
        names
    }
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
        let name = self.line(&["symbolic-ref", "--quiet", "HEAD"]).ok()?;
        name.strip_prefix("refs/heads/").map(String::from)
    }

    pub(crate) fn is_ancestor(&self, earlier: &str, later: &str) -> bool {
        self.run(&[
            "merge-base",
            "--is-ancestor",
            "--end-of-options",
            earlier,
            later,
        ])
        .is_ok()
    }

    /// What all clones of a repository have in common: its first commit. A shallow clone lacks
    /// that, and goes by its origin's address without the login.
    pub(crate) fn repository_name(&self) -> Option<String> {
        let dot_git = repository_root(&self.root)?.join(".git");
        if GitFolders::behind(&dot_git).common.join("shallow").exists() {
            let address = self.line(&["config", "remote.origin.url"]).ok()?;
            return address.rsplit('@').next().map(String::from);
        }
        self.line(&[
            "rev-list",
            "--first-parent",
            "--max-parents=0",
            "HEAD",
            "--",
        ])
        .ok()
    }

    /// The renames that are staged, and those in any commit that touches these files under any of
    /// their names. `tips` are commits to look at besides those of all branches.
    pub(crate) fn trace_renames(
        &self,
        paths: &BTreeSet<RelPath>,
        tips: &[String],
    ) -> Result<Renames, Failure> {
        let mut renames = Renames::default();
        renames.add(self.differences(&self.head()?, &Target::Index)?);
        let mut traced = BTreeSet::new();
        let mut pending = paths.clone();
        while !pending.is_empty() {
            let mut args = vec!["rev-list", "--all", "--full-history"];
            args.extend(tips.iter().map(String::as_str));
            args.push("--");
            args.extend(pending.iter().map(RelPath::as_str));
            let commits = self.run(&args)?;
            let each_commit = ["diff-tree", "--stdin", "-r", "--no-commit-id"];
            let only_renames = ["--find-renames", "-l0", "--diff-filter=R"];
            let args = [&each_commit[..], &only_renames, &RAW_FORMAT].concat();
            renames.add(parse(&self.run_with_input(&args, &commits)?));
            traced.append(&mut pending);
            for path in &traced {
                pending.extend(renames.all_names(path).into_iter().cloned());
            }
            pending.retain(|name| !traced.contains(name));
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
