//! Makes a draft, on a thread of its own, while the run's first request is under way.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::caches::CACHES;
use super::contents::Contents;
use super::folder::{Folder, OWNER_RIGHTS, remove_all, temporary_name};
use super::git::{GIT_FOLDER, StartingFiles};
use super::held_places::HeldPlaces;
use super::ignored::Ignoring;
use super::index::{self, Index, Items};
use super::limits::{LARGE_COPY_BYTES, with_room_to_walk};
use super::progress::CopyProgress;
use super::refresh::{Pair, Refresher, bytes_to_copy};
use super::relocate::Relocation;
use super::shared::{self, SharedFiles};
use super::slot::Slot;
use super::stamp::FileTime;
use super::state::DraftState;
use super::survey::{SourceEntry, Survey, survey};
use super::withheld::ASIDE;
use super::{Draft, DraftError, DraftOrigin, shown};
use crate::base::{parallel, private};
use crate::sandbox::Mount;
use crate::state::changes::ChangeSet;
use crate::state::drafts::SIZE;
use crate::state::held::Held;
use crate::types::Failure;
use crate::workspace::RelPath;

const INDEX: &str = "index";
/// The file of contents is started afresh once it holds this much more than twice what is in use.
const MAX_WASTED_BYTES: u64 = 16 << 20;

/// A draft that is being made, or has been.
#[derive(Clone)]
pub(crate) struct PendingDraft {
    made: Shared<BoxFuture<'static, Result<Arc<Draft>, Failure>>>,
    cancelled: CancellationToken,
}

impl PendingDraft {
    pub(crate) fn begin(origin: DraftOrigin) -> PendingDraft {
        let cancelled = origin.cancelled.clone();
        let (sender, receiver) = oneshot::channel();
        std::thread::spawn(move || {
            let draft = match Draft::make(origin) {
                Ok(draft) => Arc::new(draft),
                Err(error) => {
                    let _ = sender.send(Err(error.into()));
                    return;
                }
            };
            // The first command would wait for git's objects, so they are made now. The lock comes
            // first, or these could replace the objects of a stage that may read less.
            let starting = draft.starting_files();
            let _ = sender.send(Ok(draft.clone()));
            // If this fails, that command's try will tell.
            let _ = draft.make_git_objects(&starting, None);
        });
        let crashed = |_| Err(Failure::error("making the run's draft has crashed"));
        let made = receiver.map(move |made| made.unwrap_or_else(crashed));
        PendingDraft {
            made: made.boxed().shared(),
            cancelled,
        }
    }

    pub(crate) async fn ready(&self) -> Result<Arc<Draft>, Failure> {
        self.made.clone().await
    }

    /// The draft, if it has been made.
    pub(crate) fn get(&self) -> Option<Arc<Draft>> {
        self.made.clone().now_or_never()?.ok()
    }

    /// Stops the copy, if it is still under way.
    pub(crate) fn cancel(&self) {
        self.cancelled.cancel();
    }
}

/// A draft's folder, on its way to being equal to its source.
struct Making<'a> {
    origin: &'a DraftOrigin,
    slot: &'a Slot,
    source: &'a Folder,
    contents: &'a Contents,
    scratch: &'a [PathBuf],
    survey: Survey,
    held: HeldPlaces,
    index: Index,
    has_copied: bool,
}

