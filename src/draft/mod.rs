//! A draft: a run's own copy of what it may see of the workspace. The file tools, commands and all
//! stages work on that copy, and its changes are applied once, when the run ends.
//!
//! ```text
//! draft-<id>/files/NAME the copy, and all that commands can write
//!            index      what the copy is known to hold
//!            contents   each file as it was copied, and after each accepted change
//!            git/       the objects of the throwaway repository
//!            run        the id of the last run
//!            kept-for   the ids of the held runs that it went on from
//!            limits     what the last run could not read
//!            caches/    what commands have added to the package caches
//! shared-<hash>/tree/   big dependency folders, below an overlay that drafts share
//! packages/listing      what the last run found in those folders
//! ```
//!
//! This module knows nothing of tools or models. The gate tells it which changes to accept.

mod accepting;
pub(crate) mod apply;
mod caches;
mod changes;
mod child;
mod compare;
mod contents;
mod edit;
mod folded;
mod folder;
mod git;
mod held_places;
mod ignored;
mod index;
mod judge;
mod keeping;
mod limits;
mod making;
mod packages;
mod progress;
mod refresh;
mod relocate;
mod shared;
mod slot;
mod stamp;
mod state;
mod survey;
#[cfg(test)]
mod tests;
mod watcher;
mod withheld;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

pub(crate) use self::caches::DraftCaches;
pub(crate) use self::changes::Harvest;
use self::contents::Contents;
pub(crate) use self::git::NO_OLD_CONTENT;
use self::git::{GitObjects, StartingFiles};
pub(crate) use self::judge::{Judge, Objection, PutBack};
pub(crate) use self::limits::MAX_CHANGED_FILE_BYTES;
pub(crate) use self::making::PendingDraft;
use self::shared::SharedFiles;
use self::slot::Slot;
use self::state::DraftState;
pub(crate) use self::survey::Absence;
use crate::base::text::{clip, escape_line};
use crate::sandbox::{Mount, Sandbox};
use crate::state::changes::{ChangeSet, UnsavedChange};
use crate::state::store::{RunFolder, Store};
use crate::types::{Event, Failure, Scope, Sink};
use crate::workspace::git::Refs;
use crate::workspace::{DraftFiles, Kind, RelPath, Tree, View};

/// Is given a draft's changes as they are accepted, with their content saved in the store.
pub(crate) type KeepChanges = Box<dyn Fn(ChangeSet) -> io::Result<()> + Send + Sync>;

/// What a draft is made from.
pub(crate) struct DraftOrigin {
    /// The files to copy, under the rules for all that the run may read.
    pub view: View,
    /// The scope that those rules come from, with the scratch folders of every stage.
    pub scope: Scope,
    /// The draft whose files `view` shows, if that is not the workspace.
    pub parent: Option<Arc<Draft>>,
    pub store: Store,
    /// The id of the run.
    pub run: String,
    /// The ids of the runs in whose draft this one may go on, the best first.
    pub continues: Vec<String>,
    /// The run whose held changes this one takes over.
    pub held: Option<RunFolder>,
    /// When the run first read the files. A model may not have seen what has changed since.
    pub began: SystemTime,
    /// Gives the sandbox whose overlays can spare a copy of big folders. It is asked only if there
    /// are such folders. It must give none if a stage with a shell may read less than the run,
    /// since what lies below an overlay cannot be moved aside.
    pub sandbox: Arc<dyn Fn() -> Option<Sandbox> + Send + Sync>,
    /// Whether any stage can run commands.
    pub has_shell: bool,
    /// Commands find the draft at its own path, and not at the workspace's. See [`relocate`].
    pub is_relocated: bool,
    /// `None` for a draft whose changes are not the run's own.
    pub keep_changes: Option<KeepChanges>,
    pub sink: Sink,
    pub cancelled: CancellationToken,
}

impl DraftOrigin {
    /// The path by which the source's files name themselves, where drafts are relocated.
    fn path_for_commands(&self) -> &Path {
        match &self.parent {
            Some(parent) => &parent.slot.tree,
            None => self.view.tree.workspace().root(),
        }
    }

    fn check_cancelled(&self) -> Result<(), DraftError> {
        if self.cancelled.is_cancelled() {
            return Err(DraftError::Cancelled);
        }
        Ok(())
    }

    fn notice(&self, message: String) {
        (self.sink)(&Event::Notice { message });
    }
}

/// Why a draft could not be made.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DraftError {
    #[error("{}: {source}", shown(path))]
    Entry { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{} {}", shown(.0), limits::too_deep())]
    TooDeep(PathBuf),
    #[error(
        "the workspace has more than the limit of {} entries",
        limits::MAX_ENTRIES
    )]
    TooManyEntries,
    #[error("it needs {} MiB, and the store's disk has {} MiB free", total >> 20, free >> 20)]
    NoRoom { total: u64, free: u64 },
    #[error(
        "run {0} holds installed or oversized files that only its own draft has, and this run may \
         read less, or another has continued there"
    )]
    HeldElsewhere(String),
    #[error("the run has ended")]
    Cancelled,
}

impl DraftError {
    /// Names the path in an error.
    fn at(path: &Path) -> impl Fn(io::Error) -> DraftError {
        move |source| DraftError::Entry {
            path: path.into(),
            source,
        }
    }
}

impl From<DraftError> for Failure {
    fn from(error: DraftError) -> Failure {
        let hint = match error {
            DraftError::TooDeep(_) | DraftError::TooManyEntries => {
                "leave out what the run does not need with --deny, or name a subfolder with -C"
            }
            DraftError::HeldElsewhere(_) => {
                "`apply` or `discard` that run first, or name it in --continue=RUN with its own limits"
            }
            _ => {
                "point XDG_STATE_HOME at a writable folder that has room, or leave out what the run \
                  does not need with --deny"
            }
        };
        Failure::error(format!("the run's draft cannot be made: {error}")).hint(hint)
    }
}

