//! One version of a file: what the model may see of it, or why it is not shown.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use super::bodies::Bodies;
use super::listing::push_line;
use super::{Listing, Outcome, Selector, lock_files, notebook, skip};
use crate::types::{SkipReason, Skipped};
use crate::workspace::{LfsPointer, MAX_FILE_BYTES, ReadError, RelPath, Secrets};

/// A notebook may be larger than other files, since its outputs are not shown.
const MAX_NOTEBOOK_BYTES: u64 = 64 << 20;
const FALSE_MARK: &str = "starts with a UTF-16 byte-order mark that seems false, so it counts as unreviewed; take the mark out, or save the file as UTF-8";
const GIT_CRYPT_MARK: &[u8] = b"\0GITCRYPT\0";

#[derive(Default)]
pub(crate) struct Content<'a> {
    /// What the model may be shown.
    pub text: String,
    /// The same lines before they were masked.
    pub bytes: Cow<'a, [u8]>,
    /// For a notebook, the line of the file on which each line of the text stands.
    real_lines: Option<Vec<usize>>,
    /// Why the text is not exact.
    fault: Option<String>,
    /// The encoding that its byte-order mark names.
    pub mark: Option<&'static Encoding>,
    /// The text may be nothing like what would run, so showing it is no review.
    is_noise: bool,
}

/// Decoded text as bytes again. The byte-order mark keeps a declared encoding from applying twice.
fn marked_as_utf8(text: &str) -> Cow<'static, [u8]> {
    format!("\u{feff}{text}").into_bytes().into()
}

impl Selector<'_> {
    pub(super) fn content<'a>(
        &self,
        path: &RelPath,
        bytes: &'a [u8],
    ) -> Result<Content<'a>, SkipReason> {
        if bytes.starts_with(GIT_CRYPT_MARK) {
            return Err(SkipReason::Secret);
        }
        if LfsPointer::parse(bytes).is_some() {
            return Err(SkipReason::Lfs);
        }
        if lock_files::is_lock_file(path, bytes) && !self.is_named(path) {
            return Err(SkipReason::Generated);
        }
        if skip::is_oversized_data(path, bytes)
            && !self.view.is_binary(path.as_ref(), bytes)
            && !self.is_named(path)
        {
            return Err(SkipReason::Oversized);
        }
        let decoded = self.view.decode(path, bytes);
        let mut content = Content {
            bytes: bytes.into(),
            fault: decoded.fault(),
            mark: Encoding::for_bom(bytes).map(|(encoding, _)| encoding),
            ..Content::default()
        };
        if content.mark.is_some_and(|encoding| encoding != UTF_8)
            && (decoded.is_lossy || !skip::can_be_utf16(path, &decoded.text))
        {
            content.is_noise = true;
            content.fault = Some(FALSE_MARK.into());
        }
        if notebook::has_its_name(path)
            && let Some(cells) = notebook::cells(&decoded.text)
        {
            content.bytes = marked_as_utf8(&cells.text);
            content.real_lines = Some(cells.real_lines);
        } else if !decoded.is_lossy && matches!(decoded.text, Cow::Owned(_)) {
            content.bytes = marked_as_utf8(&decoded.text);
        }
        content.text = self
            .view
            .shown(path, &content.bytes)
            .map_err(|error| match error {
                ReadError::Binary => SkipReason::Binary,
                ReadError::TooLarge => SkipReason::Oversized,
                _ => SkipReason::Unreadable,
            })?;
        Ok(content)
    }
}

impl Content<'_> {
    /// How many bytes to read of a file. It is one more than may be shown, which tells a file
    /// that is too large.
    pub(crate) fn limit(path: &RelPath) -> u64 {
        if notebook::has_its_name(path) {
            MAX_NOTEBOOK_BYTES + 1
        } else {
            MAX_FILE_BYTES + 1
        }
    }

    /// A link's content is its target.
    pub(crate) fn of_link<'a>(target: &'a [u8], secrets: &Secrets) -> Content<'a> {
        Content {
            text: secrets.mask(&String::from_utf8_lossy(target)).into_owned(),
            bytes: target.into(),
            ..Content::default()
        }
    }

    pub(crate) fn is_notebook(&self) -> bool {
        self.real_lines.is_some()
    }

    /// The file's line number for a line of the text, which is counted from 0.
    pub(crate) fn number(&self, index: usize) -> usize {
        let real = self.real_lines.as_ref().and_then(|lines| lines.get(index));
        real.copied().unwrap_or(index + 1)
    }

    /// The text with each line where it is in the file.
    pub(crate) fn source(&self) -> String {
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

    /// The listing of the whole file, unless the file is blank.
    pub(crate) fn whole_listing(&self, path: &str, bodies: &Bodies) -> Option<Listing> {
        if self.text.trim().is_empty() {
            return None;
        }
        let mut body = String::with_capacity(self.text.len() + self.text.len() / 4);
        for (index, line) in self.text.lines().enumerate() {
            push_line(&mut body, "", self.number(index), line);
        }
        let note = if self.is_notebook() {
            notebook::NOTE
        } else {
            ""
        };
        Some(Listing::new(path, note.into(), bodies.keep(body)))
    }

    /// The listing, with what else the selection must know of this content.
    pub(super) fn outcome(&self, path: &RelPath, listing: Option<Listing>) -> Outcome {
        let mut outcome = Outcome {
            listing: listing.map(Into::into),
            extra: None,
        };
        if let Some(fault) = &self.fault {
            outcome.extra().notice = Some(format!("{path} {fault}"));
        }
        if self.is_noise {
            outcome.extra().skipped = Some(Skipped {
                path: path.to_string(),
                reason: SkipReason::Unreadable,
                unreviewed_source: true,
            });
        }
        if self.is_notebook() {
            outcome.extra().source = Some((path.to_string(), self.source()));
        }
        outcome
    }
}
