//! Reading a file of rules that a workspace may have.

use std::path::Path;
use std::sync::Arc;

use crate::document;
use crate::types::{Code, Diagnostic, Source};
use crate::workspace::{ReadError, View};

/// `None` if there is no such file. Messages call it `name`.
pub(crate) fn source_in(
    view: &View,
    path: impl AsRef<Path>,
    name: &str,
    max_bytes: u64,
) -> Result<Option<Arc<Source>>, Vec<Diagnostic>> {
    match view.bytes(path, max_bytes) {
        Ok((_, bytes)) => document::source(name, &bytes, max_bytes).map(Some),
        Err(ReadError::Missing) => Ok(None),
        Err(error) => {
            let message = format!("this file {error}");
            Err(Diagnostic::of_file(Code::Unreadable, message, name).into())
        }
    }
}
