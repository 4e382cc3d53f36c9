//! Big dependency folders and large files, which drafts share where the machine has overlays.
//!
//! They are put once in a folder of the store, as hard links where that is possible, and that
//! folder lies below each draft's own. There is one overlay for the whole draft, because a folder
//! that is itself a mount could not be removed, as `rm -rf node_modules` and `cargo clean` do.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::folded::Folded;
use super::folder::{Folder, is_gone, remove_all};
use super::limits::{BETWEEN_TRIES, LARGE_FILE_BYTES, PATIENCE, with_room_to_walk};
use super::progress::{self, CopyProgress};
use super::slot::{folders_named, try_lock};
use super::survey::{SourceEntry, size_of_all};
use super::{DraftError, DraftOrigin};
use crate::base::private;
use crate::base::text::hex;
use crate::state::drafts::SIZE;

const PREFIX: &str = "shared-";
/// An ignored folder with fewer entries is copied.
const BIG_FOLDER_ENTRIES: u64 = 1000;
/// A build rewrites the small files of its cache in place, and through a hard link the user's own
/// build would then show in the draft. It replaces the larger ones.
const SMALL_CACHE_FILE_BYTES: u64 = 256 << 10;

/// Marks the entries that are worth sharing, and tells whether there are any.
pub(super) fn choose(entries: &mut [SourceEntry]) -> bool {
    mark(entries, LARGE_FILE_BYTES)
}

/// Takes the marks of [`choose`] away again.
pub(super) fn share_nothing(entries: &mut [SourceEntry]) {
    for entry in entries {
        entry.is_shared = false;
        if let Some(folded) = entry.folded.take() {
            entry.children = folded.entries();
        }
        share_nothing(&mut entry.children);
    }
}

/// Folds the folders among these packages that [`choose`] is going to share whole.
pub(super) fn fold_packages(entries: &mut [SourceEntry]) {
    if is_big(entries) {
        mark_big_folder(entries);
        fold_shared(entries);
    }
}

fn fold_shared(entries: &mut [SourceEntry]) {
    let folders = entries
        .par_iter_mut()
        .filter(|entry| entry.stamp.is_folder());
    folders.for_each(|folder| {
        if !folder.is_shared {
            return fold_shared(&mut folder.children);
        }
        let (children, mut hasher) = (std::mem::take(&mut folder.children), Sha256::new());
        describe(&children, &mut hasher);
        folder.folded = Some(Folded::new(&children, hasher.finalize().into()).into());
    });
}

/// `least_bytes` is the size from which a file is shared here.
fn mark(entries: &mut [SourceEntry], least_bytes: u64) -> bool {
    let mut has_any = false;
    for entry in entries {
        if entry.folded.is_some() && least_bytes > 0 {
            share_nothing(std::slice::from_mut(entry));
        }
        if entry.folded.is_some() {
            has_any = true;
        } else if !entry.stamp.is_folder() {
            entry.is_shared =
                !entry.needs_search && (entry.is_bulk || entry.stamp.length >= least_bytes);
            has_any |= entry.is_shared;
        } else if entry.is_ignored && entry.is_cache {
            has_any |= mark(&mut entry.children, SMALL_CACHE_FILE_BYTES);
        } else if least_bytes == LARGE_FILE_BYTES && entry.is_ignored && is_big(&entry.children) {
            has_any |= mark_big_folder(&mut entry.children);
        } else {
            has_any |= mark(&mut entry.children, least_bytes);
            let is_all_shared = entry.children.iter().all(|child| child.is_shared);
            entry.is_shared = least_bytes == 0 && is_all_shared;
        }
    }
    has_any
}

/// An overlay cannot rename a shared folder. Tools do that to the hidden folders that they keep
/// among the packages, such as `node_modules/.vite`, so each of those is judged by its own size.
fn mark_big_folder(children: &mut [SourceEntry]) -> bool {
    let mut has_any = false;
    for child in children {
        let is_hidden = child.stamp.is_folder() && child.name.as_encoded_bytes().starts_with(b".");
        let least_bytes = if is_hidden { LARGE_FILE_BYTES } else { 0 };
        has_any |= mark(std::slice::from_mut(child), least_bytes) || child.is_shared;
    }
    has_any
}

fn is_big(children: &[SourceEntry]) -> bool {
    let (entries, bytes) = size_of_all(children);
    entries >= BIG_FOLDER_ENTRIES || bytes >= LARGE_FILE_BYTES
}

/// The shared entries of a source, as they were at one time. Nothing removes them while this lives.
pub(super) struct SharedFiles {
    pub tree: PathBuf,
    _lock: File,
}

