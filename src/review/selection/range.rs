//! The two sides of a change, from `--staged` and `--diff`.

use std::sync::{Arc, OnceLock};

use crate::types::Failure;
use crate::workspace::{Git, Target, Tree, Workspace};

pub(crate) struct Range {
    /// A commit's id, or that of the empty tree before the first commit.
    pub base: String,
    pub target: Target,
    base_tree: OnceLock<Result<Arc<Tree>, Failure>>,
}

impl Range {
    fn new(base: String, target: Target) -> Range {
        Range {
            base,
            target,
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
        let target = if staged {
            Target::Index
        } else {
            Target::WorkingTree
        };
        let Some(diff) = diff else {
            return Ok(if staged {
                Some(Range::new(git.head()?, target))
            } else {
                None
            });
        };
        let Some((from, rest)) = diff.split_once("..") else {
            return Ok(Some(Range::new(git.merge_base(diff, "HEAD")?, target)));
        };
        if staged {
            let message = format!("--staged cannot go with --diff {diff}, which names both sides");
            return Err(Failure::refused(message).hint("leave one of them out"));
        }
        let (from, to) = (
            or_head(from),
            or_head(rest.strip_prefix('.').unwrap_or(rest)),
        );
        let base = if rest.starts_with('.') {
            git.merge_base(from, to)?
        } else {
            git.commit(from)?
        };
        Ok(Some(Range::new(base, Target::Commit(git.commit(to)?))))
    }
}

/// As in git, a side that is left out is HEAD.
fn or_head(revision: &str) -> &str {
    if revision.is_empty() {
        "HEAD"
    } else {
        revision
    }
}
