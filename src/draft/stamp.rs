//! What `stat` says of an entry. It tells that the entry has changed without reading it.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{FileType, RawMode, Stat, Timespec};
use rustix::process::{getegid, geteuid};
use serde::{Deserialize, Serialize};

use crate::workspace::Kind;

/// The user and the group of this process.
static OWNER: LazyLock<(u32, u32)> = LazyLock::new(|| (geteuid().as_raw(), getegid().as_raw()));

/// Seconds and nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct FileTime(i64, u32);

impl FileTime {
    pub(super) fn from_system(time: SystemTime) -> FileTime {
        let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        FileTime(since.as_secs() as i64, since.subsec_nanos())
    }

    pub(super) fn to_system(self) -> SystemTime {
        UNIX_EPOCH + Duration::new(self.0.max(0) as u64, self.1)
    }

    pub(super) fn to_timespec(self) -> Timespec {
        Timespec {
            tv_sec: self.0,
            tv_nsec: self.1.into(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Stamp {
    /// The entry's type and its permissions.
    mode: u32,
    pub inode: u64,
    pub length: u64,
    pub modified: FileTime,
    /// When its content or its mode last changed. No program can set this time back.
    pub changed: FileTime,
    /// A file system's clock ticks only every few milliseconds. This stamp was taken so soon after
    /// a write that a second write could leave it as it is.
    is_fresh: bool,
    /// It belongs to this process's user and group. A stamp that was saved no longer tells.
    #[serde(skip)]
    pub is_own: bool,
}

impl Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ on macOS")]
    pub(super) fn new(stat: &Stat) -> Stamp {
        let modified = FileTime(stat.st_mtime as i64, stat.st_mtime_nsec as u32);
        // A file system with no nanoseconds may tick only every two seconds.
        let tick = Duration::from_millis(if modified.1 == 0 { 2000 } else { 20 });
        let age = modified.to_system().elapsed();
        Stamp {
            mode: stat.st_mode as u32,
            inode: stat.st_ino as u64,
            length: stat.st_size as u64,
            modified,
            changed: FileTime(stat.st_ctime as i64, stat.st_ctime_nsec as u32),
            is_fresh: age.is_ok_and(|age| age < tick),
            is_own: (stat.st_uid, stat.st_gid) == *OWNER,
        }
    }

    pub(super) fn kind(&self) -> Kind {
        match FileType::from_raw_mode(self.mode as RawMode) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Dir,
            FileType::Symlink => Kind::Link,
            _ => Kind::Special,
        }
    }

    pub(super) fn is_folder(&self) -> bool {
        self.kind() == Kind::Dir
    }

    pub(super) fn permissions(&self) -> u32 {
        self.mode & 0o777
    }

    /// When it was written, in seconds since 1970, unless that was only just now.
    pub(super) fn settled_seconds(&self) -> Option<i64> {
        (!self.is_fresh).then_some(self.modified.0)
    }

    /// Whether it is the same file, and has not been written. It may have got another hard link.
    pub(super) fn is_same_file(&self, now: &Stamp) -> bool {
        (self.mode, self.inode, self.length, self.modified)
            == (now.mode, now.inode, now.length, now.modified)
    }

    /// Whether nothing shows that the entry has changed.
    pub(super) fn matches(&self, now: &Stamp) -> bool {
        self.is_same_file(now) && self.changed == now.changed
    }

    /// Whether the entry certainly has not changed.
    pub(super) fn vouches_for(&self, now: &Stamp) -> bool {
        !self.is_fresh && self.matches(now)
    }
}
