//! All that is particular to findings. The executor asks three things of it: which files are due
//! ([`Review::is_due`]), what the answers come to ([`Review::combine`]), and whether that passes
//! ([`LatestReviews::verdict`]).

pub(crate) mod baseline;
mod cache;
mod dismissals;
pub(crate) mod escalation;
mod files;
pub(crate) mod findings;
pub(crate) mod formats;
pub(crate) mod guidelines;
mod history;
mod open_findings;
mod reuse;
mod rounds;
pub(crate) mod selection;
mod source;
mod stage;
mod verdict;

use std::path::PathBuf;

use self::baseline::Baseline;
pub(crate) use self::dismissals::remember_dismissal;
pub(crate) use self::files::{ReviewedFiles, content_hash};
use self::findings::Severity;
pub(crate) use self::open_findings::OpenFindings;
pub(crate) use self::reuse::Reviewer;
pub(crate) use self::rounds::RoundLog;
pub(crate) use self::source::Source;
pub(crate) use self::stage::{CLOSING, FinishedPass, Review, ReviewRequest, digest};
pub(crate) use self::verdict::{LatestReviews, all_reviewed};
use crate::state::store::Store;
use crate::workspace::{Workspace, real_path, repository_root};

/// The flags that say what is done with findings.
#[derive(Clone, Default)]
pub(crate) struct ReviewOptions {
    /// Ask the model even where the cache has an answer.
    pub fresh: bool,
    pub fail_on: Option<Severity>,
    pub baseline: Option<Baseline>,
    /// The findings will become a baseline, so only dismissed ones are hidden.
    pub writes_baseline: bool,
}

/// Where a workspace's reviews are remembered. Inside a repository they are not, since a commit
/// could then bring its own verdict.
fn memory_folder(store: &Store, workspace: &Workspace) -> Option<PathBuf> {
    let folder = real_path(&store.folder().join("reviews"));
    let root = workspace.root();
    if folder.starts_with(repository_root(root).unwrap_or(root)) {
        return None;
    }
    Some(folder)
}
