//! What commands add to the user's package caches stays with the draft. A crate or a jar that one
//! stage has fetched is then there for the next, and for a run that continues this one.

use std::fs::File;
use std::path::PathBuf;

use rustix::fs::XattrFlags;

use super::Draft;
use super::slot::try_lock;
use crate::base::private;

/// The folder, beside the draft's tree, for the upper layers of those caches.
pub(super) const CACHES: &str = "caches";

/// That folder, which no other sandbox uses while this lives.
pub(crate) struct DraftCaches {
    pub folder: PathBuf,
    _lock: File,
}

impl Draft {
    /// `None` while another sandbox has it, or if the store's disk lacks the extended attributes
    /// that an overlay needs.
    pub(crate) fn take_caches(&self) -> Option<DraftCaches> {
        let folder = self.slot.path.join(CACHES);
        private::make_folder(&folder).ok()?;
        rustix::fs::setxattr(&folder, "user.trial", b"", XattrFlags::empty()).ok()?;
        Some(DraftCaches {
            _lock: try_lock(&folder, File::try_lock).ok()??,
            folder: folder.canonicalize().ok()?,
        })
    }
}
