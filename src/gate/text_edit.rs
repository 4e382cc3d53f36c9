//! Changing a file's text so that each line keeps its own ending. The model is shown no carriage
//! returns, so they play no part in matching.

use std::fmt::Write;
use std::ops::Range;

use similar::DiffTag;

use crate::base::diff;
use crate::base::text::clip;

const MAX_SHOWN_LINES: usize = 12;

/// Replaces `old`, which must occur once unless `all` is set. Gives the text and the count.
pub(crate) fn replace(
    text: &str,
    old: &str,
    new: &str,
    all: bool,
) -> Result<(String, usize), String> {
    if old.is_empty() {
        return Err("`old` is empty. Give the text to replace; to insert, repeat a neighbouring line in `old` and `new`.".into());
    }
    let plain = text.replace("\r\n", "\n");
    let old = old.replace("\r\n", "\n");
    let starts: Vec<_> = plain.match_indices(&old).map(|(start, _)| start).collect();
    let Some(&first) = starts.first() else {
        return Err(no_match(&plain, &old));
    };
    if !all {
        // An overlapping occurrence counts too: it would be a different edit.
        let after_first = plain.ceil_char_boundary(first + 1);
        if plain[after_first..].contains(&old) {
            let lines: Vec<_> = starts
                .iter()
                .take(10)
                .map(|start| line_at(&plain, *start))
                .collect();
            return Err(format!(
                "`old` occurs {} times, first at lines {lines:?}. Add neighbouring text to make it unique, or set `all`.",
                starts.len().max(2)
            ));
        }
    }
    // The places in `plain` of the newlines that have a carriage return in `text`.
    let crlfs = text.match_indices("\r\n").enumerate();
    let crlfs: Vec<_> = crlfs.map(|(earlier, (place, _))| place - earlier).collect();
    let in_text = |place: usize| place + crlfs.partition_point(|crlf| *crlf < place);
    let is_mostly_crlf = is_mostly_crlf(text);
    let mut edited = String::new();
    let mut copied = 0;
    for start in &starts {
        let found: Range<usize> = in_text(*start)..in_text(start + old.len());
        let mut is_crlf = is_mostly_crlf;
        if new.contains('\n')
            && let Some(end) = text[found.end..].find('\n')
        {
            is_crlf = text[..found.end + end].ends_with('\r');
        }
        edited.push_str(&text[copied..found.start]);
        copied = found.end;
        edited.push_str(&with_endings_of(&text[found], new, is_crlf));
    }
    Ok((edited + &text[copied..], starts.len()))
}

/// `content` in place of all of `text`.
pub(crate) fn rewrite(text: &str, content: &str) -> String {
    with_endings_of(text, content, is_mostly_crlf(text))
}

fn is_mostly_crlf(text: &str) -> bool {
    text.matches("\r\n").count() * 2 > text.matches('\n').count()
}

/// Ends each line of `new` as the line of `old` that it stands for, or else by `is_crlf`.
fn with_endings_of(old: &str, new: &str, is_crlf: bool) -> String {
    if !new.contains('\n') || (!is_crlf && !old.contains('\r')) {
        return new.into();
    }
    let old_lines: Vec<_> = old.split_inclusive('\n').collect();
    let new_lines: Vec<_> = new.split_inclusive('\n').collect();
    let steps = diff::steps(&Vec::from_iter(old.lines()), &Vec::from_iter(new.lines()));
    let mut text = String::new();
    for step in steps {
        let (tag, in_old, in_new) = step.as_tag_tuple();
        for (offset, line) in new_lines[in_new].iter().enumerate() {
            let counterpart = match tag {
                DiffTag::Insert => in_old.start.saturating_sub(1),
                _ => (in_old.start + offset).min(in_old.end - 1),
            };
            let wants_crlf = match old_lines.get(counterpart) {
                Some(old_line) if old_line.ends_with('\n') => old_line.ends_with("\r\n"),
                _ => is_crlf,
            };
            match line.strip_suffix('\n') {
                Some(body) if wants_crlf && !body.ends_with('\r') => text.extend([body, "\r\n"]),
                _ => text.push_str(line),
            }
        }
    }
    text
}

fn line_at(text: &str, place: usize) -> usize {
    text[..place].matches('\n').count() + 1
}

/// Says where `old` nearly occurs, and which character differs there.
fn no_match(text: &str, old: &str) -> String {
    let mut message =
        "`old` does not occur in the file. Copy it exactly, white space included and without line numbers."
            .to_owned();
    let Some(piece) = longest_shared_piece(text, old) else {
        return message;
    };
    // Compare outwards from the piece: first to its left, and then to its right.
    let (start, in_old) = (piece.in_text, piece.in_old);
    let to_left = first_difference(text[..start].chars().rev(), old[..in_old].chars().rev());
    let difference = match to_left {
        Some((same, found, given)) => {
            let place = text.floor_char_boundary((start - same).saturating_sub(1));
            Some((place, found, given))
        }
        None => first_difference(text[start..].chars(), old[in_old..].chars())
            .map(|(same, found, given)| (start + same, found, given)),
    };
    if let Some((place, found, given)) = difference {
        let found = found.map_or("nothing more".into(), named);
        let line = line_at(text, place);
        let column = text[..place]
            .chars()
            .rev()
            .take_while(|c| *c != '\n')
            .count()
            + 1;
        let _ = write!(
            message,
            " At column {column} of line {line}, the file has {found} where `old` has {}.",
            named(given)
        );
    }
    message.push_str(" The nearest text is:");
    let first = line_at(text, start).saturating_sub(line_at(old, in_old)) + 1;
    // Of a long `old`, show the lines around the difference.
    let end = first + old.lines().count();
    let differing = difference.map_or(first, |(place, ..)| line_at(text, place));
    let first = first.max(differing.saturating_sub(MAX_SHOWN_LINES / 2));
    let lines = (1..end).zip(text.lines()).skip(first - 1);
    for (number, line) in lines.take(MAX_SHOWN_LINES) {
        let _ = write!(message, "\n{number}\t{}", clip(line, 400));
    }
    message
}

