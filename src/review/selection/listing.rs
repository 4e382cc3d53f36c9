//! One file as the model is shown it.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::base::text::{escape_line, sha256};

/// A line of a listing. The model sees each after a gutter, so none can pass for a heading.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ListedLine {
    pub kind: LineKind,
    /// Its number in the new version. For a removed line, that of the line that now follows it.
    pub number: usize,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LineKind {
    Unchanged,
    Added,
    Removed,
    /// It stands for lines that are left out.
    Gap,
}

impl ListedLine {
    pub(super) fn new(kind: LineKind, number: usize, text: impl Into<String>) -> ListedLine {
        ListedLine {
            kind,
            number,
            text: text.into(),
        }
    }

    pub(super) fn gap() -> ListedLine {
        ListedLine::new(LineKind::Gap, 0, "")
    }

    /// Whether it shows the new version's line of this number.
    pub(crate) fn is_at(&self, number: usize) -> bool {
        self.number == number && matches!(self.kind, LineKind::Unchanged | LineKind::Added)
    }

    /// Its bytes in a prompt, near enough.
    pub(super) fn size(&self) -> usize {
        gutter_size(self.number) + self.text.len()
    }
}

impl fmt::Display for ListedLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ListedLine { number, text, .. } = self;
        match self.kind {
            LineKind::Unchanged => writeln!(f, "{number}\t{text}"),
            LineKind::Added => writeln!(f, "+{number}\t{text}"),
            LineKind::Removed => writeln!(f, "-\t{text}"),
            LineKind::Gap => writeln!(f, "…"),
        }
    }
}

pub(super) enum ListingBody {
    /// All of a file's text. Its lines are numbered from 1.
    Whole(String),
    Lines(Vec<ListedLine>),
}

pub(crate) struct Listing {
    pub path: String,
    /// What the heading says of the file, such as "new, executable". It may be empty.
    pub note: String,
    body: ListingBody,
    /// The body's bytes in a prompt, near enough.
    pub(super) body_size: usize,
}

impl Listing {
    pub(super) fn new(path: &str, note: String, body: ListingBody) -> Arc<Listing> {
        let body_size = match &body {
            ListingBody::Whole(text) => (1..)
                .zip(text.lines())
                .map(|(number, line)| gutter_size(number) + line.len())
                .sum(),
            ListingBody::Lines(lines) => lines.iter().map(ListedLine::size).sum(),
        };
        Arc::new(Listing {
            path: path.into(),
            note,
            body,
            body_size,
        })
    }

    /// Its bytes in a prompt, heading included, near enough.
    pub(super) fn size(&self) -> usize {
        "===  ===\n\n".len() + self.path.len() + self.note.len() + self.body_size
    }

    pub(crate) fn lines(&self) -> Cow<'_, [ListedLine]> {
        match &self.body {
            ListingBody::Whole(text) => (1..)
                .zip(text.lines())
                .map(|(number, line)| ListedLine::new(LineKind::Unchanged, number, line))
                .collect(),
            ListingBody::Lines(lines) => lines.into(),
        }
    }

    /// The lines as the model sees them.
    pub(crate) fn body(&self) -> String {
        match &self.body {
            ListingBody::Whole(text) => numbered(1, text.lines()),
            ListingBody::Lines(lines) => render(lines),
        }
    }

    /// A hash of all that the model is shown of the file.
    pub(crate) fn identity(&self) -> String {
        sha256(format!("{}\0{}\0{}", self.path, self.note, self.body()))
    }

    pub(super) fn heading(&self) -> String {
        if self.note.is_empty() {
            escape_line(&self.path)
        } else {
            escape_line(&format!("{} ({})", self.path, self.note))
        }
    }

    /// The folder and the name. In this order, the files of a folder are neighbours.
    pub(crate) fn place(&self) -> (&str, &str) {
        folder_and_name(&self.path)
    }

    /// For each removed line that holds this text, the number of the line that now follows it.
    pub(crate) fn removals_of(&self, text: &str) -> Vec<usize> {
        let text = text.trim_start_matches("-\t").trim();
        let lines = self.lines();
        let removed = lines
            .iter()
            .filter(|line| line.kind == LineKind::Removed && line.text.contains(text));
        removed.map(|line| line.number).collect()
    }

    /// Whether one of these lines is new, or is next to a removed one.
    pub(super) fn changes_any(&self, numbers: RangeInclusive<usize>) -> bool {
        self.lines().iter().any(|line| match line.kind {
            LineKind::Added => numbers.contains(&line.number),
            LineKind::Removed => {
                numbers.contains(&line.number) || numbers.contains(&(line.number - 1))
            }
            LineKind::Unchanged | LineKind::Gap => false,
        })
    }
}

pub(super) fn folder_and_name(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub(crate) fn render(lines: &[ListedLine]) -> String {
    lines.iter().map(ListedLine::to_string).collect()
}

/// Unchanged lines as the model sees them, each after its number.
pub(crate) fn numbered<'a>(first: usize, lines: impl Iterator<Item = &'a str>) -> String {
    let mut text = String::new();
    for (number, line) in (first..).zip(lines) {
        let _ = writeln!(text, "{number}\t{line}");
    }
    text
}

/// The number's digits, the tab and the line break.
fn gutter_size(number: usize) -> usize {
    number.max(1).ilog10() as usize + 3
}

#[cfg(test)]
mod tests {
    use super::LineKind::{Added, Removed, Unchanged};
    use super::*;

    #[test]
    fn new_lines_and_the_neighbours_of_removed_ones_are_part_of_the_change() {
        let lines = vec![
            ListedLine::new(Unchanged, 2, "b"),
            ListedLine::new(Removed, 3, "gone"),
            ListedLine::new(Unchanged, 3, "c"),
            ListedLine::new(Added, 5, "e"),
            ListedLine::gap(),
            ListedLine::new(Unchanged, 40, "g"),
        ];
        let listing = Listing::new("a", String::new(), ListingBody::Lines(lines));
        assert_eq!(listing.body(), "2\tb\n-\tgone\n3\tc\n+5\te\n…\n40\tg\n");
        let changed: Vec<_> = (1..=40)
            .filter(|line| listing.changes_any(*line..=*line))
            .collect();
        assert_eq!(changed, [2, 3, 5]);
        assert!(listing.changes_any(4..=6));
        assert_eq!(listing.removals_of("gone"), [3]);
    }
}
