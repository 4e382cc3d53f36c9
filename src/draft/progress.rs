//! Tells the user of a long copy, and refuses one for which there is no room.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use super::limits::{LARGE_COPY_BYTES, PATIENCE};
use super::{DraftError, DraftOrigin};
use crate::types::Event;

const REPORT_EVERY: Duration = Duration::from_secs(2);
/// Between two pieces of a large file, the copy reports and can be cancelled.
const PIECE_BYTES: u64 = 16 << 20;

/// Whether another run's copy into this folder has stopped going forward.
pub(super) fn has_stalled(folder: &Path) -> bool {
    let modified = folder.metadata().and_then(|folder| folder.modified());
    !modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < PATIENCE))
}

pub(super) struct CopyProgress<'a> {
    origin: &'a DraftOrigin,
    /// Its time is the copy's sign of life, for [`has_stalled`].
    folder: File,
    total: u64,
    done: AtomicU64,
    last_report: Mutex<Instant>,
}

impl<'a> CopyProgress<'a> {
    /// `total` is the number of bytes that are about to be copied into `folder`.
    pub(super) fn begin(
        origin: &'a DraftOrigin,
        folder: &Path,
        total: u64,
    ) -> Result<CopyProgress<'a>, DraftError> {
        let disk = rustix::fs::statvfs(folder).map_err(io::Error::from)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        // A file system in memory, such as ramfs, reports no size at all.
        if total > free && disk.f_blocks > 0 {
            return Err(DraftError::NoRoom { total, free });
        }
        if total >= LARGE_COPY_BYTES {
            origin.notice(format!(
                "copying {} MiB of the workspace for the run's draft; \
                 --deny leaves out what the run does not need",
                total >> 20
            ));
        }
        Ok(CopyProgress {
            origin,
            folder: File::open(folder)?,
            total,
            done: AtomicU64::new(0),
            last_report: Mutex::new(Instant::now()),
        })
    }

    /// Fails once the run is cancelled.
    pub(super) fn advance(&self, bytes: u64) -> io::Result<()> {
        let done = self.done.fetch_add(bytes, Relaxed) + bytes;
        if let Ok(mut last) = self.last_report.try_lock()
            && last.elapsed() >= REPORT_EVERY
        {
            *last = Instant::now();
            self.folder.set_modified(SystemTime::now())?;
            (self.origin.sink)(&Event::Copying {
                bytes: done.min(self.total),
                total_bytes: self.total,
            });
        }
        self.origin.check_cancelled().map_err(io::Error::other)
    }

    /// On a file system that can share blocks between files, the system does that instead.
    pub(super) fn copy(&self, from: &File, to: &mut File) -> io::Result<()> {
        loop {
            let copied = io::copy(&mut from.take(PIECE_BYTES), to)?;
            self.advance(copied)?;
            if copied < PIECE_BYTES {
                return Ok(());
            }
        }
    }
}
