//! Runs that start together list the folders of installed packages only once.
//!
//! Those folders often hold a hundred times as many files as the project. A listing is as good as
//! a run's own if another run made it under the same rules, and began it after this run had begun.

use std::fs::File;
use std::io;
use std::time::{Instant, SystemTime};

use super::folder::remove_all;
use super::limits::{BETWEEN_TRIES, PATIENCE};
use super::slot::try_lock;
use super::survey::SourceEntry;
use super::{DraftError, DraftOrigin};
use crate::base::private;

pub(super) struct PackageListing {
    /// The entries of each folder.
    pub folders: Vec<Vec<SourceEntry>>,
    /// Nothing was left out. Only such a listing is kept, since it does not say what it lacks.
    pub is_whole: bool,
}

/// Gives another run's listing for this key, or else calls `list`. The key must stand for the
/// folders, and for all that decides how their entries are judged.
///
/// Do not call it on a thread of the walks' pool. Such a thread takes on other work while it waits,
/// and that work may be another draft's wait for the lock that it holds.
pub(super) fn list_once(
    origin: &DraftOrigin,
    key: &str,
    list: impl FnOnce() -> Result<PackageListing, DraftError>,
) -> Result<Vec<Vec<SourceEntry>>, DraftError> {
    let folder = origin.store.drafts().join("packages");
    let waiting = Instant::now();
    let lock = loop {
        private::make_folder(&folder)?;
        match try_lock(&folder, File::try_lock)? {
            Some(lock) => break lock,
            None if waiting.elapsed() > PATIENCE => return Ok(list()?.folders),
            None => std::thread::sleep(BETWEEN_TRIES),
        }
    };
    let file = folder.join("listing");
    // If there is no listing yet, this run makes one.
    let saved = std::fs::read(&file).unwrap_or_default();
    if let Ok(((saved_key, began), rest)) = postcard::take_from_bytes::<(&str, SystemTime)>(&saved)
        && saved_key == key
        && (origin.began..SystemTime::now()).contains(&began)
    {
        drop(lock);
        return Ok(postcard::from_bytes(rest).map_err(io::Error::other)?);
    }
    let began = SystemTime::now();
    let listing = list()?;
    if listing.is_whole {
        let bytes = postcard::to_allocvec(&(key, began, &listing.folders));
        // Replacing a file would make ext4 write the new one to the disk at once.
        remove_all(&file)?;
        private::replace(&file, bytes.map_err(io::Error::other)?)?;
    }
    Ok(listing.folders)
}
