//! The pointer that git stores in place of a file of Git LFS.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::base::text::hex;

pub(crate) struct LfsPointer<'a> {
    sha256: &'a str,
    size: u64,
}

impl LfsPointer<'_> {
    /// `None` if there is anything more in the bytes than a pointer.
    pub(crate) fn parse(bytes: &[u8]) -> Option<LfsPointer<'_>> {
        let rest =
            bytes.strip_prefix(b"version https://git-lfs.github.com/spec/v1\noid sha256:")?;
        let (sha256, size) = str::from_utf8(rest).ok()?.split_once("\nsize ")?;
        let size = size.trim_end().parse().ok()?;
        let is_hash = sha256.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hash.then_some(LfsPointer { sha256, size })
    }

    pub(crate) fn stands_for(&self, file: &Path) -> io::Result<bool> {
        let file = File::open(file)?;
        if file.metadata()?.len() != self.size {
            return Ok(false);
        }
        let mut reader = BufReader::with_capacity(1 << 16, file);
        let mut hasher = Sha256::new();
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hasher.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
        Ok(hex(&hasher.finalize()) == self.sha256)
    }
}
