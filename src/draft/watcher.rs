//! Has the kernel tell in which folders something was written. In a large draft, looking at every
//! file after each command would take far longer than most commands.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
pub(super) use self::inotify::Watcher;

#[cfg(target_os = "linux")]
mod inotify {
    use std::collections::HashMap;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::sync::Mutex;
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
    use rustix::io::Errno;

    use super::*;

    pub(in crate::draft) struct Watcher {
        queue: OwnedFd,
        root: PathBuf,
        /// The folder that each of the kernel's numbers stands for.
        folders: Mutex<HashMap<i32, PathBuf>>,
        /// The user's quota of watches was used up.
        has_gaps: AtomicBool,
    }

    impl Watcher {
        pub(in crate::draft) fn new(root: &Path) -> Option<Watcher> {
            Some(Watcher {
                queue: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?,
                root: root.into(),
                folders: Mutex::default(),
                has_gaps: AtomicBool::new(false),
            })
        }

        pub(in crate::draft) fn watch(&self, folder: &Path) {
            let events = WatchFlags::MODIFY
                | WatchFlags::CLOSE_WRITE
                | WatchFlags::ATTRIB
                | WatchFlags::CREATE
                | WatchFlags::DELETE
                | WatchFlags::MOVE
                | WatchFlags::DELETE_SELF;
            match inotify::add_watch(&self.queue, self.root.join(folder), events) {
                Ok(number) => {
                    let mut folders = self.folders.lock().expect("no thread panics");
                    folders.insert(number, folder.into());
                }
                Err(Errno::NOENT | Errno::NOTDIR) => {}
                Err(_) => self.has_gaps.store(true, Relaxed),
            }
        }

        /// The folders that were written since the last call, with all folders above them. `None`
        /// if that is not known for certain.
        pub(in crate::draft) fn take_written(&self) -> Option<HashSet<PathBuf>> {
            let mut numbers = HashSet::new();
            let mut is_complete = !self.has_gaps.load(Relaxed);
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut events = Reader::new(&self.queue, &mut buffer);
            // A process that never stops writing must not keep us here.
            for _ in 0..100_000 {
                let Ok(event) = events.next() else {
                    let folders = self.folders.lock().expect("no thread panics");
                    let written = numbers.iter().filter_map(|number| folders.get(number));
                    let with_above = written.flat_map(|folder| folder.ancestors());
                    return is_complete.then(|| with_above.map(PathBuf::from).collect());
                };
                is_complete &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                numbers.insert(event.wd());
            }
            None
        }
    }
}

/// Other systems have none, so each look is at every file.
#[cfg(not(target_os = "linux"))]
pub(super) enum Watcher {}

#[cfg(not(target_os = "linux"))]
impl Watcher {
    pub(super) fn new(_: &Path) -> Option<Watcher> {
        None
    }

    pub(super) fn watch(&self, _: &Path) {}

    pub(super) fn take_written(&self) -> Option<HashSet<PathBuf>> {
        None
    }
}
