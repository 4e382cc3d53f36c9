//! The pointer that git stores in place of a file of Git LFS.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use sha2::{Digest, Sha256};

use crate::base::text::hex;

const START: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:";

/// Whether the bytes are a pointer, and nothing more.
pub(crate) fn is_lfs_pointer(bytes: &[u8]) -> bool {
    let rest = bytes.strip_prefix(START.as_bytes());
    let fields = rest.and_then(|rest| str::from_utf8(rest).ok()?.split_once("\nsize "));
    fields.is_some_and(|(sha256, size)| {
        sha256.bytes().all(|byte| byte.is_ascii_hexdigit())
            && size.trim_end().parse::<u64>().is_ok()
    })
}

/// What Git LFS would have git store. It leaves a pointer and an empty file as they are.
pub(super) fn pointer_to(file: File) -> io::Result<Vec<u8>> {
    let size = file.metadata()?.len();
    let mut reader = BufReader::with_capacity(1 << 16, file);
    let start = reader.fill_buf()?;
    if start.is_empty() || is_lfs_pointer(start) {
        return Ok(start.into());
    }
    let mut hasher = Sha256::new();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(format!("{START}{}\nsize {size}\n", hex(&hasher.finalize())).into())
}
