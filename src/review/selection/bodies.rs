//! Where the listings' text is kept: in memory, and beyond a size in a nameless temporary file.
//! So a selection of any size takes little memory, and stays as it was when it was read.

use std::borrow::Cow;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

const MAX_BYTES_IN_MEMORY: u64 = 16 << 20;

pub enum Body {
    InMemory(Box<str>),
    InFile {
        file: Arc<File>,
        offset: u64,
        length: usize,
    },
}

impl Body {
    pub fn size(&self) -> usize {
        match self {
            Body::InMemory(text) => text.len(),
            Body::InFile { length, .. } => *length,
        }
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Body::InMemory(text) => Cow::Borrowed(text),
            Body::InFile {
                file,
                offset,
                length,
            } => {
                let mut bytes = vec![0; *length];
                file.read_exact_at(&mut bytes, *offset)
                    .expect("a nameless file keeps what was written to it");
                String::from_utf8(bytes)
                    .expect("it was written as text")
                    .into()
            }
        }
    }
}

#[derive(Default)]
pub struct Bodies {
    /// The bytes that have been kept so far, in either place.
    total: AtomicU64,
    file: OnceLock<Option<Arc<File>>>,
}

impl Bodies {
    /// A text that cannot be written to the file stays in memory.
    pub fn keep(&self, text: String) -> Body {
        let before = self.total.fetch_add(text.len() as u64, Relaxed);
        if let Some(offset) = before.checked_sub(MAX_BYTES_IN_MEMORY)
            && let Some(file) = self
                .file
                .get_or_init(|| tempfile::tempfile().ok().map(Arc::new))
            && file.write_all_at(text.as_bytes(), offset).is_ok()
        {
            return Body::InFile {
                file: file.clone(),
                offset,
                length: text.len(),
            };
        }
        Body::InMemory(text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_beyond_the_limit_comes_back_from_the_file() {
        let bodies = Bodies::default();
        let texts = [
            "x".repeat(MAX_BYTES_IN_MEMORY as usize + 1),
            "日本".into(),
            "last".into(),
        ];
        let kept = texts.clone().map(|text| bodies.keep(text));
        assert!(matches!(
            kept,
            [Body::InMemory(_), Body::InFile { .. }, Body::InFile { .. }]
        ));
        assert!(kept.iter().map(Body::text).eq(texts));
    }
}