impl Draft {
    pub(super) fn make(origin: DraftOrigin) -> Result<Draft, DraftError> {
        let name = origin.view.tree.workspace().root().file_name();
        let name = name.unwrap_or("root".as_ref());
        let slot = Slot::take(&origin, name)?;
        let mut held = changes_to_take_up(&origin, &slot)?;
        if !slot.is_continued {
            remove_all(&slot.path.join(CACHES))?;
        }
        let source = Folder::open(origin.view.tree.folder())?;
        let contents = Arc::new(Contents::open(&slot.path.join("contents"))?);
        let (index, refs) = parallel::both(|| load_index(&slot, &contents), || origin.refs());
        let mut index = index?;
        let fingerprint = origin.view.commands_fingerprint();
        let scratch = origin.scope.scratch.iter().filter_map(RelPath::new);
        let scratch: Vec<PathBuf> = scratch.map(|path| path.as_str().into()).collect();

        let searched = (index.secrets_fingerprint == fingerprint).then_some(&index);
        let survey = survey(&origin, &source, &scratch, searched)?;
        let has_copied = searched.is_none();
        index.secrets_fingerprint = fingerprint;
        let mut making = Making {
            held: HeldPlaces::new(&held, &origin, &source, &survey.ignore_rules)?,
            origin: &origin,
            slot: &slot,
            source: &source,
            contents: &contents,
            scratch: &scratch,
            survey,
            index,
            has_copied,
        };
        let (shared, mount) = making.refresh_with_overlay()?.unzip();
        if mount.is_none() {
            leave_out_large_caches(&origin, &mut making.survey.entries, Path::new(""));
            making.refresh()?;
        }
        slot.mark_as_own(&origin)?;
        if origin.is_relocated {
            let relocation = Relocation {
                from: origin.path_for_commands(),
                to: &slot.tree,
            };
            relocation.carry_out(&slot, &mut making.index.items)?;
            making.has_copied = true;
        }
        let Making {
            survey,
            index,
            has_copied,
            ..
        } = making;

        let folder = mount
            .as_ref()
            .map_or(slot.tree.clone(), |mount| mount.path().into());
        let starting_files = origin.has_shell.then(|| StartingFiles::new(&index));
        let began = FileTime::from_system(origin.began);
        let (mut saved_since_start, mut has_masked_files) = (HashSet::new(), false);
        index::walk(&index.items, Path::new(""), &mut |path, item| {
            has_masked_files |= item.masked.is_some();
            if item.origin.is_some_and(|stamp| stamp.changed > began) {
                saved_since_start.insert(path.to_owned());
            }
            !item.is_shared
        });
        let state = DraftState {
            root: Folder::open(&folder)?,
            upper: mount.is_some().then(|| slot.tree.clone()),
            source,
            index,
            contents: contents.clone(),
            ignore_rules: survey.ignore_rules,
            scratch,
            steps: Vec::new(),
            kept_steps: 0,
            kept_bytes: 0,
            kept_as_ignored: BTreeSet::new(),
            removed_ignored: Vec::new(),
            own_ignored: BTreeSet::new(),
            watcher: None,
            withheld: Vec::new(),
            has_run_commands: false,
            is_unsaved: has_copied,
        };
        let draft = Draft {
            commit: origin.view.rules.secrets.head_commit().map(String::from),
            folder,
            folder_mode: default_folder_mode(&slot.path)?,
            absent: survey.absent.into_iter().collect(),
            saved_since_start,
            has_masked_files,
            held_unsaved: std::mem::take(&mut held.unsaved),
            contents,
            state: Mutex::new(state),
            starting_files: Mutex::new(starting_files.unwrap_or_default()),
            refs,
            placed_git: Mutex::default(),
            mount: mount.map(Arc::new),
            _shared: shared,
            slot,
            origin,
        };
        draft.take_up(&held)?;
        Ok(draft)
    }

    /// Whether the run continues one whose draft has gone, with its installs and builds.
    pub(crate) fn lacks_earlier_builds(&self) -> bool {
        !self.origin.continues.is_empty() && !self.slot.is_continued
    }

    /// Saves what lets a later run use the draft again, and its size for retention.
    pub(crate) fn put_away(&self) -> io::Result<()> {
        let mut state = self.state();
        if std::mem::take(&mut state.is_unsaved) {
            state.index.contents_length = self.contents.length();
            state.index.save(&self.slot.path.join(INDEX))?;
        }
        let mut bytes = self.contents.length();
        for folder in [GIT_FOLDER, CACHES] {
            bytes += private::size_of(&self.slot.path.join(folder));
        }
        index::walk(&state.index.items, Path::new(""), &mut |_, item| {
            bytes += if item.is_shared { 0 } else { item.stamp.length };
            !item.is_shared
        });
        for path in &state.own_ignored {
            bytes += private::size_of(&self.slot.tree.join(path));
        }
        private::replace(&self.slot.path.join(SIZE), bytes.to_string())
    }
}

