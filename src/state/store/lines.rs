//! Append-only files of JSON lines, which stay readable whenever their writer stops.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::de::DeserializeOwned;

pub struct Appender {
    file: File,
    length: u64,
}

impl Appender {
    /// Creates the file, and holds a lock on it that marks it as being written.
    pub fn create(path: &Path) -> io::Result<Appender> {
        let file = File::options()
            .create_new(true)
            .append(true)
            .mode(0o600)
            .open(path)?;
        file.lock()?;
        Ok(Appender { file, length: 0 })
    }

    /// Adds whole lines. On a full disk, what was written of them is taken back.
    pub fn append(&mut self, lines: &str) -> io::Result<()> {
        self.file
            .write_all(lines.as_bytes())
            .inspect_err(|_| drop(self.file.set_len(self.length)))?;
        self.length += lines.len() as u64;
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

/// A last line with no newline was cut by a crash, and is left out.
pub fn read_lines<T: DeserializeOwned>(path: &Path) -> io::Result<Vec<T>> {
    let bytes = std::fs::read(path)?;
    let whole = bytes
        .split_inclusive(|byte| *byte == b'\n')
        .filter(|line| line.ends_with(b"\n"));
    whole
        .map(|line| Ok(serde_json::from_slice(line)?))
        .collect()
}
