//! Where the selected files come from, as `--staged` and `--diff` say.

use super::selection::Range;
use crate::types::Failure;
use crate::workspace::{Git, Target};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Source {
    /// Whole files, as they are on disk.
    #[default]
    Paths,
    /// The change from HEAD, or from the merge base with a revision, to the index.
    Staged { since: Option<String> },
    /// The change from the merge base with a revision to the files on disk, or with `A..B` the
    /// one between two commits.
    Diff(String),
}

impl Source {
    pub(crate) fn from_flags(staged: bool, diff: Option<String>) -> Source {
        match (staged, diff) {
            (true, since) => Source::Staged { since },
            (false, Some(diff)) => Source::Diff(diff),
            (false, None) => Source::Paths,
        }
    }

    pub(crate) fn is_staged(&self) -> bool {
        matches!(self, Source::Staged { .. })
    }

    /// The value of `--diff`.
    pub(crate) fn diff(&self) -> Option<&str> {
        match self {
            Source::Paths => None,
            Source::Staged { since } => since.as_deref(),
            Source::Diff(diff) => Some(diff),
        }
    }

    /// The value of `--diff` that names the same commits for good.
    pub(crate) fn diff_by_commits(&self, git: &Git) -> Option<String> {
        self.diff()?;
        let Range { base, target, .. } = self.range(git).ok()??;
        Some(match target {
            Target::Commit(commit) => format!("{base}..{commit}"),
            _ => base,
        })
    }

    /// Whether the files are those of a commit.
    pub(crate) fn is_commit(&self) -> bool {
        self.diff().is_some_and(Range::names_two_commits)
    }

    /// The two sides of the change. `None` for whole files.
    pub(crate) fn range(&self, git: &Git) -> Result<Option<Range>, Failure> {
        Range::resolve(git, self.is_staged(), self.diff())
    }
}
