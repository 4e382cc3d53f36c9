//! The two sides of a change, from `--staged` and `--diff`.

use crate::types::Failure;
use crate::workspace::{Git, Target};

pub(crate) struct Range {
    /// A commit's id, or that of the empty tree before the first commit.
    pub base: String,
    pub target: Target,
}

impl Range {
    /// Whether this value of `--diff` names both sides, as `A..B` and `A...B` do.
    pub(crate) fn names_two_commits(diff: &str) -> bool {
        diff.contains("..")
    }

    /// The last commit of the change. It is the base if nothing of the change is committed.
    pub(crate) fn tip(&self, git: &Git) -> Result<String, Failure> {
        match &self.target {
            Target::Commit(commit) => Ok(commit.clone()),
            Target::Index | Target::WorkingTree => git.head(),
        }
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
                Some(Range {
                    base: git.head()?,
                    target,
                })
            } else {
                None
            });
        };
        let Some((from, rest)) = diff.split_once("..") else {
            return Ok(Some(Range {
                base: git.merge_base(diff, "HEAD")?,
                target,
            }));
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
        Ok(Some(Range {
            base,
            target: Target::Commit(git.commit(to)?),
        }))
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
