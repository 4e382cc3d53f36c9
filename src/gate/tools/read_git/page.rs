//! One page of a long answer, and how to ask for the next.

use std::fmt::Write;

use crate::base::text::clip;
use crate::workspace::Secrets;

const MAX_LINE_BYTES: usize = 1000;

#[derive(Clone, Copy)]
pub(super) struct ResultPage<'a> {
    /// The first entry, counted from 1.
    pub offset: usize,
    pub limit: Option<usize>,
    pub max_bytes: usize,
    pub secrets: &'a Secrets,
}

impl ResultPage<'_> {
    /// An entry is a line, a commit, or a line of a file with its heading.
    pub(super) fn show(&self, entries: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let mut shown = String::new();
        for (number, entry) in (1..).zip(entries).skip(self.offset - 1) {
            if Some(number - self.offset) == self.limit || shown.len() > self.max_bytes {
                let _ = write!(shown, "[There is more. Read on with offset={number}.]");
                break;
            }
            // Mask before clipping, since half a secret would not be recognised.
            for line in self.secrets.mask(entry.as_ref()).split('\n') {
                let _ = writeln!(shown, "{}", clip(line, MAX_LINE_BYTES));
            }
        }
        if shown.is_empty() {
            shown.push_str("[Nothing.]");
        }
        shown
    }
}
