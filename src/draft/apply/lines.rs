//! Merges two versions of a text with the one that both started from.
//!
//! They conflict where both change the same line, or both add lines at the same place.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use similar::DiffTag;

use crate::base::diff;

/// What stands in the result where the two conflict.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Conflicting {
    /// Both versions, between git's conflict markers.
    Marked,
    /// Both versions, the incoming one last.
    Both,
}

pub(crate) struct MergedText {
    pub bytes: Vec<u8>,
    pub has_conflict: bool,
}

/// Lines of the base, and the lines that take their place.
struct Hunk<'a> {
    replaced: Range<usize>,
    lines: &'a [&'a [u8]],
    is_incoming: bool,
}

/// Brings the change from `base` to `incoming` into `present`. `None` if one is not text.
pub(crate) fn merge_lines(
    base: &[u8],
    present: &[u8],
    incoming: &[u8],
    conflicting: Conflicting,
) -> Option<MergedText> {
    if let Some((encoding, _)) = Encoding::for_bom(present)
        && encoding != UTF_8
    {
        return merge_utf_16(encoding, [base, present, incoming], conflicting);
    }
    let texts = [base, present, incoming];
    if texts.iter().any(|text| text.contains(&0)) {
        return None;
    }
    let [base, present, incoming] =
        texts.map(|text| Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n')));
    let has_crlf = present.first().is_some_and(|line| line.ends_with(b"\r\n"));
    let newline: &[u8] = if has_crlf { b"\r\n" } else { b"\n" };
    let mut hunks = hunks_between(&base, &present, false);
    hunks.extend(hunks_between(&base, &incoming, true));
    hunks.sort_by_key(|hunk| (hunk.replaced.start, hunk.replaced.end));

    let mut merged = MergedText {
        bytes: Vec::new(),
        has_conflict: false,
    };
    let mut copied = 0;
    let mut rest = &hunks[..];
    while !rest.is_empty() {
        let (group, range) = take_group(&mut rest);
        merged.bytes.extend(base[copied..range.start].concat());
        copied = range.end;
        let [ours, theirs] = [false, true].map(|side| version(&base, &range, group, side));
        if let [only] = group {
            merged.bytes.extend(only.lines.concat());
        } else if ours == theirs {
            merged.bytes.extend(ours);
        } else {
            merged.has_conflict = true;
            let pieces: &[&[u8]] = match conflicting {
                Conflicting::Marked => {
                    &[b"<<<<<<< yours", &ours, b"=======", &theirs, b">>>>>>> run"]
                }
                Conflicting::Both => &[&ours, &theirs],
            };
            for piece in pieces.iter().filter(|piece| !piece.is_empty()) {
                merged.bytes.extend(*piece);
                if !piece.ends_with(b"\n") {
                    merged.bytes.extend(newline);
                }
            }
        }
    }
    merged.bytes.extend(base[copied..].concat());
    Some(merged)
}

fn merge_utf_16(
    encoding: &'static Encoding,
    texts: [&[u8]; 3],
    conflicting: Conflicting,
) -> Option<MergedText> {
    let [base, present, incoming] = texts.map(|text| {
        let has_same_mark = Encoding::for_bom(text).is_some_and(|(other, _)| other == encoding);
        let (decoded, has_errors) = encoding.decode_with_bom_removal(text);
        ((has_same_mark || text.is_empty()) && !has_errors).then_some(decoded)
    });
    let (base, present, incoming) = (base?, present?, incoming?);
    let (base, present, incoming) = (base.as_bytes(), present.as_bytes(), incoming.as_bytes());
    let mut merged = merge_lines(base, present, incoming, conflicting)?;
    let text = format!("\u{feff}{}", str::from_utf8(&merged.bytes).ok()?);
    let to_bytes = if encoding == UTF_16BE {
        u16::to_be_bytes
    } else {
        u16::to_le_bytes
    };
    merged.bytes = text.encode_utf16().flat_map(to_bytes).collect();
    Some(merged)
}

fn hunks_between<'a>(base: &[&'a [u8]], new: &'a [&'a [u8]], is_incoming: bool) -> Vec<Hunk<'a>> {
    let steps = diff::steps(base, new);
    let is_change = |step: &similar::DiffOp| step.tag() != DiffTag::Equal;
    let mut hunks = Vec::new();
    let (mut in_base, mut in_new) = (0, 0);
    for run in steps.chunk_by(|a, b| is_change(a) == is_change(b)) {
        let base_end = in_base + run.iter().map(|step| step.old_range().len()).sum::<usize>();
        let new_end = in_new + run.iter().map(|step| step.new_range().len()).sum::<usize>();
        if is_change(&run[0]) {
            hunks.push(Hunk {
                replaced: in_base..base_end,
                lines: &new[in_new..new_end],
                is_incoming,
            });
        }
        (in_base, in_new) = (base_end, new_end);
    }
    hunks
}

