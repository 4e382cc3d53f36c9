//! The content of each file as the draft got it, and as it was after each accepted change.
//!
//! That is what a refused change is put back to, and what the user's edits are merged against.
//! It all lies in one file that only grows, because making a file costs far more than filling it.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

/// Where one file's content lies in [`Contents`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Extent {
    pub offset: u64,
    pub length: u64,
}

pub(super) struct Contents {
    file: File,
    end: AtomicU64,
}

impl Contents {
    pub(super) fn open(path: &Path) -> io::Result<Contents> {
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(0o600);
        let file = options.open(path)?;
        Ok(Contents {
            end: file.metadata()?.len().into(),
            file,
        })
    }

    pub(super) fn length(&self) -> u64 {
        self.end.load(Relaxed)
    }

    pub(super) fn clear(&self) -> io::Result<()> {
        self.end.store(0, Relaxed);
        self.file.set_len(0)
    }

    pub(super) fn add(&self, bytes: &[u8]) -> io::Result<Extent> {
        let length = bytes.len() as u64;
        let offset = self.end.fetch_add(length, Relaxed);
        self.file.write_all_at(bytes, offset)?;
        Ok(Extent { offset, length })
    }

    pub(super) fn read(&self, extent: Extent) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; extent.length as usize];
        self.file.read_exact_at(&mut bytes, extent.offset)?;
        Ok(bytes)
    }

    pub(super) fn are_equal(&self, one: Extent, other: Extent) -> io::Result<bool> {
        Ok(one == other || (one.length == other.length && self.read(one)? == self.read(other)?))
    }
}
