//! The type of the text that a model is sent. Only masking can make it, so a new road to a model
//! cannot forget the masks.

use std::fmt;
use std::ops::Deref;

use serde::Serialize;

use super::Secrets;
use crate::base::text::clip_middle;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub(crate) struct MaskedText(String);

impl Secrets {
    pub(crate) fn for_model(&self, text: &str) -> MaskedText {
        MaskedText(self.mask(text).into_owned())
    }
}

/// The program's own words hold no secret.
impl From<&'static str> for MaskedText {
    fn from(words: &'static str) -> MaskedText {
        MaskedText(words.into())
    }
}

impl MaskedText {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Adds more text, with the separator between if both have any.
    pub(crate) fn append(&mut self, separator: &'static str, more: impl Into<MaskedText>) {
        let more = more.into();
        if !self.is_empty() && !more.is_empty() {
            self.0.push_str(separator);
        }
        self.0.push_str(&more);
    }

    pub(crate) fn clip_middle(&mut self, max_bytes: usize) {
        self.0 = clip_middle(&self.0, max_bytes).into_owned();
    }
}

impl Deref for MaskedText {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for MaskedText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
