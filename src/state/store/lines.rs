//! Append-only files of JSON lines, which stay readable whenever their writer stops.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::base::json::check_format;

pub(crate) struct Appender {
    file: File,
    length: u64,
}

impl Appender {
    /// Creates the file, and holds a lock on it that marks it as being written.
    pub(crate) fn create(path: &Path) -> io::Result<Appender> {
        let file = File::options()
            .create_new(true)
            .append(true)
            .mode(0o600)
            .open(path)?;
        file.lock()?;
        Ok(Appender { file, length: 0 })
    }

    /// Opens or creates the file, and drops a last line that a crash has cut.
    pub(crate) fn resume(path: &Path) -> io::Result<Appender> {
        let mut options = File::options();
        options.create(true).append(true).mode(0o600);
        let mut appender = Appender {
            file: options.open(path)?,
            length: 0,
        };
        let last_newline = std::fs::read(path)?.iter().rposition(|byte| *byte == b'\n');
        appender.truncate(last_newline.map_or(0, |place| place as u64 + 1))?;
        Ok(appender)
    }

    pub(crate) fn length(&self) -> u64 {
        self.length
    }

    pub(crate) fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.file.set_len(length)?;
        self.length = length;
        Ok(())
    }

    /// Adds whole lines. On a full disk, what was written of them is taken back.
    pub(crate) fn append(&mut self, lines: &str) -> io::Result<()> {
        if let Err(error) = self.file.write_all(lines.as_bytes()) {
            let _ = self.file.set_len(self.length);
            return Err(error);
        }
        self.length += lines.len() as u64;
        Ok(())
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

/// Reads a file whose first line names a format up to `newest_format`. A last line with no
/// newline was cut by a crash, and is left out.
pub(crate) fn read_lines<T: DeserializeOwned>(
    path: &Path,
    newest_format: u32,
) -> io::Result<Vec<T>> {
    let bytes = std::fs::read(path)?;
    let mut items = Vec::new();
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        if !line.ends_with(b"\n") {
            break;
        }
        if items.is_empty() {
            check_format(line, newest_format).map_err(io::Error::other)?;
        }
        items.push(serde_json::from_slice(line)?);
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_last_line_is_left_out_and_a_damaged_whole_one_is_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, expected) in [
            ("", Some(vec![])),
            ("1\n2", Some(vec![1])),
            ("1\nx\n", None),
        ] {
            std::fs::write(&file, text).unwrap();
            assert_eq!(read_lines::<u8>(file.path(), 1).ok(), expected, "{text:?}");
        }
    }
}
