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

mod stage;
mod verdict;

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::answer::{Answer, AnswerList, FINDINGS, PassResult};
use self::baseline::Baseline;
pub(crate) use self::dismissals::remember_dismissal;
pub(crate) use self::files::{ReviewedFiles, content_hash};
use self::findings::Severity;
pub(crate) use self::history::left_open;
pub(crate) use self::open_findings::OpenFindings;
pub(crate) use self::reuse::{NO_FILES, Reviewer};
pub(crate) use self::rounds::RoundLog;
pub(crate) use self::selection::range::FileSource;
pub(crate) use self::stage::{CLOSING, Review, ReviewRequest, digest};
pub(crate) use self::verdict::{LatestReviews, all_reviewed};
use crate::base::file::read_if_present;
use crate::base::private;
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

/// Reads a file in such a folder. If there is none yet, that is no error.
fn recall<T: DeserializeOwned + Default>(file: &Path) -> io::Result<T> {
    match read_if_present(file)? {
        Some(bytes) => Ok(serde_json::from_slice(&bytes)?),
        None => Ok(T::default()),
    }
}

fn remember(file: &Path, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
    private::make_folder(file.parent().unwrap_or(file))?;
    private::replace(file, serde_json::to_vec(value)?)
}