impl SharedFiles {
    /// Finds the folder with just these shared entries, or makes it.
    pub(super) fn provide(
        origin: &DraftOrigin,
        source: &Folder,
        entries: &[SourceEntry],
    ) -> Result<SharedFiles, DraftError> {
        let drafts = origin.store.drafts();
        let mut hasher = Sha256::new();
        let bytes = describe(entries, &mut hasher);
        let mut folder = drafts.join(format!("{PREFIX}{}", &hex(&hasher.finalize())[..16]));
        // Of several runs that start at once, one makes it and the others wait here.
        let waiting = Instant::now();
        let (lock, _making) = loop {
            origin.check_cancelled()?;
            private::make_folder(&folder)?;
            if let Some(lock) = try_lock(&folder, File::try_lock_shared)? {
                let making = File::create(folder.join("making"))?;
                if folder.join(SIZE).exists() || making.try_lock().is_ok() {
                    break (lock, making);
                }
            }
            if waiting.elapsed() > PATIENCE && progress::has_stalled(&folder) {
                folder = drafts.join(format!("{PREFIX}{:016x}", fastrand::u64(..)));
            }
            std::thread::sleep(BETWEEN_TRIES);
        };
        let tree = folder.join("tree");
        if !folder.join(SIZE).exists() {
            remove_unused(&drafts)?;
            let can_link = origin.view.tree.folder().metadata()?.dev() == folder.metadata()?.dev();
            let copied_bytes = if can_link { 0 } else { bytes };
            let progress = CopyProgress::begin(origin, &folder, copied_bytes)?;
            remove_all(&tree)?;
            private::make_folder(&tree)?;
            let target = Folder::open(&tree)?;
            with_room_to_walk(|| fill(source, &target, entries, &progress))?;
            private::replace(&folder.join(SIZE), copied_bytes.to_string())?;
        }
        Ok(SharedFiles { tree, _lock: lock })
    }
}

/// Feeds all that tells one set of shared entries from another to the hasher, and gives their bytes.
fn describe(entries: &[SourceEntry], hasher: &mut Sha256) -> u64 {
    let mut bytes = 0;
    for entry in entries.iter().filter(|entry| holds_shared(entry)) {
        let stamp = &entry.stamp;
        hasher.update(entry.name.as_encoded_bytes());
        hasher.update(b"\0");
        if let Some(folded) = &entry.folded {
            hasher.update(folded.digest);
            bytes += folded.size.1;
        } else if stamp.is_folder() {
            bytes += describe(&entry.children, hasher);
        } else {
            let time = stamp.modified.to_timespec();
            hasher.update(stamp.permissions().to_le_bytes());
            hasher.update(stamp.inode.to_le_bytes());
            hasher.update(stamp.length.to_le_bytes());
            hasher.update(time.tv_sec.to_le_bytes());
            hasher.update(time.tv_nsec.to_le_bytes());
            bytes += stamp.length;
        }
        hasher.update(b"/");
    }
    bytes
}

pub(super) fn holds_shared(entry: &SourceEntry) -> bool {
    entry.is_shared || entry.children.iter().any(holds_shared)
}

fn fill(
    source: &Folder,
    target: &Folder,
    entries: &[SourceEntry],
    progress: &CopyProgress,
) -> io::Result<()> {
    let shared = entries.par_iter().filter(|entry| holds_shared(entry));
    shared.try_for_each(|entry| match put(source, target, entry, progress) {
        Err(error) if is_gone(&error) || error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        result => result,
    })
}

fn put(
    source: &Folder,
    target: &Folder,
    entry: &SourceEntry,
    progress: &CopyProgress,
) -> io::Result<()> {
    let (name, mode) = (&entry.name, entry.stamp.permissions());
    if entry.stamp.is_folder() {
        progress.advance(0)?;
        let stamp = target.create_folder(name)?;
        let unfolded = entry.folded.as_ref().map(|folded| folded.entries());
        let children = unfolded.as_ref().unwrap_or(&entry.children);
        fill(
            &source.child(name)?,
            &target.child(name)?,
            children,
            progress,
        )?;
        if stamp.permissions() != mode {
            target.set_mode(name, mode)?;
        }
    } else if entry.is_own && source.hard_link(name, target).is_ok() {
        // Only the user's own files are linked, since an overlay cannot write those of another
        // user or of the user's second group.
    } else if let Some(link_target) = &entry.link_target {
        target.create_link(name, link_target)?;
    } else {
        let from = source.open_file(name)?;
        let copy = |to: &mut _| progress.copy(&from, to);
        target.create_file(name, mode, Some(entry.stamp.modified), copy)?;
    }
    Ok(())
}

/// Removes the shared files of earlier states of the workspace, unless a run still uses them.
fn remove_unused(drafts: &Path) -> io::Result<()> {
    for folder in folders_named(drafts, PREFIX)? {
        if let Some(_lock) = try_lock(&folder, File::try_lock)? {
            // The size goes first, so that what a kill leaves does not count as complete.
            remove_all(&folder.join(SIZE))?;
            remove_all(&folder.join("tree"))?;
            remove_all(&folder)?;
        }
    }
    Ok(())
}
