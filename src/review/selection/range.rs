//! The two sides of a change, from `--staged` and `--diff`.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use crate::types::Failure;
use crate::workspace::git::Difference;
use crate::workspace::{Git, Target, Tree, Workspace};

pub(crate) struct Range {
    /// A commit's id, or that of the empty tree before the first commit.
    pub base: String,
    pub target: Target,
    /// For `--staged` during a merge, the commits that are being merged.
    merged_commits: Vec<String>,
    base_tree: OnceLock<Result<Arc<Tree>, Failure>>,
}

impl Range {
    fn new(base: String, target: Target) -> Range {
        Range {
            base,
            target,
            merged_commits: Vec::new(),
            base_tree: OnceLock::new(),
        }
    }

    /// The files before the change. They are listed once.
    pub(crate) fn base_tree(&self, workspace: &Workspace) -> Result<Arc<Tree>, Failure> {
        let list = || Tree::of_object(workspace, &self.base).map(Arc::new);
        self.base_tree.get_or_init(list).clone()
    }

    /// The files after the change.
    pub(crate) fn target_tree(&self, workspace: &Workspace) -> Result<Tree, Failure> {
        match &self.target {
            Target::Index => Tree::of_index(workspace),
            Target::Commit(commit) => Tree::of_object(workspace, commit),
            Target::WorkingTree => Tree::on_disk(workspace),
        }
    }

    /// The files that the change alters. For the working tree, `git` must be a snapshot's.
    ///
    /// During a merge the index also holds all that the other branch brings, which is not the
    /// merge's own work. So it is compared with what git merged by itself, conflict markers and all.
    /// Where git has not kept that, the files that are just as another parent has them are left out.
    pub(super) fn differences(&self, git: &Git) -> Result<Vec<Difference>, Failure> {
        if let Target::Commit(_) = self.target {
            return git.differences(&self.base, &self.target);
        }
        if let [_] = self.merged_commits[..]
            && let Some(tree) = git.automatic_merge()
        {
            return git.differences(&tree, &Target::Index);
        }
        let mut differences = git.differences(&self.base, &Target::Index)?;
        for commit in &self.merged_commits {
            let from_it = git.differences(commit, &Target::Index)?;
            let paths: HashSet<_> = from_it.into_iter().map(|file| file.path).collect();
            differences.retain(|file| paths.contains(&file.path));
        }
        Ok(differences)
    }

    /// Whether this value of `--diff` names both sides, as `A..B` and `A...B` do.
    pub(crate) fn names_two_commits(diff: &str) -> bool {
        diff.contains("..")
    }

    /// `None` if the flags ask for no change.
    pub(crate) fn resolve(
        git: &Git,
        staged: bool,
        diff: Option<&str>,
    ) -> Result<Option<Range>, Failure> {
        let Some(diff) = diff else {
            if !staged {
                return Ok(None);
            }
            let mut range = Range::new(git.head()?, Target::Index);
            range.merged_commits = git.commits_being_merged()?;
            return Ok(Some(range));
        };
        let range = match git.range_ends(diff)? {
            Some(_) if staged => {
                let message =
                    format!("--staged cannot go with --diff {diff}, which names both sides");
                return Err(Failure::refused(message).hint("leave one of them out"));
            }
            Some((start, end)) => Range::new(start, Target::Commit(end)),
            None if staged => Range::new(git.merge_base(diff, "HEAD")?, Target::Index),
            None => Range::new(git.merge_base(diff, "HEAD")?, Target::WorkingTree),
        };
        Ok(Some(range))
    }
}
