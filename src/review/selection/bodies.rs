//! Where the listings' text is kept: in memory, and beyond a size in a nameless temporary file.
//! So a selection of any size takes little memory, and stays as it was when it was read.

use std::borrow::Cow;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, RwLock};

const MAX_BYTES_IN_MEMORY: usize = 16 << 20;
/// Texts are written in blocks of about this size, which is much quicker than one by one.
const BLOCK_BYTES: usize = 256 << 10;

pub(crate) enum Body {
    InMemory(Box<str>),
    InFile {
        file: Arc<RwLock<TextFile>>,
        offset: usize,
        length: usize,
    },
}

impl Body {
    pub(crate) fn size(&self) -> usize {
        match self {
            Body::InMemory(text) => text.len(),
            Body::InFile { length, .. } => *length,
        }
    }

    pub(crate) fn text(&self) -> Cow<'_, str> {
        match self {
            Body::InMemory(text) => Cow::Borrowed(text),
            Body::InFile {
                file,
                offset,
                length,
            } => file
                .read()
                .expect("no writer panics")
                .read(*offset, *length)
                .into(),
        }
    }
}

pub(crate) struct TextFile {
    file: File,
    written: usize,
    /// What follows the written bytes.
    pending: String,
    /// Once a write has failed, the rest stays in `pending`.
    is_full: bool,
}

impl TextFile {
    /// Gives the text's offset.
    fn append(&mut self, text: &str) -> usize {
        let offset = self.written + self.pending.len();
        self.pending.push_str(text);
        if self.pending.len() >= BLOCK_BYTES && !self.is_full {
            match self
                .file
                .write_all_at(self.pending.as_bytes(), self.written as u64)
            {
                Ok(()) => {
                    self.written += self.pending.len();
                    self.pending.clear();
                }
                Err(_) => self.is_full = true,
            }
        }
        offset
    }

    fn read(&self, offset: usize, length: usize) -> String {
        if let Some(start) = offset.checked_sub(self.written) {
            return self.pending[start..start + length].into();
        }
        let mut bytes = vec![0; length];
        self.file
            .read_exact_at(&mut bytes, offset as u64)
            .expect("a nameless file keeps what was written to it");
        String::from_utf8(bytes).expect("it was written as text")
    }
}

#[derive(Default)]
pub(crate) struct Bodies {
    /// The bytes that have been kept so far, in either place.
    total: AtomicUsize,
    file: OnceLock<Option<Arc<RwLock<TextFile>>>>,
}

impl Bodies {
    /// Where no file can be made, all text stays in memory.
    pub(crate) fn keep(&self, text: String) -> Body {
        if self.total.fetch_add(text.len(), Relaxed) >= MAX_BYTES_IN_MEMORY
            && let Some(file) = self.file.get_or_init(new_file)
        {
            return Body::InFile {
                offset: file.write().expect("no writer panics").append(&text),
                file: file.clone(),
                length: text.len(),
            };
        }
        Body::InMemory(text.into())
    }
}

fn new_file() -> Option<Arc<RwLock<TextFile>>> {
    let file = TextFile {
        file: tempfile::tempfile().ok()?,
        written: 0,
        pending: String::new(),
        is_full: false,
    };
    Some(Arc::new(RwLock::new(file)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_beyond_the_limit_comes_back_from_the_file() {
        let bodies = Bodies::default();
        let texts = [
            "x".repeat(MAX_BYTES_IN_MEMORY + 1),
            "日本".into(),
            "y".repeat(BLOCK_BYTES),
            "last".into(),
        ];
        let kept = texts.clone().map(|text| bodies.keep(text));
        assert!(matches!(
            kept,
            [
                Body::InMemory(_),
                Body::InFile { .. },
                ..,
                Body::InFile { .. }
            ]
        ));
        assert!(kept.iter().map(Body::text).eq(texts));
    }
}
