//! A file's bytes as text, and changed text as bytes again.
//!
//! The encoding is that of the byte-order mark, else the one that the user declared, else UTF-8.
//! Nothing is guessed.

use std::borrow::Cow;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use similar::DiffTag;

use super::Patterns;
use crate::base::diff;

/// What to do about text that does not decode.
const DECLARE: &str = "declare its encoding with --encoding PATTERN=NAME";

/// The user's declarations. The last that matches a path holds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Encodings(Vec<(Patterns, &'static Encoding)>);

pub(crate) struct Decoded<'a> {
    pub text: Cow<'a, str>,
    /// Some bytes are shown as `�`, so the text must never be written back.
    pub is_lossy: bool,
    encoding: &'static Encoding,
    bytes: &'a [u8],
}

impl Encodings {
    /// Takes patterns, each with the name of an encoding.
    pub(crate) fn new<'a>(
        declared: impl IntoIterator<Item = &'a (String, String)>,
    ) -> Result<Encodings, String> {
        let mut encodings = Vec::new();
        for (pattern, name) in declared {
            let patterns =
                Patterns::new(&[pattern]).map_err(|why| format!("bad pattern: {why}"))?;
            encodings.push((patterns, named(name)?));
        }
        Ok(Encodings(encodings))
    }

    /// Each declaration's patterns, with the name of its encoding.
    pub(super) fn declared(&self) -> Vec<(&[String], &str)> {
        let declared = self.0.iter();
        declared
            .map(|(patterns, encoding)| (patterns.lines(), encoding.name()))
            .collect()
    }

    pub(crate) fn decode<'a>(&self, path: &Path, bytes: &'a [u8]) -> Decoded<'a> {
        let declared = self
            .0
            .iter()
            .rfind(|(patterns, _)| patterns.selects(path, false));
        let (text, encoding, is_lossy) = declared
            .map_or(UTF_8, |(_, encoding)| encoding)
            .decode(bytes);
        Decoded {
            text,
            is_lossy,
            encoding,
            bytes,
        }
    }
}

/// Takes the Encoding Standard's labels, and their spellings in Python and on Windows.
fn named(name: &str) -> Result<&'static Encoding, String> {
    let label = name.trim().to_lowercase().replace('_', "-");
    let label = match label.as_str() {
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        "latin-1" => "latin1",
        other => other,
    };
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        format!("there is no encoding `{name}`; some names are shift_jis, euc-jp, gbk, big5, euc-kr, windows-1252 and utf-16le")
    })
}

