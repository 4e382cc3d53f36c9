//! Decodes, measures, clips and escapes text. No I/O.

use std::borrow::Cow;
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use sha2::{Digest, Sha256};

/// Decodes UTF-8, or UTF-16 with a byte-order mark. The flag tells that bytes were replaced,
/// so the text must never be written back.
pub(crate) fn decode(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, _, lossy) = encoding_rs::UTF_8.decode(bytes);
    (text, lossy)
}

/// A low estimate: four ASCII characters, or one other character, to a token.
pub(crate) fn estimate_tokens(text: &str) -> u64 {
    let ascii = text.bytes().filter(u8::is_ascii).count();
    (ascii.div_ceil(4) + (text.len() - ascii) / 3) as u64
}

pub fn clip(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes)]).into()
}

/// Cuts out the middle and keeps both ends, since a command's verdict is usually in its last lines.
pub(crate) fn clip_middle(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let head = text.floor_char_boundary(max_bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 2);
    format!(
        "{}\n[… {} bytes left out …]\n{}",
        &text[..head],
        tail - head,
        &text[tail..]
    )
    .into()
}

/// Spells out control and text-direction characters, so that a terminal shows them
/// instead of obeying them, and breaks up `##[`, which CI runners obey. Newlines and tabs stay.
pub(crate) fn escape_controls(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        match c {
            '[' if shown.ends_with("##") => shown.push_str(" ["),
            '\r' if text[at..].starts_with("\r\n") => {}
            '\n' | '\t' => shown.push(c),
            _ if is_control_or_bidi(c) => shown.extend(c.escape_unicode()),
            _ => shown.push(c),
        }
    }
    shown
}

/// The text without the escape sequences that colour it on a terminal.
pub(crate) fn without_colours(text: &str) -> Cow<'_, str> {
    static SEQUENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b(\[[0-9;:?]*[A-Za-z]|\(B)").expect("it is valid"));
    SEQUENCE.replace_all(text, "")
}

pub(crate) fn is_control_or_bidi(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// [`escape_controls`], on one line.
pub(crate) fn escape_line(text: &str) -> String {
    escape_controls(text).replace(['\n', '\t'], " ")
}

/// Escapes all but the characters that are safe in every part of a URL.
pub(crate) fn escape_for_url(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub(crate) fn without_secrets(text: &str, secrets: &[String]) -> String {
    let mut text = text.to_owned();
    for secret in secrets {
        // Skip short values: they are placeholders such as "none", and occur in ordinary text.
        if secret.len() >= 8 {
            text = text.replace(secret, "[key withheld]");
        }
    }
    text
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// "1 file", "2 files".
pub(crate) fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decoding_follows_the_byte_order_mark_and_tells_of_loss() {
        let cases: [(&[u8], &str, bool); 3] = [
            (b"\xef\xbb\xbfa", "a", false),
            (b"\xff\xfea\0", "a", false),
            (b"a\xe9", "a\u{fffd}", true),
        ];
        for (bytes, text, lossy) in cases {
            assert_eq!(decode(bytes), (text.into(), lossy));
        }
    }

    #[test]
    fn clipping_never_splits_a_character() {
        for (text, limit, start, ends) in [
            ("abcd", 4, "abcd", "abcd"),
            ("abcde", 4, "abcd…", "ab\n[… 1 bytes left out …]\nde"),
            ("aéééa", 4, "aé…", "a\n[… 6 bytes left out …]\na"),
        ] {
            assert_eq!(clip(text, limit), start);
            assert_eq!(clip_middle(text, limit), ends);
        }
    }

    #[test]
    fn what_a_terminal_or_a_runner_would_obey_is_spelled_out() {
        for (text, expected) in [
            ("a\r\n\tb", "a\n\tb"),
            ("\x1b[2J\r", "\\u{1b}[2J\\u{d}"),
            ("\u{202e}", "\\u{202e}"),
            ("##[error]", "## [error]"),
        ] {
            assert_eq!(escape_controls(text), expected);
        }
    }

    #[test]
    fn every_control_and_text_direction_character_is_spelled_out() {
        for c in ('\0'..='\u{3000}').filter(|c| !"\n\t".contains(*c)) {
            let text = format!("é{c}x");
            assert_eq!(
                escape_controls(&text) != text,
                is_control_or_bidi(c),
                "{c:?}"
            );
        }
    }

    #[test]
    fn keys_are_withheld_and_placeholders_are_not() {
        let secrets = ["none".into(), "12345678".into()];
        assert_eq!(
            without_secrets("none 12345678", &secrets),
            "none [key withheld]"
        );
    }
}