impl Making<'_> {
    /// Refreshes the draft without its big folders, and lays it over those. `None` if there are
    /// none, or if the machine has no overlays.
    fn refresh_with_overlay(&mut self) -> Result<Option<(SharedFiles, Mount)>, DraftError> {
        let entries = &mut self.survey.entries;
        if shared::choose(entries)
            && let Some(sandbox) = (self.origin.sandbox)()
        {
            let shared = SharedFiles::provide(self.origin, self.source, entries)?;
            self.refresh()?;
            let work = self.slot.path.join("work");
            private::make_folder(&work)?;
            match sandbox.mount_overlay(&shared.tree, &self.slot.tree, &work) {
                Ok(mount) => return Ok(Some((shared, mount))),
                Err(error) => tracing::debug!(%error, "the draft gets no overlay"),
            }
        }
        shared::share_nothing(&mut self.survey.entries);
        Ok(None)
    }

    fn refresh(&mut self) -> Result<(), DraftError> {
        let entries = &self.survey.entries;
        let bytes = bytes_to_copy(entries, Some(&self.index.items));
        let refresher = Refresher {
            origin: self.origin,
            contents: self.contents,
            progress: CopyProgress::begin(self.origin, &self.slot.path, bytes)?,
            is_continued: self.slot.is_continued,
            held_folders: &self.held.folders,
            has_copied: AtomicBool::new(false),
            absent: Mutex::default(),
        };
        // Until the run has ended, retention must measure the draft for itself.
        remove_all(&self.slot.path.join(SIZE))?;
        let (slot, name) = self.slot.tree_in_its_folder()?;
        slot.grant(name, slot.existing_stamp(name)?, OWNER_RIGHTS)?;
        let pair = Pair {
            source: self.source,
            draft: &slot.child(name)?,
            path: Path::new(""),
            ignoring: &Ignoring::at_root(&self.held.ignore_rules, self.scratch),
        };
        let known = std::mem::take(&mut self.index.items);
        self.index.items = with_room_to_walk(|| refresher.folder(pair, entries, known))?;
        self.has_copied |= refresher.has_copied.into_inner();
        let unreadable = refresher.absent.into_inner().expect("no thread panics");
        self.survey.absent.extend(unreadable);
        Ok(())
    }
}

/// The changes of the held run that this one continues. Fails if some were never saved and this
/// is not that run's draft, since only that draft has them.
fn changes_to_take_up(origin: &DraftOrigin, slot: &Slot) -> Result<ChangeSet, DraftError> {
    let Some(run) = &origin.held else {
        return Ok(ChangeSet::default());
    };
    let mut changes = Held::read(run)?
        .map(|held| held.changes)
        .unwrap_or_default();
    if !changes.unsaved.is_empty() && !slot.is_continued {
        if run.is_held() {
            return Err(DraftError::HeldElsewhere(run.id.clone()));
        }
        // Go on without them, as does the branch that its changes have gone to.
        changes.unsaved.clear();
    }
    Ok(changes)
}

/// The index of the slot's last run, or an empty one if the draft is better made afresh.
fn load_index(slot: &Slot, contents: &Contents) -> io::Result<Index> {
    remove_all(&slot.path.join(ASIDE))?;
    let index = Index::load(&slot.path.join(INDEX));
    let is_whole = !index.items.is_empty() && contents.length() >= index.contents_length;
    let is_wasteful = contents.length() > 2 * kept_bytes(&index.items) + MAX_WASTED_BYTES;
    if is_whole && (slot.is_continued || !is_wasteful) {
        return Ok(index);
    }
    // Both name places in the file of contents, so they go before it.
    remove_all(&slot.path.join(INDEX))?;
    remove_all(&slot.path.join(GIT_FOLDER))?;
    contents.clear()?;
    Ok(Index::default())
}

/// How much of the file of contents these items use.
fn kept_bytes(items: &Items) -> u64 {
    let mut bytes = 0;
    for item in items.values().filter(|item| !item.is_shared) {
        bytes += item.version.extent().map_or(0, |extent| extent.length);
        bytes += kept_bytes(&item.children);
    }
    bytes
}

/// A build can fill its cache again, which is better than a copy of many gigabytes.
fn leave_out_large_caches(origin: &DraftOrigin, entries: &mut [SourceEntry], folder: &Path) {
    for entry in entries.iter_mut().filter(|entry| entry.stamp.is_folder()) {
        let path = folder.join(&entry.name);
        if !(entry.is_cache && entry.is_ignored) {
            leave_out_large_caches(origin, &mut entry.children, &path);
        } else if entry.size().1 >= LARGE_COPY_BYTES {
            entry.children.clear();
            origin.notice(format!(
                "the build cache {} is too large to copy, so it starts empty in the run's draft",
                shown(&path)
            ));
        }
    }
}

/// Reading the umask would change it for a moment, for every thread.
fn default_folder_mode(folder: &Path) -> io::Result<u32> {
    let (folder, name) = (Folder::open(folder)?, temporary_name());
    let mode = folder.create_folder(&name)?.permissions();
    folder.remove(&name)?;
    Ok(mode)
}