fn shown(path: &Path) -> String {
    escape_line(&clip(&path.to_string_lossy(), 200))
}

pub(crate) struct Draft {
    origin: DraftOrigin,
    /// The commit that the workspace was at.
    pub commit: Option<String>,
    /// Where this process finds the files.
    folder: PathBuf,
    /// The mode that the user's umask gives a new folder.
    folder_mode: u32,
    /// The outermost entries of the source that the draft lacks.
    absent: BTreeMap<PathBuf, Absence>,
    /// The files that someone saved after the run began, and before they were copied.
    saved_since_start: HashSet<PathBuf>,
    has_masked_files: bool,
    /// The held changes of the continued run that only this draft has.
    held_unsaved: BTreeMap<RelPath, UnsavedChange>,
    contents: Arc<Contents>,
    state: Mutex<DraftState>,
    /// It is locked while git makes objects.
    starting_files: Mutex<StartingFiles>,
    refs: Option<Result<Refs, Failure>>,
    placed_git: Mutex<Option<GitObjects>>,
    // These end in this order: the overlay before what lies below it and above it.
    mount: Option<Arc<Mount>>,
    _shared: Option<SharedFiles>,
    slot: Slot,
}

impl Draft {
    fn state(&self) -> MutexGuard<'_, DraftState> {
        self.state.lock().expect("no holder panics")
    }

    fn starting_files(&self) -> MutexGuard<'_, StartingFiles> {
        self.starting_files.lock().expect("no holder panics")
    }

    fn placed_git(&self) -> MutexGuard<'_, Option<GitObjects>> {
        self.placed_git.lock().expect("no holder panics")
    }

    /// The draft's files, at the paths that they have in the workspace.
    pub(crate) fn tree(self: &Arc<Self>) -> Result<Tree, Failure> {
        Tree::in_draft(self.origin.view.tree.workspace(), self.clone())
    }

    /// The folder that a sandbox shows as the workspace, and the overlay that it must start in.
    pub(crate) fn for_sandbox(&self) -> (PathBuf, Option<Arc<Mount>>) {
        (self.slot.tree.clone(), self.mount.clone())
    }

    /// Why the draft lacks this path of the workspace, if it does.
    pub(crate) fn absence(&self, path: &Path) -> Option<Absence> {
        let mut places = path.ancestors();
        places.find_map(|place| self.absent.get(place)).copied()
    }

    /// What the draft lacks at and below a path. The empty path is the workspace.
    pub(crate) fn absent_below<'a>(
        &'a self,
        path: &'a Path,
    ) -> impl Iterator<Item = (&'a PathBuf, &'a Absence)> {
        let rest = self.absent.range(path.to_owned()..);
        rest.take_while(move |(absent, _)| absent.starts_with(path))
    }

    /// Whether commands get a masked copy of the file.
    pub(crate) fn is_masked(&self, path: &Path) -> bool {
        let state = self.state();
        state
            .index
            .get(path)
            .is_some_and(|item| item.masked.is_some())
    }

    /// The files of which commands get a masked copy.
    pub(crate) fn masked_paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        index::walk(
            &self.state().index.items,
            Path::new(""),
            &mut |path, item| {
                paths.extend(item.masked.map(|_| path.to_owned()));
                // No shared file needs a mask, and a folder that a file tool has written is not ignored.
                !(item.is_shared && item.is_ignored)
            },
        );
        paths
    }

    /// The paths of the links that were copied.
    pub(crate) fn links(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        index::walk(
            &self.state().index.items,
            Path::new(""),
            &mut |path, item| {
                paths.extend((item.version.kind() == Kind::Link).then(|| path.to_owned()));
                true
            },
        );
        paths
    }

    /// Whether someone saved the file after the run began, and before it was copied.
    pub(crate) fn was_saved_since_start(&self, path: &RelPath) -> bool {
        self.saved_since_start.contains(Path::new(path.as_str()))
    }
}

impl DraftFiles for Draft {
    fn folder(&self) -> &Path {
        &self.folder
    }

    fn lacks(&self, path: &Path) -> bool {
        self.absence(path).is_some()
    }

    fn unmasked(&self, path: &RelPath) -> io::Result<Option<Vec<u8>>> {
        let extent = self.state().unmasked_extent(path)?;
        extent.map(|extent| self.contents.read(extent)).transpose()
    }

    fn own_path(&self) -> &Path {
        &self.slot.tree
    }

    fn entries(&self, folder: &RelPath, depth: usize) -> Option<Vec<(RelPath, Kind)>> {
        let state = self.state();
        let folder = Path::new(folder.as_str());
        if state.index.get(folder).is_some_and(|item| item.is_ignored) {
            return None;
        }
        let deepest = folder.iter().count().saturating_add(depth);
        let mut entries = Vec::new();
        index::walk(state.index.children(folder)?, folder, &mut |path, item| {
            if !item.is_ignored {
                entries.push(match RelPath::new(path) {
                    Some(path) => (path, item.version.kind()),
                    None => (RelPath::lossy(path), Kind::Unreadable),
                });
            }
            !item.is_ignored && item.is_folder() && path.iter().count() < deepest
        });
        for (path, _) in self.absent_below(folder) {
            if !state.ignoring().ignores_at_any_depth(path) {
                entries.push((RelPath::lossy(path), Kind::Unreadable));
            }
        }
        Some(entries)
    }
}

impl std::fmt::Debug for Draft {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Draft({})", self.slot.path.display())
    }
}
