//! The sockets that the warden has made for the sandbox.
//!
//! The warden cannot borrow a caller's socket, since Docker forbids `pidfd_getfd`. So it keeps a
//! copy of each until that connects or listens. After that, a copy would keep it from closing.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use socket2::Socket;

/// Each socket is known by its inode.
#[derive(Default)]
pub(super) struct OwnSockets {
    pub made: HashSet<u64>,
    /// The TCP sockets that have begun to connect.
    pub dialled: HashSet<u64>,
    /// Each copy has the link in `/proc` to the caller's descriptor.
    copies: HashMap<u64, (Socket, PathBuf)>,
}

impl OwnSockets {
    pub(super) fn keep_copy(&mut self, inode: u64, socket: Socket, link: PathBuf) {
        self.copies.insert(inode, (socket, link));
    }

    pub(super) fn take_copy(&mut self, inode: u64) -> Option<Socket> {
        self.copies.remove(&inode).map(|(socket, _)| socket)
    }

    /// Drops the copies of what callers have closed, which frees the ports that those were bound to.
    pub(super) fn drop_closed(&mut self) {
        self.copies
            .retain(|inode, (_, link)| link.metadata().is_ok_and(|open| open.ino() == *inode));
    }
}
