//! Changing a file's text in its own bytes: its encoding, byte-order mark and line endings stay.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use crate::base::text::{clip, decode};

/// How a file stores its text.
struct Form<'a> {
    encoding: Option<&'static Encoding>,
    mark: &'a [u8],
    body: &'a [u8],
    /// Neither UTF-8 nor UTF-16, so we know only what its ASCII bytes mean.
    legacy: bool,
    crlf: bool,
}

impl<'a> Form<'a> {
    fn of(bytes: &'a [u8]) -> Form<'a> {
        let (encoding, mark_length) = Encoding::for_bom(bytes).unzip();
        let (mark, body) = bytes.split_at(mark_length.unwrap_or(0));
        let (text, legacy) = decode(bytes);
        Form {
            encoding,
            mark,
            body,
            legacy,
            crlf: text.matches("\r\n").count() * 2 > text.matches('\n').count(),
        }
    }

    fn encode(&self, text: &str, crlf: bool) -> Vec<u8> {
        let text = if crlf {
            text.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            text.to_owned()
        };
        match self.encoding {
            Some(encoding) if encoding == UTF_16LE => {
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            Some(encoding) if encoding == UTF_16BE => {
                text.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
            _ => text.into_bytes(),
        }
    }

    /// Overlapping occurrences count too: each would be a different edit.
    fn find(&self, needle: &[u8]) -> Vec<usize> {
        let unit = self.encode("a", false).len();
        (0..self.body.len())
            .step_by(unit)
            .filter(|start| self.body[*start..].starts_with(needle))
            .collect()
    }
}

const LEGACY: &str = "This file is in a legacy encoding, which would be damaged.";

pub fn replace_once(bytes: &[u8], old: &str, new: &str) -> Result<Vec<u8>, String> {
    let form = Form::of(bytes);
    if old.is_empty() {
        return Err("`old` is empty. Give the text to replace; to insert, repeat a neighbouring line in `old` and `new`.".into());
    } else if form.legacy && !(old.is_ascii() && new.is_ascii()) {
        return Err(format!(
            "{LEGACY} Only ASCII text can be replaced in it, and only with ASCII text."
        ));
    }
    // The model was shown no carriage returns, so both endings are tried.
    let mut endings = vec![form.crlf];
    endings.extend((form.encode(old, true) != form.encode(old, false)).then_some(!form.crlf));
    let mut found: Vec<_> = endings
        .into_iter()
        .flat_map(|crlf| {
            form.find(&form.encode(old, crlf))
                .into_iter()
                .map(move |start| (start, crlf))
        })
        .collect();
    // An `old` that starts with a newline also matches the second half of a CRLF.
    found.sort_unstable();
    found.dedup_by_key(|(start, crlf)| *start + form.encode(old, *crlf).len());
    match found[..] {
        [] => Err(no_match(&decode(bytes).0, old)),
        // In Shift_JIS and its like, a character's second byte can look like ASCII.
        [(start @ 1.., _)]
            if form.legacy && form.body[start - 1] >= 0x80 && form.body[start] >= b'0' =>
        {
            Err(format!(
                "{LEGACY} `old` may start inside a character; start it elsewhere."
            ))
        }
        [(start, crlf)] => {
            let rest = &form.body[start + form.encode(old, crlf).len()..];
            Ok([
                form.mark,
                &form.body[..start],
                &form.encode(new, crlf),
                rest,
            ]
            .concat())
        }
        _ => {
            let line = |(start, _): &(usize, bool)| {
                decode(&bytes[..form.mark.len() + start])
                    .0
                    .matches('\n')
                    .count()
                    + 1
            };
            let lines: Vec<_> = found.iter().take(10).map(line).collect();
            Err(format!(
                "`old` occurs {} times, first at lines {lines:?}. Add neighbouring text to make it unique.",
                found.len()
            ))
        }
    }
}

fn no_match(text: &str, old: &str) -> String {
    let wanted = old
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty())
        .unwrap_or_default();
    let wanted = clip(wanted, 200);
    let likeness = |line: &str| strsim::sorensen_dice(&wanted, &clip(line.trim(), 200));
    let nearest = (1..)
        .zip(text.lines().take(50_000))
        .map(|(number, line)| (likeness(line), number))
        .max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)));
    let mut message =
        "`old` does not occur in the file. Copy it exactly, white space included and without line numbers."
            .to_owned();
    if let Some((0.5.., first)) = nearest {
        message.push_str(" The nearest text is:");
        let lines = (first..).zip(
            text.lines()
                .skip(first - 1)
                .take(old.lines().count().min(12)),
        );
        message.extend(lines.map(|(number, line)| format!("\n{number}\t{}", clip(line, 400))));
    }
    message
}

/// Exactly this text, in the encoding of a file with these bytes.
pub fn in_encoding_of(bytes: &[u8], text: &str) -> Result<Vec<u8>, String> {
    let form = Form::of(bytes);
    if form.legacy {
        return Err(LEGACY.into());
    }
    Ok([form.mark, &form.encode(text, false)].concat())
}

pub fn rewrite(bytes: &[u8], content: &str) -> Result<Vec<u8>, String> {
    let form = Form::of(bytes);
    if form.legacy {
        return Err(format!("{LEGACY} Change its ASCII parts with edit_file."));
    }
    let content = content
        .strip_prefix('\u{feff}')
        .filter(|_| !form.mark.is_empty())
        .unwrap_or(content);
    Ok([form.mark, &form.encode(content, form.crlf)].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_outside_the_match_stay() {
        assert_eq!(
            replace_once(b"\xef\xbb\xbfa\r\nb\r\nc\n", "a\nb", "x\ny\nz").unwrap(),
            b"\xef\xbb\xbfx\r\ny\r\nz\r\nc\n"
        );
        assert_eq!(
            replace_once(b"a\r\nb\r\n", "\nb", "\nc").unwrap(),
            b"a\r\nc\r\n"
        );
        assert_eq!(
            replace_once(b"\xff\xfea\0b\0", "b", "é").unwrap(),
            b"\xff\xfea\0\xe9\0"
        );
        assert_eq!(
            replace_once(b"# \x93\xfa\nx = 1\n", "1", "2").unwrap(),
            b"# \x93\xfa\nx = 2\n"
        );
    }

    #[test]
    fn a_legacy_file_is_never_damaged() {
        // The second byte of 表 in Shift_JIS is a backslash.
        assert!(
            replace_once(b"\x95\x5c\n", "\\", "/")
                .unwrap_err()
                .contains("inside a character")
        );
        assert!(
            replace_once(b"caf\xe9 x", "x", "é")
                .unwrap_err()
                .contains("legacy")
        );
        assert!(rewrite(b"caf\xe9", "cafe").unwrap_err().contains("legacy"));
    }

    #[test]
    fn a_failed_edit_tells_how_to_repair_it() {
        assert!(
            replace_once(b"aaa", "aa", "b")
                .unwrap_err()
                .contains("occurs 2 times")
        );
        assert!(
            replace_once(b"x\n\treturn total\n", "    return total", "")
                .unwrap_err()
                .ends_with("2\t\treturn total")
        );
    }
}
