//! One version of a file: what the model may see of it, or why it is not shown.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use super::listing::{LineKind, ListedLine, ListingBody};
use super::{Listing, Selection, Selector, notebook, skip};
use crate::types::SkipReason;
use crate::workspace::file_types::is_listed;
use crate::workspace::git::is_lfs_pointer;
use crate::workspace::{MAX_FILE_BYTES, ReadError, RelPath, Secrets};

/// A notebook may be larger than other files, since its outputs are not shown.
const MAX_NOTEBOOK_BYTES: u64 = 64 << 20;
/// Text that is named like data is left out from this size on, unless the user names it.
const MAX_DATA_BYTES: usize = 256 << 10;
const GIT_CRYPT_MARK: &[u8] = b"\0GITCRYPT\0";
const FALSE_MARK: &str = "starts with a UTF-16 byte-order mark that seems false, so it counts as \
    unreviewed; take the mark out, or save the file as UTF-8";

#[derive(Default)]
pub(super) struct FileText<'a> {
    /// What the model may be shown.
    pub text: String,
    /// The same lines before they were masked.
    pub bytes: Cow<'a, [u8]>,
    /// The encoding that its byte-order mark names.
    pub mark: Option<&'static Encoding>,
    /// For a notebook, the line of the file on which each line of the text stands.
    real_lines: Option<Vec<usize>>,
    /// Why the text is not exact.
    fault: Option<String>,
    has_false_mark: bool,
}

/// How many bytes to read of a file. It is one more than may be shown, which tells a file that is
/// too large.
pub(super) fn read_limit(path: &RelPath) -> u64 {
    if notebook::is_notebook_name(path) {
        MAX_NOTEBOOK_BYTES + 1
    } else {
        MAX_FILE_BYTES + 1
    }
}

/// Whether this text, decoded as UTF-16, is what a program would read. A shell reads bytes whatever
/// the mark says, and each two bytes of its script then show as one character that is not ASCII.
fn can_be_utf16(path: &Path, text: &str) -> bool {
    if is_listed(path.extension(), "sh bash zsh ksh fish command php bat cmd") {
        return text.is_ascii();
    }
    let starts_with_ascii = !text.trim_start().starts_with(|c: char| !c.is_ascii());
    starts_with_ascii || is_listed(path.extension(), "txt md csv tsv")
}

/// Decoded text as bytes again. The byte-order mark keeps a declared encoding from applying twice.
fn marked_as_utf8(text: &str) -> Cow<'static, [u8]> {
    format!("\u{feff}{text}").into_bytes().into()
}

impl Selector<'_> {
    pub(super) fn text_of<'a>(
        &self,
        path: &RelPath,
        bytes: &'a [u8],
    ) -> Result<FileText<'a>, SkipReason> {
        if bytes.starts_with(GIT_CRYPT_MARK) {
            return Err(SkipReason::Secret);
        }
        if is_lfs_pointer(bytes) {
            return Err(SkipReason::Lfs);
        }
        if bytes.len() > MAX_DATA_BYTES
            && skip::is_data(path, bytes)
            && !self.view.is_binary(path.as_ref(), bytes)
            && !self.named.contains_key(path)
        {
            return Err(SkipReason::Oversized);
        }
        let decoded = self.view.decode(path, bytes);
        let mark = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
        let mut file = FileText {
            bytes: bytes.into(),
            fault: decoded.fault(),
            mark,
            has_false_mark: mark.is_some_and(|encoding| encoding != UTF_8)
                && (decoded.is_lossy || !can_be_utf16(path.as_ref(), &decoded.text)),
            ..FileText::default()
        };
        if notebook::is_notebook_name(path)
            && let Some(cells) = notebook::cells(&decoded.text)
        {
            file.bytes = marked_as_utf8(&cells.text);
            file.real_lines = Some(cells.real_lines);
        } else if !decoded.is_lossy && matches!(decoded.text, Cow::Owned(_)) {
            file.bytes = marked_as_utf8(&decoded.text);
        }
        file.text = match self.view.shown(path, &file.bytes) {
            Ok(text) => text,
            Err(ReadError::Binary) => return Err(SkipReason::Binary),
            Err(ReadError::TooLarge) => return Err(SkipReason::Oversized),
            Err(_) => return Err(SkipReason::Unreadable),
        };
        Ok(file)
    }

    /// Adds what the selection must know of a file besides its listing.
    pub(super) fn take_note_of(&self, path: &RelPath, file: &FileText, selection: &mut Selection) {
        if file.has_false_mark {
            selection.notices.push(format!("{path} {FALSE_MARK}"));
            let skipped = self.skipped(path, SkipReason::Unreadable);
            selection.skipped.push(skipped);
        } else if let Some(fault) = &file.fault {
            selection.notices.push(format!("{path} {fault}"));
        }
        if file.is_notebook() {
            selection.sources.insert(path.to_string(), file.source());
        }
    }
}

impl FileText<'_> {
    /// A link's text is its target.
    pub(super) fn from_link<'a>(target: &'a [u8], secrets: &Secrets) -> FileText<'a> {
        FileText {
            text: secrets.mask(&String::from_utf8_lossy(target)).into_owned(),
            bytes: target.into(),
            ..FileText::default()
        }
    }

    pub(super) fn is_notebook(&self) -> bool {
        self.real_lines.is_some()
    }

    /// The file's line number for a line of the text, which is counted from 0.
    pub(super) fn number(&self, index: usize) -> usize {
        match &self.real_lines {
            Some(lines) => *lines.get(index).or(lines.last()).unwrap_or(&1),
            None => index + 1,
        }
    }

    /// The text with each line where it is in the file.
    pub(super) fn source(&self) -> String {
        let mut source = String::new();
        let mut current = 1;
        for (index, line) in self.text.lines().enumerate() {
            while current < self.number(index) {
                source.push('\n');
                current += 1;
            }
            source.push_str(line);
        }
        source
    }

    pub(super) fn into_listing(self, path: &str) -> Arc<Listing> {
        if !self.is_notebook() {
            return Listing::new(path, String::new(), ListingBody::Whole(self.text));
        }
        let lines = self.text.lines().enumerate();
        let lines = lines
            .map(|(index, line)| ListedLine::new(LineKind::Unchanged, self.number(index), line));
        Listing::new(
            path,
            notebook::NOTE.into(),
            ListingBody::Lines(lines.collect()),
        )
    }
}