impl Decoded<'_> {
    /// Why the text is not exact, to follow the file's name.
    pub(crate) fn fault(&self) -> Option<String> {
        if !self.is_lossy {
            return None;
        }
        Some(format!(
            "is not valid {}, so some bytes are shown as \u{fffd}; {DECLARE}",
            self.encoding.name()
        ))
    }

    /// The file's bytes with `new` as their text. The mark stays, and so do the bytes of all
    /// that is unchanged.
    pub(crate) fn encode(&self, new: &str) -> Result<Vec<u8>, String> {
        if let Some(fault) = self.fault() {
            return Err(format!("it {fault}"));
        }
        let mark_length = Encoding::for_bom(self.bytes).map_or(0, |(_, length)| length);
        let (mark, body) = self.bytes.split_at(mark_length);
        // A text that brings a mark of its own must not get a second.
        let new = match new.strip_prefix('\u{feff}') {
            Some(rest) if !mark.is_empty() && !self.text.starts_with('\u{feff}') => rest,
            _ => new,
        };
        let encoded = if self
            .encode_piece(&self.text)
            .is_ok_and(|again| again == body)
        {
            self.encode_piece(new)?
        } else {
            self.splice(body, new)?
        };
        if self.encoding.decode_without_bom_handling(&encoded).0 != new {
            return Err(format!(
                "{} cannot hold this text exactly",
                self.encoding.name()
            ));
        }
        Ok([mark, &encoded].concat())
    }

    fn encode_piece(&self, text: &str) -> Result<Vec<u8>, String> {
        // encoding_rs only decodes UTF-16.
        if self.encoding == UTF_16LE {
            return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        } else if self.encoding == UTF_16BE {
            return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        let (bytes, _, has_unmappable) = self.encoding.encode(text);
        if !has_unmappable {
            return Ok(bytes.into_owned());
        }
        let lacks = |c: &char| self.encoding.encode(&c.to_string()).2;
        let lacking = text.chars().find(lacks).unwrap_or_default();
        Err(format!(
            "{} has no `{lacking}` (U+{:04X})",
            self.encoding.name(),
            u32::from(lacking)
        ))
    }

    /// Encodes only what differs. Shift_JIS and others have two codes for some characters, and
    /// encoding the whole text would swap them.
    fn splice(&self, body: &[u8], new: &str) -> Result<Vec<u8>, String> {
        // Where each character starts, and where the last one ends.
        let mut starts = vec![0];
        let mut decoder = self.encoding.new_decoder_without_bom_handling();
        let mut piece = String::with_capacity(16);
        for (index, byte) in body.iter().enumerate() {
            let _ = decoder.decode_to_string(&[*byte], &mut piece, false);
            starts.extend(piece.drain(..).map(|_| index + 1));
        }
        let old: Vec<_> = self.text.chars().collect();
        let new: Vec<_> = new.chars().collect();
        let mut bytes = Vec::new();
        for step in diff::steps(&old, &new) {
            let (tag, in_old, in_new) = step.as_tag_tuple();
            if tag == DiffTag::Equal {
                bytes.extend(&body[starts[in_old.start]..starts[in_old.end]]);
            } else {
                bytes.extend(self.encode_piece(&String::from_iter(&new[in_new]))?);
            }
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(name: &str, bytes: &[u8], old: &str, new: &str) -> Result<Vec<u8>, String> {
        let encodings = Encodings::new(&[("*".into(), name.into())])?;
        let decoded = encodings.decode("a".as_ref(), bytes);
        decoded.encode(&decoded.text.replace(old, new))
    }

    #[test]
    fn only_the_changed_text_gets_new_bytes() {
        let check = |name, before: &[u8], old, new, after: &[u8]| {
            assert_eq!(replaced(name, before, old, new).unwrap(), after, "{name}");
        };
        // The second byte of 表 is a backslash.
        check("cp932", b"\x95\x5c\\", "\\", "/", b"\x95\x5c/");
        // 87 90 and 81 E0 are both ≒.
        check(
            "sjis",
            b"a\x87\x90a\x81\xe0",
            "a",
            "表",
            b"\x95\x5c\x87\x90\x95\x5c\x81\xe0",
        );
        check("latin-1", b"caf\xe9 x", "x", "é", b"caf\xe9 \xe9");
        check(
            "shift_jis",
            b"\xff\xfea\0b\0",
            "b",
            "é",
            b"\xff\xfea\0\xe9\0",
        );
        check(
            "shift_jis",
            b"\xef\xbb\xbfa",
            "a",
            "é",
            b"\xef\xbb\xbf\xc3\xa9",
        );
        check("utf-16be", b"\0a\0b", "b", "c", b"\0a\0c");
    }

    #[test]
    fn what_would_not_be_exact_is_refused() {
        for (name, bytes, new, fault) in [
            ("utf-8", &b"a\xe9"[..], "b", "--encoding"),
            ("shift_jis", b"a", "é", "no `é` (U+00E9)"),
            ("shift_jis", b"a", "¥", "exactly"),
            ("klingon", b"a", "b", "no encoding `klingon`"),
        ] {
            let message = replaced(name, bytes, "a", new).unwrap_err();
            assert!(message.contains(fault), "{message}");
        }
    }
}
