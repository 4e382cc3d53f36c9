//! A picture for a model, in one of the four formats that every provider takes.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::base::text::sha256;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Image {
    pub media_type: &'static str,
    pub base64: Arc<str>,
}

/// A dry run and a cache key need to tell pictures apart, and do not need their bytes.
impl Serialize for Image {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({"media_type": self.media_type, "hash": sha256(&*self.base64)}).serialize(serializer)
    }
}

impl Image {
    /// Providers scale a picture down to about this many tokens.
    pub(crate) const TOKENS: u64 = 1600;

    /// `None` unless the bytes start as a PNG, JPEG, GIF or WebP does. The file's name plays no
    /// part, since providers refuse a picture that is not of its declared type.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Image> {
        let media_type = match bytes {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', ..] => "image/gif",
            _ if bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP") => "image/webp",
            _ => return None,
        };
        // A text file can start with the same letters, but has no NUL.
        bytes.contains(&0).then(|| Image {
            media_type,
            base64: BASE64_STANDARD.encode(bytes).into(),
        })
    }

    /// The block that Anthropic's API and Claude Code take.
    pub(crate) fn for_claude(&self) -> Value {
        let source = json!({"type": "base64", "media_type": self.media_type, "data": *self.base64});
        json!({"type": "image", "source": source})
    }

    pub(super) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}
