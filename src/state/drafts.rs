//! The drafts in a store, as far as keeping and removing them goes.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::base::private;
use crate::state::store::{RunFolder, Store, run_id, subfolders};

/// The file with the id of the run that last used a draft.
pub(crate) const LAST_RUN: &str = "run";
/// The file with the ids of the held runs that its last run went on from, one on each line. They
/// are still held if that run is killed.
pub(crate) const KEPT_FOR: &str = "kept-for";
/// The file that tells how many bytes a draft's folder holds.
pub(crate) const SIZE: &str = "size";

/// The folder of one draft.
pub(crate) struct StoredDraft {
    pub path: PathBuf,
    /// The id of the last run that worked in it. It is empty if there is none.
    pub run: String,
    /// Whether a held run needs it.
    pub is_held: bool,
}

impl StoredDraft {
    pub(crate) fn all(store: &Store) -> Vec<StoredDraft> {
        let mut drafts = Vec::new();
        for path in subfolders(&store.drafts()) {
            let run = last_run(&path);
            let is_held = !held_runs(store, &path).is_empty();
            drafts.push(StoredDraft { path, run, is_held });
        }
        drafts
    }

    /// The size that its last run wrote down. A draft whose run was killed is measured.
    pub(crate) fn bytes(&self) -> u64 {
        let noted = std::fs::read_to_string(self.path.join(SIZE)).unwrap_or_default();
        let measure = |_| private::size_of(&self.path);
        noted.parse().unwrap_or_else(measure)
    }

    /// When a run last worked in it, spelled as a run's id.
    pub(crate) fn last_used(&self) -> String {
        let modified = self.path.metadata().and_then(|folder| folder.modified());
        let modified = modified.ok().and_then(|time| time.try_into().ok());
        run_id(modified.unwrap_or_default())
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.lock().is_none()
    }

    /// `None` while a run works in it.
    fn lock(&self) -> Option<File> {
        let lock = File::open(self.path.join("lock")).ok()?;
        lock.try_lock().is_ok().then_some(lock)
    }

    /// Removes it unless a run works in it, and tells whether it did.
    pub(crate) fn remove(&self, store: &Store) -> bool {
        let Some(_lock) = self.lock() else {
            return false;
        };
        // Move it away first, so that no run takes up a draft that is half gone.
        let trash = trash_of(store).join(format!("{:016x}", fastrand::u64(..)));
        let moved = private::make_folder(&trash_of(store))
            .and_then(|()| std::fs::rename(&self.path, trash));
        empty_trash(store);
        moved.is_ok()
    }
}

/// The id of the last run that worked in the draft in this folder. It is empty if there is none.
pub(crate) fn last_run(folder: &Path) -> String {
    std::fs::read_to_string(folder.join(LAST_RUN)).unwrap_or_default()
}

/// The ids of the held runs that have worked in the draft in this folder.
pub(crate) fn held_runs(store: &Store, folder: &Path) -> Vec<String> {
    let mut runs = runs_in(folder);
    runs.retain(|run| store.run(run).is_held());
    runs
}

/// The draft's last run, and those that were held when it went on from them.
fn runs_in(folder: &Path) -> Vec<String> {
    let mut runs = Vec::new();
    for file in [KEPT_FOR, LAST_RUN] {
        let ids = std::fs::read_to_string(folder.join(file)).unwrap_or_default();
        runs.extend(ids.lines().map(String::from));
    }
    runs
}

fn trash_of(store: &Store) -> PathBuf {
    store.folder().join("trash")
}

/// Finishes removing drafts, also those that a killed run had begun to remove.
pub(crate) fn empty_trash(store: &Store) {
    for folder in subfolders(&trash_of(store)) {
        private::remove_tree(&folder);
    }
}

/// Cuts a discarded run off its draft, so that `--continue` does not find its work there.
pub(crate) fn forget_run(store: &Store, run: &RunFolder) {
    for draft in StoredDraft::all(store) {
        // Also cut off a killed run that went on from it, unless a run that is still held needs the
        // draft.
        let is_left_there = !draft.is_held && runs_in(&draft.path).contains(&run.id);
        if (draft.run == run.id || is_left_there)
            && let Some(_lock) = draft.lock()
        {
            let _ = std::fs::remove_file(draft.path.join(LAST_RUN));
        }
    }
}
