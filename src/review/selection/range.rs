//! Where the selected files come from, as `--staged` and `--diff` say, and the two sides of a change.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use crate::types::Failure;
use crate::workspace::git::Difference;
use crate::workspace::{Git, Target, Tree, Workspace};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum FileSource {
    /// Whole files, as they are on disk.
    #[default]
    Paths,
    /// The change from HEAD, or from the merge base with a revision, to the index.
    Staged { since: Option<String> },
    /// The change from the merge base with a revision to the files on disk, or with `A..B` the
    /// one between two commits.
    Diff(String),
}

impl FileSource {
    pub(crate) fn from_flags(staged: bool, diff: Option<String>) -> FileSource {
        match (staged, diff) {
            (true, since) => FileSource::Staged { since },
            (false, Some(diff)) => FileSource::Diff(diff),
            (false, None) => FileSource::Paths,
        }
    }

    pub(crate) fn is_staged(&self) -> bool {
        matches!(self, FileSource::Staged { .. })
    }

    /// The value of `--diff`.
    pub(crate) fn diff(&self) -> Option<&str> {
        match self {
            FileSource::Paths => None,
            FileSource::Staged { since } => since.as_deref(),
            FileSource::Diff(diff) => Some(diff),
        }
    }

    /// Whether `--diff` names both sides, as `A..B` and `A...B` do.
    pub(crate) fn is_commit(&self) -> bool {
        self.diff().is_some_and(|diff| diff.contains(".."))
    }

    /// The two sides of the change. `None` for whole files.
    pub(crate) fn range(&self, git: &Git) -> Result<Option<ChangeRange>, Failure> {
        let mut merged_commits = Vec::new();
        let ((base, tip), target) = match self {
            FileSource::Paths => return Ok(None),
            FileSource::Staged { since: None } => {
                let head = git.head()?;
                merged_commits = git.commits_being_merged()?;
                ((head.clone(), head), Target::Index)
            }
            FileSource::Staged { since: Some(diff) } if self.is_commit() => {
                let message =
                    format!("--staged cannot go with --diff {diff}, which names both sides");
                return Err(Failure::refused(message).hint("leave one of them out"));
            }
            FileSource::Staged { since: Some(diff) } => {
                (git.since_fork(diff, "HEAD")?, Target::Index)
            }
            FileSource::Diff(diff) => match git.range_ends(diff)? {
                Some((start, end)) => ((start, end.clone()), Target::Commit(end)),
                None => (git.since_fork(diff, "HEAD")?, Target::WorkingTree),
            },
        };
        Ok(Some(ChangeRange {
            base,
            tip,
            target,
            merged_commits,
            base_tree: OnceLock::new(),
        }))
    }
}

pub(crate) struct ChangeRange {
    /// A commit's id, or that of the empty tree before the first commit.
    pub base: String,
    /// The same for the last commit that the new side holds.
    pub tip: String,
    pub target: Target,
    /// For `--staged` during a merge, the commits that are being merged.
    merged_commits: Vec<String>,
    base_tree: OnceLock<Result<Arc<Tree>, Failure>>,
}

impl ChangeRange {
    /// The value of `--diff` that names the same commits for good.
    pub(crate) fn by_commits(&self) -> String {
        match &self.target {
            Target::Commit(commit) => format!("{}..{commit}", self.base),
            _ => self.base.clone(),
        }
    }

    /// HEAD's id, if the change has commits that end there. That spares asking git again.
    pub(crate) fn head(&self) -> Option<String> {
        let ends_at_head = self.tip != self.base && !matches!(self.target, Target::Commit(_));
        ends_at_head.then(|| self.tip.clone())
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
}