/// Takes the first hunk with all that collide with it, and gives the lines that they replace.
fn take_group<'a>(rest: &mut &'a [Hunk<'a>]) -> (&'a [Hunk<'a>], Range<usize>) {
    let mut furthest = &rest[0];
    let mut length = 1;
    while let Some(next) = rest.get(length)
        && furthest.collides_with(next)
    {
        if next.replaced.end >= furthest.replaced.end {
            furthest = next;
        }
        length += 1;
    }
    let (group, later) = rest.split_at(length);
    *rest = later;
    (group, group[0].replaced.start..furthest.replaced.end)
}

impl Hunk<'_> {
    fn collides_with(&self, next: &Hunk) -> bool {
        if next.replaced.start != self.replaced.end {
            return next.replaced.start < self.replaced.end;
        }
        // A last line with no newline would run into the lines that follow it.
        let is_unended = self.lines.last().is_some_and(|line| !line.ends_with(b"\n"));
        is_unended || (self.adds_lines() && next.adds_lines())
    }

    fn adds_lines(&self) -> bool {
        self.lines.len() > self.replaced.len()
    }
}

/// A range of the base with the hunks of one side.
fn version(base: &[&[u8]], range: &Range<usize>, group: &[Hunk], is_incoming: bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut copied = range.start;
    for hunk in group.iter().filter(|hunk| hunk.is_incoming == is_incoming) {
        bytes.extend(base[copied..hunk.replaced.start].concat());
        bytes.extend(hunk.lines.concat());
        copied = hunk.replaced.end;
    }
    bytes.extend(base[copied..range.end].concat());
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each character stands for a line.
    fn merged(base: &str, present: &str, incoming: &str) -> Option<String> {
        let [base, present, incoming] = [base, present, incoming]
            .map(|text| String::from_iter(text.chars().flat_map(|line| [line, '\n'])).into_bytes());
        let merged = merge_lines(&base, &present, &incoming, Conflicting::Marked).unwrap();
        let text = String::from_utf8(merged.bytes).unwrap().replace('\n', "");
        (!merged.has_conflict).then_some(text)
    }

    #[test]
    fn only_the_same_line_or_the_same_place_conflicts() {
        for (present, incoming, expected) in [
            ("Abcd", "abcD", Some("AbcD")),
            ("aBcd", "abCd", Some("aBCd")),
            ("abcdx", "abcD", Some("abcDx")),
            ("acd", "abd", Some("ad")),
            ("aBcd", "aBcD", Some("aBcD")),
            ("abxcd", "abxcd", Some("abxcd")),
            ("aBcd", "aXcd", None),
            ("aBcd", "acd", None),
            ("abxcd", "abycd", None),
            ("aBxcd", "abxcd", None),
            ("ad", "abxcd", None),
        ] {
            for (one, other) in [(present, incoming), (incoming, present)] {
                assert_eq!(
                    merged("abcd", one, other).as_deref(),
                    expected,
                    "{one} {other}"
                );
            }
        }
    }

    #[test]
    fn markers_stand_on_lines_of_their_own_with_the_files_line_ending() {
        let merged = merge_lines(b"a\r\nb", b"a\r\nmine", b"a\r\nnew", Conflicting::Marked);
        let expected = "a\r\n<<<<<<< yours\r\nmine\r\n=======\r\nnew\r\n>>>>>>> run\r\n";
        assert_eq!(merged.unwrap().bytes, expected.as_bytes());
    }

    #[test]
    fn a_line_that_lost_its_newline_is_not_joined_to_an_added_one() {
        let merged = merge_lines(b"a\nb\n", b"a\nB", b"a\nb\nc\n", Conflicting::Marked);
        assert!(merged.unwrap().has_conflict);
    }

    #[test]
    fn text_in_any_encoding_merges_but_binary_content_does_not() {
        let merge = |texts: [Vec<u8>; 3]| {
            merge_lines(&texts[0], &texts[1], &texts[2], Conflicting::Marked).map(|text| text.bytes)
        };
        let wide = |text: &str| -> Vec<u8> {
            let marked = format!("\u{feff}{text}");
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
        };
        assert_eq!(
            merge(["a\né\n", "A\né\n", "a\nÉ\n"].map(wide)),
            Some(wide("A\nÉ\n"))
        );
        let latin = [b"a\n\xe9\n", b"A\n\xe9\n", b"a\n\xc9\n"];
        assert_eq!(merge(latin.map(Vec::from)), Some(b"A\n\xc9\n".into()));
        assert_eq!(
            merge([b"a\n\0\nb", b"A\n\0\nb", b"a\n\0\nB"].map(Vec::from)),
            None
        );
    }
}
