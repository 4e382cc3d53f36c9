//! The lines that differ between two versions of a file, with their context.

use similar::{DiffOp, DiffTag};

use super::content::FileText;
use super::enclosing::{enclosing_definitions, indentation};
use super::listing::{LineKind, ListedLine};
use crate::base::diff;
use crate::base::text::decode;

const CONTEXT_LINES: usize = 15;

/// One version of a file, cut into lines.
struct VersionLines<'a> {
    file: &'a FileText<'a>,
    shown: Vec<&'a str>,
    /// The same lines as they are, without their endings. Two that differ can look alike once a key
    /// is masked or a byte replaced.
    exact: Vec<ExactLine>,
    has_final_newline: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct ExactLine {
    bytes: Vec<u8>,
    has_crlf: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum LineEndings {
    /// No line has an ending.
    None,
    Lf,
    Crlf,
    Mixed,
}

impl<'a> VersionLines<'a> {
    fn new(file: &'a FileText) -> VersionLines<'a> {
        let shown: Vec<_> = file.text.lines().collect();
        let (text, is_lossy) = decode(&file.bytes);
        let mut bytes = if is_lossy && !file.bytes.contains(&0) {
            &file.bytes
        } else {
            text.as_bytes()
        };
        // If one mask stands for several lines, the two no longer pair up by their index, and the
        // wrong lines would be shown as changed. Then the shown text is compared.
        if bytes.split_inclusive(|byte| *byte == b'\n').count() != shown.len() {
            bytes = file.text.as_bytes();
        }
        let mut exact = Vec::new();
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            let bare = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"));
            exact.push(ExactLine {
                bytes: bare.unwrap_or(line).to_vec(),
                has_crlf: line.ends_with(b"\r\n"),
            });
        }
        VersionLines {
            file,
            shown,
            exact,
            has_final_newline: bytes.ends_with(b"\n"),
        }
    }

    fn endings(&self) -> LineEndings {
        let unended = usize::from(!self.has_final_newline);
        let ended = self.exact.len().saturating_sub(unended);
        match self.exact.iter().filter(|line| line.has_crlf).count() {
            _ if ended == 0 => LineEndings::None,
            0 => LineEndings::Lf,
            crlf if crlf == ended => LineEndings::Crlf,
            _ => LineEndings::Mixed,
        }
    }

    fn text(&self, index: usize) -> String {
        let ending = if self.exact[index].has_crlf {
            "␍"
        } else {
            ""
        };
        format!("{}{ending}", self.shown[index])
    }

    fn line(&self, kind: LineKind, index: usize) -> ListedLine {
        ListedLine::new(kind, self.file.number(index), self.text(index))
    }
}

/// Gives the hunks, and notes on what differs and does not show in them.
pub(super) fn between(old: &FileText, new: &FileText) -> (Vec<ListedLine>, Vec<&'static str>) {
    let (mut before, mut after) = (VersionLines::new(old), VersionLines::new(new));
    let mut notes = Vec::new();
    let endings = (before.endings(), after.endings());
    match endings {
        (LineEndings::Mixed, _) | (_, LineEndings::Mixed) => {
            notes.push("mixed line endings, with ␍ for CRLF");
        }
        (LineEndings::Lf, LineEndings::Crlf) => notes.push("line endings changed from LF to CRLF"),
        (LineEndings::Crlf, LineEndings::Lf) => notes.push("line endings changed from CRLF to LF"),
        (LineEndings::None, LineEndings::Crlf) => notes.push("CRLF line endings"),
        _ => {}
    }
    // Unless they are mixed, the note says all of the endings, and no line differs by its own.
    if endings.0 != LineEndings::Mixed && endings.1 != LineEndings::Mixed {
        for line in before.exact.iter_mut().chain(&mut after.exact) {
            line.has_crlf = false;
        }
    }
    if !before.exact.is_empty() && !after.exact.is_empty() {
        match (before.has_final_newline, after.has_final_newline) {
            (true, false) => notes.push("final newline removed"),
            (false, true) => notes.push("final newline added"),
            _ => {}
        }
        if old.mark != new.mark {
            notes.push("byte-order mark or encoding changed");
        }
    }
    (changed_lines(&before, &after), notes)
}

fn changed_lines(old: &VersionLines, new: &VersionLines) -> Vec<ListedLine> {
    let mut lines = Vec::new();
    for hunk in similar::group_diff_ops(diff::steps(&old.exact, &new.exact), CONTEXT_LINES) {
        if !lines.is_empty() {
            lines.push(ListedLine::gap());
        }
        lines.extend(definitions_above(&hunk, old, new));
        for (tag, in_old, in_new) in hunk.iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                lines.extend(in_new.map(|index| new.line(LineKind::Unchanged, index)));
                continue;
            }
            let next = new.file.number(in_new.start);
            lines.extend(
                in_old.map(|index| ListedLine::new(LineKind::Removed, next, old.text(index))),
            );
            lines.extend(in_new.map(|index| new.line(LineKind::Added, index)));
        }
    }
    lines
}

/// The first lines of the functions that enclose a hunk's first change, unless the hunk shows them.
fn definitions_above(hunk: &[DiffOp], old: &VersionLines, new: &VersionLines) -> Vec<ListedLine> {
    let Some(change) = hunk.iter().find(|step| step.tag() != DiffTag::Equal) else {
        return Vec::new();
    };
    let start = hunk[0].new_range().start;
    let changed = new.shown[change.new_range()]
        .iter()
        .chain(&old.shown[change.old_range()]);
    let depth = changed.filter_map(|line| indentation(line)).min();
    let above = &new.shown[..change.new_range().start];
    let mut lines = Vec::new();
    for index in enclosing_definitions(above, depth.unwrap_or(usize::MAX)) {
        if index < start {
            lines.push(new.line(LineKind::Unchanged, index));
        }
        if index + 1 < start {
            lines.push(ListedLine::gap());
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::review::selection::listing::render;

    #[test]
    fn a_mask_over_several_lines_hides_no_changed_line() {
        let file = |text: &'static str| {
            let mut file = FileText::from_link(text.as_bytes(), &Default::default());
            file.text = text.replace("k\ne\ny", "MASK");
            file
        };
        let (lines, _) = between(&file("k\ne\ny\na\n"), &file("k\ne\ny\na\nnew\n"));
        assert!(render(&lines).ends_with("+3\tnew\n"));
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
                |text: &'static str| FileText::from_link(text.as_bytes(), &Default::default());
            let (lines, notes) = between(&content(old), &content(new));
            assert_eq!(
                (notes.join(", ").as_str(), render(&lines).as_str()),
                (note, body)
            );
        }
    }
}
