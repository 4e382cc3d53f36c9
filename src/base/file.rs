//! Reading a file that may not exist.

use std::io;
use std::path::Path;

use super::text::decode;

/// `None` if there is no such file. Any other error names the file.
pub(crate) fn read_if_present(path: &Path) -> io::Result<Option<Vec<u8>>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        Err(error) => {
            let message = format!("cannot read {}: {error}", path.display());
            Err(io::Error::new(error.kind(), message))
        }
    }
}

/// [`read_if_present`], as text.
pub(crate) fn read_text_if_present(path: &Path) -> io::Result<Option<String>> {
    let bytes = read_if_present(path)?;
    Ok(bytes.map(|bytes| decode(&bytes).0.into_owned()))
}