/// Where a piece of text starts in the file and in `old`.
struct SharedPiece {
    in_text: usize,
    in_old: usize,
}

/// The longest piece of `old` that the text holds, unless it is too short to be more than chance.
fn longest_shared_piece(text: &str, old: &str) -> Option<SharedPiece> {
    const LEAST_BYTES: usize = 4;
    // Each step searches the whole file, so only the start of a very long `old` is tried.
    const MAX_STEPS: usize = 500;
    let mut best = None;
    let mut longest = 0;
    let mut start = 0;
    for _ in 0..MAX_STEPS {
        let rest = &old[start..];
        let Some(first) = rest.chars().next() else {
            break;
        };
        let ends: Vec<_> = rest
            .char_indices()
            .map(|(at, c)| at + c.len_utf8())
            .collect();
        let held = ends.partition_point(|end| text.contains(&rest[..*end]));
        let piece = &rest[..held.checked_sub(1).map_or(0, |last| ends[last])];
        // Indentation is everywhere, so it tells nothing of the place.
        let length = piece.trim().len();
        if length >= LEAST_BYTES && length > longest {
            longest = length;
            best = Some((piece, start));
        }
        start += piece.len().max(first.len_utf8());
    }
    let (piece, in_old) = best?;
    // The piece may occur several times. Take the place whose surroundings are most like `old`.
    let likeness = |in_text: &usize| {
        let from = text.floor_char_boundary(in_text.saturating_sub(in_old));
        let to = text.floor_char_boundary(from + old.len());
        (strsim::sorensen_dice(&text[from..to], old) * 1000.0) as u32
    };
    let places = text.match_indices(piece).take(MAX_STEPS).map(|(at, _)| at);
    let in_text = places.min_by_key(|at| std::cmp::Reverse(likeness(at)))?;
    Some(SharedPiece { in_text, in_old })
}

/// How many bytes are the same, then what the file has, and what was given.
fn first_difference(
    mut file: impl Iterator<Item = char>,
    given: impl Iterator<Item = char>,
) -> Option<(usize, Option<char>, char)> {
    let mut same = 0;
    for expected in given {
        let found = file.next();
        if found != Some(expected) {
            return Some((same, found, expected));
        }
        same += expected.len_utf8();
    }
    None
}

fn named(c: char) -> String {
    let name = match c {
        ' ' => "a space".into(),
        '\t' => "a tab".into(),
        '\n' => "a line break".into(),
        '\u{a0}' => "a no-break space".into(),
        '\u{3000}' => "a full-width space".into(),
        _ => format!("`{c}`"),
    };
    format!("{name} (U+{:04X})", u32::from(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_keeps_its_ending() {
        for (text, old, new, expected) in [
            ("a\r\nb\r\nc\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\n"),
            ("a\r\nb\r\n", "\nb", "\nc", "a\r\nc\r\n"),
            ("1\n2\r\n3\n4\n", "1\n2\n3", "1\nb\n3", "1\nb\r\n3\n4\n"),
            ("1\n2\r\n3\n", "1\n2\n", "0\n1\n2\n", "0\n1\n2\r\n3\n"),
            ("a\nb\r\nc\n", "b", "b\nb2", "a\nb\r\nb2\r\nc\n"),
            ("a\nb\n", "a\r\nb", "c", "c\n"),
        ] {
            assert_eq!(
                replace(text, old, new, false).unwrap().0,
                expected,
                "{text:?}"
            );
        }
        assert_eq!(
            rewrite("a\r\nb\nc\r\n", "a\nb\nc\nd\n"),
            "a\r\nb\nc\r\nd\r\n"
        );
        assert_eq!(
            replace("a\r\na\n", "a\n", "b\n", true).unwrap(),
            ("b\r\nb\n".into(), 2)
        );
    }

    #[test]
    fn a_failed_edit_tells_how_to_repair_it() {
        for (text, old, advice) in [
            ("aaa", "aa", "occurs 2 times"),
            (
                "x\n\treturn total\n",
                "    return total",
                "column 1 of line 2, the file has a tab (U+0009) where `old` has a space",
            ),
            (
                "say(\u{201c}hello there\u{201d})",
                "say(\"hello there\")",
                "(U+201C) where `old` has `\"`",
            ),
            (
                "if a:\n  x\nif a:\n  y = 1\u{a0}+ 2\n",
                "if a:\n  y = 1 + 2",
                "line 4, the file has a no-break space",
            ),
            (
                "x\nlet sum = first(a) + second(b, c) + a_long_tail_of_the_line(d, e, f);\n",
                "(a] + second(b, c)",
                "column 18 of line 2, the file has `)`",
            ),
            (
                "total = 1",
                "total = 1\n",
                "nothing more where `old` has a line break",
            ),
        ] {
            let message = replace(text, old, "", false).unwrap_err();
            assert!(message.contains(advice), "{message}");
        }
    }
}
