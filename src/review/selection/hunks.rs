//! The lines that differ between two versions of a file, with their context.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;
use similar::{DiffOp, DiffTag};

use super::content::Content;
use super::listing::push_line;
use crate::base::diff;
use crate::base::text::decode;

const CONTEXT_LINES: usize = 15;
const CARRIAGE_RETURN: &str = "␍";

pub(crate) struct Hunks {
    /// Each line after its gutter.
    pub body: String,
    /// What differs and does not show in the lines.
    pub notes: Vec<&'static str>,
}

/// A file's lines as they are, since two that differ can look alike once a key is masked or a
/// byte replaced.
struct ExactLines {
    lines: Vec<Line>,
    has_final_newline: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct Line {
    bytes: Vec<u8>,
    has_crlf: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Endings {
    /// No line has an ending.
    None,
    Lf,
    Crlf,
    Mixed,
}

impl ExactLines {
    fn of(bytes: &[u8]) -> ExactLines {
        let (text, lossy) = decode(bytes);
        let bytes = if lossy && !bytes.contains(&0) {
            bytes
        } else {
            text.as_bytes()
        };
        let mut lines = Vec::new();
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            let bare = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"));
            lines.push(Line {
                bytes: bare.unwrap_or(line).to_vec(),
                has_crlf: line.ends_with(b"\r\n"),
            });
        }
        ExactLines {
            lines,
            has_final_newline: bytes.ends_with(b"\n"),
        }
    }

    fn endings(&self) -> Endings {
        let ended = self
            .lines
            .len()
            .saturating_sub(usize::from(!self.has_final_newline));
        match self.lines.iter().filter(|line| line.has_crlf).count() {
            _ if ended == 0 => Endings::None,
            0 => Endings::Lf,
            crlf if crlf == ended => Endings::Crlf,
            _ => Endings::Mixed,
        }
    }
}

pub(crate) fn between(old: &Content, new: &Content) -> Hunks {
    let mut before = ExactLines::of(&old.bytes);
    let mut after = ExactLines::of(&new.bytes);
    let mut notes = Vec::new();
    let endings = (before.endings(), after.endings());
    match endings {
        (Endings::Mixed, _) | (_, Endings::Mixed) => {
            notes.push("mixed line endings, with ␍ for CRLF");
        }
        (Endings::Lf, Endings::Crlf) => notes.push("line endings changed from LF to CRLF"),
        (Endings::Crlf, Endings::Lf) => notes.push("line endings changed from CRLF to LF"),
        (Endings::None, Endings::Crlf) => notes.push("CRLF line endings"),
        _ => {}
    }
    // Unless they are mixed, the note says all of the endings, and no line differs by its own.
    if endings.0 != Endings::Mixed && endings.1 != Endings::Mixed {
        for line in before.lines.iter_mut().chain(&mut after.lines) {
            line.has_crlf = false;
        }
    }
    if !before.lines.is_empty() && !after.lines.is_empty() {
        match (before.has_final_newline, after.has_final_newline) {
            (true, false) => notes.push("final newline removed"),
            (false, true) => notes.push("final newline added"),
            _ => {}
        }
        if old.mark != new.mark {
            notes.push("byte-order mark or encoding changed");
        }
    }
    Hunks {
        body: changed_lines(old, new, &before.lines, &after.lines),
        notes,
    }
}

fn changed_lines(old: &Content, new: &Content, before: &[Line], after: &[Line]) -> String {
    let old_lines = shown_lines(old, before);
    let new_lines = shown_lines(new, after);
    let mut body = String::new();
    for group in similar::group_diff_ops(diff::steps(before, after), CONTEXT_LINES) {
        let start = group[0].new_range().start;
        if !body.is_empty() {
            body.push_str("…\n");
        }
        if let Some(change) = group
            .iter()
            .find(|operation| operation.tag() != DiffTag::Equal)
        {
            let added = new_lines
                .iter()
                .take(change.new_range().end)
                .skip(change.new_range().start);
            let removed = old_lines
                .iter()
                .take(change.old_range().end)
                .skip(change.old_range().start);
            let depth = added
                .chain(removed)
                .filter_map(|line| indentation(line))
                .min();
            let above = &new_lines[..change.new_range().start.min(new_lines.len())];
            for index in enclosing_definitions(above, depth.unwrap_or(usize::MAX)) {
                if index < start {
                    push_line(&mut body, "", new.number(index), &new_lines[index]);
                    if index + 1 < start {
                        body.push_str("…\n");
                    }
                }
            }
        }
        for (tag, removed, current) in group.iter().map(DiffOp::as_tag_tuple) {
            if tag != DiffTag::Equal {
                for line in old_lines.iter().take(removed.end).skip(removed.start) {
                    let _ = writeln!(body, "-\t{line}");
                }
            }
            let mark = if tag == DiffTag::Equal { "" } else { "+" };
            for (index, line) in new_lines
                .iter()
                .enumerate()
                .take(current.end)
                .skip(current.start)
            {
                push_line(&mut body, mark, new.number(index), line);
            }
        }
    }
    body
}

fn shown_lines(content: &Content, exact: &[Line]) -> Vec<String> {
    let mut lines: Vec<_> = content.text.lines().map(String::from).collect();
    for (line, exact) in lines.iter_mut().zip(exact) {
        if exact.has_crlf {
            line.push_str(CARRIAGE_RETURN);
        }
    }
    lines
}

/// `None` for a blank line.
fn indentation(line: &str) -> Option<usize> {
    line.find(|c: char| !c.is_whitespace())
}

/// The indexes of the functions and types that are open at the end of `above`, for a line that is
/// indented by `depth`, outermost first. It goes by indentation, so it suits any language.
fn enclosing_definitions(above: &[String], mut depth: usize) -> Vec<usize> {
    const STATEMENTS: &str = "if else elif elsif for foreach while do loop switch match case when try catch except finally with return unless until";
    static OPENS_DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u:\b)(fn|def|defp|defmodule|func|fun|function|sub|class|struct|enum|impl|trait|interface|module|resource)(?-u:\b)|[(]|=>")
            .expect("the pattern is valid")
    });
    let mut found = Vec::new();
    for (index, line) in above.iter().enumerate().rev() {
        let Some(own) = indentation(line) else {
            continue;
        };
        let text = line.trim();
        let first_word = text
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .unwrap_or_default();
        // A comment, or the end of a signature that has several lines, opens nothing.
        let opens_nothing =
            text.starts_with([')', ']', '{', '}', '#', '/', '*']) || first_word == "where";
        if own >= depth || opens_nothing {
            continue;
        }
        depth = own;
        if OPENS_DEFINITION.is_match(text) && !STATEMENTS.split(' ').any(|word| word == first_word)
        {
            found.push(index);
        }
        if depth == 0 {
            break;
        }
    }
    found.reverse();
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_enclosing_definitions_are_found_in_any_language() {
        for (above, depth, expected) in [
            (
                "class A:\n  def f():\n    pass\n  def g():\n    if x(1):",
                6,
                vec![0, 3],
            ),
            (
                "impl A {\n  fn f(\n    a: u8,\n  ) -> u8 {\n    let a = 1;",
                4,
                vec![0, 1],
            ),
            ("int main(void)\n{\n#if X\n\tfor (;;) {", 2, vec![0]),
            ("def f():\n  pass", 0, vec![]),
        ] {
            let lines: Vec<_> = above.lines().map(String::from).collect();
            assert_eq!(enclosing_definitions(&lines, depth), expected, "{above}");
        }
    }

    #[test]
    fn a_change_of_endings_is_named_and_costs_only_the_lines_that_stand_out() {
        for (old, new, note, body) in [
            (
                "a\nb\n",
                "a\r\nb\r\n",
                "line endings changed from LF to CRLF",
                "",
            ),
            ("a\r\nb\r\n", "a\r\nc\r\n", "", "1\ta\n-\tb\n+2\tc\n"),
            (
                "a\nb\n",
                "a\r\nb\n",
                "mixed line endings, with ␍ for CRLF",
                "-\ta\n+1\ta␍\n2\tb\n",
            ),
            ("a\n", "a", "final newline removed", ""),
        ] {
            let content =
                |text: &'static str| Content::of_link(text.as_bytes(), &Default::default());
            let hunks = between(&content(old), &content(new));
            assert_eq!(
                (hunks.notes.join(", ").as_str(), hunks.body.as_str()),
                (note, body)
            );
        }
    }
}
