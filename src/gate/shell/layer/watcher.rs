//! Has the kernel tell in which folders a file was written. In a large workspace, looking at every
//! file before each command would take longer than the command.

use std::collections::HashSet;
use std::path::Path;

/// Stands for one watched folder.
pub(super) type Watch = i32;

#[derive(Default)]
pub(super) struct Watcher {
    /// Opened for the first watch, since closing it takes some milliseconds.
    #[cfg(target_os = "linux")]
    queue: std::sync::OnceLock<Option<std::os::fd::OwnedFd>>,
}

#[cfg(target_os = "linux")]
impl Watcher {
    /// `None` if the user's quota of watches is used up.
    pub(super) fn watch(&self, folder: &Path) -> Option<Watch> {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
        let open = || inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let queue = self.queue.get_or_init(open).as_ref()?;
        let events = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
        inotify::add_watch(queue, folder, events).ok()
    }

    /// The folders with a file that was written since the last call. `None` if events were lost.
    pub(super) fn take_written(&self) -> Option<HashSet<Watch>> {
        use rustix::fs::inotify::{ReadFlags, Reader};
        let mut written = HashSet::new();
        let mut is_complete = true;
        if let Some(Some(queue)) = self.queue.get() {
            let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
            let mut events = Reader::new(queue, &mut buffer);
            while let Ok(event) = events.next() {
                is_complete &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                written.insert(event.wd());
            }
        }
        is_complete.then_some(written)
    }
}

#[cfg(not(target_os = "linux"))]
impl Watcher {
    pub(super) fn watch(&self, _: &Path) -> Option<Watch> {
        None
    }

    pub(super) fn take_written(&self) -> Option<HashSet<Watch>> {
        None
    }
}
