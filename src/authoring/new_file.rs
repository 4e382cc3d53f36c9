//! A file that `new`, `import` or `pack` puts in the workspace.

use std::io::{self, Write};
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

#[derive(Clone, PartialEq)]
pub(crate) struct NewFile {
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

impl NewFile {
    pub(crate) fn text(text: String) -> NewFile {
        NewFile {
            bytes: text.into(),
            is_executable: false,
        }
    }

    /// Creates it and its folders. It fails if the file exists.
    pub(crate) fn create(&self, root: &Dir, path: &Path) -> io::Result<()> {
        root.create_dir_all(path.parent().unwrap_or(path))?;
        let mode = if self.is_executable { 0o777 } else { 0o666 };
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(mode);
        root.open_with(path, &options)?.write_all(&self.bytes)
    }
}
