//! All that is particular to findings. The executor asks three things of it: which files are due
//! ([`Review::is_due`]), what the answers come to ([`Review::combine`]), and whether that passes
//! ([`LatestReviews::verdict`]).

mod answer;
pub(crate) mod baseline;
mod cache;
mod dismissals;
pub(crate) mod escalation;
mod files;
pub(crate) mod findings;
pub(crate) mod formats;
mod history;
mod open_findings;
mod reuse;
mod rounds;
pub(crate) mod selection;
mod source;
mod stage;
mod verdict;

use std::path::PathBuf;

pub(crate) use self::answer::{Answer, AnswerList, FINDINGS};
use self::baseline::Baseline;
pub(crate) use self::dismissals::remember_dismissal;
pub(crate) use self::files::{ReviewedFiles, content_hash};
use self::findings::Severity;
pub(crate) use self::history::left_open;
pub(crate) use self::open_findings::OpenFindings;
pub(crate) use self::reuse::Reviewer;
pub(crate) use self::rounds::RoundLog;
pub(crate) use self::source::Source;
pub(crate) use self::stage::{CLOSING, FinishedPass, Review, ReviewRequest, digest};
pub(crate) use self::verdict::{LatestReviews, all_reviewed};
use crate::base::text::sha256;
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

/// Where a workspace's reviews are remembered. All checkouts of a repository share one folder, since
/// CI may check it out at another path each time.
fn memory_folder(store: &Store, workspace: &Workspace) -> Option<PathBuf> {
    let own = own_memory_folder(store, workspace)?;
    let root = workspace.root();
    let below_top = repository_root(root).and_then(|top| root.strip_prefix(top).ok());
    let Some((below_top, repository)) = below_top.zip(workspace.git().repository_name()) else {
        return Some(own);
    };
    let name = &sha256(format!("{repository} {}", below_top.display()))[..24];
    Some(store.folder().with_file_name(name).join("reviews"))
}

/// The same for this checkout alone. Inside a repository nothing is remembered, since a commit could
/// then bring its own verdict.
fn own_memory_folder(store: &Store, workspace: &Workspace) -> Option<PathBuf> {
    let folder = real_path(&store.folder().join("reviews"));
    let root = workspace.root();
    if folder.starts_with(repository_root(root).unwrap_or(root)) {
        return None;
    }
    Some(folder)
}
