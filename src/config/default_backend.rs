//! Saving the default backend in the user's config, with all else in the file as it was.

use std::path::Path;

use super::file::is_missing;
use crate::base::atomic::{self, Readers};
use crate::base::private;
use crate::document::{self, Document};
use crate::types::Failure;

pub(crate) fn save_default_backend(file: &Path, spec: &str) -> Result<(), Failure> {
    let value = toml::Value::from(spec).to_string();
    let mut text = format!("backend = {value}\n");
    if !is_missing(file) {
        let document = Document::read(file)?;
        text = with_backend(&document, &value);
        // A parsed document has only LF, and the user's file keeps its own line endings.
        if document::read_file(file, document::MAX_BYTES)?.contains(&b'\r') {
            text = text.replace('\n', "\r\n");
        }
    }
    // The file may be a link into a folder of dotfiles, and must stay one.
    let real = file.canonicalize().unwrap_or(file.into());
    private::make_folder(real.parent().unwrap_or(&real))
        .and_then(|()| atomic::replace(&real, text, Readers::Owner))
        .map_err(|error| Failure::cannot_write(file.display(), &error))
}

fn with_backend(document: &Document, value: &str) -> String {
    let mut text = document.source.text.clone();
    if document.value.get("backend").is_some() {
        text.replace_range(document.span_of("/backend"), value);
        return text;
    }
    // A key must come before every table, and editors want `#:schema` on the first line.
    let position = match text.find('\n') {
        Some(end) if text.starts_with("#:schema") => end + 1,
        _ => 0,
    };
    text.insert_str(position, &format!("backend = {value}\n"));
    text
}
